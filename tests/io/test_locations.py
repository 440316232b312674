import sys

import pytest

from daskmeans.errors import InputError
from daskmeans.io.locations import is_local, locate, redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ftp://me:secret@host/a.csv", "ftp://host/a.csv"),
        ("s3://KEY:se/cr@et@bucket/a", "s3://bucket/a"),
        ("https://token@host/a", "https://host/a"),
        ("no 'https://host/a?X-Amz-Signature=abc&b=1' here", "no 'https://host/a' here"),
        ("zip://a.csv::ftp://me:secret@host/a.zip", "zip://a.csv::ftp://host/a.zip"),
        ("a://u:p@one and b://u:p@two", "a://one and b://two"),
        ("https://host/a?auth[token]=S", "https://host/a"),
        ("https://host/a#token=S is gone", "https://host/a is gone"),
        ("https://host/a?S", "https://host/a"),
        ("https://host/my file?token=S (403)", "https://host/my file (403)"),
        ("az://box/a?name=a b&sig=S (403)", "az://box/a (403)"),
        ("ftp://me:my secret@host/a", "ftp://host/a"),
        ("https://host/a lacks it; did you mean b?", None),
        ("tcp://host:8786 and me@work", None),
        ("http://host:8080/a@b", None),
        ("s3://bucket/day=?/part?.parquet", None),
        ("/data/me@work/a.csv", None),
    ],
)
def test_redact(text, expected):
    assert redact(text) == (expected or text)


def test_a_relative_path_becomes_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fs, path = locate("a.csv")
    assert is_local(fs)
    assert path == str(tmp_path / "a.csv")


def test_a_missing_s3fs_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(InputError, match='"s3" extra'):
        locate("s3://bucket/a")


def test_an_unknown_protocol_is_named_without_credentials():
    with pytest.raises(InputError, match="nosuch://host/a") as error:
        locate("nosuch://me:secret@host/a")
    assert "secret" not in str(error.value)
