"""What each feature's values look like, from a uniform sample. Drift compares two of these."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from daskmeans.blocks.block import Block, join_blocks
from daskmeans.kernels.rows import as_points

MOST_FEATURES = 8192
_PREFIX = "profile_"


def sample_size(n_features: int) -> int:
    """Enough rows to show a change of a few percent, and few enough to cost no time."""
    return int(np.clip(2**17 // n_features, 500, 20_000))


def sample_share(n_rows: int, n_features: int) -> float:
    return sample_size(n_features) / max(n_rows, 1) if n_features <= MOST_FEATURES else 0.0


class Profile(NamedTuple):
    """Each array has a value for each feature, which is NaN where nothing is known."""

    n_rows: np.ndarray  # for weighted rows, the number of plain ones that would tell as much
    missing: np.ndarray  # the share of the rows. All that follows is of the others.
    zeros: np.ndarray  # the share
    mean: np.ndarray
    deviation: np.ndarray
    kurtosis: np.ndarray  # says how much `deviation` varies from sample to sample
    # The mean and deviation of log |x| where x is not 0. Heavy tails hardly move these.
    magnitude: np.ndarray
    magnitude_deviation: np.ndarray

    @classmethod
    def of(cls, sample: Sequence[Block]) -> Profile | None:
        if not sum(map(len, sample)):
            return None
        block = join_blocks(sample)
        values, weights = as_points(block.rows), block.row_weights() / block.row_weights().max()

        def mean(terms: np.ndarray, total: np.ndarray | float) -> np.ndarray:
            return np.einsum("i,if->f", weights, terms) / total

        absent, total = ~np.isfinite(values), weights.sum()
        with np.errstate(all="ignore"):
            present = mean(~absent, 1.0) if absent.any() else np.full(values.shape[1], total)
            values[absent] = 0
            zero = values == 0
            nonzero = mean(~zero, 1.0)
            logs = np.log(np.abs(values) + zero)
            magnitude = mean(logs, nonzero)
            spread_of_logs = mean(np.square(logs, out=logs), nonzero) - magnitude**2
            center = mean(values, present)
            first = values[absent.argmin(axis=0), np.arange(len(center))]
            # The mean of a constant must be that constant, or its rounding would pass for a spread.
            center = np.where(
                ((values == first) | absent).all(axis=0) & (present > 0), first, center
            )
            squares = np.square(np.subtract(values, center, out=values), out=values)
            squares[absent] = 0
            variance = mean(squares, present)
            variance[variance < (1e-14 * center) ** 2] = 0  # a constant, but for rounding
            squares /= variance
            return cls(
                np.full(len(center), total**2 / np.square(weights).sum()),
                np.maximum(1 - present / total, 0),
                np.maximum(1 - nonzero / present, 0),
                center,
                np.sqrt(variance),
                mean(np.square(squares, out=squares), present),
                magnitude,
                np.sqrt(np.maximum(spread_of_logs, 0)),
            )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: values for name, values in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Profile | None:
        names = [_PREFIX + name for name in cls._fields]
        return cls(*map(arrays.__getitem__, names)) if names[0] in arrays else None
