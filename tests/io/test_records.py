import errno
import json
import os
import time

import numpy as np
import pytest

from daskmeans.errors import InputError, RunError
from daskmeans.io.checkpoint import Checkpoint, check_folder
from daskmeans.io.records import Record, read_record, write_record

RECORD = Record({"k": np.int64(2), "columns": ["é", "b"]}, {"centers": np.eye(2)})


def test_numpy_alone_opens_the_file_at_the_exact_path(tmp_path):
    write_record(tmp_path / "model", RECORD, kind="model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    with np.load(tmp_path / "model", allow_pickle=False) as archive:
        header = json.loads(archive["header"].item())
    assert header == {**RECORD.header, "format_version": 2, "kind": "model"}
    record = read_record(tmp_path / "model", kind="model")
    assert record.header == RECORD.header
    np.testing.assert_array_equal(record.arrays["centers"], np.eye(2))


def test_the_same_record_gives_the_same_bytes_on_another_day(tmp_path, monkeypatch):
    write_record(tmp_path / "a", RECORD, kind="model")
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    write_record(tmp_path / "b", RECORD, kind="model")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_full_disk_leaves_the_previous_file(tmp_path, monkeypatch):
    write_record(tmp_path / "m", RECORD, kind="model")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match="No space"):
        write_record(tmp_path / "m", Record({}, {}), kind="model")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
    assert read_record(tmp_path / "m", kind="model").header == RECORD.header


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "m").touch(mode=0o600)
    write_record(tmp_path / "m", RECORD, kind="model")
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o600


def test_unusable_files_are_refused(tmp_path):
    path = tmp_path / "m.npz"

    def refused(message):
        with pytest.raises(InputError, match=message):
            read_record(path, kind="model")

    refused("does not exist")
    write_record(path, RECORD, kind="checkpoint")
    refused("checkpoint, not a model")
    write_record(path, RECORD, kind="model")
    whole = path.read_bytes()
    for content in (b"", whole[:-40], whole.replace(np.eye(2).tobytes(), bytes(32))):
        path.write_bytes(content)
        refused("damaged")
    np.savez(path, other=[1])
    refused("not a daskmeans model")
    np.savez(path, header=json.dumps({"format_version": 3}))
    refused("version 3, newer")


def test_a_checkpoint_resumes_its_own_fit_only(tmp_path):
    folder = tmp_path / "new" / "state"
    identity = {"settings": {"k": 2, "shape": (1, 2), "cap": float("nan")}, "data": "abc"}
    assert Checkpoint(folder, identity).load() is None
    Checkpoint(folder, identity).save(RECORD)
    (folder / ".checkpoint.npz.0000.partial").write_bytes(b"from a killed run")
    assert Checkpoint(folder, identity).load().header == RECORD.header

    other = {"settings": {**identity["settings"], "k": 3}, "data": "xyz"}
    with pytest.raises(InputError, match=r"differs in data, settings\.k\)"):
        Checkpoint(folder, other).load()

    Checkpoint(folder, identity).clear()
    assert [path.name for path in folder.iterdir()] == []


def test_a_checkpoint_refuses_a_folder_that_is_not_ours(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match=r"thesis\.tex"):
        Checkpoint(tmp_path, {})
    with pytest.raises(InputError, match="no writable folder"):
        check_folder(tmp_path / "thesis.tex" / "state")


def test_a_checkpoint_on_s3(s3_server):
    checkpoint = Checkpoint("s3://bucket/state", {"k": 2}, s3_server)
    assert checkpoint.load() is None
    checkpoint.save(RECORD)
    np.testing.assert_array_equal(checkpoint.load().arrays["centers"], np.eye(2))
    checkpoint.clear()
    assert checkpoint.load() is None
