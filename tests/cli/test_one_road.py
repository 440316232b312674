"""One table or grid, in every form, gives the same labels from Python and the command line."""

import shutil

import dask.dataframe as dd
import deltalake
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from daskmeans import KMeans, load_model, open_data

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:some numbers")
# An example takes seconds, so a failing one is not shrunk.
FEW = settings(
    max_examples=5,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
FILES = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "t.parquet": lambda table, path: table.to_parquet(path, row_group_size=17),
    "delta": lambda table, path: deltalake.write_deltalake(path, table, mode="overwrite"),
}
OBJECTS = [
    lambda table: table,
    lambda table: dd.from_pandas(table, 3),
    pl.from_pandas,
    pa.Table.from_pandas,
]
COLUMNS = ["customer_id", "spend", "visits", "plan", "note", "day"]


def make_table(seed, n_rows):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(n_rows) + 1000,
            "spend": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(1, 400, n_rows) / 8),
            "visits": rng.poisson(9, n_rows),
            "plan": np.resize(["free", "pro", "team, large"], n_rows),
            "note": rng.choice(["ok", 'says "no"'], n_rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows) % 9, "D"),
        }
    ).astype({"day": "datetime64[us]"})


@FEW
@given(st.integers(0, 99), st.integers(30, 90), st.permutations(COLUMNS), st.permutations(COLUMNS))
def test_a_table(run, seed, n_rows, order, other_order):
    table = make_table(seed, n_rows)[order]
    chosen = table[table["day"] >= "2024-01-03"]
    encoded = [
        pd.get_dummies(chosen[name], dtype=float) if name == "plan" else chosen[name]
        for name in order
        if name in ("spend", "visits", "plan")
    ]
    model = KMeans(4, standardize=True, missing="mean", random_state=0)
    expected = model.fit_predict(pd.concat(encoded, axis=1).to_numpy())
    where, flags = ["day >= 2024-01-03"], "--where 'day >= 2024-01-03' --overwrite"

    def labels_of(line):
        run(f"{line} {flags} --model m.npz --labels labels.parquet")
        labels = pd.read_parquet("labels.parquet")
        assert_array_equal(labels["customer_id"], chosen["customer_id"])
        return labels["cluster"]

    for path, write in FILES.items():
        write(table, path)
        assert_array_equal(
            model.fit_predict(open_data(path, categorical="plan", where=where)), expected
        )
        fit = f"fit {path} -k 4 --standardize --missing mean --categorical plan"
        assert_array_equal(labels_of(fit), expected)
        write(table[other_order], path)
        assert_array_equal(labels_of(f"predict {path}"), expected)
        assert_array_equal(model.predict(open_data(path, model=model, where=where)), expected)
    shutil.rmtree("delta")
    for form in OBJECTS:
        labels = model.fit_predict(
            open_data(form(table), categorical="plan", where=where)
        ).compute()
        assert_array_equal(labels, expected)
        assert_array_equal(labels.index, chosen.index)
        for fitted in (model, load_model("m.npz")):
            assert_array_equal(fitted.predict(form(chosen[other_order])), expected)


@FEW
@given(st.integers(0, 99), st.permutations(["band", "y", "x"]))
def test_a_grid(run, seed, dims):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 50, (6, 7, 3)).astype(float)
    values[0, :2] = np.nan
    coords = {"y": np.arange(6.0), "x": np.arange(7) * 10, "band": [490, 560, 665]}
    grid = xr.Dataset({"light": (("y", "x", "band"), values)}, coords)
    grid["light"].encoding = {"dtype": "i2", "_FillValue": -9999, "scale_factor": 0.5}
    shuffled = grid.isel({d: rng.permutation(n) for d, n in grid.sizes.items()}).transpose(*dims)
    model = KMeans(3, missing="drop", random_state=0)
    expected = model.fit_predict(values.reshape(42, 3)).reshape(6, 7)

    def check(labels):
        assert_array_equal(labels.sortby(["y", "x"]).transpose("y", "x"), expected)

    def labels_of(line):
        run(f"{line} --model m.npz --labels labels.zarr --overwrite")
        return xr.open_zarr("labels.zarr")["cluster"]

    writers = {
        "g.zarr": lambda each, path: each.drop_encoding().to_zarr(path, mode="w"),
        "g.nc": lambda each, path: each.to_netcdf(path, engine="h5netcdf"),
        "classic.nc": lambda each, path: each.to_netcdf(path, engine="scipy"),
    }
    for path, write in writers.items():
        write(grid, path)
        check(model.fit_predict(open_data(path, feature_dims="band")))
        check(labels_of(f"fit {path} -k 3 --missing drop --feature-dims band"))
        write(shuffled, path)
        check(labels_of(f"predict {path}"))
        check(model.predict(open_data(path, model=model)))
    for form in (lambda each: each, lambda each: each["light"], lambda each: each.chunk(y=4)):
        check(model.fit_predict(open_data(form(grid), feature_dims="band")))
        check(model.predict(form(shuffled)))
        check(load_model("m.npz").predict(form(shuffled)))
    check(model.fit_predict(grid["light"]))
    check(model.predict(shuffled["light"] + 0))


def test_every_input_streams_on_a_cluster(loopback_client, tmp_path):
    table = make_table(0, 60)[["spend", "visits", "plan"]].dropna()
    rows = table[["spend", "visits"]].to_numpy()
    grid = xr.Dataset({"v": (("cell", "band"), rows)})
    FILES["delta"](table.reset_index(drop=True), tmp_path / "delta")
    grid.to_netcdf(tmp_path / "g.nc", engine="h5netcdf")
    for number, shard in enumerate(np.array_split(rows, 3)):
        np.save(tmp_path / f"emb_{number}.npy", shard)
    inputs = [form(table) for form in OBJECTS] + [grid]
    inputs += [tmp_path / name for name in ("delta", "g.nc", "emb_*.npy")]
    model = KMeans(3, refine=False, init="random", max_iter=2, persist=False, random_state=0)
    expected = model.fit_predict(rows)
    with loopback_client(1):
        for each in inputs:
            assert_array_equal(model.fit_predict(open_data(each)), expected)
