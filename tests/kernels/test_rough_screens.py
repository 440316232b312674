"""The screens that leave most to float64, each made to serve whether or not it would pay."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskmeans.kernels.centers import Centers
from daskmeans.kernels.nearest.bounds import Bounds
from daskmeans.kernels.nearest.byte_screen import make_byte_screen
from daskmeans.kernels.nearest.screen import INTEGER_LENGTH, make_screen
from daskmeans.kernels.rows import as_rows, read_only
from daskmeans.kernels.simd.lanes import HAS_PAIR_PRODUCTS
from tests import oracle

pytestmark = pytest.mark.skipif(not HAS_PAIR_PRODUCTS, reason="integer screens need AVX2")

KINDS = {
    "normal": lambda x, rng: x,
    "lattice": lambda x, rng: x.round(),
    "heavy": lambda x, rng: np.exp(3 * x),
    "few values": lambda x, rng: x * (rng.random(x.shape) < 0.03),
    "one large feature": lambda x, rng: x * np.where(np.arange(x.shape[1]) == 5, 300, 1),
    # All products of one sign and as large as can be, which takes the int16 sums to their ends.
    "parallel": lambda x, rng: x[:, :1] + 0.001 * x,
    "parallel pairs": lambda x, rng: x[:, :1] * (np.arange(x.shape[1]) < 2) + 0.001 * x,
    "signs": lambda x, rng: np.sign(x[:, :1]) * np.sign(x[0]) + 0.02 * x,
}


@given(
    d=st.sampled_from([24, 31, 64, 65, 100, 200]),
    k=st.sampled_from([24, 67, 130]),
    kind=st.sampled_from(list(KINDS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    scale=st.sampled_from([1e-25, 1.0, 1e20]),
    seed=st.integers(0, 999),
)
def test_bytes_give_the_nearest_centre_and_true_bounds(d, k, kind, dtype, scale, seed):
    rng = np.random.default_rng(seed)
    rows = as_rows((KINDS[kind](rng.standard_normal((300, d)), rng) * scale).astype(dtype))
    points = read_only(rows[rng.integers(len(rows), size=k)], np.float64)
    plain, bounds = make_screen(points, rows.dtype, False), Bounds(len(rows))
    bounds.run(rows, points, plain, make_byte_screen(points, plain))

    oracle.assert_nearest(bounds.labels, rows, points)
    distances = np.sort(np.sqrt(oracle.gaps(rows, points)), axis=1) * plain.scale
    assert (bounds.upper >= distances[:, 0]).all()
    assert (bounds.lower <= distances[:, 1]).all()


def test_bytes_are_chosen_where_they_rule_out_most_centres():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((3000, 256))
    rows[[5, 6], 7] = np.nan, np.inf
    points, memo = rng.standard_normal((900, 256)), {}
    labels = Centers(points, "squared").nearest(as_rows(rows), memo)
    assert labels[5] == labels[6] == -1
    oracle.assert_nearest(labels[7:], rows[7:], points)
    assert len(rows) < memo["bounds"].n_gaps < 4 * len(rows)


def test_the_integer_error_covers_values_that_all_round_the_same_way():
    d = max(range(24, 400), key=lambda d: (INTEGER_LENGTH / d**0.5 + 0.5) % 1)
    noise = np.random.default_rng(0).standard_normal(d)
    rows = as_rows(np.ones((16, d)))
    for step in np.geomspace(1e-3, 0.1, 30):  # to a rival, whose roundings cancel
        points = read_only(np.vstack([1 + step * noise, np.ones(d), np.zeros((30, d))]))
        assert (Centers(points, "squared").nearest(rows) == 1).all()
