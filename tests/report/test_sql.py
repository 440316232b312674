import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

from daskmeans import BisectingKMeans, InputError, KMeans, KMedoids

pytestmark = pytest.mark.filterwarnings("ignore:.*(not seen|of the variance)")
SPEND, PLAN, TABLE = 'net "spend"', "it's; plan", 'my "rows"'


def rows(seed, gaps):
    r, n = np.random.default_rng(seed), 300
    table = pd.DataFrame(
        {
            SPEND: r.lognormal(3, 1, n) * r.choice([-1, 1, 1], n),
            "x0": r.poisson(4, n).astype(float),
            PLAN: r.choice(["o'hare", 'say "a"', " a\nb", "é", f"new{seed}"], n),
            "cost": r.choice([1.0, 2.0, 30.0], n),
            "member": r.random(n) < 0.3,
        }
    )
    for column in table.columns[:4] if gaps else ():
        table[column] = table[column].mask(r.random(n) < 0.05)
    return table


def in_both_databases(query, table):
    table = table.assign(n=range(len(table)))
    query = f"SELECT * FROM ({query}) AS labelled ORDER BY n"
    with closing(sqlite3.connect(":memory:")) as connection:
        table.to_sql(TABLE, connection, index=False)
        yield pd.read_sql(query, connection)
    with duckdb.connect() as connection:
        yield connection.register(TABLE, table).sql(query).df()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (KMeans, {}),
        (KMeans, {"missing": "drop", "standardize": True, "trim": 0.1}),
        (BisectingKMeans, {"missing": "mean", "log": SPEND, "column_weights": {PLAN: 9}}),
        (KMedoids, {"missing": "mean", "log": SPEND, "standardize": True, "trim": 0.1}),
    ],
)
def test_the_query_gives_the_labels_of_predict(kind, options, metric):
    old, new = (rows(seed, "missing" in options) for seed in (0, 1))
    categorical = [PLAN, "cost", "member"]
    model = kind(5, metric=metric, categorical=categorical, random_state=0, **options).fit(old)
    both = pd.concat([old, new], ignore_index=True)
    for result in in_both_databases(model.to_sql(TABLE), both):
        assert list(result) == [*both, "n", "cluster"]
        assert result["cluster"].tolist() == model.predict(both).tolist()


def test_rows_that_cannot_be_labelled():
    table = pd.DataFrame({"a": [1.0, 0, None, None], "b": [0.0, 0, 2, None]})
    model = KMeans(2, metric="cosine", init=np.eye(2)).fit(pd.DataFrame(np.eye(2), columns=[*"ab"]))
    for missing, expected in ("raise", [0, -1, 9, 9]), ("mean", [0, -1, 1, -1]):
        for result in in_both_databases(model.set_params(missing=missing).to_sql(TABLE), table):
            assert result["cluster"].fillna(9).tolist() == expected


def test_many_features_and_clusters():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 1000))).add_prefix("f")
    model = KMeans(3, random_state=0).fit(table)
    tall = KMeans(600, init="random", refine=False).fit(
        long := pd.DataFrame({"a": np.arange(700.0) ** 1.1})
    )
    for each, data in (model, table), (tall, long):
        for result in in_both_databases(each.to_sql(TABLE), data):
            assert result["cluster"].tolist() == each.labels_.tolist()


@pytest.mark.parametrize(
    ("model", "data", "what"),
    [
        (KMeans(2), np.eye(3), "no names"),
        (KMeans(2), pd.DataFrame({"v": list(np.eye(3))}), "lists"),
        (
            KMedoids(2, metric=lambda a, b: abs(a - b).max()),
            pd.DataFrame({"a": [1, 2]}),
            "function",
        ),
        (
            KMeans(2, categorical="t"),
            pd.DataFrame({"t": pd.to_datetime([1, 2], unit="D")}),
            "times",
        ),
    ],
)
def test_what_sql_cannot_express_is_refused(model, data, what):
    with pytest.raises(InputError, match=what):
        model.fit(data).to_sql()


def test_blanks_around_levels_and_text_among_numbers():
    table = pd.DataFrame({"a": [0, 1, 2**60 + 1, 0], "b": [*"xyxy"], "c": [True, False] * 2})
    model = KMeans(4, categorical="b", missing="drop", random_state=0).fit(table)
    for result in in_both_databases(model.to_sql(TABLE), table.assign(b="\t" + table["b"] + "\r")):
        assert result["cluster"].tolist() == model.labels_.tolist()
    in_sqlite = next(in_both_databases(model.to_sql(TABLE), table.assign(a=["0", "1", "", "3 kg"])))
    assert in_sqlite["cluster"].tolist() == [*model.labels_[:2], -1, -1]


def test_labels_that_the_table_has_already_are_not_taken_for_the_new_ones():
    table = pd.DataFrame({"a": [0.0, 1, 5]})
    query, table = KMeans(2).fit(table).to_sql(TABLE), table.assign(cluster=7)
    with pytest.raises(pd.errors.DatabaseError, match="ambiguous column name: cluster"):
        next(in_both_databases(query, table))
    with duckdb.connect() as connection, pytest.raises(duckdb.BinderException, match="Ambiguous"):
        connection.register(TABLE, table).sql(query).df()
