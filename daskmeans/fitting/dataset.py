"""An input that has been loaded, surveyed, checked and prepared: what every fit starts from."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmeans.algorithms.coreset import pilot_size
from daskmeans.algorithms.preparation import Preparation, column_statistics, prepare
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.survey import Survey, SurveyPlan, survey
from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.loading import Chunks, open_blocks
from daskmeans.errors import InputError
from daskmeans.io.source import Source
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings

_ROWS_PER_CENTER = 16  # in a block, below which its partial sums cost more than its rows


@dataclass(frozen=True)
class Dataset:
    source: Source
    chunks: Chunks
    blocks: Blocks  # prepared
    n_rows: int
    facts: Survey
    preparation: Preparation
    uniform: Block | None  # the survey's sample, prepared
    seed: Seed

    @property
    def mean_variance(self) -> float:
        """Of the prepared columns."""
        if self.preparation.unit:
            return 1 / self.blocks.n_features
        scale = self.preparation.scale
        return float(np.mean(self.facts.variances / (1 if scale is None else scale**2)))


@contextmanager
def open_dataset(
    source: Source,
    weights: Any,
    settings: Settings,
    *,
    previous: Model | None = None,
    continues: bool = False,
    draw_sample: bool = False,
    with_checksum: bool = False,
) -> Iterator[Dataset]:
    """`previous` is a model whose scaling is kept; with `continues`, its fill values too."""
    k, seed, unit = (
        settings.n_clusters,
        _seed_from(settings.random_state),
        settings.metric == "cosine",
    )
    settings.check_size(source.n_features)
    inherits_scale = previous is not None and previous.preparation.scale is not None
    weights, feature_weights = split_weights(source, weights)
    scaled = settings.standardize or inherits_scale or feature_weights is not None
    widening = 8 / source.dtype.itemsize  # in float32, scaled rows would lose their labels
    rewritten = widening if scaled or unit else float(settings.missing != "raise")
    chunks = source.chunks(weights)
    with (
        source.naming_rows(),
        open_blocks(
            chunks, settings.persist, least_rows=_ROWS_PER_CENTER * k, rewritten=rewritten
        ) as blocks,
    ):
        n_rows, share = blocks.n_rows, pilot_size(k) / blocks.n_rows
        share = share if draw_sample and share < 0.1 else 0.0
        plan = SurveyPlan(
            settings.missing, unit and not scaled, with_checksum, share, seed / "survey"
        )
        positions = source.schema.positions
        names = source.columns or positions
        facts = survey(blocks, plan, names)
        if not continues:
            facts.check_usable(plan, names)
        if facts.sparse and settings.update == "incremental":
            raise InputError('update="incremental" needs dense rows, but the input is sparse')
        if facts.sparse and settings.standardize and unit:
            raise InputError('standardize=True with metric="cosine" would make sparse rows dense')

        means = column_statistics(facts)[0]
        preparation = Preparation(
            settings.missing, means, unit=unit, columns=source.columns, positions=positions
        )
        if previous is not None and continues:
            preparation = previous.preparation
        elif previous is not None and inherits_scale:
            preparation = replace(
                preparation, shift=previous.preparation.shift, scale=previous.preparation.scale
            )
        elif scaled:
            shift, scale = _scaling(settings, facts, feature_weights)
            preparation = replace(preparation, shift=shift, scale=scale)
        if preparation.changes_values or facts.n_missing:
            # Sizes steer the fit, so they must not depend on whether the new rows exist yet.
            widened = preparation.changes_values and not facts.sparse
            nbytes = int(blocks.nbytes * (widening if widened else 1))
            blocks = blocks.map(prepare, preparation)
            blocks.n_rows, blocks.nbytes = n_rows, nbytes
        if (
            unit and scaled
        ):  # a row at the mean has lost its direction, which the survey cannot know
            facts = replace(facts, n_usable=blocks.reduce(_count_usable))
            if not continues:
                facts.check_usable(replace(plan, drop_zero_rows=True), names)
        uniform = prepare(facts.sample, preparation) if facts.drawn else None
        yield Dataset(source, chunks, blocks, n_rows, facts, preparation, uniform, seed)


def split_weights(source: Source, weights: Any) -> tuple[Any, np.ndarray | None]:
    """The weights of the rows and those of the features. On a grid, they may lie on either."""
    on_features = source.grid.for_features(weights) if source.grid else None
    return (weights, source.feature_weights) if on_features is None else (None, on_features)


def _scaling(
    settings: Settings, facts: Survey, feature_weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    means, deviations = column_statistics(facts)
    shift, scale = np.zeros_like(means), np.ones_like(means)
    if settings.standardize:
        # Only angles depend on the shift. Else it just takes out a large offset: sparse rows
        # would become dense by it, and a mean that a wild row has made would swamp all others.
        shifted = (settings.metric == "cosine") | ((abs(means) > deviations) & (not facts.sparse))
        shift, scale = np.where(shifted, means, shift), np.where(deviations > 0, deviations, scale)
    if feature_weights is None:
        return shift, scale
    if not ((feature_weights > 0) & (feature_weights < np.inf)).all():
        raise InputError("weights that lie along the features must all be finite and above 0")
    return shift, scale / np.sqrt(feature_weights)


def _count_usable(block: Block) -> int:
    return int(np.count_nonzero(block.row_weights()))


def _seed_from(random_state: Any) -> Seed:
    if random_state is None:
        return Seed(secrets.randbits(63))
    if isinstance(random_state, int):
        return Seed(0) / random_state
    return Seed(int.from_bytes(random_state.bytes(8)))
