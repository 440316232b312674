import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from daskmeans import open_data
from daskmeans.errors import InputError
from daskmeans.io.arrays import boxes
from daskmeans.io.opening import open_source
from daskmeans.io.outputs import LabelBatch, Origin, Outputs, write_labels, zarr_labels
from daskmeans.io.schema import Schema
from daskmeans.io.source import ReadOptions

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore::zarr.errors.UnstableSpecificationWarning"
)
rng = np.random.default_rng(0)
WEATHER = xr.Dataset(
    {
        "temp": (("time", "lat", "lon"), rng.normal(size=(3, 7, 5)).astype("f4")),
        "rain": (("lon", "time", "lat"), rng.normal(size=(5, 3, 7))),
        "height": (("lat", "lon"), rng.integers(1, 99, (7, 5))),
        "area": ("lat", np.arange(1.0, 8)),
        "crs": ((), 1),
    },
    {
        "time": pd.date_range("2020-01-01", periods=3),
        "lat": ("lat", np.linspace(40, 46, 7), {"units": "degrees_north"}),
        "lon": list("abcde"),
        "region": (("lat", "lon"), rng.integers(1, 4, (7, 5))),
    },
)


@pytest.fixture(scope="module", params=[2, 3])
def weather(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("grids") / "weather.zarr"
    WEATHER.to_zarr(path, zarr_format=request.param, encoding={"temp": {"chunks": (2, 3, 2)}})
    return path


def opened(path, **options):
    return open_source(str(path), ReadOptions(**options))


def rows_of(source):
    return np.concatenate([pickle.loads(pickle.dumps(part)).read().rows for part in source.parts])


def by_cell(name):
    return WEATHER[name].transpose("lat", "lon", ...).values.reshape(35, -1)


@pytest.mark.parametrize("part_bytes", [10, 200, 1 << 20])
def test_rows_lie_in_c_order_over_the_other_dims(weather, monkeypatch, part_bytes):
    monkeypatch.setattr(boxes, "PART_BYTES", part_bytes)
    names = ["temp", "rain", "height"]
    source = opened(weather, variables=names, feature_dims=["time"], weights="area")
    np.testing.assert_array_equal(rows_of(source), np.hstack([by_cell(name) for name in names]))
    weights = np.concatenate([part.read().weights for part in source.parts])
    np.testing.assert_array_equal(weights, np.repeat(WEATHER.area.values, 5))
    assert source.columns[2:4] == ("temp[time=2020-01-03]", "rain[time=2020-01-01]")
    assert (source.grid.dims, source.grid.shape) == (("lat", "lon"), (7, 5))

    source = opened(weather, variables=["temp", "rain"])
    rain = WEATHER.rain.transpose("time", "lat", "lon").values
    np.testing.assert_array_equal(rows_of(source).T, [WEATHER.temp.values.ravel(), rain.ravel()])


def test_variables_off_the_grid_are_left_out_or_refused(weather):
    assert set(opened(weather, feature_dims=["time"]).left_out) == {"area", "crs"}
    for options, message in [
        ({"variables": ["temp", "height"]}, '"height" .* lies on'),
        ({"variables": ["snow"]}, 'no variable "snow"'),
        ({"feature_dims": ["depth"]}, 'no dimension "depth"'),
        ({"variables": ["height"], "feature_dims": ["time"]}, 'has the dimension "time"'),
        ({"variables": ["height"], "weights": "temp"}, "must lie along"),
        ({"exclude": ["snow"]}, 'no feature "snow"'),
        ({"keep": ["area"]}, "does not apply"),
    ]:
        with pytest.raises(InputError, match=message):
            opened(weather, **options)


def test_a_models_features_are_found_by_name(weather, tmp_path):
    fitted = opened(
        weather,
        feature_dims=["time"],
        columns=["height", "temp"],
        exclude=["temp[time=2020-01-02]"],
    )
    expected = np.hstack([by_cell("height"), by_cell("temp")[:, [0, 2]]])
    np.testing.assert_array_equal(rows_of(fitted), expected)
    WEATHER.isel(time=[2, 0, 1]).to_zarr(tmp_path / "shuffled.zarr")
    for schema in fitted.schema, Schema(fitted.columns):
        source = opened(tmp_path / "shuffled.zarr", schema=schema)
        np.testing.assert_array_equal(rows_of(source), expected)
    WEATHER.isel(time=[0, 1]).to_zarr(tmp_path / "short.zarr")
    with pytest.raises(InputError, match=r'no feature "temp\[time=2020-01-03\]"'):
        opened(tmp_path / "short.zarr", schema=fitted.schema)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"_FillValue": -1e34},
        {"_FillValue": -1e34, "dtype": "f4"},
        {"missing_value": -999.0, "_FillValue": None},
        {"_FillValue": -9999, "dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15},
        {"_FillValue": -9999, "dtype": "i4"},
        {"_FillValue": -1, "dtype": "i1", "_Unsigned": "true", "scale_factor": 1.5},
    ],
)
def test_packed_values_are_decoded_as_xarray_does(tmp_path, encoding, zarr_format):
    values = np.arange(270.0, 282).reshape(4, 3)
    values[1, 1] = np.nan
    dataset = xr.Dataset({"x": (("sample", "feature"), values)})
    dataset.x.encoding = dict(encoding)
    dataset.to_zarr(tmp_path / "x.zarr", zarr_format=zarr_format)
    expected = xr.open_zarr(tmp_path / "x.zarr", chunks=None).x.values
    assert np.isnan(expected).sum() == 1
    for path in tmp_path / "x.zarr", tmp_path / "x.zarr/x":
        np.testing.assert_allclose(rows_of(opened(path)), expected, rtol=1e-15)


