import numpy as np
import pytest

from daskmeans.kernels.layout import copy_into_rows
from daskmeans.kernels.rows import as_rows


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8", "i2"])
@pytest.mark.parametrize("shape", [(2048, 8), (2051, 13), (9, 2001), (7, 3000), (3000, 7), (9, 9)])
def test_columns_become_rows_bit_for_bit_and_nothing_else_is_touched(dtype, shape):
    n, d = shape
    noise = np.random.default_rng(0).bytes((n + 5) * d * np.dtype(dtype).itemsize)
    values = np.frombuffer(noise, dtype).reshape(d, n + 5).T[2:-3]
    out = np.zeros((n + 2, d + 3), dtype)
    expected = out.copy()
    expected[1:-1, 1:-2] = values
    copy_into_rows(values, out[1:-1, 1:-2])
    assert out.tobytes() == expected.tobytes()
    assert as_rows(values).tobytes() == values.tobytes()


@pytest.mark.parametrize("part", [np.s_[::-1], np.s_[:, ::-1], np.s_[::2], np.s_[:, ::2]])
def test_views_that_skip_or_run_backwards(part):
    values = np.asfortranarray(np.random.default_rng(0).random((4000, 20)))[part]
    np.testing.assert_array_equal(as_rows(values), values)
