"""`cluster_centers_` can be assigned, and all else follows."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from daskmeans import BisectingKMeans, InputError, KMeans, KMedoids, load_model
from tests import oracle

ROWS = oracle.blobs(600, 5, 3)[0]
ORDER = np.array([3, 0, 4, 1, 2])


@pytest.mark.parametrize("standardize", [False, True])
def test_predict_and_save_follow_new_centres(standardize, tmp_path):
    model = KMeans(5, standardize=standardize, random_state=0).fit(ROWS)
    model.cluster_centers_ = centers = np.sort(model.cluster_centers_, 0)
    scale = ROWS.std(axis=0) if standardize else 1
    model.save(tmp_path / "model.npz")
    for each in (model, load_model(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each.cluster_centers_, centers)
        expected = oracle.gaps(ROWS / scale, centers / scale).argmin(1)
        np.testing.assert_array_equal(each.predict(ROWS), expected)


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
@pytest.mark.parametrize("kind", [KMeans, KMedoids, BisectingKMeans])
def test_a_new_order_renumbers_the_clusters(kind, form):
    model = kind(5, trim=0.01, random_state=0).fit(form(ROWS))
    sizes, scores = model.cluster_sizes_, np.asarray(model.outlier_score(ROWS))
    halves = model.cut(2, ROWS) if kind is BisectingKMeans else None
    model.cluster_centers_ = model.cluster_centers_[ORDER]
    np.testing.assert_array_equal(model.labels_, model.predict(ROWS))
    np.testing.assert_array_equal(model.cluster_sizes_, sizes[ORDER])
    np.testing.assert_array_equal(model.outlier_score(ROWS), scores)
    if kind is KMedoids:
        np.testing.assert_array_equal(ROWS[model.medoid_indices_], model.cluster_centers_)
    if kind is BisectingKMeans:
        np.testing.assert_array_equal(model.cut(2, ROWS), halves)


def test_a_table_of_centres_is_matched_by_name():
    model = KMeans(5, random_state=0).fit(pd.DataFrame(ROWS, columns=[*"abc"]))
    model.cluster_centers_ = pd.DataFrame(ROWS[:5], columns=[*"abc"])[[*"cab"]]
    np.testing.assert_array_equal(model.cluster_centers_, ROWS[:5])


def test_what_cannot_be_followed_is_an_error():
    model = KMeans(5, random_state=0).fit(ROWS)
    with pytest.raises(ValueError, match="read-only"):
        model.cluster_centers_[0] = 0
    with pytest.raises(InputError, match=r"shape \(5, 3\), got \(4, 3\)"):
        model.cluster_centers_ = ROWS[:4]
    with pytest.raises(InputError, match="missing, infinite"):
        model.cluster_centers_ = ROWS[:5] * np.nan