def test_a_lone_cube_needs_its_feature_dims(tmp_path):
    WEATHER[["temp"]].to_zarr(tmp_path / "x.zarr")
    with pytest.raises(InputError, match="feature_dims"):
        opened(tmp_path / "x.zarr")


def test_the_rows_go_back_on_the_grid(weather):
    array = open_data(weather, variables=["temp"], feature_dims=["time"])
    assert isinstance(array.data, da.Array)
    assert array.dims == ("lat", "lon", "feature")
    xr.testing.assert_equal(
        array.sel(feature="temp[time=2020-01-02]", drop=True), WEATHER.temp.isel(time=1, drop=True)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("chunk_rows", [12, 1000])
def test_labels_are_a_map_that_xarray_opens(weather, tmp_path, monkeypatch, chunk_rows):
    monkeypatch.setattr(zarr_labels, "CHUNK_ROWS", chunk_rows)
    source = opened(weather, variables=["temp"])
    temp = rows_of(source).ravel()
    batches = [
        LabelBatch({"cluster": np.sign(piece).astype("i4"), "distance": piece})
        for piece in np.split(temp, [5, 5, 60])
    ]
    write_labels(
        tmp_path / "staged", "labels.zarr", source, Origin("id", np.zeros((2, 1))), batches
    )
    labels = xr.open_zarr(tmp_path / "staged", chunks=None)
    xr.testing.assert_equal(labels.distance, WEATHER.temp)
    xr.testing.assert_equal(labels.cluster, np.sign(WEATHER.temp))
    assert labels.cluster.dtype == np.int32
    assert labels.lat.units == "degrees_north"


def test_a_grid_on_s3_gives_a_map_on_s3(tmp_path, s3_server):
    import s3fs

    fs = s3fs.S3FileSystem(**s3_server)
    WEATHER[["height"]].to_zarr(tmp_path / "in.zarr")
    fs.put(str(tmp_path / "in.zarr"), "bucket/grids/in.zarr", recursive=True)
    source = opened("s3://bucket/grids/in.zarr", variables=["height"], storage_options=s3_server)
    batch = LabelBatch({"cluster": rows_of(source).ravel().astype("i4")})
    url = "s3://bucket/grids/out.zarr"
    with Outputs([url], inputs=[source.name], overwrite=False, storage_options=s3_server) as out:
        write_labels(
            out.staged(url), url, source, Origin("id", np.zeros((2, 1))), [batch], s3_server
        )
    fs.get(url, str(tmp_path / "out.zarr"), recursive=True)
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "out.zarr").cluster, WEATHER.height)
