import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from numpy.testing import assert_array_equal

from daskmeans.errors import InputError, RunError
from daskmeans.io.opening import open_source
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables import parquet, reader, scratch


def rows_of(source):
    return np.vstack([part.read().rows for part in source.parts])


def kept_of(source):
    return pa.concat_tables(part.read(with_kept=True).kept for part in source.parts)


@pytest.fixture
def read(tmp_path):
    def read(table, row_group_size=None, **options):
        pq.write_table(pa.table(table), tmp_path / "data.parquet", row_group_size=row_group_size)
        return open_source(tmp_path / "data.parquet", ReadOptions(**options))

    return read


@pytest.mark.parametrize("row_group_size", [7, 300, 5000])
def test_any_row_groups_give_the_same_rows_in_small_parts(read, monkeypatch, row_group_size):
    monkeypatch.setattr(reader, "PART_BYTES", 24 * 1000)
    monkeypatch.setattr(reader, "MAX_PART_BYTES", 24 * 2000)
    monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(parquet, "_MAX_BATCH_ROWS", 333)
    random = np.random.default_rng(0)
    values = random.integers(0, 2**30, (5000, 4))
    gaps = random.random(values.shape) < 0.1
    columns = {
        name: pa.array(values[:, i], pa.int32(), gaps[:, i]) for i, name in enumerate("abcw")
    }
    source = read(columns | {"id": np.arange(5000)}, row_group_size, weights="w")

    expected = np.where(gaps, np.nan, values)
    batches = [pickle.loads(pickle.dumps(each)).read() for each in source.parts]
    assert_array_equal(np.vstack([batch.rows for batch in batches]), expected[:, :3])
    assert_array_equal(np.concatenate([batch.weights for batch in batches]), expected[:, 3])
    assert kept_of(source)["id"].to_pylist() == list(range(5000))
    assert [len(batch.rows) for batch in batches] == [each.n_rows for each in source.parts]
    assert all(500 <= each.n_rows <= 1000 for each in source.parts[:-1])
    assert all(batch.rows.flags.c_contiguous and batch.kept is None for batch in batches)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (pa.array([1, None], pa.int16()), np.float32),
        (pa.array(np.array([0.5, 2], np.float16)), np.float32),
        (pa.array([True, None]), np.float32),
        (pa.array([2**24 + 1, None], pa.int32()), np.float64),
        (pa.array([2**63, 1], pa.uint64()), np.float64),
        (pa.array([Decimal("0.25"), None]), np.float64),
        (pa.array(["0.1", None]), np.float64),
    ],
)
def test_float32_only_where_it_is_exact(read, values, dtype):
    source = read({"x": pa.array([1, 2], pa.float32()), "y": values}, columns=["x", "y"])
    assert source.dtype == rows_of(source).dtype == dtype
    expected = [np.nan if value is None else float(value) for value in values.to_pylist()]
    assert_array_equal(rows_of(source)[:, 1], expected)


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
def test_a_list_column_is_features(read, kind):
    lists = pa.array([None, [1, 2], [3, None], None], kind(pa.float32()))
    source = read({"e": lists, "tags": [["a"]] * 4}, row_group_size=1)
    assert (source.columns, source.dtype) == (("e[0]", "e[1]"), np.float32)
    assert_array_equal(rows_of(source), [[np.nan] * 2, [1, 2], [3, np.nan], [np.nan] * 2])
    with pytest.raises(InputError, match='"e" has a list of 3 values in row 1'):
        rows_of(read({"e": pa.array([[1, 2], [3, 4, 5], [6]], kind(pa.float32()))}))


def test_lists_beside_numbers(read):
    lists = pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2))
    source = read({"a": [0.5, 1.5], "e": lists, "a.b": [7, 8]})
    assert_array_equal(rows_of(source), [[0.5, 1, 2, 7], [1.5, 3, 4, 8]])


def test_kept_columns_keep_their_types(read):
    kept = {
        "zip": pa.array(["007", None], pa.large_string()),
        "n": pa.array([2**62 + 1, None]),
        "at": pa.array([1, 2], pa.timestamp("ms", "Europe/Oslo")),
        "kind": pa.array(["a", "b"]).dictionary_encode(),
    }
    assert kept_of(read(kept | {"x": [1.0, 2.0]}, keep=list(kept))).equals(pa.table(kept))


def test_a_uuid_is_a_row_id(read):
    assert read({"id": pa.array([b"1" * 16, b"2" * 16], pa.uuid()), "x": [1, 2]}).kept == ("id",)


def test_hive_partitions(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "year": [2023, 2024, 2024], "m": ["12", "01", "a b"]})
    frame.to_parquet(tmp_path, partition_cols=["year", "m"])
    (tmp_path / "_SUCCESS").touch()
    source = open_source(tmp_path, ReadOptions(keep=["m"]))
    assert (source.columns, source.left_out["year"]) == (("x",), "it is a partition key")
    assert kept_of(source)["m"].to_pylist() == ["12", "01", "a b"]
    source = open_source(tmp_path / "year=*" / "*" / "*.parquet", ReadOptions(columns=["year"]))
    assert_array_equal(rows_of(source), [[2023], [2024], [2024]])


def test_files_whose_types_and_order_differ(tmp_path):
    pq.write_table(pa.table({"a": pa.array([0.5], "f4"), "b": pa.nulls(1)}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"b": [2], "a": pa.array([2**24 + 1], "i4")}), tmp_path / "2")
    source = open_source(tmp_path, ReadOptions())
    assert_array_equal(rows_of(source), [[0.5, np.nan], [2**24 + 1, 2]])
    pq.write_table(pa.table({"a": ["x"], "b": [1]}), tmp_path / "3.parquet")
    with pytest.raises(InputError, match=r'"a" is string in .*3.parquet'):
        open_source(tmp_path, ReadOptions())


