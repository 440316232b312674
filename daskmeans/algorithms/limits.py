"""Labels that meet limits on the clusters' sizes (Bradley, Bennett and Demiriz, 2000).

This is a transport problem, whose dual gives each centre a price. A pass counts each cluster's
rows, and brings back the contested ones: those with a second centre within a window of their best.
An auction among them settles the prices, which holds for all rows while no price leaves the window.
"""

from __future__ import annotations

import uuid
from dataclasses import dataclass, replace

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.auction import auction
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import Totals
from daskmeans.kernels.rows import take_rows
from daskmeans.metrics.base import Hint, Metric, totals
from daskmeans.metrics.picks import Picks
from daskmeans.metrics.pricing import Pricing

_MOST_CONTESTED = 2**19  # rows that are brought together; of more, a sample is
_MOST_OFFERS = 2**23  # of all those rows together, beyond their first few
_MOST_UNSURE = 1e-3  # the share of the rows whose best centre may not have been on offer
_MOST_PASSES, _MOST_SAMPLED_PASSES = 16, 4
_LEAST_STEP, _MOST_STEP = 1e-7, 1e-2  # added to a price, as shares of the mean gap
_MOST_ATTEMPTS = 100
_SIDES = np.array([[-0.5], [0.5]])  # of a window about the prices
_SEED = Seed(0) / "contest"


@dataclass(frozen=True)
class _Contest:
    counts: np.ndarray
    gaps: Totals  # their one sum
    n_contested: int
    # Of the contested rows that were drawn: their numbers, their centres, and the gaps to those.
    parts: tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...]

    def __add__(self, other: _Contest) -> _Contest:
        return _Contest(**{name: own + getattr(other, name) for name, own in vars(self).items()})


def _contest(block: Block, centers: Centers, pricing: Pricing, share: float) -> _Contest:
    prices, numbers = pricing.prices - pricing.prices.min(), block.row_numbers()
    drawn = None if share == 1 else _SEED.uniforms(block) < share
    parts, own, first, n_contested = [], [], 0, 0
    labels = np.empty(len(block), np.int32)
    for offers, values in pricing.offers(block, centers, pricing.n_offers, pricing.window):
        labels[first : first + len(offers)] = offers[:, 0]
        own.append(values[:, 0] - prices[offers[:, 0]])
        at = np.flatnonzero(offers[:, 1] >= 0)
        n_contested += len(at)
        at = at if drawn is None else at[drawn[first + at]]
        parts.append((numbers[first + at], offers[at], values[at] - prices[offers[at]]))
        first += len(offers)
    with block.memo() as memo:
        memo["contest"] = pricing.contest, labels
    counts = totals(labels, None, len(centers))
    return _Contest(counts, Totals.overall(np.concatenate(own)), n_contested, tuple(parts))


@dataclass(frozen=True)
class _Outcome:
    """Of one pass, and the auction among the contested rows that it drew."""

    pricing: Pricing  # with the labels of those rows
    counts: np.ndarray | None  # of the clusters under it, if no contested row was left out
    n_contested: int
    usual_gap: float
    step: float  # the largest change of a price
    is_cramped: bool  # a price would have gone beyond the window
    is_unsure: bool  # too many rows may now prefer a centre that they were not offered


def with_prices(blocks: Blocks, metric: Metric, centers: Centers, hint: Hint) -> Metric:
    """`metric` with the pricing under which the rows meet its limits at the least cost."""
    assert metric.limits is not None
    if (k := len(centers)) == 1:
        return replace(metric, pricing=Pricing(np.zeros(1)))
    first = Pricing(
        hint.get("prices", np.zeros(k)),
        window=float(hint.get("window", 0.0)),
        n_offers=min(k, int(hint.get("n_offers", 4 if blocks.n_rows > _MOST_CONTESTED else 8))),
    )
    pricing, counts = _settle_prices(blocks, centers, first, metric.limits)
    moved = float(np.abs(pricing.prices - first.prices).max())
    pricing = replace(pricing, window=max(pricing.window, 4 * moved))  # centres will move as much
    return replace(metric, pricing=_repaired(blocks, centers, pricing, counts, *metric.limits))


