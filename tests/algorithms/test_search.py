"""Seedings, the summary, and the split and merge search."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from daskmeans import FarthestSeeding, KMeans, ParallelSeeding, SplitMerge
from daskmeans.algorithms import split_merge
from daskmeans.algorithms.coreset import Importance, draw
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding.plus_plus import plus_plus
from daskmeans.algorithms.survey import draw_uniformly
from daskmeans.algorithms.ward import join_cheapest
from daskmeans.blocks.block import Block
from daskmeans.metrics import Euclidean
from tests import oracle

RNG = np.random.default_rng(0)
LATTICE = np.array(list(np.ndindex(6, 6))) * 7.0
ON_LATTICE = LATTICE.repeat(100, axis=0) + RNG.standard_normal((3600, 2))


@pytest.mark.parametrize("merge", split_merge.MERGES)
@pytest.mark.parametrize("split", split_merge.SPLITS)
def test_every_strategy_escapes_a_bad_start(split, merge):
    start = ON_LATTICE[:720:20]
    assert oracle.n_missed(KMeans(36, init=start).fit(ON_LATTICE).cluster_centers_, LATTICE) > 3
    model = KMeans(36, init=start, refine=SplitMerge(split, merge), random_state=0).fit(ON_LATTICE)
    assert oracle.n_missed(model.cluster_centers_, LATTICE) == 0


@pytest.mark.parametrize("init", ["k-means||", "k-means++", "farthest", "hierarchical", "random"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_every_seeding_finds_every_cluster(init, metric):
    rows, true = oracle.blobs(5000, 12, 6)
    model = KMeans(12, init=init, metric=metric, random_state=0).fit(rows)
    assert len(set(model.predict(true))) == 12
    assert (np.diff(model.cluster_sizes_) <= 0).all()


@pytest.mark.parametrize("init", ["k-means||", "k-means++", "farthest", "hierarchical"])
def test_seedings_alone_find_separate_clusters(init):
    rows, true = oracle.blobs(20_000, 12, 6)
    model = KMeans(12, init=init, refine=False, max_iter=0, random_state=0).fit(rows)
    assert oracle.n_missed(model.cluster_centers_, true) == 0


def test_the_parameters_of_the_seedings_count():
    def seeds(init):
        model = KMeans(3, init=init, refine=False, max_iter=0, random_state=0)
        return sorted(model.fit(np.arange(101.0)[:, None]).cluster_centers_.ravel())

    assert seeds(FarthestSeeding(start="mean")) == [0, 50, 100]
    assert seeds(FarthestSeeding(start="mean", sample_size=5)) != [0, 50, 100]
    different = [ParallelSeeding(), ParallelSeeding(rounds=1), ParallelSeeding(oversampling=0.5)]
    assert len({tuple(seeds(init)) for init in different}) == 3


def test_restarts_keep_the_best():
    rows, costs = oracle.overlapping(2000), {}
    model = KMeans(12, refine=False, n_init=4, random_state=0)
    model.fit(rows, callback=lambda s: costs.update({s.restart: s.cost}))
    assert len(set(costs.values())) == 4
    assert model.inertia_ == pytest.approx(min(costs.values()), rel=1e-14)


def test_ward_equals_scipys():
    from scipy.cluster.hierarchy import fcluster, linkage

    points = RNG.standard_normal((200, 3))
    groups = fcluster(linkage(points, "ward"), 7, "maxclust")
    expected = sorted(points[groups == g].mean(0).tolist() for g in range(1, 8))
    for form in (np.asarray, csr_array):
        found = join_cheapest(form(points), np.ones(200), Euclidean(), 7)
        np.testing.assert_allclose(sorted(found.tolist()), expected)


def test_ward_takes_weights_as_repeats():
    points, counts = RNG.standard_normal((60, 3)), RNG.integers(0, 5, 60)
    weighted = join_cheapest(points, counts.astype(float), Euclidean(), 6)
    repeated = join_cheapest(points.repeat(counts, 0), np.ones(counts.sum()), Euclidean(), 6)
    np.testing.assert_allclose(weighted, repeated)
    assert len(join_cheapest(points[:2].repeat(3, 0), np.ones(6), Euclidean(), 4)) == 2


def test_plus_plus_takes_many_centres_a_step_in_little_memory():
    lattice = np.array(list(np.ndindex(60, 50))) * 50.0
    block = Block(lattice.repeat(5, axis=0) + RNG.standard_normal((15_000, 2)))
    plus_plus(block.take(slice(2000)), Euclidean(), 600, Seed(0))  # compiles
    tracemalloc.start()
    points = plus_plus(block, Euclidean(), 3000, Seed(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * block.nbytes
    assert len(np.unique(points, axis=0)) == 3000
    assert oracle.n_missed(points, lattice) < 10


def test_the_summary_stands_for_all_rows():
    block = Block(RNG.lognormal(0, 2, (200_000, 3)), RNG.integers(0, 3, 200_000))
    uniform = draw_uniformly(block, 0.02, Seed(0))
    summary = draw(block, Importance.estimate(uniform, Euclidean(), 10, Seed(1)), 10_000, Seed(2))
    assert 5000 < len(summary) < 20_000
    centers = block.rows[:10]
    whole, part = (b.weighted(oracle.gaps(b.rows, centers).min(1)).sum() for b in (block, summary))
    assert part == pytest.approx(whole, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_rare_far_clusters_are_found(seed):
    rows, true = oracle.blobs(300_000, 10)
    far = np.vstack([1e3 * np.eye(4), [[1e9, 0, 0, 0]]])
    rows = np.vstack([rows, far[:4].repeat(10, axis=0) + RNG.standard_normal((40, 4)), far[4:]])
    model = KMeans(15, random_state=seed).fit(rows)
    assert oracle.n_missed(model.cluster_centers_, np.vstack([true, far])) == 0


def test_rare_distinct_rows_are_found():
    distinct = RNG.standard_normal((50, 4))
    rows = distinct.repeat(np.ceil(200_000 / np.arange(1, 51) ** 3).astype(int), axis=0)
    assert KMeans(50, random_state=0).fit(rows).inertia_ == 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_the_cost_never_rises_and_without_tol_ends_at_a_fixed_point(metric):
    rows = oracle.overlapping(60_000, 3)
    model = KMeans(8, metric=metric, tol=0, random_state=0).fit(rows)
    costs = model.history_["cost"].to_numpy()
    assert model.converged_
    assert (np.diff(costs) <= 1e-12 * costs[1:]).all()
    again = KMeans(8, metric=metric, init=model, tol=0).fit(rows)
    np.testing.assert_allclose(again.cluster_centers_, model.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_incremental_updates_take_fewer_passes_to_a_fixed_point(metric):
    rows = oracle.overlapping(5000)
    batch, incremental = (
        KMeans(10, metric=metric, init=rows[:10], update=update, tol=0).fit(rows)
        for update in ("batch", "incremental")
    )
    assert incremental.n_iter_ < batch.n_iter_
    assert (np.diff(incremental.history_["cost"]) <= 1e-9).all()
    assert KMeans(10, metric=metric, init=incremental).fit(rows).inertia_ == pytest.approx(
        incremental.inertia_
    )


def test_an_incremental_sweep_moves_both_centres_at_once():
    # Lloyd is at rest at 1 and 3.25, but with both centres following, row 2 gains by moving.
    rows = [[0], [2], [3], [3.5]]
    assert KMeans(2, init=[[1], [3.25]]).fit(rows).labels_.tolist() == [0, 0, 1, 1]
    model = KMeans(2, init=[[1], [3.25]], update="incremental").fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, [[0], [8.5 / 3]])