def test_a_pandas_index_is_no_feature(tmp_path):
    pd.DataFrame({"x": [1.0, 2, 3]}, index=[9, 4, 9]).to_parquet(tmp_path / "data.parquet")
    assert open_source(tmp_path, ReadOptions()).columns == ("x",)


def test_numbers_stored_as_text_are_pointed_out(read):
    columns = {"x": [1, 2, 3], "price": ["1.5", "2", "free"]}
    assert "numbers stored as text" in read(columns).left_out["price"]
    with pytest.raises(InputError, match="'free' in row 2"):
        rows_of(read(columns, columns=["price"]))


def test_a_changed_cut_or_lost_file_is_named(read, tmp_path):
    source, path = read({"x": [1.0, 2.0]}), tmp_path / "data.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(RunError, match=r"data.parquet has changed"):
        rows_of(source)
    with pytest.raises(InputError, match=r"cannot read .*data.parquet"):
        open_source(path, ReadOptions())
    path.unlink()
    with pytest.raises(RunError, match=r"data.parquet.*cannot see"):
        rows_of(source)


def test_paths_that_hold_no_single_table(read, tmp_path):
    read({"x": [1.0]})
    path = tmp_path / "data.parquet"

    def refused(path, message, **options):
        with pytest.raises(InputError, match=message):
            open_source(path, ReadOptions(**options))

    refused(tmp_path / "other.parquet", "does not exist")
    refused(tmp_path / "*.csv", "there is no")
    refused([path, tmp_path], "2 times")
    refused(path, "skip_rows= does not apply to Parquet", skip_rows=0)
    refused(path, "variables= does not apply", variables=["x"])
    (tmp_path / "more.csv").write_text("x\n1\n")
    refused(tmp_path, "different formats")
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").touch()
    refused(tmp_path, "Delta")


def test_s3(s3_server):
    fs = s3fs.S3FileSystem(**s3_server)
    options = ReadOptions(storage_options=s3_server)

    def upload(day, values):
        with fs.open(f"bucket/table/day={day}/part.parquet", "wb") as file:
            pq.write_table(pa.table({"x": values}), file)

    upload(1, [1.0])
    upload(2, [2.0])
    source = open_source("s3://bucket/table", options)
    assert_array_equal(rows_of(pickle.loads(pickle.dumps(source))), [[1], [2]])
    assert s3_server["secret"] not in repr(source)
    upload(2, [3.0])
    with pytest.raises(RunError, match="has changed"):
        rows_of(source)

    fs.pipe("bucket/text/a.csv", b"x;y\n1,5;2\n")
    assert_array_equal(rows_of(open_source("s3://bucket/text/*.csv", options)), [[1.5, 2]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_columns_with_gaps_around_a_list_column(read, dtype):
    values = np.random.default_rng(0).random((3001, 23)).astype(dtype)
    values[::7, [3, 20]] = np.nan
    scalars = [pa.array(column, from_pandas=True) for column in values.T]
    pairs = pa.FixedSizeListArray.from_arrays(values[:, 9:11].ravel(), 2)
    columns = [*scalars[:9], pairs, *scalars[11:]]
    assert_array_equal(rows_of(read(pa.table(columns, [f"x{i}" for i in range(22)]))), values)


def test_an_unused_column_may_differ_between_files(tmp_path):
    notes = [pa.array([0.5]), pa.array(["a"]), pa.array(["b"], pa.string_view())]
    for number, note in enumerate(notes):
        pq.write_table(pa.table({"x": [5.0], "note": note}), tmp_path / f"{number}.parquet")
    pd.DataFrame({"x": [5.0, 5, 5], "note": "c"}, [9, 4, 9]).to_parquet(tmp_path / "3.parquet")
    for options in ({"columns": ["x"]}, {"exclude": ["note"]}):
        assert_array_equal(rows_of(open_source(tmp_path, ReadOptions(**options))), [[5]] * 6)
    source = open_source(tmp_path / "[1-3].parquet", ReadOptions(keep=["note"]))
    assert kept_of(source)["note"].to_pylist() == [*"abccc"]


def test_ids_that_pandas_kept_as_a_range(tmp_path):
    for first in (100, 200):
        index = pd.RangeIndex(first, first + 10, 2, name="customer_id")
        frame = pd.DataFrame({"x": np.zeros(5)}, index)
        frame.to_parquet(tmp_path / f"{first}.parquet", row_group_size=2)
    ids = kept_of(open_source(tmp_path, ReadOptions()))["customer_id"].to_pylist()
    assert ids == [*range(100, 110, 2), *range(200, 210, 2)]


@pytest.mark.parametrize("time", ["9999-12-31T00:00:00.000000", "2024-01-01T00:00:00.000000001"])
def test_kept_int96_times_are_unchanged(tmp_path, time):
    table = pa.table({"until": np.array([time], "datetime64"), "x": [1.0]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert kept_of(open_source(tmp_path, ReadOptions(keep=["until"])))["until"] == table["until"]


def test_sparks_vectors_are_named(read):
    vector = {"type": 1, "size": 2, "indices": [0, 1], "values": [0.5, 1.5]}
    with pytest.raises(InputError, match="vector_to_array"):
        read({"features": [vector]})
