"""Cosine and sparse rows, medians, medoids, bisecting and trimming."""

import itertools
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from daskmeans import BisectingKMeans, InputError, KMeans, KMedoids
from daskmeans.algorithms import trimming
from tests import oracle

RNG = np.random.default_rng(0)


def documents(n, n_words):
    """Five topics, each with twenty words of its own, and rare words that no topic has."""
    topics = np.arange(n) % 5
    words = np.hstack(
        [topics[:, None] * 20 + RNG.integers(20, size=(n, 4)), RNG.integers(100, n_words, (n, 1))]
    )
    counts = np.ones(words.size), words.ravel(), np.arange(n + 1) * 5
    return scipy.sparse.csr_array(counts, shape=(n, n_words)), topics


def test_text_stays_sparse_and_topics_have_their_words():
    rows, topics = documents(5000, 50_000)
    KMeans(5, metric="cosine").fit(rows[:50])  # compiles
    tracemalloc.start()
    model = KMeans(5, metric="cosine", random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 50_000 * 8 / 10
    assert len(set(zip(model.labels_, topics, strict=True))) == 5
    tops = model.top_features(20, [f"w{i // 20}" for i in range(50_000)])
    assert sorted(set(top).pop() for top in tops if len(set(top)) == 1) == [
        f"w{i}" for i in range(5)
    ]
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


def test_rows_with_no_direction_or_no_shared_word():
    rows = documents(500, 400)[0].toarray() * (np.arange(400) < 100)
    rows[::50] = 0
    model = KMeans(5, metric="cosine", random_state=0).fit(scipy.sparse.csr_array(rows))
    np.testing.assert_array_equal(model.labels_ == -1, ~rows.any(axis=1))
    assert model.cluster_sizes_.sum() == 490
    strangers = scipy.sparse.eye_array(400, format="csr")[100:]
    assert np.bincount(model.predict(strangers)).max() < 100


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", [KMeans, KMedoids])
def test_sparse_equals_dense_and_distances_equal_scipys(kind, metric):
    rows = oracle.overlapping(600).clip(0) + np.eye(8)[0] * RNG.random((600, 1))
    dense, sparse = (
        kind(4, metric=metric, init=rows[:4], random_state=0).fit(X)
        for X in (rows, scipy.sparse.csr_array(rows))
    )
    np.testing.assert_array_equal(sparse.labels_, dense.labels_)
    expected = cdist(rows, dense.cluster_centers_, metric.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(sparse.transform(scipy.sparse.csr_array(rows)), expected, atol=1e-9)
    power = 2 if (kind, metric) == (KMeans, "euclidean") else 1
    assert dense.inertia_ == pytest.approx((expected.min(1) ** power).sum())


@pytest.mark.parametrize(
    "shape", [lambda x: x, np.round, lambda x: np.exp(2 * x), lambda x: x * np.logspace(-6, 6, 8)]
)
def test_medians_come_within_a_thousandth_of_exact_ones(shape):
    rows, weights = shape(oracle.overlapping(20_000)), RNG.integers(0, 3, 20_000)
    model = KMeans(5, metric="manhattan", refine=False, random_state=0)
    model.fit(da.from_array(rows, (3000, -1)), sample_weight=weights)
    rows, labels = rows.repeat(weights, axis=0), model.labels_.compute().repeat(weights)
    exact = sum(abs(rows[labels == c] - np.median(rows[labels == c], 0)).sum() for c in range(5))
    assert exact <= model.inertia_ * (1 + 1e-12) <= exact * 1.001
    costs = model.history_["cost"].to_numpy()
    assert (np.diff(costs) <= 1e-12 * costs[1:]).all()


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "cosine", lambda a, b: abs(a - b).max()]
)
def test_swaps_find_the_best_medoids_of_a_few_rows(metric):
    rows, weights = oracle.overlapping(30, 3), RNG.integers(1, 4, 30)
    table = cdist(rows, rows, "cityblock" if metric == "manhattan" else metric)
    best = min(weights @ table[:, c].min(1) for c in itertools.combinations(range(30), 3))
    model = KMedoids(3, metric=metric, random_state=0).fit(rows, sample_weight=weights)
    assert model.inertia_ == pytest.approx(best)
    np.testing.assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_])


def test_alternating_ends_with_each_clusters_best_member():
    rows = oracle.overlapping(1500)
    model = KMedoids(4, method="alternate", init=rows[:4] + 0.01).fit(rows)
    for c, medoid in enumerate(model.medoid_indices_):
        members = np.flatnonzero(model.labels_ == c)
        assert members[cdist(rows[members], rows[members]).sum(1).argmin()] == medoid


