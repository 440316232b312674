"""Prices that meet limits on the clusters' sizes, by an auction (Bertsekas and Castañon, 1989).

A cluster that is too large raises its price until just enough rows leave, and one that is too
small lowers it. A price that is no longer needed goes back towards 0 in the same way.
"""

import numpy as np

from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.nearest.listed import order_by
from daskmeans.kernels.simd.borrowing import borrowed


def auction(
    offers: np.ndarray,
    gaps: np.ndarray,
    places: np.ndarray,
    room: np.ndarray,
    prices: np.ndarray,
    bounds: np.ndarray,
    least_step: float,
    n_sweeps: int,
) -> bool:
    """Change `places`, `room` and `prices` in place. Returns whether nothing is left to do.

    Row i may go to the clusters `offers[i]`, at `gaps[i]`, and is now at `offers[i, places[i]]`.
    Each cluster may lose `room[0]` rows and gain `room[1]`, and `bounds` hold its price.
    """
    listed = offers.ravel() + 1  # -1, for no offer, comes first
    entries, starts = (
        order_by(listed, len(prices) + 1),
        np.cumsum(np.bincount(listed, minlength=len(prices) + 1)),
    )
    longest = int(np.diff(starts).max()) + 1
    scratch = np.empty(longest), np.empty((2, longest), np.int64)
    rows, own_places = np.divmod(entries, offers.shape[1])
    lists = rows, own_places, starts
    return _sweep(
        offers, gaps, *lists, places, room, prices, bounds, least_step, n_sweeps, *scratch
    )


@helper()
def _margin(
    offers: np.ndarray, gaps: np.ndarray, prices: np.ndarray, i: int, now: int, place: int
) -> tuple[float, int]:
    """What row `i` loses by going from `now` to `place` or, if it is there, to its next best."""
    least, best = np.inf, place
    for other in range(
        0 if place == now else place, offers.shape[1] if place == now else place + 1
    ):
        if (
            other != now
            and offers[i, other] >= 0
            and gaps[i, other] + prices[offers[i, other]] < least
        ):
            least, best = gaps[i, other] + prices[offers[i, other]], other
    return least - gaps[i, now] - prices[offers[i, now]], best


@kernel()
def _sweep(
    offers: np.ndarray,
    gaps: np.ndarray,
    rows: np.ndarray,
    own_places: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    room: np.ndarray,
    prices: np.ndarray,
    bounds: np.ndarray,
    least_step: float,
    n_sweeps: int,
    margins: np.ndarray,
    moves: np.ndarray,
) -> bool:
    offers, gaps, prices = borrowed((offers, gaps, prices))
    for _ in range(n_sweeps):
        is_idle = True
        for c in range(len(prices)):
            price, sign, need = prices[c], 1.0, room[0, c] if prices[c] < 0 else -room[1, c]
            if need <= 0:
                sign, need = -1.0, room[1, c] if price > 0 else -room[0, c]
            reach = sign * (bounds[int(sign > 0), c] - price)
            reach = min(reach, abs(price)) if sign * price < 0 else reach
            if need <= 0 or reach <= 0:
                continue
            is_idle, count = False, 0
            for entry in range(starts[c], starts[c + 1]):
                i, place = rows[entry], own_places[entry]
                if (places[i] == place) == (sign > 0):
                    margin, best = _margin(offers, gaps, prices, i, places[i], place)
                    if margin < reach:
                        margins[count], moves[0, count], moves[1, count] = margin, i, best
                        count += 1
            step = last = reach
            if count >= need:
                margins[count] = reach
                ranked = np.partition(margins[: count + 1], need)
                last = ranked[:need].max()
                step = min(max((last + ranked[need]) / 2, 0.0) + least_step, reach)
            prices[c] = (
                bounds[int(sign > 0), c]
                if step == sign * (bounds[int(sign > 0), c] - price)
                else price + sign * step
            )
            for takes_ties in range(2):
                for j in range(count):
                    if need and (margins[j] == last if takes_ties else margins[j] < last):
                        i, need = moves[0, j], need - 1
                        old, new = offers[i, places[i]], offers[i, moves[1, j]]
                        room[0, old], room[1, old] = room[0, old] - 1, room[1, old] + 1
                        room[0, new], room[1, new] = room[0, new] + 1, room[1, new] - 1
                        places[i] = moves[1, j]
        if is_idle:
            return True
    return False
