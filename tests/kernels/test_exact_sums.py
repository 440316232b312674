"""Means against rational arithmetic, for any order and grouping of the rows."""

import operator
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from scipy.sparse import csr_array

from daskmeans.kernels.centers import Centers, sum_by_label
from daskmeans.kernels.exact import ranking
from daskmeans.kernels.rows import as_rows, read_only

RNG = np.random.default_rng(0)
ROWS = {
    "tenths": RNG.integers(0, 100, (300, 11)) / 10,
    "offset": RNG.standard_normal((300, 3)) + 1e9,
    "many scales": RNG.lognormal(0, 8, (300, 8)) * RNG.choice([-1, 0, 1], (300, 8)),
    "float32": RNG.standard_normal((300, 17)).astype(np.float32),
}
# Clusters of two rows have means that lie midway between two floats.
LABELS = np.r_[np.arange(100) // 2, RNG.integers(50, 53, 190), [-1] * 10]
WEIGHTS = {"none": None, "equal": np.full(300, 0.1), "any": RNG.lognormal(0, 3, 300)}


def true_means(rows, weights):
    exact = np.vectorize(lambda value: Fraction(float(value)), [object])
    rows, weights = exact(rows), exact(np.ones(len(rows)) if weights is None else weights)
    groups = [c == LABELS for c in range(53)]
    return np.array([weights[g] @ rows[g] / weights[g].sum() for g in groups], np.float64)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("name", ROWS)
def test_means_are_rounded_correctly_in_any_order(name, weighting, form):
    rows, weights = ROWS[name], WEIGHTS[weighting]
    expected = true_means(rows, weights)
    for count in (1, 2, 7):
        parts = [
            sum_by_label(
                as_rows(form(rows[part])),
                None if weights is None else read_only(weights[part]),
                LABELS[part],
                53,
            )
            for part in np.array_split(RNG.permutation(len(rows)), count)
        ]
        np.testing.assert_array_equal(reduce(operator.add, parts).means(0 * expected), expected)


@pytest.mark.parametrize("name", ["tenths", "offset", "float32"])
def test_rows_that_come_and_go_leave_no_trace(name):
    rows, weights, memo = as_rows(ROWS[name]), read_only(WEIGHTS["equal"]), {}
    expected = true_means(rows, weights)
    for labels in (RNG.permutation(LABELS), RNG.permutation(LABELS), LABELS):
        sums = Centers(expected, "squared").sum_clusters(rows, weights, memo, labels)[0]
    np.testing.assert_array_equal(sums.means(expected), expected)


def test_costs_that_differ_by_rounding_keep_their_order():
    assert ranking([0.1 + 0.2, 0.3, 0.2999, np.inf, 0, -1]).tolist() == [5, 4, 2, 0, 1, 3]
