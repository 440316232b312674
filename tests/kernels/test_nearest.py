"""The screened and pruned search against the oracle, at every pass."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_rows
from daskmeans.kernels.simd.lanes import HAS_PAIR_PRODUCTS
from tests import oracle


def follow(rows, points, passes, geometry="squared", weights=None, disturb=None):
    """Run passes with one memo, checking labels, counts, costs and means each time."""
    rows, memo, manhattan = as_rows(rows), {}, geometry == "manhattan"
    w = np.ones(len(rows)) if weights is None else weights
    for _ in range(passes):
        centers = Centers(points, geometry)
        labels, gaps = centers.assign(rows, memo)
        oracle.assert_nearest(labels, rows, points, manhattan)
        np.testing.assert_array_equal(labels, centers.nearest(rows))
        differences = rows.astype(float) - points[labels]
        squares = (differences**2).sum(1)
        np.testing.assert_allclose(gaps, abs(differences).sum(1) if manhattan else squares, 1e-12)

        sums, counts, costs = centers.sum_clusters(rows, weights, memo)
        np.testing.assert_array_equal(counts, np.bincount(labels, minlength=len(points)))
        np.testing.assert_allclose(costs, np.bincount(labels, w * squares, len(points)), 1e-10)
        means = sums.means(points)
        for c in np.unique(labels[w > 0]):
            members = rows[labels == c].astype(np.longdouble)
            expected = np.average(members, axis=0, weights=w[labels == c]).astype(float)
            reach = np.ptp(members) + 0.01 * abs(points[c] - expected).max()  # a step rounds too
            np.testing.assert_allclose(means[c], expected, 1e-14, 1e-11 * reach)
        points = means if disturb is None else disturb(means)
    return memo


@pytest.mark.parametrize("geometry", ["squared", "manhattan"])
@pytest.mark.parametrize("d", [1, 5, 8, 30])
def test_the_plain_search_and_the_screens_can_take_turns(monkeypatch, geometry, d):
    rows = np.random.default_rng(d).integers(-2, 3, (400, d)).astype(np.float32)  # with ties
    limits = iter([10**9, 0, 0, 10**9, 10**9, 0])

    def switch(points):
        monkeypatch.setattr("daskmeans.kernels.centers.PLAIN_WORK", next(limits))
        return points

    follow(rows, switch(rows[:9].astype(float)), 5, geometry, disturb=switch)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_growing_centres_give_what_a_fresh_search_does(form):
    dense = np.random.default_rng(0).integers(-1, 2, (600, 4)).astype(float)  # with ties
    rows, memo = as_rows(form(dense)), {}
    for points in dense[:1], dense[:6], dense[:6], dense[:30], dense[1:40], dense[1:9]:
        labels, gaps = Centers(points, "squared").assign_growing(rows, memo)
        oracle.assert_nearest(labels, dense, points)
        np.testing.assert_array_equal(gaps, oracle.gaps(dense, points, False).min(1))


def test_the_plain_search_gives_second_gaps_and_no_label_to_a_bad_row(monkeypatch):
    monkeypatch.setattr("daskmeans.kernels.centers.PLAIN_WORK", 10**9)
    centers = Centers(np.array([[0.0], [4], [10]]), "squared")
    labels, gaps, seconds = centers.two_nearest(as_rows(np.c_[[9, 2, np.nan, np.inf]]), {})
    assert labels.tolist() == [2, 0, -1, -1]
    assert (gaps[:2].tolist(), seconds[:2].tolist()) == ([1, 4], [25, 4])


@given(
    n=st.integers(1, 1500),
    d=st.sampled_from([1, 2, 3, 8, 13, 24, 33, 70]),
    k=st.sampled_from([1, 2, 5, 17, 24, 45]),
    dtype=st.sampled_from([np.float32, np.float64]),
    geometry=st.sampled_from(["squared", "manhattan"]),
    kind=st.sampled_from(["normal", "lattice", "heavy", "far groups"]),
    scale=st.sampled_from([1e-25, 1.0, 1e20]),
    offset=st.sampled_from([0.0, 1e3, 1e9]),
    weighted=st.booleans(),
    seed=st.integers(0, 999),
)
def test_every_pass_equals_the_oracle(
    n, d, k, dtype, geometry, kind, scale, offset, weighted, seed
):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((n, d))
    rows = {
        "normal": rows,
        "lattice": rows.round(),
        "heavy": np.exp(3 * rows),
        "far groups": rows + 5e6 * (np.arange(n) % 2)[:, None],
    }[kind]
    rows = ((rows + offset) * scale).astype(dtype)
    weights = rng.choice([0, 1e-8, 1, 1e8], n) if weighted else None

    def disturb(points):
        """What the search does between passes: move, add and remove centres."""
        row = rows[rng.integers(n, size=1)]
        choices = [points, points, np.vstack([points, row]), np.vstack([row, points[1:-1]])]
        return choices[rng.integers(4)]

    follow(rows, rows[rng.integers(n, size=k)].astype(float), 7, geometry, weights, disturb)


def _with_cell(rows):
    rows[7, 2] = 1e9
    return rows


def _with_column(rows):
    rows[:, 1] = 1e6 * (np.arange(len(rows)) % 2)
    return rows


HARD = {
    "offset": lambda x: x + 1e9,
    "huge": lambda x: x * 1e20,
    "tiny": lambda x: x * 1e-25,
    "two groups": lambda x: x + 5e6 * (np.arange(len(x)) % 2)[:, None],
    "two near groups": lambda x: x + 5e3 * (np.arange(len(x)) % 2)[:, None],
    "one column": _with_column,
    "one cell": _with_cell,
    "fourth digit": lambda x: (1000 + x / 100).astype(np.float32),
    "float32 at its limit": lambda x: (x * 5e36).astype(np.float32),
    "float16": lambda x: x.astype(np.float16),
    "bool": lambda x: x > 0,
    "int64": lambda x: (x * 1000).astype(np.int64) + 2**40,
    "big-endian": lambda x: x.astype(">f8"),
    "Fortran": np.asfortranarray,
}


@pytest.mark.parametrize("d", [4, 32])
@pytest.mark.parametrize("case", HARD)
def test_inputs_that_defeat_float32(case, d):
    rows = HARD[case](oracle.blobs(4000, 10, d)[0])
    follow(rows, rows[:25].astype(float), 6)


def test_rows_far_beyond_the_centres():
    points = np.random.default_rng(0).standard_normal((30, 30))
    for factor in (1e8, 1e16, 1e36):
        rows = as_rows((points[::-1] * factor).astype(np.float32))
        oracle.assert_nearest(Centers(points, "squared").nearest(rows), rows, points)
        far = as_rows(points.astype(np.float32))
        oracle.assert_nearest(
            Centers(points * factor**3, "squared").nearest(far), far, points * factor**3
        )


@pytest.mark.parametrize("d", [2, 40])
def test_exact_ties_go_to_the_lowest_index(d):
    rng = np.random.default_rng(0)
    rows, points = (rng.integers(3, size=(n, d)).astype(float) for n in (3000, 30))
    labels = Centers(points, "squared").nearest(as_rows(rows))
    np.testing.assert_array_equal(labels, oracle.gaps(rows, points).argmin(1))


def test_rows_that_are_not_finite_have_no_centre():
    rows = as_rows(np.array([[0.0], [np.nan], [np.inf], [3.0]]))
    assert Centers(np.array([[0.0], [3.0]]), "squared").nearest(rows).tolist() == [0, -1, -1, 1]


def test_a_row_with_no_centre_has_none_in_later_passes():
    rows, memo = np.random.default_rng(0).standard_normal((500, 4)), {}
    rows[70] = 1e200
    for step in (0, 0.01):
        labels = Centers(rows[:60] + step, "squared").nearest(as_rows(rows), memo)
        assert labels[70] == -1
        oracle.assert_nearest(labels[71:], rows[71:], rows[:60] + step)


def test_a_far_move_of_one_centre_rescans_few_rows():
    rows, points = oracle.blobs(20_000, 40, 8)
    jump = lambda points: np.vstack([points[:-1], points[-1] + 30])  # noqa: E731
    assert follow(rows, points, 2, disturb=jump)["bounds"].n_scanned < 1000


@pytest.mark.parametrize("geometry", ["squared", "manhattan"])
@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize("k", [1, 7, 9, 33, 70])
@pytest.mark.parametrize("d", [12, 30, 5000])  # spread out; centres padded; centres as they are
def test_sparse_rows_equal_dense_ones(geometry, offset, k, d):
    rng = np.random.default_rng(0)
    dense = rng.random((200, d)) * (rng.random((200, d)) < 6 / d)
    dense[:, 3] += offset
    rows = as_rows(scipy.sparse.csr_array(dense))
    points = dense[:k] + 0.01 * dense[k : 2 * k] * (offset == 0)
    centers, table = Centers(points, geometry), oracle.gaps(dense, points, geometry == "manhattan")
    labels, gaps = centers.assign(rows)
    oracle.assert_nearest(labels, dense, points, geometry == "manhattan")
    np.testing.assert_array_equal(centers.nearest(rows), labels)
    np.testing.assert_allclose(gaps, table.min(1), 1e-10)
    if k > 1 and not offset:
        seconds = centers.two_nearest(rows, {})[2]
        np.testing.assert_allclose(seconds, np.sort(table)[:, 1], 1e-3, 1e-4)
    np.testing.assert_allclose(centers.all_gaps(rows), table, 1e-10)
    np.testing.assert_allclose(centers.all_gaps(as_rows(dense)), table, 1e-12)


@pytest.mark.parametrize("rank", [3, 40])
@pytest.mark.parametrize("spoil", [HARD["offset"], HARD["tiny"], _with_cell, np.float32, np.round])
def test_sketches_of_rows_near_a_subspace_lose_nothing(rank, spoil):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((2000, rank)) @ rng.standard_normal((rank, 300))
    rows = spoil(rows + 0.02 * rank * rng.standard_normal(rows.shape))
    points = np.vstack([rows[:499], rows[:1]]).astype(float)
    fresh = {}
    Centers(points, "squared").nearest(as_rows(rows), fresh)
    # Only a sketch takes a gap for every row. Beside a wild centre it is tried and turned down.
    if HAS_PAIR_PRODUCTS:  # which a sketch needs
        assert fresh["bounds"].n_gaps >= len(rows) or rows.max() == 1e9
    follow(rows, points, 3)
