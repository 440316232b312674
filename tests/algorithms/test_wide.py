"""With many noisy features, a centre on a row wins only that row. No fit may end that way."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import planted
from benchmarks.planted import Shape
from daskmeans import BisectingKMeans, FarthestSeeding, KMeans, ParallelSeeding, choose_k

RNG = np.random.default_rng(0)
TRUE = np.arange(1500) % 6
ROWS = RNG.normal(size=(1500, 400)) + 0.45 * RNG.normal(size=(6, 400))[TRUE]
UNEVEN = ROWS * RNG.lognormal(0, 0.1, (1500, 1))
SHAPES = [
    Shape(3000, 2, 30, "apart", uneven_sizes=True),
    Shape(2000, 32, 60, "near", uneven_lengths=True),
    Shape(1000, 128, 5, "apart", "manhattan", uneven_sizes=True),
    Shape(1500, 512, 30, "near", uneven_sizes=True),
    Shape(600, 2000, 10, "apart", "cosine", uneven_lengths=True, uneven_sizes=True),
    Shape(100, 20_000, 3, "near"),
    Shape(2000, 2000, 20, "apart", is_sparse=True, uneven_lengths=True),
    Shape(1500, 20_000, 5, "near", "cosine", is_sparse=True, uneven_sizes=True),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_slice_of_the_grid(shape):
    rows, true = shape.rows(0)
    space = planted.in_space_of(shape.metric, rows)
    least = planted.cost_of_groups(space, true, shape.metric)
    for seed in range(2):
        model = KMeans(shape.k, metric=shape.metric, random_state=seed).fit(rows)
        assert planted.n_missed(model.labels_, true) == 0
        assert model.inertia_ <= 1.001 * least


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_topics_of_texts_of_very_different_lengths(metric):
    chances = np.tile(1 / np.arange(1, 5001), (4, 1))
    chances[:, 30:2000] *= np.where(RNG.random((4, 1970)) < 0.1, 6, 1)
    chances /= chances.sum(axis=1, keepdims=True)
    topics = np.arange(2000) % 4
    counts = [RNG.multinomial(1 + RNG.lognormal(4, 1), chances[topic]) for topic in topics]
    rows = TfidfTransformer().fit_transform(csr_array(np.array(counts)))
    model = KMeans(4, metric=metric, random_state=0).fit(rows)
    assert planted.n_missed(model.labels_, topics) == 0
    assert model.inertia_ < planted.cost_of_groups(rows, topics, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "init",
    [
        *("k-means||", "k-means++", "farthest", "hierarchical", "random"),
        FarthestSeeding(start="mean"),
        ParallelSeeding(rounds=1, oversampling=0.2),
    ],
    ids=str,
)
def test_no_seeding_leaves_single_rows(init, metric):
    model = KMeans(6, init=init, metric=metric, random_state=0)
    assert model.fit(UNEVEN).cluster_sizes_.tolist() == [250] * 6
    assert model.set_params(refine=False).fit(UNEVEN).cluster_sizes_.min() > 5


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("on_empty", ["farthest", "worst-cluster"])
def test_an_empty_cluster_gets_more_than_one_row(on_empty, form):
    start = np.array([ROWS[c == TRUE].mean(axis=0) for c in range(6)])
    start[0] = 100
    model = KMeans(6, init=start, on_empty=on_empty).fit(form(ROWS))
    assert model.cluster_sizes_.tolist() == [250] * 6


def test_an_empty_cluster_still_takes_a_far_row():
    rows = np.vstack([ROWS[TRUE == 0], np.full(400, 9.0)])
    model = KMeans(2, init=[np.zeros(400), np.full(400, -100)], max_iter=1).fit(rows)
    np.testing.assert_array_equal(model.cluster_centers_[1], rows[-1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("rows", [ROWS, UNEVEN], ids=["even", "uneven"])
def test_bisecting(rows, metric):
    model = BisectingKMeans(6, metric=metric, random_state=0).fit(rows)
    assert planted.n_missed(model.labels_, TRUE) == 0


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_choose_k(form):
    choice = choose_k(form(UNEVEN[:600]), range(2, 9), criterion="elbow", random_state=0)
    assert choice.best_k == 6
    assert choice.model.cluster_sizes_.tolist() == [100] * 6


def test_trimming():
    rows = np.vstack([ROWS, 3 * RNG.normal(size=(15, 400))])
    model = KMeans(6, trim=15 / len(rows), random_state=0).fit(rows)
    assert model.cluster_sizes_.tolist() == [250] * 6
