"""How new rows differ from those that a model was fitted on.

Each change is put as a ratio, 1 for none, and counts only by as much as chance cannot explain.
Small batches and heavy tails therefore raise no false alarm.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from daskmeans.algorithms.profile import MOST_FEATURES, Profile
from daskmeans.blocks.block import Block, join_blocks
from daskmeans.errors import check_number
from daskmeans.fitting.inspection import Costs, Inspection
from daskmeans.fitting.label import Labeller
from daskmeans.fitting.scaling import are_indicators
from daskmeans.io.schema import Field
from daskmeans.models.model import Model

DEFAULT_LIMIT = 1.5
# Standard errors that are put down to chance. Columns get more, because there are many of them.
_CHANCE_OF_COST, _CHANCE_OF_COLUMN = 3.0, 4.0
# What a change of share adds to the ratio: 1.5 is 5% of the values lost, or 20% of them changed.
_PER_SHARE_LOST, _PER_SHARE_MOVED = 10.0, 2.5
_WILD = 20.0  # a few rows must raise the mean cost by so much to count
_MOST_NAMED = 5


class Change(NamedTuple):
    ratio: float
    words: str


def check_limit(limit: Any) -> None:
    if limit is not None:
        check_number("max_drift", limit, lambda x: 0 <= x < math.inf, "such as 1.5")


def measure_drift(found: Inspection, model: Model, limit: float | None) -> dict[str, Any]:
    """`findings` are the changes above the limit, or the default one. `excess` needs a limit."""
    assert found.costs is not None
    mean_cost, cost_ratio, of_cost = _cost(found.costs, model)
    if 1 < cost_ratio < math.inf and model.mean_cost:
        most = max(_usual_cost_ratio(found, model), cost_ratio / _WILD)
        of_cost = of_cost._replace(ratio=min(of_cost.ratio, max(most, 1)))
    columns, changes = dict[str, Any](), list[Change]()
    if (old := _training_profile(model)) and (new := Profile.of(found.sample)):
        with np.errstate(all="ignore"):
            columns, changes = _columns(model, old, new)
    changes = [*sorted(changes, reverse=True), of_cost]
    findings = [c.words for c in changes if c.ratio > (DEFAULT_LIMIT if limit is None else limit)]
    excess = None
    if findings and limit is not None:
        excess = (
            f"{in_words(findings)}, which is above max_drift={limit:g}; the labels were written"
        )
    moved = _shares(found.costs.weights) - _shares(model.weights)
    return {
        "mean_cost": mean_cost,
        "training_mean_cost": float(model.mean_cost),
        "cost_ratio": _finite(cost_ratio),
        "share_changes": moved.tolist(),
        "share_moved": float(max(moved.clip(min=0).sum(), -moved.clip(max=0).sum())),
        "columns": columns,
        "ratio": _finite(max(change.ratio for change in changes)),
        "findings": findings,
        "excess": excess,
    }


def in_words(findings: list[str]) -> str:
    more = len(findings) - _MOST_NAMED
    return "; ".join(findings[:_MOST_NAMED] + [f"and {more:,} more changes"] * (more > 0))


def _cost(costs: Costs, model: Model) -> tuple[float | None, float, Change]:
    weight, cost, cost_squares, weight_squares = costs.kept(model.settings.trim).tolist()
    if not weight:
        return None, math.inf, Change(math.inf, "no row could be measured")
    mean, usual = cost / weight, model.mean_cost
    ratio = mean / usual if usual else (math.inf if mean else 1.0)
    words = f"the mean cost is {ratio:.4g} times that in training"
    if not usual:
        return mean, ratio, Change(ratio, words)
    # In training, costs vary between clusters, and within one at most as a squared Gaussian does.
    filled = model.weights > 0
    between = (model.costs[filled] / model.inertia) @ (
        model.costs[filled] / model.weights[filled] / usual
    )
    per_row = 3 * between - 1
    inverse_rows = weight_squares / weight / weight
    variance = per_row * (inverse_rows + 1 / max(model.sizes.sum(), 1))
    if ratio > 1:  # a few far rows make a high mean unsure, but by no more than its own size
        own = min(cost_squares / cost / cost, 1) - inverse_rows
        variance = min(max(variance, own), 1)
    elif variance > 1 / 8:  # the rows that make up the cost may just not be among so few
        return mean, ratio, Change(1.0, words)
    change = abs(math.log(ratio)) if ratio else math.inf
    sure = max(change - _CHANCE_OF_COST * math.sqrt(variance), 0)
    return mean, ratio, Change(math.exp(min(sure, 700)), words)


def _usual_cost_ratio(found: Inspection, model: Model) -> float:
    """Without those few farthest rows of the sample whose like training may well have lacked."""
    if not sum(map(len, found.sample)) or model.settings.trim:
        return math.inf
    sample = join_blocks(found.sample)
    costs = Labeller.of(model).label(Block(sample.rows)).cost
    order = np.argsort(costs)[: np.count_nonzero(~np.isnan(costs))]
    n_rare = min(2 + math.ceil(8 * len(order) / max(model.sizes.sum(), 1)), len(order) // 20)
    usual = order[: len(order) - n_rare]
    if not len(usual):
        return math.inf
    return float(np.average(costs[usual], weights=sample.row_weights()[usual]) / model.mean_cost)


def _training_profile(model: Model) -> Profile | None:
    """A model of format 1 knows only the means and deviations."""
    n_features = len(model.column_means)
    if model.profile is not None or n_features > MOST_FEATURES:
        return model.profile
    unknown, means = np.full(n_features, np.nan), model.column_means
    skipped = np.nan if model.settings.missing == "mean" else model.n_rows_skipped / model.n_rows
    return Profile(*[unknown] * len(Profile._fields))._replace(
        n_rows=np.full(n_features, model.n_rows),
        missing=np.full(n_features, skipped),
        zeros=np.where(are_indicators(means, model.column_deviations), 1 - means, np.nan),
        mean=means,
        deviation=model.column_deviations,
    )


def _columns(model: Model, old: Profile, new: Profile) -> tuple[dict[str, Any], list[Change]]:
    """For each column its figures, and its largest change."""
    shifts, spreads = (new.mean - old.mean) / old.deviation, new.deviation / old.deviation
    shifts[new.mean == old.mean], spreads[new.deviation == old.deviation] = 0, 1
    ratios = _ratios(old, new, shifts, spreads)
    columns, changes = {}, []
    for field, features in model.schema.columns(len(shifts)):
        own = ratios[:, features]
        kind, f = np.unravel_index(own.argmax(), own.shape)
        if own.max() == 1:
            f = np.nan_to_num(abs(shifts[features])).argmax()
        at = features[f]
        words = list(_described(field, int(f), old, new, at, spreads[at]))[kind]
        change, unseen = Change(float(own.max()), words), 0.0
        if field.levels is not None:
            unseen = round(float(np.fmax(1 - new.mean[features].sum(), 0)), 12)
            sure = _beyond_chance(0.0, unseen, old.n_rows[at], new.n_rows[at])
            words = f"has levels that are new in {unseen:.0%} of the rows"
            change = max(change, Change(1 + _PER_SHARE_LOST * float(sure), words))
        columns[field.column] = {
            "shift": _finite(shifts[at]),
            "spread": _finite(spreads[at]),
            "missing": _finite(new.missing[at]),
            "training_missing": _finite(old.missing[at]),
            "unseen": unseen,
            "ratio": _finite(change.ratio),
        }
        changes.append(change._replace(words=f'column "{field.column}" {change.words}'))
    return columns, changes


def _ratios(old: Profile, new: Profile, shifts: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """For each feature, by kind: values lost, rescaled, shifted, spread out, and turned to 0."""
    n_old, n_new = (each.n_rows * (1 - np.nan_to_num(each.missing)) for each in (old, new))
    error = np.sqrt(1 / n_old + 1 / n_new)
    lost = _beyond_chance(old.missing, new.missing, old.n_rows, new.n_rows)
    lost[np.isnan(old.missing) & (new.missing == 1)] = 1
    lost *= ~(new.missing < old.missing)

    nonzero = [n * (1 - each.zeros) for n, each in ((n_old, old), (n_new, new))]
    widest = np.fmax(old.magnitude_deviation, new.magnitude_deviation)
    chance = _CHANCE_OF_COLUMN * widest * np.sqrt(1 / nonzero[0] + 1 / nonzero[1])
    rescaled = (abs(new.magnitude - old.magnitude) - chance) * (np.fmin(*nonzero) >= 10)

    shifted = abs(shifts) - _CHANCE_OF_COLUMN * error * np.fmax(spreads, 1)
    # Where training's tails are unknown, they may be a good deal heavier than the new rows'.
    kurtosis = np.fmax(np.where(np.isnan(old.kurtosis), 4 * new.kurtosis, old.kurtosis), 3)
    kurtosis = np.fmax(kurtosis, np.where(spreads > 0, new.kurtosis, 0))
    spread = abs(np.log(spreads.clip(1e-9))) - _CHANCE_OF_COLUMN * np.sqrt(kurtosis) / 2 * error
    spread[(spreads < 1) & (n_new < 8 * kurtosis)] = 0  # the few far values may just be absent
    continuous = (old.deviation > 0) & ~are_indicators(old.mean, old.deviation)
    ratios = (
        1 + _PER_SHARE_LOST * lost,
        np.exp(rescaled),
        np.where(continuous | ((old.deviation > 0) & (new.mean < 0)), 1 + shifted, 1),
        np.where(continuous, np.exp(spread), 1),
        1 + _PER_SHARE_MOVED * _beyond_chance(old.zeros, new.zeros, n_old, n_new),
    )
    return np.fmax(ratios, 1)


def _beyond_chance(old: Any, new: Any, n_old: Any, n_new: Any) -> Any:
    """How much of the difference between two shares is sure."""
    both = (old * n_old + new * n_new) / (n_old + n_new)
    error = np.sqrt(np.fmax(both * (1 - both), old * (1 - old)) * (1 / n_old + 1 / n_new))
    return np.fmax(abs(new - old) - _CHANCE_OF_COLUMN * error - 1 / n_new, 0)


def _described(
    field: Field, offset: int, old: Profile, new: Profile, f: int, spread: float
) -> Iterator[str]:
    """A change of each kind in words, in the order of `_ratios`."""
    before = "" if np.isnan(old.missing[f]) else f" ({old.missing[f]:.0%} in training)"
    yield f"is missing in {new.missing[f]:.0%} of the rows{before}"
    yield f"has values {np.exp(new.magnitude[f] - old.magnitude[f]):.3g} times those in training"
    yield f"has the mean {new.mean[f]:.4g} ({old.mean[f]:.4g} in training)"
    yield f"has a spread {spread:.3g} times that in training"
    if field.levels is None:
        yield f"is 0 in {new.zeros[f]:.0%} of the rows ({old.zeros[f]:.0%} in training)"
    else:
        level = field.levels[offset]
        yield f'is "{level}" in {new.mean[f]:.0%} of the rows ({old.mean[f]:.0%} in training)'


def _finite(value: Any) -> float | None:
    """JSON has no infinity."""
    return float(value) if math.isfinite(value) else None


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum() or 1.0)
