"""A round of Lloyd's iteration in which each row sees only a short list of centres."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Block, Packed
from daskmeans.blocks.threads import in_slices, local_threads
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import Totals
from daskmeans.kernels.nearest.listed import Lists, order_by
from daskmeans.kernels.rows import read_only, take_rows
from daskmeans.kernels.sums import DenseSums, changes_of_sums
from daskmeans.metrics.picks import Picks

# Each block's labels, by the number of its first row. They travel with the centres, whose size
# they do not exceed by much, so that a round on a lost block can simply be done again.
Labels = dict[int, np.ndarray]
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Survey:
    """What the search needs to know of each cluster."""

    gaps: Totals  # the weighted sum
    losses: Totals  # what its rows would add by going to their second nearest centres
    members: Picks  # one, drawn in proportion to its cost

    def __add__(self, other: Survey) -> Survey:
        return Survey(
            self.gaps + other.gaps, self.losses + other.losses, self.members + other.members
        )


@dataclass(frozen=True)
class Round:
    labels: Labels = field(default_factory=dict)
    sums: DenseSums | None = None
    survey: Survey | None = None

    def __add__(self, other: Round) -> Round:
        return Round(
            self.labels | other.labels,
            self.sums + other.sums if self.sums and other.sums else self.sums or other.sums,
            self.survey + other.survey
            if self.survey and other.survey
            else self.survey or other.survey,
        )


def next_round(
    packed: Packed,
    last: Round,
    centers: Centers,
    lists: Lists,
    seed: Seed | None,
    doubtful: float = np.inf,
) -> Round:
    """A row's list is that of its last label. With a `seed`, the clusters are surveyed too,
    and a row whose gap is then above `doubtful` is compared with all centres.
    """
    lists = Lists(read_only(lists.centers, np.int32), read_only(lists.starts, np.int64))
    shared = centers, lists, last.labels, last.sums is not None, seed, doubtful, packed.threads
    return Round(sums=last.sums) + packed.blocks.reduce(_round, *shared)


def _round(
    block: Block,
    centers: Centers,
    lists: Lists,
    last: Labels,
    were_summed: bool,
    seed: Seed | None,
    doubtful: float,
    threads: int,
) -> Round:
    if not len(block):
        return Round()
    k, groups = len(centers), read_only(last[key_of(block)])
    lists = Lists(*map(read_only, lists))
    order = order_by(groups, len(lists.starts) - 1)
    labels, gaps = np.empty(len(block), np.int32), np.empty((len(block) if seed else 0, 2))
    centers.screens_for(block.rows)  # once, and not in each thread

    def search(part: slice) -> None:
        centers.nearest_listed(block.rows, order[part], groups, lists, labels, gaps)

    in_slices(threads, search, len(block))
    far = np.flatnonzero(gaps[:, 0] > doubtful)

    def search_all(part: slice) -> None:
        for first in range(part.start, part.stop, _ROWS_AT_ONCE):
            some = far[first : min(first + _ROWS_AT_ONCE, part.stop)]
            labels[some], own = centers.assign(take_rows(block.rows, some))
            # A row that has found a better centre has its former one as the second.
            gaps[some] = np.column_stack(
                [own, np.where(own < gaps[some, 0], gaps[some, 0], gaps[some, 1])]
            )

    in_slices(threads, search_all, len(far))
    before = groups if were_summed else np.full(len(block), -1, np.int32)
    sums = changes_of_sums(
        block.rows, block.weights, before, labels, k, partial(in_slices, threads)
    )
    survey = None
    if seed is not None:
        own = block.weighted(gaps[:, 0])
        losses = Totals.of(labels, block.weighted(gaps[:, 1] - gaps[:, 0]), k)
        survey = Survey(
            Totals.of(labels, own, k), losses, Picks.of(block, seed.race(block, own), 1, labels)
        )
    return Round({key_of(block): labels}, sums, survey)


def key_of(block: Block) -> int:
    return int(block.start if block.numbers is None else block.numbers[0])


def nearest_labels(block: Block, centers: Centers, threads: int) -> np.ndarray:
    centers.screens_for(block.rows)
    return np.concatenate(
        in_slices(threads, lambda part: centers.nearest(block.rows[part]), len(block))
    )


def neighbours_of(anchors: np.ndarray, centers: Centers, count: int) -> np.ndarray:
    """For each anchor, the `count` centres nearest to it, nearest first."""
    anchors = read_only(anchors)
    centers.screens_for(anchors)
    parts = in_slices(
        local_threads(), lambda part: centers.several_nearest(anchors[part], count)[0], len(anchors)
    )
    return np.concatenate(parts)


def as_lists(table: np.ndarray) -> Lists:
    return Lists(table.ravel(), np.arange(0, table.size + 1, table.shape[1]))
