"""`where=` against pandas."""

import operator

import numpy as np
import pandas as pd
import pytest

from daskmeans import InputError, open_data
from daskmeans.io.tables.parquet import RowGroups

TABLE = pd.DataFrame(
    {
        "x": np.arange(12) / 10,
        "n": pd.array([3, 1, None, 2] * 3, "Int64"),
        "plan": ["pro", "free", None] * 4,
        "day": pd.date_range("2013-10-01", periods=12),
    }
)
SIGNS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@pytest.fixture(params=["csv", "parquet", "pandas"])
def table(request, tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    TABLE.to_parquet(tmp_path / "t.parquet", row_group_size=3)
    return TABLE if request.param == "pandas" else tmp_path / f"t.{request.param}"


def chosen(table, *where):
    return open_data(table, columns="x", where=where).compute().index.tolist()


@pytest.mark.parametrize("sign", SIGNS)
def test_every_comparison(table, sign):
    cases = [("x", 0.3), ("n", 2), ("day", "2013-10-03"), ("plan", "pro")]
    for name, value in cases[: 4 if sign in ("=", "!=") else 3]:
        meets = getattr(operator, SIGNS[sign])(TABLE[name], value) & TABLE[name].notna()
        assert chosen(table, f"{name} {sign} {value}") == TABLE.index[meets].tolist()


def test_rows_must_meet_all_conditions(table):
    assert chosen(table, "PLAN == 'pro'", "n>1.5") == [0, 3]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("plan", "takes a column"),
        ("x > 1 and n < 2", "one by one"),
        ("plans = pro", 'did you mean "plan"'),
        ("day > 03/10/2013", "such as 2013-10-03"),
        ("plan > 2013-10-03", "cannot test"),
    ],
)
def test_conditions_that_cannot_be_tested(table, condition, message):
    with pytest.raises(InputError, match=message):
        chosen(table, condition)


def test_times_are_those_of_the_columns_zone():
    table = TABLE.assign(day=TABLE["day"].dt.tz_localize("Asia/Tokyo"))
    assert chosen(table, "day = 2013-10-03") == chosen(table, "day = 2013-10-02T15:00Z") == [2]


def test_parquet_skips_files_and_row_groups(tmp_path, monkeypatch):
    for month in ("01", "02"):
        (tmp_path / f"month={month}").mkdir()
        TABLE.to_parquet(tmp_path / f"month={month}/a.parquet", row_group_size=3)
    (tmp_path / "month=01/a.parquet").write_bytes(b"damaged")
    read, plain = set(), RowGroups.batches
    monkeypatch.setattr(RowGroups, "batches", lambda s, f: read.update(s.groups) or plain(s, f))
    assert chosen(tmp_path, "month = 2", "day >= 2013-10-08") == [7, 8, 9, 10, 11]
    assert read == {2, 3}
    with pytest.raises(InputError, match="no rows that meet"):
        chosen(tmp_path, "month = 2", "x > 5")
