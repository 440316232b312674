"""xarray objects: features and weights are matched by coordinate, never by position."""

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from daskmeans import InputError, KMeans, open_data, plots, scores
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
ROWS = oracle.overlapping(60, 2)
COORDS = {"lat": np.arange(50.0, 44, -1), "band": [490, 665]}
GRID = xr.DataArray(ROWS.reshape(6, 10, 2), COORDS, ("lat", "lon", "band"))
LAZY = pytest.mark.parametrize("form", [lambda grid: grid, lambda grid: grid.chunk(lat=4)])


@LAZY
def test_features_are_matched_by_coordinate(form):
    model = KMeans(4, random_state=0).fit(form(GRID))
    xr.testing.assert_equal(model.predict(form(GRID.isel(band=[1, 0]))), model.labels_)
    with pytest.raises(InputError, match=r"no feature .*band=665"):
        model.predict(GRID.assign_coords(band=[490, 842]))


@LAZY
def test_weights_are_matched_by_coordinate(form):
    weights = (GRID["lat"] - 44).sortby("lat")
    center = KMeans(1).fit(form(GRID), sample_weight=weights).cluster_centers_[0]
    assert_allclose(center, np.average(ROWS, 0, np.repeat([6, 5, 4, 3, 2, 1], 10)))
    with pytest.raises(InputError, match='each value of "lat"'):
        KMeans(1).fit(GRID, sample_weight=weights.assign_coords(lat=weights["lat"] + 0.5))


@LAZY
@pytest.mark.parametrize("attribute", ["_FillValue", "missing_value", "nodata"])
def test_fill_values_are_missing(form, attribute, tmp_path):
    grid = GRID.where(GRID["lat"] < 50, -9999).assign_attrs({attribute: -9999})
    zarr.create_array(tmp_path / "a.zarr", data=grid.data.reshape(60, 2), attributes=grid.attrs)
    for X in (form(grid), open_data(tmp_path / "a.zarr")):
        assert_allclose(KMeans(1, missing="drop").fit(X).cluster_centers_[0], ROWS[10:].mean(0))
    assert grid.min() == -9999


@pytest.mark.parametrize("dims", [("time", "lat", "lon"), ("band", "y", "x")])
def test_a_spatial_dimension_is_not_taken_for_the_features(dims):
    with pytest.raises(InputError, match=rf'feature_dims=\["{dims[0]}"\]'):
        KMeans(2).fit(xr.DataArray(GRID.data, dims=dims))


@pytest.mark.parametrize("stored", [False, True])
def test_time_steps_as_rows_with_land_and_weights(stored, tmp_path):
    values = oracle.overlapping(40, 6).reshape(40, 2, 3)
    values[:, 0, 1] = np.nan
    sea = xr.Dataset({"sst": (("time", "lat", "lon"), values), "area": ("lat", [1.0, 4.0])})
    sea.to_zarr(path := tmp_path / "sea.zarr")
    with pytest.warns(UserWarning, match="left out 1 of the 6 features"):
        X, area = open_data(path if stored else sea, feature_dims=["lat", "lon"], weights="area")
    model = KMeans(3, random_state=0).fit(X, sample_weight=area)
    rows = np.delete(values.reshape(40, 6), 1, axis=1)
    plain = KMeans(3, random_state=0).fit(rows * [1, 1, 2, 2, 2])
    assert_array_equal(model.labels_, plain.labels_)
    assert_allclose(model.cluster_centers_ * [1, 1, 2, 2, 2], plain.cluster_centers_)
    assert_array_equal(model.predict(open_data(sea, model=model)), plain.labels_)


@LAZY
def test_scores_take_a_grids_own_labels(form):
    labels = KMeans(4, random_state=0).fit_predict(form(GRID))
    expected = scores.davies_bouldin(ROWS, labels.to_numpy().ravel())
    for same in (labels, labels.sortby("lat").T, labels.to_numpy()):
        assert scores.davies_bouldin(form(GRID), same) == pytest.approx(expected)


def test_plots_read_a_zarr_array_as_the_fit_does():
    array = zarr.create_array({}, data=(ROWS * 100).astype("i2"), attributes={"scale_factor": 0.01})
    ax = plots.clusters(KMeans(2).fit(array), array)
    assert max(abs(limit) for limit in ax.get_xlim()) < 10


@pytest.mark.filterwarnings("error")
@LAZY
def test_labels_of_stacked_cells_can_be_unstacked(form):
    stacked = form(GRID).stack(cell=["lat", "lon"]).T
    labels, expected = (KMeans(4, random_state=0).fit_predict(X) for X in (stacked, GRID))
    assert_array_equal(labels.unstack().sel(lat=GRID["lat"]), expected)