def _settle_prices(
    blocks: Blocks, centers: Centers, pricing: Pricing, limits: tuple[int, int]
) -> tuple[Pricing, np.ndarray | None]:
    """Hold auctions until one settles all rows. Also returns the clusters' sizes, if known."""
    expected, n_sampled, counts = blocks.n_rows / 4, 0, None
    for _ in range(_MOST_PASSES):
        share = 1.0 if expected <= _MOST_CONTESTED else _MOST_CONTESTED / 4 / expected
        outcome, window = _hold_auction(blocks, centers, pricing, limits, share), pricing.window
        if outcome.is_unsure:
            affordable = _MOST_OFFERS // len(outcome.pricing.numbers)
            if (more := min(2 * pricing.n_offers, len(centers), affordable)) > pricing.n_offers:
                pricing, counts = Pricing(pricing.prices, window=window, n_offers=more), None
                continue

        following, counts = _next_window(outcome, window, share), outcome.counts
        if share == 1:
            pricing = replace(outcome.pricing, window=following)
            if not (outcome.is_cramped or outcome.is_unsure):
                break
        else:
            pricing = Pricing(outcome.pricing.prices, window=following, n_offers=pricing.n_offers)
            n_sampled += not outcome.is_cramped
            if n_sampled > _MOST_SAMPLED_PASSES:  # a mass of equal rows, which no window narrows
                break
        expected = blocks.n_rows / 4
        if window:
            expected = min(outcome.n_contested * following / window, blocks.n_rows)
    return pricing, counts


def _hold_auction(
    blocks: Blocks, centers: Centers, pricing: Pricing, limits: tuple[int, int], share: float
) -> _Outcome:
    pricing, (least, most) = replace(pricing, contest=uuid.uuid4().hex), limits
    found = blocks.reduce(_contest, centers, pricing, share)
    numbers, offers, gaps = (np.concatenate(each) for each in zip(*found.parts, strict=True))
    usual = float(found.gaps.values[0]) / found.counts.sum() or _spread(centers)
    room = np.rint(share * np.array([found.counts - least, most - found.counts])).astype(np.int64)
    prices, bounds = pricing.prices.copy(), pricing.prices + _SIDES * pricing.window
    places = _settle(offers, gaps, room, prices, bounds, _LEAST_STEP * usual)

    step = float(np.abs(prices - pricing.prices).max())
    wants_more = (room < 0).any(axis=0)
    wants_more |= ((prices < 0) & (room[0] > 0)) | ((prices > 0) & (room[1] > 0))
    is_cramped = (wants_more & ((prices == bounds[0]) | (prices == bounds[1]))).any()
    # Rows must sometimes cross to another group of centres, which only long steps bring about.
    n_unsure = _count_unsure(offers, gaps, places, pricing.prices, prices) if step > usual else 0
    labels = offers[np.arange(len(places)), places]
    return _Outcome(
        replace(pricing, prices=prices, numbers=numbers, labels=labels),
        room[0] + least if share == 1 else None,
        found.n_contested,
        usual,
        step,
        bool(is_cramped),
        n_unsure > _MOST_UNSURE * share * blocks.n_rows,
    )


def _next_window(outcome: _Outcome, window: float, share: float) -> float:
    if outcome.is_cramped:
        following = max(4 * window, outcome.usual_gap / 20)
    elif share < 1:
        return max(outcome.step / 3, window * share / 4)
    else:
        following = max(5 * outcome.step, window / 4, outcome.usual_gap * 1e-4)
    # Where rows are unsure, a wider window would only let the prices run away.
    return min(following, window) if outcome.is_unsure else following


def _count_unsure(
    offers: np.ndarray, gaps: np.ndarray, places: np.ndarray, old: np.ndarray, new: np.ndarray
) -> int:
    """The rows whose offers were cut short, and that may now prefer a centre beyond them."""
    if offers.shape[1] == len(new):
        return 0
    at = np.flatnonzero(offers[:, -1] >= 0)
    beyond = gaps[at, -1] + old[offers[at, -1]] + (new - old).min()
    return int(np.count_nonzero(gaps[at, places[at]] + new[offers[at, places[at]]] > beyond))