def test_medoids_of_many_rows_are_rows_and_the_best_of_their_clusters():
    rows = oracle.overlapping(150_000).astype(np.float32)
    rows[::7, 0] = np.nan
    parameters = {"standardize": True, "missing": "drop", "random_state": 0}
    model = KMedoids(5, **parameters).fit(da.from_array(rows, (20_000, -1)))
    np.testing.assert_array_equal(model.cluster_centers_, rows[model.medoid_indices_])
    scaled, labels = (
        (rows - np.nanmean(rows[1::7], 0)) / np.nanstd(rows, 0),
        model.labels_.compute(),
    )
    for c, medoid in enumerate(model.medoid_indices_):
        members = scaled[labels == c]
        central = members[np.argsort(cdist(members, [members.mean(0)])[:, 0])[:100]]
        assert (
            cdist([scaled[medoid]], members).sum() <= cdist(central, members).sum(1).min() * 1.0001
        )


def test_a_distance_function_must_give_distances():
    with pytest.raises(InputError, match="finite distance of at least 0, got -1"):
        KMedoids(2, metric=lambda a, b: -1).fit(np.eye(3))


def test_the_split_rules():
    # A heavy tight group, a light wide one, and one that leads only in weight times error.
    groups = [(0, 1000, 0.1), (1e3, 30, 20), (1e5, 600, 3)]
    rows = np.concatenate([at + spread * np.linspace(-1, 1, n) for at, n, spread in groups])[
        :, None
    ]
    for split, expected in (("sse", 1e3), ("size", 0), ("both", 1e5)):
        centers = np.sort(
            BisectingKMeans(4, split=split, random_state=0).fit(rows).cluster_centers_.ravel()
        )
        assert centers[np.diff(centers).argmin()] == pytest.approx(expected, abs=20)


def test_the_tree_and_its_cuts():
    rows = oracle.overlapping(60_000, 4)
    model = BisectingKMeans(7, tol=0, random_state=0).fit(da.from_array(rows, (9000, -1)))
    tree, finer = model.tree_, model.labels_.compute()
    np.testing.assert_array_equal(model.predict(rows), finer)
    np.testing.assert_array_equal(model.cut(7), finer)
    for k in range(6, 0, -1):
        labels = model.cut(k).compute()
        assert len(set(zip(finer, labels, strict=True))) == k + 1  # nested
        nodes = tree[: 2 * k - 1].drop(tree["parent"][1 : 2 * k - 1])
        assert np.bincount(labels).tolist() == sorted(nodes["size"], reverse=True)
        error = sum(rows[labels == c].var(0).sum() * (labels == c).sum() for c in range(k))
        assert nodes["cost"].sum() == pytest.approx(error)
        finer = labels


def test_a_cluster_of_identical_rows_is_passed_over():
    rows = np.vstack([np.full((1000, 2), 50.0), RNG.random((20, 2))])
    assert BisectingKMeans(4, split="size").fit(rows).cluster_sizes_[0] == 1000


@pytest.mark.parametrize(
    "model",
    [
        KMeans(10),
        KMeans(10, init="farthest", refine=False),
        KMeans(10, metric="manhattan"),
        KMedoids(10),
        BisectingKMeans(10),
    ],
)
@pytest.mark.parametrize("n", [5000, 100_000])
def test_trimming_finds_the_blobs_among_scattered_rows(model, n):
    rows, true = oracle.blobs(n, 10, 6, seed=1)
    rows[::100] = np.random.default_rng(0).uniform(-2000, 2000, (n // 100, 6))
    model.set_params(trim=0.01, random_state=0).fit(rows)
    assert oracle.gaps(true, model.cluster_centers_).min(1).max() < 4
    np.testing.assert_array_equal(model.labels_ == -1, np.arange(n) % 100 == 0)
    assert model.cluster_sizes_.sum() == 0.99 * n
    assert -model.score(rows) == pytest.approx(model.inertia_)
    scores = model.outlier_score(rows)
    assert scores[::100].min() > 10
    assert 0.8 < np.median(scores) < 1.1


@pytest.mark.parametrize("most_listed", [2**19, 10, 0])
def test_the_trimmed_share_is_exact_however_it_is_found(most_listed, monkeypatch):
    monkeypatch.setattr(trimming, "_MOST_LISTED", most_listed)
    rows, weights = oracle.overlapping(2000), RNG.integers(0, 4, 2000)
    model = KMeans(3, init=rows[:3], trim=0.2, tol=0).fit(rows, sample_weight=weights)
    rows, labels = rows.repeat(weights, axis=0), model.labels_.repeat(weights)
    costs = oracle.gaps(rows, model.cluster_centers_).min(1)
    np.testing.assert_array_equal(labels == -1, costs > np.sort(costs)[-int(0.2 * len(rows)) - 1])
    np.testing.assert_allclose(
        model.cluster_centers_, [rows[labels == c].mean(0) for c in range(3)]
    )


def test_medians_stop_when_their_passes_stop_gaining():
    rows = oracle.blobs(200_000, 48, 16, spread=1.7)[0]
    history = KMeans(16, metric="manhattan", random_state=0).fit(rows).history_
    gains = -history["cost"].pct_change()
    assert (gains < 1e-5).sum() <= 10
