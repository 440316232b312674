"""Which files of a folder are read, and what is said of the others."""

import subprocess
import sys

import deltalake
import fsspec
import numpy as np
import pandas as pd
import pytest
import s3fs

from daskmeans import InputError, open_data


def write(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"x": np.array(values, float)}).to_parquet(path)


def values_at(path, **options):
    return open_data(path, **options).compute()["x"].tolist()


def test_links_to_folders_are_followed_once(tmp_path):
    write(tmp_path / "t/day=1/a.parquet", 1)
    write(tmp_path / "elsewhere/a.parquet", 2)
    (tmp_path / "t/day=2").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "t/day=1/loop").symlink_to(tmp_path / "t")
    assert values_at(tmp_path / "t") == [1, 2]
    (tmp_path / "t/day=3").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match="cannot read"):
        open_data(tmp_path / "t")


def test_an_unreadable_folder_is_an_error(tmp_path, monkeypatch):
    write(tmp_path / "day=1/a.parquet", 1)
    write(tmp_path / "day=2/a.parquet", 2)
    kind = type(fsspec.filesystem("file"))
    plain = kind.ls

    def forbidding(self, path, **options):  # no mode keeps root out
        if path.endswith("day=2"):
            raise PermissionError(13, "Permission denied", path)
        return plain(self, path, **options)

    monkeypatch.setattr(kind, "ls", forbidding)
    with pytest.raises(InputError, match=r"day=2.*Permission denied"):
        open_data(tmp_path)


def test_skipped_files_are_named(tmp_path):
    write(tmp_path / "000000_0", 1)
    (tmp_path / "000001_0").write_bytes(bytes(100))
    (tmp_path / "b.gz").write_bytes(b"\x1f\x8b")
    (tmp_path / "README.md").write_text("About")
    with pytest.warns(UserWarning, match=r"skipped 2 .*000001_0, .*b\.gz$"):
        assert values_at(tmp_path) == [1]


def test_the_key_of_the_folder_itself_is_a_column(tmp_path):
    write(tmp_path / "lake/year=2024/month=3/a.parquet", 1)
    frame = open_data(tmp_path / "lake/year=2024/month=3", keep=["year", "month"]).compute()
    assert frame.index.tolist() == [(2024, 3)]


def overwritten_delta(url, **options):
    for values in ([1.0, 2.0], [3.0, 4.0]):
        table = pd.DataFrame({"x": values, "day": ["1", "a b/c"]})
        deltalake.write_deltalake(url, table, partition_by="day", mode="overwrite", **options)


def test_only_the_live_rows_of_a_delta_table_are_read(tmp_path):
    overwritten_delta(tmp_path / "delta")
    for path in ("delta", "delta/*/*.parquet", "delta/**/*.parquet", "d*/day=*/*.parquet", ""):
        assert sorted(values_at(tmp_path / path)) == [3, 4]
    assert values_at(tmp_path / "delta/day=1") == [3]
    assert values_at(tmp_path / "delta", where=["day = a b/c"]) == [4]
    for file in (tmp_path / "delta/day=1").iterdir():
        file.unlink()
    with pytest.raises(InputError, match="in the Delta table's log, but does not exist"):
        open_data(tmp_path / "delta")


def test_a_delta_table_on_s3(tmp_path, s3_server):
    overwritten_delta(tmp_path / "delta")
    s3fs.S3FileSystem(**s3_server).put(str(tmp_path / "delta"), "bucket/lake/delta", recursive=True)
    options = {**s3_server, "client_kwargs": {"region_name": "us-east-1"}}
    # In another process, because deltalake would hold the lock that the server's thread needs.
    program = f"""
from daskmeans import open_data
X = open_data("s3://bucket/lake/delta", storage_options={options!r})
assert sorted(X.compute()["x"]) == [3, 4]
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


@pytest.mark.parametrize(
    ("log", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a.commit", "Hudi")]
)
@pytest.mark.parametrize("path", ["t", "t/data", "t/data/day=1", "t/data/*/*.parquet"])
def test_other_lakes_are_refused(tmp_path, path, log, kind):
    write(tmp_path / "t/data/day=1/a.parquet", 1)
    write(tmp_path / "t" / log)
    with pytest.raises(InputError, match=f"{kind} table"):
        open_data(tmp_path / path)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.tif", "TIFF image.*rioxarray"),
        ("a.h5ad", "AnnData.*write_zarr"),
        ("a.sqlite", "database.*Parquet"),
        ("a.duckdb", "database.*Parquet"),
        ("a.arff", "ARFF.*Parquet"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, words):
    (tmp_path / name).write_bytes(b"\0\1\2")
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(InputError, match=words):
            open_data(path)


def test_npy_shards_are_read_in_counting_order(tmp_path):
    for number, shard in {2: [[1, 2]], 3: np.empty((0, 2)), 10: [[0.5, -9999]]}.items():
        np.save(tmp_path / f"emb_{number}.npy", shard)
    for path in (tmp_path, tmp_path / "emb_*.npy"):
        rows = open_data(path, na_values=-9999).compute()
        np.testing.assert_array_equal(rows, [[1, 2], [0.5, np.nan]])
    np.save(tmp_path / "emb_11.npy", [[1, 2, 3]])
    with pytest.raises(InputError, match=r"emb_11\.npy has 3 columns"):
        open_data(tmp_path)
