"""The one loop: Lloyd's iteration, for every metric, on a sample or on all rows."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskmeans.algorithms.incremental import sweep_rows
from daskmeans.algorithms.limits import with_prices
from daskmeans.algorithms.picking import ByCost, costly_rows
from daskmeans.algorithms.placing import centers_for
from daskmeans.algorithms.trimming import with_cap
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import ROUNDING, ranking
from daskmeans.metrics.base import Hint, Metric, Step, Tally

# Adds up something more in each pass, so that it needs no read of its own after the last.
Observer = Callable[[Block, Metric, Centers], Any]


@dataclass(frozen=True)
class Rules:
    max_iter: int = 300
    stop: str = "gain"
    tol: float = 1e-5  # for "shift", already multiplied by the data's mean variance
    on_empty: str = "farthest"
    incremental: bool = False
    momentum: float = 0.0  # the share of a centre's last step that is added to its next
    looks_ahead: bool = False  # stop without a step that promises to gain under `tol`
    observer: Observer | None = None


@dataclass
class Progress:
    """All that a descent needs to go on from where it was."""

    points: np.ndarray
    hint: Hint = field(default_factory=dict)
    targets: np.ndarray | None = None  # where the last step led before momentum was added
    history: list[dict[str, Any]] = field(default_factory=list)
    converged: bool = False


@dataclass(frozen=True)
class Descent:
    """Where a descent ended. The tally, and the metric's cap, belong to `progress.points`."""

    progress: Progress
    tally: Tally
    metric: Metric

    @property
    def points(self) -> np.ndarray:
        return self.progress.points

    @property
    def cost(self) -> float:
        return self.tally.cost

    @property
    def n_passes(self) -> int:
        return len(self.progress.history) + 1


def descend(
    blocks: Blocks,
    metric: Metric,
    start: np.ndarray | Progress,
    rules: Rules,
    on_pass: Callable[[Progress], bool | None] | None = None,
    measured: tuple[Metric, Tally] | None = None,
) -> Descent:
    """Move the centres until `rules` say to stop, or `on_pass` returns True.

    `measured` saves the first pass, if it has been made.
    """
    now = start if isinstance(start, Progress) else Progress(start)
    started = time.perf_counter()
    metric, tally = measured or measure(blocks, metric, now.points, now.hint, None, rules.observer)
    step = metric.update(now.points, tally, now.hint)

    while not now.converged and len(now.history) < rules.max_iter:
        before, cost = now.points, tally.cost
        targets, refilled = _targets(blocks, metric, before, tally, step, rules)
        now.hint, bold = step.hint, False
        # Medians and medoids need a pass over all rows to learn where to look.
        futile = rules.looks_ahead and not refilled and (metric.adds_rows or bool(now.history))
        futile = futile and metric.sure_gain(before, tally, step) < rules.tol * cost
        has_arrived = step.unfinished == 0 and not np.count_nonzero(targets != before)
        if cost == 0 or futile or has_arrived:
            now.converged, tally = True, replace(tally, moved=0)
        else:
            earlier = None if refilled else now.targets
            now.points, metric, tally, bold = _move(
                blocks, metric, now, earlier, targets, cost, rules
            )
            now.targets = targets if metric.extrapolates and not refilled else None
            step = metric.update(now.points, tally, now.hint)

        row = {"iteration": len(now.history) + 1, "cost": tally.cost}
        if on_pass is not None or rules.stop == "shift":  # nobody reads the history of a trial
            row["shift"] = _shift(before, now.points)
        if rules.stop == "moved":
            row["moved"] = tally.moved
        filled = not (refilled and tally.has_empty_cluster)
        if not now.converged and filled and _is_slow(rules, cost, row, tally):
            # A step with momentum may have gained little only because it went too far.
            left = metric.sure_gain(now.points, tally, step) if bold else step.unfinished
            now.converged = left <= (rules.tol if rules.stop == "gain" else Rules.tol) * cost
            now.targets = None
        finished = time.perf_counter()
        now.history.append({**row, "seconds": finished - started})
        started = finished
        if on_pass is not None and on_pass(now):
            break
    return Descent(now, tally, metric)


def _targets(
    blocks: Blocks, metric: Metric, points: np.ndarray, tally: Tally, step: Step, rules: Rules
) -> tuple[np.ndarray, bool]:
    """Where the centres should go, and whether that gives an empty cluster a new row."""
    targets = step.points
    if rules.incremental and blocks.fits_one_process:
        targets = blocks.run(sweep_rows, metric, points, targets)
    refilled = _refill(blocks, metric, points, tally, targets, rules.on_empty)
    return (targets, False) if refilled is None else (refilled, True)


