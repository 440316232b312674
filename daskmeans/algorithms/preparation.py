"""What happens to rows between the input and the metric: filling, logs, scaling, unit length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskmeans.algorithms.survey import Names, Survey, find_flaws, without_skipped
from daskmeans.blocks.block import Block
from daskmeans.errors import InputError
from daskmeans.kernels.columns import normalize, rescale, signed_exp, signed_log, with_logs
from daskmeans.kernels.rows import Rows, as_points, is_sparse, locate_values, values_of, with_values

_BITS = 36  # of a deviation that the statistics keep; sums are good to about 50
_FEW_LOGGED = 4  # features, which are quicker to redo one by one than to copy all rows for


@dataclass(frozen=True)
class Preparation:
    missing: str
    means: np.ndarray  # what missing="mean" fills in
    shift: np.ndarray | None = None
    scale: np.ndarray | None = None
    unit: bool = False
    columns: tuple[str, ...] | None = None
    positions: Sequence[int] | None = None  # if the features are only some columns of a matrix
    logged: tuple[int, ...] = ()  # the features on the log scale; with any, there is a `scale`

    @property
    def names(self) -> Names:
        return self.columns or self.positions

    @property
    def changes_values(self) -> bool:
        return self.scale is not None or self.unit

    def prepare_centers(self, centers: np.ndarray) -> np.ndarray:
        """Centres that a user gave, in the space where distances are measured."""
        kept = prepare(Block(centers), self)
        if len(kept) < len(centers):
            raise InputError(
                'a given centre is all zeros, so it has no direction for metric="cosine"'
            )
        return as_points(kept.rows)

    def unscale_centers(self, points: np.ndarray) -> np.ndarray:
        if self.scale is None:
            return points
        centers = points * self.scale + self.shift
        if self.logged:
            centers[:, self.logged] = signed_exp(centers[:, self.logged])
        return centers


def column_statistics(facts: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Means and deviations, rounded so that the order of summation leaves no trace in them."""
    moments, deviations = facts.moments, np.sqrt(facts.variances)
    deviations = np.where(deviations > 1e-15 * np.abs(moments.means), deviations, 0)
    deviations = _on_grid(deviations, deviations)
    coarse = _on_grid(moments.anchors, deviations)
    means = coarse + _on_grid((moments.anchors - coarse) + moments.offsets, deviations)
    return np.where(deviations > 0, means, moments.means), deviations


def _on_grid(values: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    step = np.ldexp(1.0, np.frexp(deviations)[1] - _BITS)
    return np.round(values / step) * step


def prepare(block: Block, preparation: Preparation) -> Block:
    """The block as the metric takes it, less the rows that are skipped."""
    flaws, absent = find_flaws(block, preparation.missing)
    flaws.check(preparation.names)
    if len(absent):
        block = without_skipped(block, absent, preparation.missing)
        if preparation.missing == "mean":
            values = values_of(block.rows).copy()
            absent = np.flatnonzero(np.isnan(values))
            values[absent] = preparation.means[locate_values(block.rows, absent)[1]]
            block = Block(
                with_values(block.rows, values), block.weights, block.start, block.numbers
            )
    if not preparation.changes_values:
        return block
    rows, zero = block.rows, None
    if preparation.scale is not None and preparation.shift is not None:
        rows = _rescaled(rows, preparation.logged, preparation.shift, preparation.scale)
    if preparation.unit:
        rows, zero = normalize(rows)
    block = Block(rows, block.weights, block.start, block.numbers)
    return block if zero is None or not zero.any() else block.take(np.flatnonzero(~zero))


def _rescaled(rows: Rows, logged: tuple[int, ...], shift: np.ndarray, scale: np.ndarray) -> Rows:
    if is_sparse(rows) or len(logged) > _FEW_LOGGED:
        return rescale(with_logs(rows, logged), shift, scale)
    out = rescale(rows, shift, scale)
    for f in logged:
        out[:, f] = (signed_log(rows[:, f]) - shift[f]) / scale[f]
    return out
