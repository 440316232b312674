import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse
from scipy.spatial.distance import cdist

from daskmeans import InputError, KMeans


def with_centers(centers, **options):
    return KMeans(len(centers), init=centers, max_iter=0, **options).fit(centers)


@pytest.mark.filterwarnings("ignore:.*distinct rows")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("kind", ["normal", "tied", "offset", "wild"])
@pytest.mark.parametrize(("d", "k", "n"), [(2, 5, 5), (30, 70, 3), (130, 600, 8), (40, 300, 40)])
def test_it_equals_brute_force(d, k, n, kind, metric):
    rows = np.random.default_rng(0).normal(size=(1100 + k, d))
    rows = {"tied": rows.round(), "offset": rows + 1e9 * (rows[:, :1] > 0)}.get(kind, rows)
    rows[-1, 0] = 1e25 if kind == "wild" else rows[-1, 0]
    table = cdist(rows, rows[:k], "cityblock" if metric == "manhattan" else metric)
    clusters, distances = with_centers(rows[:k], metric=metric).nearest(rows, n)
    assert clusters.tolist() == np.argsort(table, axis=1, kind="stable")[:, :n].tolist()
    np.testing.assert_allclose(distances, np.sort(table, axis=1)[:, :n], rtol=1e-12)


def test_every_container():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = with_centers(rows[:6], metric="cosine", missing="drop")
    rows[7, 1] = np.nan
    expected = model.nearest(rows, 2)
    assert expected[0][:, 0].tolist() == model.predict(rows).tolist()
    lazy = da.from_array(rows, (60, 3)), dd.from_pandas(pd.DataFrame(rows), 3)
    for each in (*lazy, sparse.csr_array(rows), xr.DataArray(rows, dims=("cell", "band"))):
        for found, wanted in zip(model.nearest(each, 2), expected, strict=True):
            np.testing.assert_allclose(np.asarray(found), wanted, atol=1e-12)
    assert isinstance(model.nearest(lazy[0])[0], da.Array)
    with pytest.raises(InputError, match="n must be an integer from 1 to 6"):
        model.nearest(rows, 7)
