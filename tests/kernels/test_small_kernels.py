import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from daskmeans.kernels.columns import column_moments, largest_magnitude, normalize
from daskmeans.kernels.hashing import checksum, uniforms
from daskmeans.kernels.incremental import sweep
from daskmeans.kernels.rows import as_rows
from daskmeans.kernels.selection import lowest_keys
from daskmeans.kernels.swaps import BATCH, price_swaps, rough_table
from tests import oracle


@given(st.integers(0, 300), st.integers(1, 20), st.integers(0, 99))
def test_lowest_keys_equal_a_sort(n, limit, seed):
    rng = np.random.default_rng(seed)
    keys, groups = rng.choice([*range(20), np.inf], n), rng.integers(-1, 4, n)
    order = [i for i in np.argsort(keys, kind="stable") if keys[i] < np.inf]
    expected = [i for g in range(4) for i in [i for i in order if groups[i] == g][:limit]]
    assert lowest_keys(keys, groups, limit).tolist() == expected


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_moments_of_parts_add_up_to_those_of_the_whole(form):
    rng = np.random.default_rng(0)
    rows, weights = (
        rng.standard_normal((301, 3)) + np.array([0, 1e6, 0]),
        rng.integers(0, 4, 301) * 1.0,
    )
    rows[::3, 0], rows[::7, 2], rows[:100, 1] = 0, np.nan, np.nan
    first, second = (
        column_moments(as_rows(form(rows[part])), weights[part], gaps=True)
        for part in (slice(100), slice(100, None))
    )
    repeated, both = rows.repeat(weights.astype(int), axis=0), first + second
    np.testing.assert_allclose(both.means, np.nanmean(repeated, axis=0), 1e-12)
    np.testing.assert_allclose(both.squares / both.weights, np.nanvar(repeated, axis=0), 1e-9)


def test_largest_magnitude():
    assert largest_magnitude(np.array([1, -7, 3], np.float32)) == 7
    assert np.isnan(largest_magnitude(np.array([np.inf, -np.nan, 3])))


def test_normalize_survives_squares_that_underflow():
    rows, zero = normalize(as_rows(np.array([[3e-200, 4e-200], [0, 0], [3, 4]])))
    np.testing.assert_allclose(rows, [[0.6, 0.8], [0, 0], [0.6, 0.8]])
    assert zero.tolist() == [False, True, False]


@pytest.mark.parametrize("form", [np.float64, np.uint8, scipy.sparse.csr_array])
def test_checksums_see_values_and_order_but_not_chunks(form):
    values = np.random.default_rng(0).integers(0, 200, (100, 3))
    whole = checksum(as_rows(form(values)), 0)
    parts = checksum(as_rows(form(values[:37])), 0) + checksum(as_rows(form(values[37:])), 37)
    assert parts % 2**64 == whole
    assert checksum(as_rows(form(values[::-1])), 0) != whole
    values[50, 1] += 1
    assert checksum(as_rows(form(values)), 0) != whole


def test_uniforms_are_uniform_and_independent():
    first, second = uniforms(1, np.arange(100_000)), uniforms(2, np.arange(100_000))
    assert np.abs(np.histogram(first, 10, (0, 1))[0] - 10_000).max() < 400
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("manhattan", [False, True])
def test_swap_prices_equal_the_change_in_cost(manhattan):
    rng = np.random.default_rng(0)
    rows, weights = rng.random((201, 5), np.float32), rng.random(201, np.float32)
    distances = oracle.gaps(rows, rows, manhattan) ** (1 if manhattan else 0.5)
    table, prices = np.empty((201, BATCH), np.float32), np.zeros((4, BATCH), np.float32)
    rough_table(rows, rows[-BATCH:].T.copy(), manhattan, not manhattan, table)
    near, far = np.sort(distances[:, :4]).T[:2].astype(np.float32, order="C")
    price_swaps(table, weights, distances[:, :4].argmin(1).astype(np.int32), near, far, prices)
    for medoid, candidate in np.ndindex(prices.shape):
        swapped = [*{0, 1, 2, 3} - {medoid}, 201 - BATCH + candidate]
        change = weights @ (distances[:, swapped].min(1) - near)
        assert prices[medoid, candidate] == pytest.approx(change, abs=1e-3)


@pytest.mark.parametrize("numbers", [range(0), range(5), range(2**40, 2**40 + 99)])
def test_uniforms_are_split_mix_at_the_rows_numbers(numbers):
    def split_mix(z):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            z = (z ^ z >> shift) * factor % 2**64
        return ((z ^ z >> 31) // 2**12 + 0.5) / 2**52

    key = 2**64 - 3
    expected = [split_mix((key + i * 0x9E3779B97F4A7C15) % 2**64) for i in numbers]
    assert uniforms(key, numbers).tolist() == uniforms(key, np.array(numbers)).tolist() == expected


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("unit", [False, True])
def test_a_sweep_makes_each_move_that_lowers_the_cost_most(form, unit):
    rng = np.random.default_rng(0)
    rows, weights = rng.poisson(1.0, (40, 6)) + np.eye(40, 6) * 0.5, rng.uniform(0.5, 2, 40)
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if unit else rows
    labels = np.arange(40, dtype=np.int32) % 4

    def sums_of(labels):
        members = (labels == np.arange(4)[:, None]) * weights
        return members @ rows, members.sum(axis=1)

    def explained(labels):
        sums, totals = sums_of(labels)
        lengths = np.linalg.norm(sums, axis=1)
        return (lengths if unit else lengths**2 / totals).sum()

    moved = labels
    for i in range(40):
        moved = max((np.where(np.arange(40) == i, c, moved) for c in range(4)), key=explained)
    (sums, totals), (new_sums, new_totals) = sums_of(labels), sums_of(moved)
    means = sweep(as_rows(form(rows)), weights, labels, unit, totals, sums / totals[:, None])
    np.testing.assert_allclose(means, new_sums / new_totals[:, None], atol=1e-12)
