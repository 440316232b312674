"""The nearest centre among those that are listed for a row's group, exactly."""

from typing import NamedTuple

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import kernel
from daskmeans.kernels.nearest.ranking import Found
from daskmeans.kernels.nearest.scan import scan
from daskmeans.kernels.nearest.scoring import GROUP
from daskmeans.kernels.nearest.screen import Screen
from daskmeans.kernels.simd.lanes import WIDTH, new_tile

_BATCH = 256  # rows, which are still in cache for their float64 gaps


class Lists(NamedTuple):
    """Group g has the centres `centers[starts[g] : starts[g + 1]]`."""

    centers: np.ndarray
    starts: np.ndarray


def nearest_listed(
    rows: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray,
    lists: Lists,
    centers: np.ndarray,
    screen: Screen,
    labels: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Fill `labels` for the rows `order`, which are sorted by group.

    Unless it is empty, `gaps` gets the gap to that centre and an estimate of that to the second.
    """
    longest = int(np.diff(lists.starts).max()) + GROUP
    places, nearest, others = new_tile(3 * _BATCH // WIDTH).reshape(3, _BATCH)
    scratch = (
        new_tile(len(screen.origin) + longest + GROUP),
        np.empty((2, WIDTH)),
        Found(places.view(np.int32), nearest, others),
        np.empty(_BATCH + WIDTH, np.intp),
        np.empty(longest, np.uint32),
    )
    _search(rows, order, groups, *lists, centers, screen, labels, gaps, *scratch)


@kernel()
def _search(
    rows: np.ndarray,
    order: np.ndarray,
    groups: np.ndarray,
    listed: np.ndarray,
    starts: np.ndarray,
    centers: np.ndarray,
    screen: Screen,
    labels: np.ndarray,
    gaps: np.ndarray,
    work: np.ndarray,
    exact: np.ndarray,
    found: Found,
    picks: np.ndarray,
    which: np.ndarray,
) -> None:
    done = 0
    while done < len(order):
        group, count = groups[order[done]], np.int64(0)
        while count < _BATCH and done < len(order) and groups[order[done]] == group:
            picks[count] = order[done]
            count, done = count + 1, done + 1
        length = starts[group + 1] - starts[group]
        padded = length + -length % GROUP
        for j in range(padded):
            which[j] = listed[starts[group] + j] if j < length else len(centers)
        scan(rows, picks, count, centers, which[:padded], screen, count > 0, work, exact, found)
        for j in range(count):
            i, c = picks[j], which[max(found.places[j], 0)]
            labels[i] = c
            if len(gaps):
                gaps[i, 0] = gap(rows, i, centers, c, False)
                gaps[i, 1] = max((found.others[j] / screen.scale) ** 2, gaps[i, 0])


def order_by(groups: np.ndarray, n_groups: int) -> np.ndarray:
    """A stable argsort, by counting."""
    order, starts = np.empty(len(groups), np.intp), np.zeros(n_groups + 1, np.intp)
    np.cumsum(np.bincount(groups, minlength=n_groups), out=starts[1:])
    _place(groups, starts, order)
    return order


@kernel()
def _place(groups: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    for i in range(len(groups)):
        order[starts[groups[i]]] = i
        starts[groups[i]] += 1
