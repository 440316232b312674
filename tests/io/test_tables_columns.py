import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from daskmeans.errors import InputError
from daskmeans.io.opening import open_source
from daskmeans.io.schema import Schema
from daskmeans.io.source import ReadOptions

SHOP = {
    "CustomerID": [11, 12, 13],
    "plan": ["pro", "free", None],
    "Spend": [1.5, 2.5, 4.0],
    "visits": [3, 9, 4],
    "w": [1, 2, 1],
}


@pytest.fixture(params=["csv", "parquet"])
def read(request, tmp_path):
    def read(table, **options):
        path = tmp_path / f"data.{request.param}"
        getattr(pd.DataFrame(table), f"to_{request.param}")(path, index=False)
        return open_source(path, ReadOptions(**options))

    return read


def test_every_column_is_used_or_has_a_reason(read):
    source = read(SHOP, weights="W", exclude="visits")
    assert (source.columns, source.kept) == (("Spend",), ("CustomerID",))
    assert list(source.left_out) == ["CustomerID", "plan", "visits", "w"]
    for reason, word in zip(
        source.left_out.values(), ["row id", "text", "excluded", "weights"], strict=True
    ):
        assert word in reason
    batch = source.parts[0].read(with_kept=True)
    assert batch.weights.tolist() == [1, 2, 1]
    assert batch.kept.to_pydict() == {"CustomerID": [11, 12, 13]}


def test_named_columns_come_in_their_order_and_may_be_kept_too(read):
    source = read(SHOP, columns=["VISITS", "spend"], keep=["visits"])
    assert (source.columns, source.kept) == (("visits", "Spend"), ("visits", "CustomerID"))
    assert source.parts[0].read().rows[0].tolist() == [3, 1.5]
    assert read(SHOP, columns=["CustomerID"]).kept == ()


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        *(
            (name, [5, 2, 9], True)
            for name in ("id", "ORDER_ID", "userId", "BranchID", "Row", "Unnamed: 0")
        ),
        *(
            (name, [5, 2, 9], False)
            for name in ("paid", "amount_paid", "humid", "price_index", "Madrid", "Turkey")
        ),
        ("store_id", [5, 2, 5], True),
        ("MONTH_ID", [5, 5, 5], True),
        ("Row", [5, 2, 5], False),
        ("NO", [0.5, 2.25, 9], False),
    ],
)
def test_only_an_evident_id_is_taken_for_one(read, name, values, is_id):
    source = read({name: values, "x": [1.5, 2, 3]})
    assert (source.kept, source.columns) == (((name,), ("x",)) if is_id else ((), (name, "x")))


def test_categories_are_remembered_and_columns_found_by_name(read):
    fitted = read(SHOP, categorical=["plan"], exclude=["w"])
    assert fitted.columns == ("plan=free", "plan=pro", "Spend", "visits")
    assert_array_equal(fitted.parts[0].read().rows[:, :2], [[0, 1], [1, 0], [np.nan, np.nan]])

    tomorrow = {
        "VISITS": [1, 2],
        "new": [7, 7],
        "spend": [3, 4],
        "Plan": ["pro", "team"],
        "customer_id": [5, 5],
    }
    record = json.loads(json.dumps(fitted.schema.to_record()))
    source = read(tomorrow, schema=Schema.from_record(record, fitted.columns))
    with pytest.warns(UserWarning, match="not seen.*team"):
        source.parts[0].read().as_chunk()
    assert (source.columns, source.kept) == (fitted.columns, ("customer_id",))
    assert source.schema.fields == fitted.schema.fields
    assert_array_equal(source.parts[0].read().rows, [[0, 1, 3, 1], [0, 0, 4, 2]])


def test_a_level_is_the_same_as_integer_and_as_float(read):
    fitted = read({"size": [1, 2], "x": [5, 3]}, categorical=["size"])
    source = read({"size": [2.0, None], "x": [5, 3]}, schema=fitted.schema)
    assert_array_equal(source.parts[0].read().rows, [[0, 1, 5], [np.nan, np.nan, 3]])


def test_a_model_of_a_plain_array_takes_columns_by_position(read):
    assert read(SHOP, schema=Schema(width=3, positions=(0, 1, 2))).n_features == 3
    with pytest.raises(InputError, match="part of an array"):
        read(SHOP, schema=Schema(width=4, positions=(0, 1, 3)))


def test_the_options_of_the_fit_may_be_repeated_but_not_changed(read):
    options = {"columns": ["spend"], "categorical": ["plan"], "exclude": ["w"]}
    fitted = read(SHOP, **options)
    assert read(SHOP, schema=fitted.schema, **options).columns == fitted.columns
    for changed in ({"columns": ["visits"]}, {"exclude": ["spend"]}, {"categorical": ["w"]}):
        with pytest.raises(InputError, match="differs from the model"):
            read(SHOP, schema=fitted.schema, **changed)
    with pytest.raises(InputError, match='lacks column "Spend", which the model names'):
        read({"plan": ["pro", "free"], "w": [5, 3]}, schema=fitted.schema)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (SHOP, {"columns": ["visit"]}, 'did you mean "visits"'),
        (SHOP, {"exclude": ["nothing"]}, "its columns are"),
        (SHOP, {"columns": ["spend", "SPEND"]}, "twice"),
        (SHOP, {"columns": ["w"], "exclude": ["w"]}, "another option"),
        (SHOP, {"columns": []}, "is empty"),
        ({"ab": [1, 5], "AB": [2, 1]}, {"columns": ["Ab"]}, "could be any of"),
        ({"t": pd.date_range("2024", periods=2), "x": [1, 2]}, {"columns": ["t"]}, "not numeric"),
        ({"c": range(1001), "x": 1}, {"categorical": ["c"]}, "more than 1,000 levels"),
    ],
)
def test_choices_that_cannot_be_met(read, table, options, message):
    with pytest.raises(InputError, match=message):
        read(table, **options)


@pytest.mark.parametrize("name", ["n", "Unnamed: 0"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_counter_is_left_out(read, name, first):
    counter, others = np.arange(first, first + 30), np.r_[first, first + 1, np.zeros(28)]
    source = read({name: counter, "x": others})
    assert (source.columns, source.guessed) == (("x",), (name,))
    assert read({name: counter, "x": others}, columns=[name]).columns == (name,)
