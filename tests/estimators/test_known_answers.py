import numpy as np
import pytest
from sklearn.cluster import KMeans as Peer
from sklearn.datasets import load_iris

from daskmeans import KMeans, KMedoids
from tests import oracle

IRIS = load_iris().data


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def test_ages_pass_by_pass():
    ages = column(15, 15, 16, 19, 19, 20, 20, 21, 22, 28, 35, 40, 41, 42, 43, 44, 60, 61, 65)
    seen = []
    model = KMeans(2, init=[[22], [16]], tol=0).fit(ages, callback=seen.append)
    path = [[36.25, 15.33], [45.9, 18.56], [47.89, 19.5], [47.89, 19.5]]
    np.testing.assert_allclose([s.centers.ravel() for s in seen], path, atol=0.005)
    assert [s.iteration for s in seen] == model.history_["iteration"].tolist() == [1, 2, 3, 4]
    assert seen[-1].cost == model.inertia_
    assert model.converged_


@pytest.mark.parametrize("seed", range(20))
def test_iris(seed):
    assert KMeans(3, random_state=seed).fit(IRIS).inertia_ == pytest.approx(78.8514, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_iris_medoids_ignore_an_outlier(seed):
    model = KMedoids(3, random_state=seed).fit(IRIS)
    assert sorted(model.medoid_indices_) == [7, 78, 112]
    assert model.inertia_ == pytest.approx(98.1312, abs=1e-4)
    assert sorted(model.fit(np.vstack([IRIS, [6, 6, 6, 6]])).medoid_indices_) == [7, 78, 112]


def test_a_start_that_is_nearly_right_is_finished():
    assert KMeans(2, init=[[5.001], [105]]).fit(column(0, 10, 100, 110)).inertia_ == 100


def test_small_values_do_not_stop_the_fit_early():
    rows = column(0, 1, 2, 10, 11, 12) * 1e-3
    np.testing.assert_allclose(
        KMeans(2, init=rows[:2]).fit(rows).cluster_centers_, [[1e-3], [11e-3]]
    )


def test_integers_get_float_centres():
    model = KMeans(2, random_state=0).fit(column(0, 1, 200, 201, dtype=np.uint8))
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 200.5]


@pytest.mark.parametrize("refine", [True, False])
def test_weights_count_in_the_seeding(refine):
    rows, weights = column(1, 1, 5, 5, 100, 100), [1e8] * 4 + [1e-8] * 2
    model = KMeans(2, refine=refine, random_state=0).fit(rows, sample_weight=weights)
    np.testing.assert_allclose(sorted(model.cluster_centers_.ravel()), [1, 5])


def test_cosine_ignores_length():
    model = KMeans(1, metric="cosine").fit([[1, 0], [0, 100]])
    np.testing.assert_allclose(model.cluster_centers_, [[0.5**0.5] * 2])
    assert model.inertia_ == pytest.approx(2 - 2**0.5)


@pytest.mark.parametrize("init", ["k-means||", [[100]], [[-1e9]]])
def test_manhattan_takes_the_median(init):
    assert KMeans(1, metric="manhattan", init=init).fit(column(0, 0, 0, 100)).cluster_centers_ == 0


def test_more_rows_in_a_cluster_than_float32_can_count():
    rows = np.ones((2**24 + 1001, 1), np.float32)
    rows[::2] = 1.5
    model = KMeans(1, init=[[0]]).fit(rows)
    assert model.cluster_sizes_.tolist() == [len(rows)]
    assert model.cluster_centers_[0, 0] == pytest.approx(rows.mean(dtype=float), rel=1e-14)
    assert model.inertia_ == pytest.approx(rows.var(dtype=float) * len(rows), rel=1e-9)


def test_given_centres_follow_textbook_lloyd():
    rows, seen = oracle.overlapping(3000), []
    weights = np.random.default_rng(0).integers(0, 4, len(rows))
    KMeans(7, init=rows[:7], max_iter=12, tol=0).fit(rows, None, weights, callback=seen.append)
    expected = oracle.lloyd(rows.repeat(weights, axis=0), rows[:7], 12)
    np.testing.assert_allclose([s.centers for s in seen], expected, atol=1e-12)


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_the_shift_rule_is_scikit_learns(tol):
    rows = oracle.overlapping(3000) * 7
    ours = KMeans(7, init=rows[:7], stop="shift", tol=tol).fit(rows)
    theirs = Peer(7, init=rows[:7], tol=tol).fit(rows)
    assert ours.n_iter_ == theirs.n_iter_
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)


@pytest.mark.parametrize("persist", [True, False])
def test_the_moved_rule_counts_rows(persist):
    rows = oracle.overlapping(3000)
    model = KMeans(7, init=rows[:7], stop="moved", tol=0.01, persist=persist).fit(rows)
    path = [rows[:7], *oracle.lloyd(rows, rows[:7], model.n_iter_)]
    moved = np.count_nonzero(
        np.diff([oracle.gaps(rows, c).argmin(1) for c in path], axis=0), axis=1
    )
    assert model.history_["moved"].tolist() == moved.tolist()
    assert moved[-1] < 30 <= moved[:-1].min()


def test_the_gain_rule_stops_at_the_first_small_gain():
    rows = oracle.overlapping(3000)
    costs = KMeans(7, init=rows[:7], tol=1e-3).fit(rows).history_["cost"].to_numpy()
    gains = -np.diff(costs) / costs[1:]
    assert gains[-1] < 1e-3 <= gains[:-1].min()
