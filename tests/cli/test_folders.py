"""`--labels DIR/` and `--by-cluster`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskmeans.io.opening import open_source
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables import reader

FIT = "fit rows -k 3 --keep code,tags,count,seen,kind --missing drop --overwrite --labels"


@pytest.fixture
def rows(run, monkeypatch):
    monkeypatch.setattr(reader, "PART_BYTES", 1000)
    Path("rows").mkdir()
    for part, values in enumerate(np.random.default_rng(0).normal(size=(20, 2, 50))):
        values[0, 7] = np.nan
        kept = {
            "code": [f"{part:02}{i:02}" for i in range(50)],
            "tags": [[f"t{part}"]] * 50,
            "seen": pa.array([1234567891] * 50, pa.timestamp("ns", "UTC")),
            "kind": pa.array(["a", "b"] * 25).dictionary_encode(),
            "count": [2**60 + 1, None] * 25,
        }
        pq.write_table(
            pa.table({"a": values[0], "b": values[1], **kept}), f"rows/{part:02}.parquet"
        )
    run(f"{FIT} one.parquet")
    return pq.read_table("one.parquet")


def test_a_folder_holds_the_labels_of_one_file(run, rows):
    for _ in range(2):
        run(f"{FIT} labels/")
        assert pq.read_table("labels").equals(rows)
    assert len(list(Path("labels").glob("part-*"))) == 16
    Path("labels/notes.txt").touch()
    assert "holds other files too" in run(f"{FIT} labels/", 2).stderr
    assert "needs a folder" in run(f"{FIT} one.parquet --by-cluster", 2).stderr


@pytest.mark.parametrize("on_workers", [False, True])
def test_folders_by_cluster(run, rows, on_workers, loopback_client):
    if on_workers:
        with loopback_client(2, processes=False):
            run(f"{FIT} labels/ --by-cluster")
    else:
        run(f"{FIT} labels/ --by-cluster")
    assert sorted(path.name for path in Path("labels").iterdir()) == [
        "_daskmeans.json",
        *(f"cluster={c}" for c in range(-1, 3)),
    ]
    for cluster in range(3):
        own = rows.filter(rows["cluster"].to_numpy() == cluster).sort_by("distance")
        assert (
            pq.read_table(f"labels/cluster={cluster}", partitioning=None).to_pylist()
            == own.drop_columns("cluster").to_pylist()
        )
    assert len(pd.read_parquet("labels")) == len(rows)


def test_a_failed_job_leaves_the_folder_as_it_was(run, rows):
    run(f"{FIT} labels/ --model m.npz")
    pq.write_table(
        pq.read_table("rows/19.parquet").set_column(0, "a", [[np.inf] * 50]), "rows/19.parquet"
    )
    assert "19.parquet" in run("predict rows --model m.npz --labels labels/ --overwrite", 2).stderr
    assert pq.read_table("labels").equals(rows)
    run("predict rows --model m.npz --labels labels/ --overwrite --where 'b > 99' --allow-empty")
    assert pq.read_table("labels").num_rows == 0
    assert not list(Path().glob(".*"))


def test_a_folder_that_somebody_added_a_part_to_is_not_replaced(run, rows):
    run(f"{FIT} labels/")
    Path("labels/part-000099.parquet").write_text("mine")
    run(f"{FIT} labels/", 2)
    assert Path("labels/part-000099.parquet").read_text() == "mine"


def test_kept_text_counts_towards_the_size_of_a_part(tmp_path):
    table = pa.table({"x": np.zeros(200_000, "f4"), "doc": ["word " * 100] * 200_000})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=10_000)
    parts = open_source(tmp_path / "t.parquet", ReadOptions(keep=["doc"])).parts
    assert parts[0].read(with_kept=True).kept.nbytes < reader.PART_BYTES
