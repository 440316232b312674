"""How new rows differ from those that a model was fitted on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from daskmeans.fitting.label import Labeller, Labels
    from daskmeans.models.model import Model

# The top bits of a positive float64 order it: this keeps its exponent and 5 bits more.
_BIN_SHIFT = 47


@dataclass(frozen=True)
class Tally:
    """Sums over labelled rows. Tallies of different parts add up."""

    n_skipped: int
    n_trimmed: int
    inertia: float
    sizes: np.ndarray
    weights: np.ndarray
    # Weight and weighted cost by rising bins of cost, to find a trimmed mean in one pass.
    binned: np.ndarray

    @classmethod
    def of(cls, labels: Labels, weights: np.ndarray | None, labeller: Labeller) -> Tally:
        weights = np.ones(len(labels.cluster)) if weights is None else weights
        member, usable = labels.cluster >= 0, ~np.isnan(labels.distance)
        cost = np.where(usable, np.abs(labels.cost, dtype=np.float64), 0.0)
        amounts = weights * usable, weights * cost
        if labeller.metric.trim:
            bins = cost.view(np.int64) >> _BIN_SHIFT
            binned = [np.bincount(bins, amount, 1 << (63 - _BIN_SHIFT)) for amount in amounts]
        else:
            binned = [amount.sum(keepdims=True) for amount in amounts]
        slots, n_slots = labels.cluster + 1, len(labeller.centers) + 1
        return cls(
            n_skipped=int((~usable).sum()),
            n_trimmed=int((usable & ~member).sum()),
            inertia=float(amounts[1].sum(where=member)),
            sizes=np.bincount(slots, minlength=n_slots)[1:],
            weights=np.bincount(slots, weights, n_slots)[1:],
            binned=np.array(binned, dtype=np.float64),
        )

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def mean_cost(self, trim: float) -> float | None:
        """The mean cost without the farthest share `trim`, as in training. None with no rows.

        Leaving out the rows labelled -1 instead would hide the very rows that have drifted.
        """
        weight, cost = self.binned[:, self.binned[0] > 0]
        if not weight.size:
            return None
        wanted = (1 - trim) * weight.sum()
        taken = np.clip((wanted - (weight.cumsum() - weight)) / weight, 0, 1)
        return float(taken @ cost / wanted)


def measure_drift(tally: Tally, model: Model, limit: float | None) -> dict[str, Any]:
    """`excess` says why the drift is above the limit, and is None if it is not."""
    mean_cost, ratio = tally.mean_cost(model.settings.trim), math.inf
    if mean_cost == 0:
        ratio = 0.0 if model.mean_cost else 1.0
    elif mean_cost is not None and model.mean_cost:
        ratio = mean_cost / model.mean_cost

    excess = None
    if limit is not None and ratio > limit:
        finding = f"the mean cost is {ratio:.4g} times that in training"
        if mean_cost is None:
            finding = "no row could be measured"
        excess = f"{finding}, which is above max_drift={limit:g}; the labels were written"
    change = _shares(tally.weights) - _shares(model.weights)
    return {
        "mean_cost": mean_cost,
        "training_mean_cost": float(model.mean_cost),
        "cost_ratio": ratio if math.isfinite(ratio) else None,  # JSON has no infinity
        "share_changes": change.tolist(),
        "share_moved": float(max(change.clip(min=0).sum(), -change.clip(max=0).sum())),
        "excess": excess,
    }


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum() or 1.0)
