import pickle
import shutil
import tracemalloc
import zipfile
import zlib

import numcodecs
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec

from daskmeans.errors import InputError, RunError
from daskmeans.io.arrays import boxes, zip_members
from daskmeans.io.files import File
from daskmeans.io.listing import is_zarr_store
from daskmeans.io.opening import as_source, open_source
from daskmeans.io.schema import Schema
from daskmeans.io.source import ReadOptions

X = np.random.default_rng(0).normal(size=(1003, 6)).astype(np.float32)
BLOSC_2 = {"zarr_format": 2, "compressors": numcodecs.Blosc()}
LAYOUTS = {
    "zstd": {"chunks": (50, 6)},
    "raw": {"chunks": (50, 6), "compressors": None},
    "blosc": {"chunks": (50, 6), "compressors": BloscCodec()},
    "gzip": {"chunks": (50, 6), "compressors": GzipCodec()},
    "big-endian": {"chunks": (50, 6), "serializer": BytesCodec(endian="big")},
    "columns": {"chunks": (300, 4)},
    "whole columns": {"chunks": (1003, 1)},
    "one chunk": {"chunks": (2000, 6)},
    "small shards": {"chunks": (25, 3), "shards": (50, 6)},
    "large shards": {"chunks": (30, 6), "shards": (630, 6)},
    "gzip shards": {"chunks": (30, 6), "shards": (630, 6), "compressors": GzipCodec()},
    "raw shards": {"chunks": (30, 2), "shards": (90, 4), "compressors": None},
    "index first": {"chunks": (25, 6), "shards": {"shape": (50, 6), "index_location": "start"}},
    "v2": {"chunks": (50, 6), "zarr_format": 2},
    "v2 blosc": {"chunks": (50, 6), **BLOSC_2},
    "v2 fortran": {"chunks": (50, 6), "zarr_format": 2, "order": "F"},
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(boxes, "PART_BYTES", 2400)


def opened(path, **options):
    return open_source(str(path), ReadOptions(**options))


def rows_of(source):
    """Read as workers do: pickled, and out of order."""
    pieces = [pickle.loads(pickle.dumps(part)).read().rows for part in source.parts[::-1]][::-1]
    assert [piece.shape for piece in pieces] == [
        (part.n_rows, source.n_features) for part in source.parts
    ]
    assert {piece.dtype for piece in pieces} == {source.dtype}
    return np.concatenate([p.toarray() if sp.issparse(p) else p for p in pieces])


def store(tmp_path, data=X, **layout):
    zarr.create_array(tmp_path / "x.zarr", data=data, **(layout or LAYOUTS["zstd"]))
    return tmp_path / "x.zarr"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_zarr_layout_gives_the_rows(tmp_path, layout):
    source = opened(store(tmp_path, **LAYOUTS[layout]))
    np.testing.assert_array_equal(rows_of(source), X)
    through_zarr = ("gzip", "big-endian", "gzip shards", "index first", "v2 fortran")
    assert (source.parts[0].stored._plain is None) == (layout in through_zarr)


def test_chunks_left_out_of_a_shard_are_the_fill_value(tmp_path):
    data = X.copy()
    data[60:200] = 7
    path = store(tmp_path, data, fill_value=7, **LAYOUTS["large shards"])
    np.testing.assert_array_equal(rows_of(opened(path)), data)


@pytest.mark.parametrize(
    ("layout", "sizes"),
    [
        ("zstd", [100] * 10 + [3]),
        ("small shards", [100] * 10 + [3]),
        ("large shards", [90] * 11 + [13]),
        ("columns", [300] * 3 + [103]),
        ("whole columns", [335, 335, 333]),
    ],
)
def test_parts_follow_chunks_and_shards(tmp_path, layout, sizes):
    assert [part.n_rows for part in opened(store(tmp_path, **LAYOUTS[layout])).parts] == sizes


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", ">f8"])
def test_dtypes_are_kept_in_native_byte_order(tmp_path, dtype):
    data = np.abs(X * 3).astype(dtype)
    np.save(tmp_path / "x.npy", data)
    for path in tmp_path / "x.npy", store(tmp_path, data, chunks=(400, 6), zarr_format=2):
        rows = rows_of(opened(path))
        assert rows.dtype == np.dtype(dtype).newbyteorder("=")
        np.testing.assert_array_equal(rows, data)


def test_reading_plain_chunks_needs_little_more_than_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(boxes, "PART_BYTES", 8 << 20)
    data = np.tile(X, (300, 1))
    (part,) = opened(store(tmp_path, data, chunks=(len(data) // 10, 6))).parts
    tracemalloc.start()
    part.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * data.nbytes


def test_a_chunk_never_written_is_the_fill_value_with_a_warning(tmp_path):
    data = X.copy()
    data[50:150] = 0
    with pytest.warns(UserWarning, match="2 of the 21 chunks.*c/1/0"):
        source = opened(store(tmp_path, data))
    np.testing.assert_array_equal(rows_of(source), data)


@pytest.mark.parametrize("layout", ["zstd", "raw", "blosc", "gzip", "small shards", "index first"])
@pytest.mark.parametrize("end", [0, 8, -20])
def test_a_truncated_chunk_is_named(tmp_path, layout, end):
    chunk = store(tmp_path, **LAYOUTS[layout]) / "c/3/0"
    chunk.write_bytes(chunk.read_bytes()[:end])
    with pytest.raises(InputError, match=r"x\.zarr/c/3/0"):
        rows_of(opened(tmp_path / "x.zarr"))


def test_a_valid_frame_of_too_few_values_is_an_error(tmp_path):
    (store(tmp_path) / "c/3/0").write_bytes(numcodecs.Zstd().encode(X[:49]))
    with pytest.raises(InputError, match="c/3/0"):
        rows_of(opened(tmp_path / "x.zarr"))


@pytest.mark.parametrize("layout", ["zstd", "gzip", "small shards"])
def test_a_store_that_changes_after_opening_is_an_error(tmp_path, layout):
    path = store(tmp_path, **LAYOUTS[layout])
    parts = opened(path).parts
    (path / "c/3/0").unlink()
    with pytest.raises(RunError, match="c/3/0 has vanished"):
        parts[1].read()
    zarr.open_array(path, mode="r+")[:50] = 1
    with pytest.raises(RunError, match="c/0/0 has changed"):
        parts[0].read()
    shutil.rmtree(path)
    with pytest.raises(RunError, match="a worker cannot see it"):
        parts[5].read()
    assert not path.exists()


def test_open_arrays_are_read_from_any_working_folder(tmp_path, monkeypatch):
    store(tmp_path)
    monkeypatch.chdir(tmp_path)
    arrays = zarr.open_array("x.zarr"), zarr.create_array({}, data=X, chunks=(50, 6))
    both = [as_source(array).array for array in arrays]
    monkeypatch.chdir("/")
    for rows in both:
        np.testing.assert_array_equal(rows, X)


def test_plain_groups(tmp_path):
    group = zarr.open_group(tmp_path / "data", mode="w")
    group.create_array("x", data=X)
    assert is_zarr_store(File.at(tmp_path / "data"))
    assert not is_zarr_store(File.at(tmp_path))
    np.testing.assert_array_equal(rows_of(opened(tmp_path / "data")), X)
    group.create_array("y", data=X[:, 0])
    with pytest.raises(InputError, match="holds x, y"):
        opened(tmp_path / "data")
    schema = opened(tmp_path / "data", variables=["y"]).schema
    np.testing.assert_array_equal(rows_of(opened(tmp_path / "data", schema=schema)), X[:, :1])


@pytest.mark.parametrize("name", ["no.zarr", "no.npy", "no.npz"])
def test_a_missing_path_is_refused_and_not_created(tmp_path, name):
    with pytest.raises(InputError, match="does not exist"):
        opened(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("data", [X, np.asfortranarray(X), X[:, 0].copy()])
def test_npy(tmp_path, data):
    np.save(tmp_path / "x.npy", data)
    source = opened(tmp_path / "x.npy")
    np.testing.assert_array_equal(rows_of(source), data.reshape(len(X), -1))
    np.save(tmp_path / "x.npy", data[:5])
    with pytest.raises(RunError, match=r"x\.npy has changed"):
        source.parts[-1].read()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X[:0], "no rows"),
        (X.reshape(-1, 2, 3), "shape"),
        (X * 1j, "complex"),
        (np.array([[None]]), "object"),
    ],
)
def test_unusable_arrays(tmp_path, data, message):
    np.save(tmp_path / "x.npy", data)
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "x.npy")


def test_a_truncated_npy_is_refused_at_once(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, X)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        opened(path)


@pytest.mark.parametrize("name", ["x.zarr", "x.npy", "x.npz"])
def test_columns_and_weights_by_position(tmp_path, name):
    store(tmp_path)
    np.save(tmp_path / "x.npy", X)
    sp.save_npz(tmp_path / "x.npz", sp.csr_array(X))
    path = tmp_path / name
    np.testing.assert_array_equal(rows_of(opened(path, columns=["4", "1"])), X[:, [4, 1]])
    source = opened(path, exclude=["0"], weights="5")
    np.testing.assert_array_equal(rows_of(source), X[:, 1:5])
    weights = np.concatenate([part.read().weights for part in source.parts])
    np.testing.assert_array_equal(weights, X[:, 5])
    np.testing.assert_array_equal(rows_of(opened(path, schema=source.schema)), X[:, 1:5])
    for options, message in [
        ({"columns": ["6"]}, "0 to 5"),
        ({"columns": ["1"], "weights": "1"}, "twice"),
        ({"keep": ["0"]}, "keep=.* does not apply"),
        ({"skip_rows": 0}, "skip_rows= does not apply"),
        ({"feature_dims": ["t"]}, "does not apply"),
        ({"schema": Schema(width=7, positions=(0,))}, "among 7"),
    ]:
        with pytest.raises(InputError, match=message):
            opened(path, **options)


@pytest.mark.parametrize("compressed", [True, False])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse(tmp_path, monkeypatch, layout, compressed):
    monkeypatch.setattr(zip_members, "STRIDE", 1000)
    monkeypatch.setattr(zip_members, "_READ_BYTES", 300)
    dense = np.where(X > 0.5, X, 0)
    dense[100:600] = 0
    sp.save_npz(tmp_path / "x.npz", sp.csr_matrix(dense).asformat(layout), compressed)
    source = opened(tmp_path / "x.npz")
    assert source.parts[0].read().rows.format == "csr"
    assert source.sparse_nbytes == 8 * np.count_nonzero(dense) + 4 * (len(X) + 1)
    np.testing.assert_array_equal(rows_of(source), dense)


def test_a_compressed_matrix_is_not_decoded_from_its_start_for_each_part(tmp_path, monkeypatch):
    monkeypatch.setattr(zip_members, "STRIDE", 500)
    sp.save_npz(tmp_path / "x.npz", sp.csr_matrix(X + 1))
    source = opened(tmp_path / "x.npz")
    decoded = []

    class Counting:
        def __init__(self, decoder):
            self.decoder = decoder

        def __getattr__(self, name):
            return getattr(self.decoder, name)

        def copy(self):
            return Counting(self.decoder.copy())

        def decompress(self, *arguments):
            decoded.append(self.decoder.decompress(*arguments))
            return decoded[-1]

    plain = zlib.decompressobj
    monkeypatch.setattr(zlib, "decompressobj", lambda bits: Counting(plain(bits)))
    zip_members._states.cache_clear()
    rows_of(source)
    size = sum(member.file_size for member in zipfile.ZipFile(tmp_path / "x.npz").infolist())
    assert size / 2 < sum(map(len, decoded)) < 3 * size


def test_unusable_npz_files(tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, X)
    with pytest.raises(InputError, match="not a sparse matrix"):
        opened(path)
    np.savez(path, format="csr", shape=(1, 3), data=[1.0], indices=[7], indptr=[0, 1])
    with pytest.raises(InputError, match="indices"):
        rows_of(opened(path))
    sp.save_npz(path, sp.csr_matrix(X), compressed=False)
    path.write_bytes(path.read_bytes().replace(X[-1].tobytes(), X[0].tobytes()))
    with pytest.raises(InputError, match="damaged"):
        opened(path)


def test_s3(tmp_path, s3_server):
    import s3fs

    fs = s3fs.S3FileSystem(**s3_server)
    fs.put(str(store(tmp_path, chunks=(400, 6))), "bucket/arrays/x", recursive=True)
    np.save(tmp_path / "x.npy", X[:150])
    fs.put_file(str(tmp_path / "x.npy"), "bucket/arrays/x.npy")
    npy = opened("s3://bucket/arrays/x.npy", storage_options=s3_server)
    np.testing.assert_array_equal(rows_of(npy), X[:150])
    assert is_zarr_store(File.at("s3://bucket/arrays/x", s3_server))
    source = opened("s3://bucket/arrays/x", storage_options=s3_server)
    np.testing.assert_array_equal(rows_of(source), X)
    assert s3_server["secret"] not in repr(source) + repr(npy)
    fs.rm_file("bucket/arrays/x/c/1/0")
    with pytest.raises(RunError, match="c/1/0 has vanished"):
        source.parts[1].read()
