import csv
import datetime
import decimal
import itertools
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from daskmeans.errors import InputError, RunError
from daskmeans.io.files import File
from daskmeans.io.outputs import (
    LabelBatch,
    Origin,
    Outputs,
    check_labels_path,
    local_target,
    write_labels,
)
from daskmeans.io.source import PartsSource

ORIGIN = Origin("id", np.zeros((1, 1)))


def source_of(n_rows, **more):
    return PartsSource(
        name="data",
        parts=[SimpleNamespace(n_rows=n_rows)],
        n_features=1,
        dtype=np.dtype("f8"),
        **more,
    )


def batch(clusters, kept=None):
    clusters = np.array(clusters, np.int32)
    distance = np.where(clusters < 0, np.nan, clusters / 3)
    return LabelBatch({"cluster": clusters, "distance": distance}, kept)


def stage(outputs, path, clusters, storage_options=None):
    batches = [batch(clusters[:1]), batch([]), batch(clusters[1:])]
    write_labels(
        outputs.staged(path), path, source_of(len(clusters)), ORIGIN, batches, storage_options
    )


def publish(paths, clusters, storage_options=None):
    with Outputs(paths, inputs=[], overwrite=True, storage_options=storage_options) as outputs:
        for path in paths:
            stage(outputs, path, clusters, storage_options)


def clusters_in(path):
    if path.suffix == ".zarr":
        return zarr.open_group(path, mode="r")["cluster"][:].tolist()
    if path.suffix == ".csv":
        return [int(row["cluster"]) for row in csv.DictReader(path.read_text().splitlines())]
    return pq.read_table(path)["cluster"].to_pylist()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def paths(tmp_path):
    return [tmp_path / name for name in ("a.csv", "b.parquet", "c.zarr")]


@pytest.fixture(params=["exchange", "renames only"])
def file_system(request, monkeypatch):
    if request.param == "renames only":
        monkeypatch.setattr(local_target, "exchange", lambda one, other: False)


def test_outputs_are_replaced_only_on_request_and_on_success(tmp_path, paths, file_system):
    publish(paths, [0, 1, -1])
    for path in paths:
        with pytest.raises(InputError, match="overwrite=True"):
            Outputs([path], inputs=[], overwrite=False)
    with pytest.raises(KeyboardInterrupt), Outputs(paths, inputs=[], overwrite=True) as outputs:
        for path in paths:
            stage(outputs, path, [5, 5])
        raise KeyboardInterrupt
    assert [clusters_in(path) for path in paths] == [[0, 1, -1]] * 3
    publish(paths, [2, 3])
    assert [clusters_in(path) for path in paths] == [[2, 3]] * 3
    assert names_in(tmp_path) == [path.name for path in paths]


def test_a_failure_to_publish_one_output_takes_back_the_others(
    tmp_path, paths, file_system, monkeypatch
):
    publish(paths[1:], [0, 1])
    rename = Path.rename

    def fail_for_the_last(self, target):
        if Path(target).name == "d.csv":
            raise OSError(28, "No space left on device")
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", fail_for_the_last)
    with pytest.raises(RunError, match=r"d\.csv \(No space"):
        publish([*paths, tmp_path / "d.csv"], [7, 7])
    assert names_in(tmp_path) == ["b.parquet", "c.zarr"]
    assert [clusters_in(path) for path in paths[1:]] == [[0, 1]] * 2


