import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris

from daskmeans import BisectingKMeans, KMeans, plots
from daskmeans.errors import InputError

IRIS = load_iris(as_frame=True).data


def axes():
    return Figure().subplots()


def drawn(ax):
    return [np.asarray(points.get_offsets()) for points in ax.collections]


@pytest.fixture(scope="module")
def model():
    return KMeans(3, standardize=True, random_state=0).fit(IRIS)


def test_chosen_features_are_in_the_inputs_units_and_matched_by_name(model):
    ax = plots.clusters(model, IRIS.iloc[:, ::-1], features=["petal width (cm)", 0], ax=axes())
    rows, centers = drawn(ax)
    np.testing.assert_allclose(rows, IRIS.iloc[:, [3, 0]])
    np.testing.assert_allclose(centers, model.cluster_centers_[:, [3, 0]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("petal width (cm)", "sepal length (cm)")
    colors = np.unique(ax.collections[0].get_facecolors(), axis=0, return_inverse=True)[1]
    assert len(set(zip(colors, model.labels_, strict=True))) == len(set(colors)) == 3


def test_the_projection_keeps_the_distances_between_three_centres(model):
    rows, centers = drawn(plots.clusters(model, IRIS, ax=axes()))
    scaled = model.cluster_centers_ / IRIS.std(ddof=0).to_numpy()
    np.testing.assert_allclose(pdist(centers), pdist(scaled))
    np.testing.assert_allclose(rows[model.labels_ == 0].mean(axis=0), centers[0], atol=0.02)


def test_sparse_rows_are_drawn_as_dense_ones_are():
    rows = IRIS.to_numpy()
    model = KMeans(3, metric="cosine", random_state=0).fit(rows)
    pictures = [drawn(plots.clusters(model, X, ax=axes())) for X in (rows, sparse.csr_array(rows))]
    np.testing.assert_allclose(pdist(pictures[0][0]), pdist(pictures[1][0]), atol=1e-6)


def test_lazy_input_is_sampled_and_gaps_are_not_drawn():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    model = KMeans(2, random_state=0).fit(rows[:100])
    rows[::2, 1] = np.nan
    lazy = da.from_array(rows, chunks=3000)
    assert 400 < len(drawn(plots.clusters(model, lazy, sample_size=1000, ax=axes()))[0]) < 600
    assert len(drawn(plots.clusters(model, rows[::2], ax=axes()))[0]) == 0


def test_profiles_are_in_standard_deviations(model):
    expected = (model.cluster_centers_ - IRIS.mean().to_numpy()) / IRIS.std(ddof=0).to_numpy()
    np.testing.assert_allclose(plots.profiles(model, ax=axes()).images[0].get_array(), expected.T)


def test_sizes_convergence_and_tree_show_the_fit():
    model = BisectingKMeans(4, random_state=0).fit(IRIS)
    bars = plots.sizes(model, ax=axes()).patches
    assert [bar.get_height() for bar in bars] == model.cluster_sizes_.tolist()
    costs = plots.convergence(model, ax=axes()).lines[0].get_ydata()
    assert list(costs) == model.history_["cost"].tolist()
    ticks = {tick.get_text() for tick in plots.tree(model, ax=axes()).get_xticklabels()}
    assert ticks == {f"{cluster} ({size})" for cluster, size in enumerate(model.cluster_sizes_)}


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda model, ax: plots.sizes(KMeans(), ax=ax), "not a fitted"),
        (lambda model, ax: plots.tree(model, ax=ax), "only a bisecting"),
        (lambda model, ax: plots.profiles(model, features=["stem"], ax=ax), "no feature 'stem'"),
        (lambda model, ax: plots.clusters(model, IRIS, features=[0], ax=ax), "two names"),
        (lambda model, ax: plots.clusters(model, IRIS.iloc[:, :3], ax=ax), "petal width"),
    ],
)
def test_what_cannot_be_drawn_is_refused(model, draw, cause):
    with pytest.raises(InputError, match=cause):
        draw(model, axes())
