"""CSR rows against SciPy's own operations, and against the same rows as dense ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from daskmeans.kernels import csr, spreading
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_rows


@given(
    rows=st.lists(st.lists(st.integers(0, 5), max_size=4), min_size=1, max_size=8),
    dtype=st.sampled_from([np.float64, np.float32, np.int8]),
    kind=st.sampled_from([sparse.csr_array, sparse.csr_matrix]),
    first=st.integers(0, 8),
    length=st.integers(0, 8),
)
def test_empty_unsorted_and_repeated_entries(rows, dtype, kind, first, length):
    indices = np.array([f for row in rows for f in row], np.int32)
    parts = np.arange(len(indices), dtype=dtype) + 1, indices, np.cumsum([0, *map(len, rows)])
    matrix = kind(parts, (len(rows), 6), copy=True)
    dense, clean = matrix.toarray(), csr.canonical(matrix)
    np.testing.assert_array_equal(matrix.indices, indices)  # the caller's is left as it was
    assert clean.indices.tolist() == [f for row in rows for f in sorted(set(row))]
    assert clean.dtype == np.float64
    part = slice(min(first, len(rows)), first + length)
    np.testing.assert_array_equal(csr.sliced(clean, part).toarray(), dense[part])
    np.testing.assert_array_equal(csr.spread_out(clean, part), dense[part])


@pytest.mark.parametrize("geometry", ["squared", "manhattan"])
def test_narrow_rows_in_many_slabs_equal_dense_ones(monkeypatch, geometry):
    monkeypatch.setattr(spreading, "SLAB_VALUES", 100)
    rng = np.random.default_rng(0)
    dense = as_rows(rng.poisson(0.3, (500, 5)) / 10)  # with many ties
    rows, weights = as_rows(sparse.csr_array(dense)), as_rows(rng.random(500))
    points, memo = np.unique(dense, axis=0)[::9], {}
    for _ in range(3):
        now = Centers(points, geometry)
        for ours, plain in [
            (now.assign(rows, memo), now.assign(dense)),
            (now.several_nearest(rows, 2), now.several_nearest(dense, 2)),
        ]:
            np.testing.assert_array_equal(ours, plain)
        sums, counts, costs = now.sum_clusters(rows, weights, memo)
        expected = now.sum_clusters(dense, weights, plain_memo := {})
        assert now.may_tie(memo) == now.may_tie(plain_memo)
        np.testing.assert_array_equal(counts, expected[1])
        np.testing.assert_allclose(costs, expected[2], 1e-12, 1e-14)
        np.testing.assert_allclose(
            points := sums.means(points), expected[0].means(now.points), 0, 1e-30
        )


def test_values_beyond_the_last_row_are_dropped():
    matrix = sparse.csr_array(np.eye(3))
    matrix.data, matrix.indices = np.r_[matrix.data, np.nan], np.r_[matrix.indices, np.int32(0)]
    assert csr.canonical(matrix).data.tolist() == [1, 1, 1]
