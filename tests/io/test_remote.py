"""Stores that are reached by requests."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pandas as pd
import pytest
import s3fs
from fsspec.implementations.memory import MemoryFileSystem

from daskmeans import InputError, KMeans, open_data
from daskmeans.io.checkpoint import check_folder
from daskmeans.io.outputs import Outputs

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 30))).add_prefix("x")


@pytest.fixture
def web(tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(403) if "secret" in self.path else super().send_head()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_glob_on_a_web_server(web, tmp_path):
    for part in range(2):
        TABLE[part * 50 :][:50].to_parquet(tmp_path / f"{part}.parquet", index=False)
        TABLE[part * 50 :][:50].to_csv(tmp_path / f"{part}.csv", index=False)
    for suffix in ("parquet", "csv"):
        np.testing.assert_allclose(open_data(f"{web}/*.{suffix}").compute(), TABLE[:100])
    with pytest.raises(InputError, match="forbidden"):
        open_data(f"{web}/secret.csv")
    with pytest.raises(InputError, match="does not exist"):
        open_data(f"{web}/absent.csv")


def test_requests_for_the_columns_of_parquet_are_joined(monkeypatch):
    TABLE.to_parquet("memory://joined.parquet", row_group_size=1000)
    requests, fetch = [], MemoryFileSystem.cat_file
    monkeypatch.setattr(
        MemoryFileSystem,
        "cat_file",
        lambda *args, **span: requests.append(span) or fetch(*args, **span),
    )
    columns = list(TABLE)[::2]
    np.testing.assert_array_equal(
        open_data("memory://joined.parquet", columns=columns).compute(), TABLE[columns]
    )
    assert len(requests) <= 3
    fsspec.filesystem("memory").rm("joined.parquet")


def test_folders_as_other_programs_leave_them_on_s3(s3_server, monkeypatch):
    fs = s3fs.S3FileSystem(**s3_server)
    TABLE[:50].to_parquet("s3://bucket/hadoop/day=1/a.parquet", storage_options=s3_server)
    for key in ("hadoop/day=1_$folder$", "state/"):
        fs.call_s3("put_object", Bucket="bucket", Key=key, Body=b"")
    assert len(open_data("s3://bucket/hadoop", storage_options=s3_server)) == 50

    check_folder("s3://bucket/state", s3_server)
    monkeypatch.setattr(s3fs.S3FileSystem, "_mkdir", None)  # which may try to make the bucket
    url = "s3://bucket/mine/m.npz"
    with Outputs([url], inputs=[], overwrite=False, storage_options=s3_server) as outputs:
        KMeans(2).fit(TABLE[:50]).save(outputs.staged(url), s3_server)
    assert fs.ls("bucket/mine", refresh=True) == ["bucket/mine/m.npz"]


def test_a_server_that_cannot_copy_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(MemoryFileSystem, "cp_file", fsspec.AbstractFileSystem.cp_file)
    with pytest.raises(InputError, match="cannot copy"):
        Outputs(["memory://out/m.npz"], inputs=[], overwrite=False)
