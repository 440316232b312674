"""The first pass: column statistics, what is wrong with the rows, and a uniform sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Block, Blocks, join_blocks
from daskmeans.blocks.loading import checksum_of
from daskmeans.errors import InputError, RowError
from daskmeans.kernels.columns import Moments, column_moments, largest_magnitude, with_logs
from daskmeans.kernels.rows import is_sparse, locate_values, values_of, with_values

LARGEST_VALUE = 1e140  # squares, and sums of very many of them, must stay finite in float64

Names = Sequence[str] | Sequence[int] | None  # of the features, or their positions in a matrix

PROFILE_SEED = Seed(0)  # fixed, so that the training rows show no drift from themselves
_MESSAGES = {
    "infinite": "{column} has {count} infinite {values} (first at {row}); remove or replace them",
    "huge": "{column} has {count} {values} beyond ±1e140 (first at {row}); rescale the data",
    "unusable": "{column} has {count} missing {values} (NaN, first at {row}); label those rows -1",
    "raise": "{column} has {count} missing {values} (NaN, first at {row}); "
    'use missing="drop" or missing="mean"',
    "weight": "the weights have {count} {values} that are negative, missing or infinite "
    "(first at {row})",
}


@dataclass(frozen=True)
class Flaws:
    """For each kind of bad value and each column: how many there are, and the first one's row."""

    found: dict[tuple[str, int], tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Block, kinds: dict[str, np.ndarray]) -> Flaws:
        found = {}
        for kind, mask in kinds.items():
            at_rows, at_columns = locate_values(block.rows, np.flatnonzero(mask))
            for column, i, count in zip(
                *np.unique(at_columns, return_index=True, return_counts=True), strict=True
            ):
                found[kind, int(column)] = (
                    int(count),
                    int(block.take(at_rows[i : i + 1]).row_numbers()[0]),
                )
        return cls(found)

    def __add__(self, other: Flaws) -> Flaws:
        found = {**other.found, **self.found}
        for key in self.found.keys() & other.found.keys():
            found[key] = self.found[key][0] + other.found[key][0], self.found[key][1]
        return Flaws(found)

    def check(self, columns: Names) -> None:
        if self.found:
            (kind, position), (count, row) = min(self.found.items(), key=lambda item: item[1][1])
            words = {
                "column": column_name(position, columns),
                "count": f"{count:,}",
                "values": "value" if count == 1 else "values",
            }
            before, after = (half.format(**words) for half in _MESSAGES[kind].split("{row}"))
            raise RowError(before, row, after)


def column_name(position: int, columns: Names) -> str:
    name = position if columns is None else columns[position]
    return f'column "{name}"' if isinstance(name, str) else f"column {name}"


def find_flaws(block: Block, missing: str) -> tuple[Flaws, np.ndarray]:
    """The bad values in the block, and where the missing ones are in `values_of(block.rows)`.

    `missing` is the user's rule for them, or "unusable" where there is no choice.
    """
    values = values_of(block.rows)
    if values.dtype.kind != "f" or largest_magnitude(values) <= LARGEST_VALUE:
        return Flaws(), np.empty(0, int)
    absent, infinite = np.isnan(values), np.isinf(values)
    kinds = {"infinite": infinite}
    if values.itemsize == 8:
        kinds["huge"] = (np.abs(values) > LARGEST_VALUE) & ~infinite
    if missing in _MESSAGES:
        kinds[missing] = absent
    return Flaws.of(block, kinds), np.flatnonzero(absent)


def weight_flaws(block: Block) -> Flaws:
    if block.weights is None:
        return Flaws()
    bad = ~((block.weights >= 0) & (block.weights < np.inf))
    return Flaws.of(Block(block.weights[:, None], start=block.start), {"weight": bad})


def without_skipped(block: Block, absent: np.ndarray, missing: str) -> Block:
    """The block less the rows that the missing values `absent` make the rule `missing` skip.

    A row with no value at all is skipped even under "mean": nothing in it could choose a cluster.
    """
    counts = np.bincount(locate_values(block.rows, absent)[0], minlength=len(block))
    kept = counts < (1 if missing == "drop" else block.rows.shape[1])
    return block if kept.all() else block.take(np.flatnonzero(kept))