def _spread(centers: Centers) -> float:
    """Stands in for the mean gap where every row lies on a centre."""
    return float(np.var(centers.points, axis=0).sum()) or 1.0


def _settle(
    offers: np.ndarray,
    gaps: np.ndarray,
    room: np.ndarray,
    prices: np.ndarray,
    bounds: np.ndarray,
    least_step: float,
) -> np.ndarray:
    """Each row's place among its offers.

    The last few rows take many small steps to settle, so those look only at the nearest rows.
    """
    places = np.zeros(len(offers), np.int64)
    for attempt in range(_MOST_ATTEMPTS):
        # Where sizes have no slack, centres outbid each other by the least step, so that must grow.
        step = least_step * min(2.0**attempt, _MOST_STEP / _LEAST_STEP)
        few = len(offers) <= 20 * len(prices)
        if auction(offers, gaps, places, room, prices, bounds, step, 200 if few else 4):
            break
        if not few:
            ranked = np.sort(gaps + prices[offers], axis=1)
            margins = ranked[:, 1] - ranked[:, 0]
            count = min(max(20 * len(prices), 8 * int(-room.clip(max=0).sum())), len(offers) // 2)
            window = np.partition(margins, count)[count]
            near = np.flatnonzero(margins <= window)
            own, inner = places[near], np.clip(prices + _SIDES * window, *bounds)
            auction(
                offers[near],
                gaps[near],
                own,
                room,
                prices,
                inner,
                step,
                200 if count < 100 * len(prices) else 12,
            )
            places[near] = own
    return places


def _repaired(
    blocks: Blocks,
    centers: Centers,
    pricing: Pricing,
    counts: np.ndarray | None,
    least: int,
    most: int,
) -> Pricing:
    """Meet the limits whatever the auction has left, by moving the rows that lose least by it."""
    counts = blocks.reduce(_count, centers, pricing) if counts is None else counts
    while counts.max() > most or counts.min() < least:
        level = most if counts.max() > most else least
        spare, room = np.maximum(counts - level, 0), np.maximum(level - counts, 0)
        limit = int(min(spare.max(), room.sum(), _MOST_CONTESTED // np.count_nonzero(spare) + 1))
        picks = blocks.reduce(_cheapest_to_move, centers, pricing, spare > 0, room > 0, limit)
        waiting = np.argsort(picks.keys, kind="stable")
        while len(waiting := waiting[spare[picks.groups[waiting]] > 0]) and room.any():
            old, new = (
                picks.groups[waiting],
                _best_of(picks.block.take(waiting), centers, pricing, room > 0)[0],
            )
            moves = np.flatnonzero(_ranks(old) < spare[old])
            moves = moves[_ranks(new[moves]) < room[new[moves]]]
            left, joined = (totals(each[moves], None, len(counts)) for each in (old, new))
            spare, room, counts = spare - left, room - joined, counts - left + joined
            pricing = pricing.with_labels(picks.block.row_numbers()[waiting[moves]], new[moves])
            waiting = np.delete(waiting, moves)
    return pricing


def _count(block: Block, centers: Centers, pricing: Pricing) -> np.ndarray:
    return totals(pricing.label(block, centers), None, len(centers))


def _best_of(
    block: Block, centers: Centers, pricing: Pricing, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best centre among those allowed, and its priced gap."""
    which = np.flatnonzero(allowed).astype(np.int32)
    some = Centers(take_rows(centers.points, which), centers.geometry)
    labels = Pricing(pricing.prices[which]).label(block, some)
    return which[labels], some.own_gaps(block.rows, labels) + pricing.prices[which[labels]]


def _cheapest_to_move(
    block: Block,
    centers: Centers,
    pricing: Pricing,
    gives: np.ndarray,
    takes: np.ndarray,
    limit: int,
) -> Picks:
    labels = pricing.label(block, centers)
    at = np.flatnonzero(gives[labels])
    block, labels = block.take(at), labels[at]
    own = centers.own_gaps(block.rows, labels) + pricing.prices[labels]
    return Picks.of(block, _best_of(block, centers, pricing, takes)[1] - own, limit, labels)


def _ranks(groups: np.ndarray) -> np.ndarray:
    """For each item, how many of its group come before it."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