def _move(
    blocks: Blocks,
    metric: Metric,
    now: Progress,
    earlier_targets: np.ndarray | None,
    targets: np.ndarray,
    cost: float,
    rules: Rules,
) -> tuple[np.ndarray, Metric, Tally, bool]:
    """Go to the targets and measure there; or beyond them, if that costs no more than before.

    The last value says whether it was beyond.
    """
    last = now.points if rules.stop == "moved" else None
    if rules.momentum > 0 and earlier_targets is not None:
        points = metric.project(_beyond(earlier_targets, targets, rules.momentum), targets)
        metric, tally = measure(blocks, metric, points, now.hint, last, rules.observer)
        # Momentum can overshoot; a plain step gains what it promises.
        if tally.cost < cost * (1 - ROUNDING):
            return points, metric, tally, True
    return targets, *measure(blocks, metric, targets, now.hint, last, rules.observer), False


def _beyond(before: np.ndarray, after: np.ndarray, share: float) -> np.ndarray:
    points = after - before  # and then in place, because centres of text are tens of MB
    points *= share
    points += after
    return points


def _shift(before: np.ndarray, after: np.ndarray) -> float:
    """The sum of the centres' squared steps."""
    steps = (after - before).ravel(order="K")
    return float(np.einsum("i,i->", steps, steps))


def _is_slow(rules: Rules, cost_before: float, row: dict[str, Any], tally: Tally) -> bool:
    if rules.tol == 0:
        return False
    if rules.stop == "shift":
        return row["shift"] <= rules.tol
    if rules.stop == "moved":
        return tally.moved < rules.tol * tally.counts.sum()
    return cost_before - row["cost"] < rules.tol * row["cost"]


def measure(
    blocks: Blocks,
    metric: Metric,
    points: np.ndarray,
    hint: Hint | None = None,
    last: np.ndarray | None = None,
    observer: Observer | None = None,
) -> tuple[Metric, Tally]:
    """One pass, and the metric with the cap that it used. Counts the rows that left `last`."""
    centers = metric.centers(points)
    if metric.trim:
        metric = with_cap(blocks, metric, centers)
    if metric.limits:
        metric = with_prices(blocks, metric, centers, hint or {})
    earlier = None if last is None else metric.centers(last)
    return metric, blocks.reduce(tally_block, metric, centers, hint or {}, earlier, observer)


def tally_block(
    block: Block,
    metric: Metric,
    centers: Centers,
    hint: Hint,
    earlier: Centers | None,
    observer: Observer | None,
) -> Tally:
    before = None if earlier is None else metric.label(block, earlier)
    tally = metric.summarize(block, centers, hint)
    if before is not None:
        tally = replace(tally, moved=int(np.count_nonzero(before != metric.label(block, centers))))
    return tally if observer is None else replace(tally, observed=observer(block, metric, centers))


def costs_of(blocks: Blocks, candidates: Sequence[tuple[Metric, np.ndarray]]) -> np.ndarray:
    """The cost of each of several sets of centres, in one pass."""
    return blocks.reduce(_block_costs, [(metric, metric.centers(p)) for metric, p in candidates])


def _block_costs(block: Block, candidates: Sequence[tuple[Metric, Centers]]) -> np.ndarray:
    return np.array([metric.cost(block, centers) for metric, centers in candidates])


def _refill(
    blocks: Blocks, metric: Metric, points: np.ndarray, tally: Tally, targets: np.ndarray, rule: str
) -> np.ndarray | None:
    """`targets` with new centres in the place of empty clusters; None if there is nothing to do."""
    if not tally.has_empty_cluster or tally.cost == 0:
        return None
    empty = np.flatnonzero(tally.weights == 0)
    if rule == "farthest":
        rows = costly_rows(blocks, metric, points, ByCost(len(empty))).block
    else:
        picks = costly_rows(blocks, metric, points, ByCost(1, per_cluster=True))
        rows = picks.block.take(ranking(-tally.costs[picks.groups])[: len(empty)])
    if not len(rows):
        return None
    found, targets = centers_for(rows, metric, points, tally, targets), targets.copy(order="K")
    targets[empty[: len(found)]] = found
    return targets
