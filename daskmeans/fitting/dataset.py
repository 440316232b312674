"""An input that has been loaded, surveyed, checked and prepared: what every fit starts from."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmeans.algorithms import profile
from daskmeans.algorithms.coreset import largest_sample_size, pilot_size
from daskmeans.algorithms.many.search import LEAST_CLUSTERS
from daskmeans.algorithms.preparation import Preparation, prepare
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.survey import Survey, SurveyPlan, draw_uniformly, survey
from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.loading import Chunks, open_blocks
from daskmeans.errors import InputError
from daskmeans.fitting.scaling import (
    logged_features,
    new_preparation,
    shift_and_scale,
    with_column_weights,
)
from daskmeans.io.source import Source
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings

LARGE_INPUT_BYTES = 2**30
_ROWS_PER_CENTER = 16  # in a block, below which its partial sums cost more than its rows


@dataclass(frozen=True)
class Dataset:
    source: Source
    chunks: Chunks
    blocks: Blocks  # prepared
    n_rows: int
    n_bytes: int  # of the rows as they were read
    facts: Survey
    preparation: Preparation
    uniform: Block | None  # the survey's sample, prepared
    is_sampled_at_once: bool  # that sample is large enough to search on, which saves a read
    seed: Seed

    def pilot_sample(self, k: int) -> Block | None:
        """A uniform sample of the size that an estimate of the rows' importance needs."""
        if not self.is_sampled_at_once or self.uniform is None:
            return self.uniform
        return draw_uniformly(
            self.uniform, pilot_size(k) / max(len(self.uniform), 1), self.seed / "pilot"
        )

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
    as_format_1: bool = False,
) -> Iterator[Dataset]:
    """`previous` is a model whose scaling is kept; with `continues`, its fill values too."""
    k, seed = settings.n_clusters, _seed_from(settings.random_state)
    unit = settings.metric == "cosine"
    settings.check_size(source.n_features)
    weights, feature_weights = split_weights(source, weights)
    feature_weights = with_column_weights(settings, source, feature_weights)
    logged = previous.preparation.logged if previous else logged_features(settings, source)
    inherits_scale = (
        previous is not None
        and previous.preparation.scale is not None
        and previous.settings.standardize >= settings.standardize
    )
    scaled = settings.standardize or inherits_scale or bool(logged) or feature_weights is not None
    widening = 8 / source.dtype.itemsize  # in float32, scaled rows would lose their labels
    rewritten = widening if scaled or unit else float(settings.missing != "raise")
    chunks = source.chunks_to_fit(weights)
    with (
        source.naming_rows(),
        open_blocks(
            chunks, settings.persist, least_rows=_ROWS_PER_CENTER * k, rewritten=rewritten
        ) as blocks,
    ):
        n_rows, n_bytes, share = blocks.n_rows, blocks.nbytes, pilot_size(k) / blocks.n_rows
        share = share if draw_sample and share < 0.1 and k < LEAST_CLUSTERS else 0.0
        if is_sampled_at_once := bool(share) and n_bytes > LARGE_INPUT_BYTES:
            row_bytes = n_bytes / n_rows * max(rewritten, 1)
            share = largest_sample_size(row_bytes, k) / n_rows
        plan = SurveyPlan(
            settings.missing,
            unit and not scaled,
            with_checksum,
            share,
            seed / "survey",
            logged,
            0.0 if continues else profile.sample_share(n_rows, source.n_features),
            is_sampled_at_once,
        )
        names = source.columns or source.schema.positions
        facts = survey(blocks, plan, names)
        if not continues:
            facts.check_usable(plan, names)
        if facts.sparse and settings.update == "incremental":
            raise InputError('update="incremental" needs dense rows, but the input is sparse')
        if facts.sparse and settings.standardize and unit:
            raise InputError('standardize=True with metric="cosine" would make sparse rows dense')

        preparation = new_preparation(settings, source, facts, logged)
        if previous is not None and continues:
            preparation = previous.preparation
        elif previous is not None and inherits_scale:
            preparation = replace(
                preparation, shift=previous.preparation.shift, scale=previous.preparation.scale
            )
        elif scaled:
            shift, scale = shift_and_scale(
                settings, facts, feature_weights, as_format_1=as_format_1
            )
            preparation = replace(preparation, shift=shift, scale=scale)
        if preparation.changes_values or facts.n_missing:
            # Sizes steer the fit, so they must not depend on whether the new rows exist yet.
            widened = preparation.changes_values and not facts.sparse
            nbytes = int(blocks.nbytes * (widening if widened else 1))
            blocks = blocks.map(prepare, preparation)
            blocks.n_rows, blocks.nbytes = n_rows, nbytes
        # A row at the mean has lost its direction, which the survey cannot know.
        if unit and scaled:
            n_usable, n_kept = blocks.reduce(_count_usable).tolist()
            facts = replace(facts, n_usable=n_usable, n_kept=n_kept)
            if not continues:
                facts.check_usable(replace(plan, drop_zero_rows=True), names)
        uniform = prepare(facts.sample, preparation) if facts.drawn else None
        facts = replace(facts, drawn=())  # or the sample would be held twice
        yield Dataset(
            source,
            chunks,
            blocks,
            n_rows,
            n_bytes,
            facts,
            preparation,
            uniform,
            is_sampled_at_once,
            seed,
        )


def split_weights(source: Source, weights: Any) -> tuple[Any, np.ndarray | None]:
    """The weights of the rows and those of the features. On a grid, they may lie on either."""
    on_features = source.grid.for_features(weights) if source.grid else None
    return (weights, source.feature_weights) if on_features is None else (None, on_features)


def _count_usable(block: Block) -> np.ndarray:
    return np.array([np.count_nonzero(block.row_weights()), len(block)])


def _seed_from(random_state: Any) -> Seed:
    if random_state is None:
        return Seed(secrets.randbits(63))
    if isinstance(random_state, int):
        return Seed(0) / random_state
    return Seed(int.from_bytes(random_state.bytes(8)))
