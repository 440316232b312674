"""The face of the kernels: a set of centres, and what can be asked of it for any rows."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal

import numpy as np

from daskmeans.kernels import direct, sparse
from daskmeans.kernels.nearest.bounds import Bounds, Screens
from daskmeans.kernels.nearest.listed import Lists, nearest_listed
from daskmeans.kernels.nearest.screen import BYTES
from daskmeans.kernels.nearest.several import several_nearest
from daskmeans.kernels.rows import Rows, is_sparse, read_only, take_rows
from daskmeans.kernels.sparse_sums import SparseSums
from daskmeans.kernels.spreading import added, joined, spread_if_narrow
from daskmeans.kernels.sums import DenseSums, Ledger

# "unit" is "squared" for rows and centres of length 1.
Geometry = Literal["squared", "unit", "manhattan"]
Sums = DenseSums | SparseSums

# What one call leaves for the next on the same rows, to save it work. Results never depend on it.
Memo = dict[str, Any]


# Rows × centres × (features + 8), up to which a screen would take longer to make than it saves.
# A small table then also does without the kernels that take longest to compile.
PLAIN_WORK = 2**18
_SLAB = 2**18  # gaps held at once
_FEW = 16  # nearest centres, beyond which the gaps that a rough screen leaves cost too much
_SMALL_LEDGER = 2**23  # bytes; a larger one is kept only if it does not outweigh its rows


def sum_by_label(rows: Rows, weights: np.ndarray | None, labels: np.ndarray, k: int) -> Sums:
    """The weighted sum of each of `k` groups of rows. Rows labelled -1 are left out."""
    return (SparseSums if is_sparse(rows) else DenseSums).of(rows, weights, labels, k)


class Centers:
    """Centres, with the layouts that kernels need made on first use. Never changed once made.

    A gap is a squared Euclidean distance or, for the "manhattan" geometry, a Manhattan distance.
    `points` is an array, or rows of the same form as those that will be asked about.
    """

    _by_function = False

    def __init__(self, points: Rows, geometry: Geometry) -> None:
        self.points = points
        self.geometry = geometry
        self._manhattan = geometry == "manhattan"
        self._screens: dict[np.dtype, Screens] = {}

    def __reduce__(self) -> tuple:
        return Centers, (self.points, self.geometry)  # layouts are for one CPU

    def __len__(self) -> int:
        return self.points.shape[0]

    @spread_if_narrow(joined)
    def nearest(self, rows: Rows, memo: Memo | None = None) -> np.ndarray:
        """Each row's nearest centre, or -1 if the row is not finite. `memo` owns the result."""
        if found := self._search_plainly(rows, memo, with_gaps=False):
            return found[0]
        if memo is None:
            return self._update(Bounds(len(rows), keep=False), rows).labels
        if "bounds" not in memo:
            memo.pop("growing", None)
            memo["bounds"] = Bounds(len(rows))
        return self._update(memo["bounds"], rows).labels

    @spread_if_narrow(joined)
    def assign(self, rows: Rows, memo: Memo | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre, and its gap to it."""
        if found := self._search_plainly(rows, memo):
            return found[:2]
        labels = self.nearest(rows, memo)
        return labels if memo is None else labels.copy(), self.own_gaps(rows, labels)

    @spread_if_narrow(joined)
    def assign_growing(self, rows: Rows, memo: Memo) -> tuple[np.ndarray, np.ndarray]:
        """As `assign`. If the last call's centres were the first of these, only the rest count."""
        if is_sparse(rows) or self._by_function:
            return self.assign(rows)
        earlier, labels, gaps = memo.pop("growing", ((), None, None))
        if not (n := len(earlier)) or not np.array_equal(earlier, self._dense[:n]):
            labels, gaps = self.assign(rows)
        elif n < len(self):
            new_labels, new_gaps = Centers(self._dense[n:], self.geometry).assign(rows)
            labels = labels + (new_labels + n - labels) * (new_gaps < gaps)  # has no branch
            gaps = np.minimum(gaps, new_gaps)
        memo.pop("bounds", None)  # these take their place in the block's memory
        memo["growing"] = self._dense, labels, gaps
        return labels, gaps

    @spread_if_narrow(joined)
    def two_nearest(self, rows: Rows, memo: Memo) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `assign`, with an estimate of the gap to the second nearest centre.

        The estimate is closer in a block of few rows, so it must not decide any label.
        """
        if found := self._search_plainly(rows, memo):
            return found
        bounds = memo["bounds"] = self._update(Bounds(len(rows)), rows, tight=True)
        gaps = self.own_gaps(rows, bounds.labels)
        seconds = bounds.lower.astype(np.float64) / bounds.scale
        return bounds.labels.copy(), gaps, np.fmax(seconds if self._manhattan else seconds**2, gaps)

    @spread_if_narrow(joined)
    def several_nearest(
        self,
        rows: Rows,
        n: int,
        *,
        most: int = 0,
        window: float = 0.0,
        prices: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's `n` nearest centres and its gaps to them, each with its price added, if any.

        Up to `most` in all are listed if they are within `window` of the last, else -1. No price
        may be negative.
        """
        most = max(most, n)
        if not (is_sparse(rows) or self._by_function):
            screens = self.screens_for(rows)
            rough = screens.cheapest(rows, len(rows), False) if n <= _FEW else None
            screen = rough[1] if rough and rough[1].mode == BYTES else screens.plain
            return several_nearest(rows, self._dense, screen, n, most, window, prices)
        labels, values = np.empty((rows.shape[0], most), np.int32), np.empty((rows.shape[0], most))
        for first in range(0, rows.shape[0], step := max(1, _SLAB // len(self))):
            table = self.all_gaps(take_rows(rows, part := slice(first, first + step)))
            table, own = table + (0 if prices is None else prices), np.arange(len(table))
            for rank in range(most):
                labels[part, rank] = least = table.argmin(axis=1)
                values[part, rank], table[own, least] = table[own, least], np.inf
        far = values > values[:, n - 1 : n] + window
        return np.where(far, np.int32(-1), labels), np.where(far, np.inf, values)

    def nearest_listed(
        self,
        rows: np.ndarray,
        order: np.ndarray,
        groups: np.ndarray,
        lists: Lists,
        *out: np.ndarray,
    ) -> None:
        """See `listed.nearest_listed`."""
        nearest_listed(rows, order, groups, lists, self._dense, self.screens_for(rows).plain, *out)

    def screens_for(self, rows: np.ndarray) -> Screens:
        if rows.dtype not in self._screens:
            self._screens[rows.dtype] = Screens(self._dense, rows.dtype, self._manhattan)
        return self._screens[rows.dtype]

    def may_tie(self, memo: Memo) -> bool:
        """Whether the labels last found with `memo` might depend on the order of the centres."""
        if "slabs" in memo:
            return any(map(self.may_tie, memo["slabs"].values()))
        return "bounds" not in memo or memo["bounds"].n_tied > 0

    @spread_if_narrow(joined)
    def own_gaps(self, rows: Rows, labels: np.ndarray) -> np.ndarray:
        """The gap from each row to the centre that `labels` names."""
        out, labels = np.empty(rows.shape[0]), read_only(labels, np.int32)
        if is_sparse(rows):
            self._columns.own_gaps(rows, labels, out)
        else:
            direct.own_gaps(rows, self._dense, labels, self._manhattan, out)
        return out

    def all_gaps(self, rows: Rows) -> np.ndarray:
        """The gap from each row to each centre."""
        out = np.empty((rows.shape[0], len(self)))
        if is_sparse(rows):
            self._columns.all_gaps(rows, out)
        else:
            direct.all_gaps(rows, self._dense, self._manhattan, out)
        return out

    @spread_if_narrow(added)
    def sum_clusters(
        self, rows: Rows, weights: np.ndarray | None, memo: Memo, labels: np.ndarray | None = None
    ) -> tuple[Sums, np.ndarray, np.ndarray]:
        """Each cluster's sums, number of rows and weighted sum of squared distances.

        Rows belong to their nearest centre unless `labels` says otherwise; -1 leaves a row out.
        """
        if is_sparse(rows):
            if labels is None:
                labels, gaps = self.assign(rows)
            else:
                gaps = self.own_gaps(rows, np.maximum(labels, 0))
            bins = len(self) + 1
            return (
                SparseSums.of(rows, weights, labels, len(self)),
                np.bincount(labels + 1, minlength=bins)[1:],
                np.bincount(labels + 1, gaps if weights is None else gaps * weights, bins)[1:],
            )
        ledger = memo.get("ledger") or Ledger(*rows.shape)
        if Ledger.nbytes(*self.points.shape) <= max(rows.nbytes, _SMALL_LEDGER):
            memo["ledger"] = ledger
        labels = self.nearest(rows, memo) if labels is None else labels
        return ledger.update(rows, weights, read_only(labels, np.int32), self._dense)

    @cached_property
    def _dense(self) -> np.ndarray:
        points = self.points.toarray() if is_sparse(self.points) else self.points
        return read_only(points, np.float64)

    @cached_property
    def _columns(self) -> sparse.Columns:
        return sparse.Columns.of(self.points, self._manhattan)

    @property
    def spreads_rows(self) -> bool:
        """Unit rows stay sparse, for the rule on those that share no feature with any centre."""
        return self.geometry != "unit" and not self._by_function

    def _update(self, bounds: Bounds, rows: np.ndarray, *, tight: bool = False) -> Bounds:
        if bounds.centers is not self._dense:
            bounds.update(rows, self.screens_for(rows), tight=tight)
        return bounds

    def _search_plainly(
        self, rows: Rows, memo: Memo | None, *, with_gaps: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """As `two_nearest`, with no screen or bounds. None where those would pay."""
        n, d = rows.shape
        dense = not is_sparse(rows)
        if dense and n * len(self) * (d + 8) > PLAIN_WORK:
            return None
        if memo:
            memo.pop("bounds", None)
        n_gaps = n if dense or with_gaps else 0
        found = np.empty(n, np.int32), np.empty(n_gaps), np.empty(n_gaps)
        if dense:
            direct.nearest(rows, self._dense, self._manhattan, *found)
        else:
            self._columns.nearest(rows, self.geometry == "unit", *found)
        return found