# Dies, with no clean-up, before the nth call that changes the file system.
KILLED_RUN = """
import os, shutil, sys
from daskmeans.io.outputs import Outputs, local_target

def run(nth, fresh, path):
    def count(event, arguments):
        nonlocal nth
        if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod"):
            nth -= 1
            if nth == 0:
                os._exit(9)
    sys.addaudithook(count)
    with Outputs([path], inputs=[], overwrite=True) as outputs:
        shutil.copytree(fresh, outputs.staged(path), copy_function=shutil.copyfile)
    os._exit(0)

if sys.argv[1] == "renames only":
    local_target.exchange = lambda one, other: False
for line in sys.stdin:
    if (child := os.fork()) == 0:
        run(int(line), *sys.argv[2:])
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.parametrize("mode", ["exchange", "renames only"])
def test_a_kill_at_any_step_leaves_a_whole_store(tmp_path, mode):
    (folder := tmp_path / "out").mkdir()
    path, fresh = folder / "labels.zarr", tmp_path / "fresh.zarr"
    publish([fresh], [1, 1, 1])
    command = [sys.executable, "-c", KILLED_RUN, mode, fresh, path]
    seen = set()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as runs:
        for nth in itertools.count(1):
            publish([path], [0, 0])
            assert names_in(folder) == ["labels.zarr"]
            print(nth, file=runs.stdin, flush=True)
            if (exit_code := int(runs.stdout.readline())) != 9:
                break
            if mode == "renames only":
                Outputs([path], inputs=[], overwrite=True)
            seen.add(tuple(clusters_in(path)))
    assert exit_code == 0
    assert seen == {(0, 0), (1, 1, 1)}


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_write_that_runs_out_of_room_leaves_the_previous_output(tmp_path, paths):
    import resource

    publish(paths, [0, 1])
    many = np.random.default_rng(0).integers(0, 99, 400_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        for path in paths:
            with pytest.raises(RunError, match=f"cannot write .*{path.name}"):
                publish([path], many)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [clusters_in(path) for path in paths] == [[0, 1]] * 3
    assert names_in(tmp_path) == [path.name for path in paths]


def test_two_runs_at_once_each_publish_a_whole_output(tmp_path):
    path = tmp_path / "labels.zarr"
    patient = Outputs([path], inputs=[], overwrite=False)
    with Outputs([path], inputs=[], overwrite=True) as first:
        stage(first, path, [1, 1])
        publish([path], [2, 2])
    assert clusters_in(path) == [1, 1]
    with pytest.raises(InputError, match="exists"), patient:
        stage(patient, path, [3, 3])


def test_a_link_and_a_private_mode_survive(tmp_path):
    (tmp_path / "real.csv").touch(mode=0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    publish([tmp_path / "link.csv"], [4, 2])
    assert clusters_in(tmp_path / "real.csv") == [4, 2]
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("outputs", "inputs", "message"),
    [
        (["data/a.csv"], ["./data/../data/a.csv"], "is the input"),
        (["alias/a.csv"], ["data/*.csv"], "is the input"),
        (["data/new.csv"], ["alias/*.csv"], "would be read as part of"),
        (["data/day/new.csv"], ["da*"], "lies inside"),
        (["alias/new.csv"], ["data"], "lies inside"),
        (["target.csv"], ["data"], "is the input"),
        (["data/a.csv"], ["zip://x.csv::data/a.csv"], "is the input"),
        (["ours.zarr"], ["ours.zarr/distance"], "contains"),
        (["data/x.csv", "alias/x.csv"], [], "overlap"),
        (["new.zarr", "new.zarr/x.csv"], [], "overlap"),
        (["data"], [], "did not write"),
        (["theirs.zarr"], [], "did not write"),
        (["mixed.zarr"], [], "other files too"),
        (["pipe"], [], "device"),
        (["nowhere/x.csv"], [], "does not exist"),
        (["x" * 250 + ".csv"], [], "too long"),
    ],
)
def test_unsafe_paths_are_refused(tmp_path, monkeypatch, outputs, inputs, message):
    monkeypatch.chdir(tmp_path)
    Path("data/day").mkdir(parents=True)
    for name in "data/a.csv", "target.csv":
        Path(name).touch()
    Path("data/day/b.csv").symlink_to("../../target.csv")
    Path("alias").symlink_to("data")
    os.mkfifo("pipe")
    zarr.open_group("theirs.zarr", mode="w")
    if {"ours.zarr", "mixed.zarr"} & set(outputs):
        publish(["ours.zarr", "mixed.zarr"], [0, 0])
        Path("mixed.zarr/notes.txt").touch()
    before = names_in(tmp_path)
    with pytest.raises(InputError, match=message):
        Outputs(outputs, inputs=inputs, overwrite=True)
    assert names_in(tmp_path) == before
    Outputs(["data/labels.parquet"], inputs=["data/*.csv"], overwrite=False)


def test_a_table_numbers_its_rows_and_gives_skipped_ones_no_distance(paths):
    publish(paths, [3, -1, 0])
    assert paths[0].read_text() == '"row","cluster","distance"\n0,3,1\n1,-1,\n2,0,0\n'
    table = pq.read_table(paths[1])
    assert table.to_pydict() == {"row": [0, 1, 2], "cluster": [3, -1, 0], "distance": [1, None, 0]}
    assert table["cluster"].type == pa.int32()


KEPT = pa.table(
    {
        "=key": ["007", "=1+1", " @SUM(A1)", "-2+3", "-5", "\tx", 'a,"b"\nc', None],
        "kind": pa.array(["+cmd", "b"] * 4).dictionary_encode(),
        "raw": [b"=A1"] * 8,
        "n": [-1, None, 2**62, 0, 0, 0, 0, 0],
        "price": [decimal.Decimal("-1.50")] * 8,
        "day": [datetime.date(2020, 1, 2)] * 8,
        "tags": [["x"]] * 8,
    }
)


def write_kept(path):
    batches = [batch([0] * 3, KEPT[:3]), batch([1] * 5, KEPT[3:])]
    write_labels(path, path, source_of(8, kept=tuple(KEPT.column_names)), ORIGIN, batches)


def test_parquet_carries_kept_columns_unchanged(tmp_path):
    write_kept(tmp_path / "x.parquet")
    table = pq.read_table(tmp_path / "x.parquet").drop_columns(["cluster", "distance"])
    assert table.to_pydict() == KEPT.to_pydict()
    assert table.schema.types == KEPT.schema.types


def test_csv_holds_no_formula(tmp_path):
    write_kept(tmp_path / "x.csv")
    with (tmp_path / "x.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "'=key"
    keys = ["007", "'=1+1", "' @SUM(A1)", "'-2+3", "-5", "'\tx", 'a,"b"\nc', ""]
    assert [row[0] for row in rows] == keys
    assert rows[0][1:7] == ["'+cmd", "'=A1", "-1", "-1.50", "2020-01-02", '["x"]']


@pytest.mark.parametrize("n_rows", [1, 3])
def test_a_wrong_number_of_labels_is_an_error(paths, n_rows):
    for path in paths:
        with pytest.raises(RunError, match=f"got 2 labels for the {n_rows} rows"):
            write_labels(path, path, source_of(n_rows), ORIGIN, [batch([0, 1])])


def test_the_labels_path_must_suit_the_source():
    for path, kept, message in [
        ("labels.txt", (), "must end in"),
        ("labels.zarr", ("id",), 'kept column "id"'),
        ("labels.csv", ("Cluster",), '"cluster" of their own'),
    ]:
        with pytest.raises(InputError, match=message):
            check_labels_path(path, source_of(1, kept=kept, asked_for=kept))


def test_zarr_labels_go_without_a_row_id_that_nobody_asked_for(tmp_path):
    from daskmeans.io.opening import open_source
    from daskmeans.io.source import ReadOptions

    pq.write_table(pa.table({"id": range(50), "x": [0.5] * 50}), tmp_path / "data.parquet")
    source = open_source(tmp_path / "data.parquet", ReadOptions())
    assert source.kept == ("id",)
    kept = source.parts[0].read(with_kept=True).kept
    write_labels(tmp_path / "x.zarr", "x.zarr", source, ORIGIN, [batch([1] * 50, kept)])
    assert clusters_in(tmp_path / "x.zarr") == [1] * 50


def test_s3(s3_server, monkeypatch):
    import s3fs

    fs = s3fs.S3FileSystem(**s3_server, use_listings_cache=False)
    urls = ["s3://bucket/outputs/a.parquet", "s3://bucket/outputs/b.zarr"]

    def stored():
        table = pq.read_table(pa.BufferReader(fs.cat_file(urls[0])))
        group = zarr.open_group(File.at(urls[1], s3_server).zarr_store(), mode="r")
        return table["cluster"].to_pylist(), group["cluster"][:].tolist()

    fs.pipe_file("bucket/outputs/.a.parquet.0123456789ab.partial/new", b"of a killed run")
    publish(urls, [0, 1], s3_server)
    assert stored() == ([0, 1], [0, 1])
    for paths, inputs, message in [
        (urls[1:], [], "overwrite=True"),
        (["s3://bucket/outputs/c.parquet"], ["s3://bucket/outputs/*.parquet"], "part of"),
        (["s3://bucket/outputs/[b].zarr"], [], "in its path"),
        (["s3://nobucket/a.csv"], [], "cannot write s3://nobucket"),
    ]:
        with pytest.raises(InputError, match=message):
            Outputs(paths, inputs=inputs, overwrite=False, storage_options=s3_server)

    copy = s3fs.S3FileSystem._cp_file

    def fail_while_copying(is_lost, urls=urls):
        async def broken(self, source, target, **options):
            if is_lost(source, target):
                raise ConnectionError("lost")
            await copy(self, source, target, **options)

        with monkeypatch.context() as patch, pytest.raises(RunError, match="lost") as raised:
            patch.setattr(s3fs.S3FileSystem, "_cp_file", broken)
            publish(urls, [7, 7], s3_server)
        return str(raised.value)

    fail_while_copying(lambda source, target: source.endswith("/new/zarr.json"))
    assert stored() == ([0, 1], [0, 1])
    fresh = ["s3://bucket/outputs/c.csv", "s3://bucket/outputs/d.zarr"]
    fail_while_copying(lambda source, target: source.endswith("/new/zarr.json"), fresh)
    assert len(fs.ls("bucket/outputs")) == 2

    message = fail_while_copying(lambda source, target: target.endswith("/a.parquet"))
    copy_of_file = fs.cat_file(message.partition("its copy in ")[2].partition(" (")[0])
    assert copy_of_file == fs.cat_file(urls[0])

    # If the way back fails too, the message says where the previous output is.
    message = fail_while_copying(lambda source, target: "/b.zarr/" in target)
    kept = "s3://" + message.partition("its copy in ")[2].partition(" (")[0]
    with pytest.raises(FileNotFoundError):
        stored()
    fail_while_copying(lambda source, target: "/b.zarr/" in target)
    group = zarr.open_group(File.at(kept, s3_server).zarr_store(), mode="r")
    assert group["cluster"][:].tolist() == [0, 1]

    publish(urls, [2, 3, 4], s3_server)
    assert stored() == ([2, 3, 4], [2, 3, 4])
    assert [Path(path).name for path in fs.ls("bucket/outputs")] == ["a.parquet", "b.zarr"]


def test_csv_holds_no_formula_under_another_separator(tmp_path):
    kept = pa.table({"note": ["x;=1+1;", "x\t @A1", "a;b"]})
    path, source = tmp_path / "x.csv", source_of(3, kept=("note",))
    write_labels(path, path, source, ORIGIN, [batch([0, 0, 0], kept)])
    with path.open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["note", "x;'=1+1;", "x\t' @A1", "a;b"]
