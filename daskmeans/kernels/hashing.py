"""Random numbers that depend on a row's number alone, and checksums."""

import numpy as np

from daskmeans.kernels.jit import kernel
from daskmeans.kernels.rows import Rows, is_sparse, read_only

_GOLDEN = 0x9E3779B97F4A7C15
_CONSECUTIVE = read_only(np.empty(0, np.int64))


def uniforms(key: int, numbers: np.ndarray | range) -> np.ndarray:
    """A number in (0, 1) for each row number, so that chunking does not change a sample."""
    out = np.empty(len(numbers))
    if isinstance(numbers, range):
        key, numbers = (key + numbers.start * _GOLDEN) % 2**64, _CONSECUTIVE
    _split_mix(np.uint64(key), read_only(numbers, np.int64), out)
    return out


@kernel()
def _split_mix(key: np.uint64, numbers: np.ndarray, out: np.ndarray) -> None:
    """SplitMix64 (Steele, Lea and Flood, 2014), which can jump to any place in its sequence."""
    for i in range(len(out)):
        z = key + np.uint64(numbers[i] if len(numbers) else i) * np.uint64(_GOLDEN)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        # As the fraction of a float in [1, 2), since AVX2 cannot convert 64-bit integers.
        bits = np.uint64((z ^ (z >> np.uint64(31))) >> np.uint64(12) | np.uint64(0x3FF << 52))
        out[i] = bits.view(np.float64) - (1 - 2.0**-53)


def checksum(rows: Rows, start: int) -> int:
    """Changes with any value or with the order of the rows. It guards against accidents only.

    The checksums of consecutive blocks add up, modulo 2**64, to that of the whole.
    """
    if is_sparse(rows):
        rows = rows @ uniforms(0, np.arange(rows.shape[1]))
    if not rows.size:
        return 0
    words = np.ascontiguousarray(rows).reshape(-1).view(f"u{min(rows.itemsize, 4)}")
    return int(_mix_words(read_only(words), start * (len(words) // len(rows))))


@kernel()
def _mix_words(words: np.ndarray, first: int) -> np.uint64:
    total = np.uint64(0)
    for i in range(len(words)):
        place = np.uint32(np.uint32(first + i) * np.uint32(0x9E3779B1))
        product = np.uint64(np.uint32(words[i] ^ place)) * np.uint64(
            np.uint32(place | np.uint32(1))
        )
        total += product ^ (product >> np.uint64(29))
    return total
