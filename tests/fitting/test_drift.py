import dask.dataframe as dd
import numpy as np
import pytest

from daskmeans import KMeans

pytestmark = pytest.mark.filterwarnings("ignore:.*(not seen|of the variance|is a row id)")
BROKEN = {
    "spend in cents": ("spend", lambda t: t["spend"] * 100),
    "spend in thousands": ("spend", lambda t: t["spend"] / 1000),
    "spend halved": ("spend", lambda t: t["spend"] / 2),
    "no spend": ("spend", lambda t: t["spend"] * np.nan),
    "little spend": ("spend", lambda t: t["spend"].where(t.index % 10 == 0)),
    "gaps filled with 0": ("spend", lambda t: t["spend"].where(t.index % 3 > 0, 0)),
    "one value": ("visits", lambda t: 9),
    "a new level": ("plan", lambda t: t["plan"].where(t.index % 3 > 0, "family")),
    "one level": ("plan", lambda t: "pro"),
}


def fitted(table, **options):
    return KMeans(8, categorical="plan", random_state=0, **{"standardize": True, **options}).fit(
        table
    )


@pytest.mark.parametrize("missing", ["raise", "drop", "mean"])
@pytest.mark.parametrize("night", BROKEN)
def test_a_broken_night_names_its_column(customer_table, night, missing):
    column, broken = BROKEN[night]
    model = fitted(customer_table(), missing=missing, log="spend" if missing == "drop" else None)
    drift = model.drift(customer_table(seed=1).assign(**{column: broken}), max_drift=1.5)
    assert drift["excess"].startswith(f'column "{column}"')
    assert [name for name, own in drift["columns"].items() if own["ratio"] > 1.5] == [column]


@pytest.mark.parametrize("options", [{}, {"log": "spend"}, {"standardize": False}, {"trim": 0.02}])
def test_fresh_samples_raise_no_alarm(customer_table, options):
    model = fitted(customer_table(), **options)
    for seed, n in enumerate([5, 50, 500] * 10 + [50_000], 1):
        assert model.drift(customer_table(n, seed))["findings"] == []


def test_the_figures_of_a_column(customer_table):
    old, new = customer_table(), customer_table(3000, 1)
    new["visits"] = (2 * new["visits"]).where(new.index % 4 > 0)
    new.loc[:299, "plan"] = "family"
    model = fitted(old)
    for rows in (new, dd.from_pandas(new, 3)):
        columns = model.drift(rows)["columns"]
        deviation = old["visits"].std(ddof=0)
        assert columns["visits"]["missing"] == pytest.approx(0.25)
        assert columns["visits"]["spread"] == pytest.approx(new["visits"].std(ddof=0) / deviation)
        shift = (new["visits"].mean() - old["visits"].mean()) / deviation
        assert columns["visits"]["shift"] == pytest.approx(shift)
        assert columns["plan"]["unseen"] == pytest.approx(0.1)


def test_a_fall_in_cost_and_a_wild_value_both_count():
    r = np.random.default_rng(0)
    centers = 20.0 * np.eye(3)[np.arange(3000) % 3]
    model = KMeans(3, random_state=0).fit(centers + r.normal(size=centers.shape))
    assert (
        "the mean cost is 0.2"
        in model.drift(centers + r.normal(0, 0.5, centers.shape))["findings"][-1]
    )
    wild = centers + r.normal(size=centers.shape)
    wild[7, 0] = 999_999
    assert model.drift(wild, max_drift=1.5)["excess"]


@pytest.mark.parametrize("value", [0.2, 19.99])
def test_a_constant_that_stays_is_no_change(customer_table, value):
    table = customer_table(2000, 0).assign(rate=value)
    model = fitted(table)
    for rows in table[:600], table.iloc[np.arange(8000) % 2000]:
        assert model.drift(rows)["columns"]["rate"]["ratio"] == pytest.approx(1)


def test_a_flag_that_changes_its_sign(customer_table):
    table = customer_table(2000, 0).assign(flag=1.0 * (np.arange(2000) % 3 == 0))
    assert fitted(table).drift(table.assign(flag=-table["flag"]))["columns"]["flag"]["ratio"] > 2