@dataclass(frozen=True)
class Survey:
    n_usable: int  # rows that have weight and are not dropped
    n_kept: int  # with those of weight 0
    n_missing: int  # values
    flaws: Flaws
    moments: Moments
    sparse: bool
    checksum: int
    drawn: tuple[Block, ...]
    profiled: tuple[Block, ...]  # a sample of the rows as they came, skipped ones too

    def __add__(self, other: Survey) -> Survey:
        with np.errstate(all="ignore"):  # flawed values are reported once all are counted
            moments = self.moments + other.moments
        return Survey(
            self.n_usable + other.n_usable,
            self.n_kept + other.n_kept,
            self.n_missing + other.n_missing,
            self.flaws + other.flaws,
            moments,
            self.sparse,
            (self.checksum + other.checksum) % 2**64,
            self.drawn + other.drawn,
            self.profiled + other.profiled,
        )

    @property
    def sample(self) -> Block:
        return join_blocks(self.drawn)

    @property
    def variances(self) -> np.ndarray:
        return self.moments.squares / np.where(self.moments.weights > 0, self.moments.weights, 1)

    def check_usable(self, plan: SurveyPlan, columns: Names) -> None:
        if self.n_usable == 0:
            cause = "has a weight of zero"
            cause += " or a missing value" if self.n_missing else ""
            cause += " or is all zeros, and so has no direction" if plan.drop_zero_rows else ""
            raise InputError(f"there is nothing to cluster: every row {cause}")
        if not self.moments.weights.all():
            name = column_name(int(self.moments.weights.argmin()), columns)
            raise InputError(f"{name} has only missing values, so it has no mean; leave it out")


@dataclass(frozen=True)
class SurveyPlan:
    missing: str
    drop_zero_rows: bool
    with_checksum: bool
    sample_share: float
    seed: Seed
    logged: tuple[int, ...]  # features whose moments are those of their logs
    profile_share: float
    brings_many_rows: bool


def survey(blocks: Blocks, plan: SurveyPlan, columns: Names) -> Survey:
    facts = (blocks.reduce_here if plan.brings_many_rows else blocks.reduce)(_survey_block, plan)
    facts.flaws.check(columns)
    if 0 < facts.moments.reach < 1 / LARGEST_VALUE:
        raise InputError(
            "the rows differ by less than 1e-140, too little to square; rescale the data"
        )
    if not np.isfinite(facts.moments.squares.sum()):
        raise InputError(
            "the weighted squares of the data overflow; rescale the data or the weights"
        )
    return facts


def _survey_block(block: Block, plan: SurveyPlan) -> Survey:
    checksum = checksum_of(block) % 2**64 if plan.with_checksum else 0
    flaws, absent = weight_flaws(block), np.empty(0, int)
    profiled = draw_for_profile(block, plan.profile_share)
    n_zero = 0
    if plan.drop_zero_rows:
        stored = with_values(block.rows, values_of(block.rows) != 0)
        directed = stored.sum(axis=1) > 0
        block, n_zero = block.reweighted(block.row_weights() * directed), int((~directed).sum())
    moments = column_moments(block.rows, block.weights)
    largest = moments.reach + np.abs(moments.means).max()
    if not (largest < LARGEST_VALUE and np.isfinite(moments.squares).all()):
        value_flaws, absent = find_flaws(block, plan.missing)
        flaws += value_flaws
        block = without_skipped(block, absent, plan.missing)
        moments = column_moments(block.rows, block.weights, gaps=plan.missing == "mean")
    if plan.logged:
        logs = with_logs(block.rows[:, plan.logged], tuple(range(len(plan.logged))))
        of_logs = column_moments(logs, block.weights, gaps=len(absent) > 0)
        for name in ("anchors", "offsets", "squares"):
            getattr(moments, name)[list(plan.logged)] = getattr(of_logs, name)
    n_usable = len(block) if block.weights is None else int(np.count_nonzero(block.weights))
    drawn = (draw_uniformly(block, plan.sample_share, plan.seed),) if plan.sample_share else ()
    return Survey(
        n_usable,
        len(block) - n_zero,
        len(absent),
        flaws,
        moments,
        is_sparse(block.rows),
        checksum,
        drawn,
        profiled,
    )


def draw_for_profile(block: Block, share: float, seed: Seed = PROFILE_SEED) -> tuple[Block, ...]:
    return (draw_uniformly(block, share, seed),) if share else ()


def draw_uniformly(block: Block, share: float, seed: Seed) -> Block:
    """A sample whose weights make it stand for the whole block."""
    chosen = block.take(np.flatnonzero(seed.uniforms(block) < share))
    chosen = chosen.take(np.flatnonzero(chosen.row_weights() > 0))
    return chosen.reweighted(chosen.row_weights() / min(share, 1))
