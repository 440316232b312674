"""The one checked labelling of a block, for Python and for the command line."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from daskmeans.algorithms.descend import measure
from daskmeans.algorithms.preparation import Preparation, prepare
from daskmeans.algorithms.survey import weight_flaws
from daskmeans.blocks.block import Block
from daskmeans.blocks.loading import open_blocks
from daskmeans.errors import InputError
from daskmeans.fitting.dataset import open_dataset, split_weights
from daskmeans.io.opening import as_source
from daskmeans.io.source import Source
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import Rows, take_rows
from daskmeans.metrics import Metric
from daskmeans.models.model import Model

_SLAB = 2**16  # results, which stay in cache until they are written
_labellers: WeakKeyDictionary[Model, Labeller] = WeakKeyDictionary()


def source_for(model: Model, data: Any, name: str = "the model", **options: Any) -> Source:
    """`data` with the model's features in the model's order, by name where both have names."""
    source = as_source(data, model.schema, **options)
    expected = model.points.shape[1]
    if source.n_features != expected and not (source.schema.fields and model.columns):
        raise InputError(
            f"X has {source.n_features} features, "
            f"but {name} is expecting {expected} features as input"
        )
    return source


class Labels(NamedTuple):
    """A skipped row has cluster -1 and NaN elsewhere. A trimmed row has cluster -1 alone."""

    cluster: np.ndarray
    distance: np.ndarray
    cost: np.ndarray
    outlier_score: np.ndarray


@dataclass(frozen=True)
class Labeller:
    """The part of a model that labelling needs. `start` is the number of the first of `rows`."""

    preparation: Preparation
    metric: Metric
    centers: Centers
    usual_distances: np.ndarray  # at each cluster's mean cost, or the overall one if that is 0

    @classmethod
    def of(cls, model: Model) -> Labeller:
        """Kept for as long as the model is, with the layouts that the kernels have made."""
        if model not in _labellers:
            metric, mean_costs = model.metric, np.full(len(model.costs), model.mean_cost)
            np.divide(model.costs, model.weights, mean_costs, where=model.costs > 0)
            centers, usual = metric.centers(model.points), metric.distances(mean_costs)
            _labellers[model] = cls(model.preparation, metric, centers, usual)
        return _labellers[model]

    @classmethod
    def for_training_rows(cls, model: Model) -> Labeller:
        """It meets the limits on sizes, where prices alone could not."""
        labeller = cls.of(model)
        return replace(labeller, metric=replace(labeller.metric, pricing=model.pricing))

    def several_nearest(self, rows: Rows, start: int, n: int) -> np.ndarray:
        """Each row's `n` nearest clusters, and then its distances to them."""

        def nearest(some: Rows) -> np.ndarray:
            labels, gaps = self.centers.several_nearest(some, n)
            return np.hstack([labels, self._distances(gaps)])

        return self._table(Block(rows, start=start), nearest, np.repeat([-1.0, np.nan], n))

    def label(self, block: Block) -> Labels:
        kept, nearest, costs = self._assign(block)
        distances, cap = self.metric.distances(costs), self.metric.cap
        cluster = nearest if cap == math.inf else np.where(costs > cap, -1, nearest)
        with np.errstate(divide="ignore"):
            usual = self.usual_distances[nearest]
            scores = np.divide(distances, usual, np.zeros(len(kept)), where=distances > 0)
        others = (_spread(values, kept, block, np.nan) for values in (distances, costs, scores))
        return Labels(_spread(cluster, kept, block, -1), *others)

    def predict(self, rows: Rows, start: int) -> np.ndarray:
        block = Block(rows, start=start)
        if self.metric.cap < math.inf:
            return self.label(block).cluster
        kept, nearest = self._nearest(block)
        return _spread(nearest, kept, block, -1)

    def outlier_scores(self, rows: Rows, start: int) -> np.ndarray:
        return self.label(Block(rows, start=start)).outlier_score

    def distances(self, rows: Rows, start: int, dtype: type) -> np.ndarray:
        """From each row to each centre."""
        unknown: np.ndarray = np.full(len(self.centers), np.nan, dtype)
        return self._table(
            Block(rows, start=start),
            lambda some: self._distances(self.centers.all_gaps(some)),
            unknown,
        )

    def cost(self, block: Block) -> float:
        """Of the rows that are not skipped."""
        kept, _, costs = self._assign(block)
        return float(kept.weighted(costs).sum())

    def _distances(self, gaps: np.ndarray) -> np.ndarray:
        return self.metric.distances(self.metric.costs(gaps))

    def _table(self, block: Block, function: Callable, skipped: np.ndarray) -> np.ndarray:
        """`function` of the prepared rows, a few at a time. Skipped rows get the line `skipped`."""
        kept = prepare(block, self.preparation)
        table = np.empty((len(kept), len(skipped)), skipped.dtype)
        for first in range(0, len(kept), step := max(_SLAB // len(skipped), 32)):
            part = slice(first, first + step)
            table[part] = function(take_rows(kept.rows, part))
        return _spread(table, kept, block, skipped)

    def _nearest(self, block: Block) -> tuple[Block, np.ndarray]:
        """The rows that are not skipped, prepared, and their nearest centres."""
        weight_flaws(block).check(None)
        if self.metric.pricing:
            kept = prepare(block, self.preparation)
            return kept, self.metric.label(kept, self.centers)
        if not self.preparation.changes_values and type(self.centers) is Centers:
            # The search itself tells of rows that are not finite, which saves reading all twice.
            nearest = self.centers.nearest(block.rows)
            if nearest.min(initial=0) >= 0:
                return block, nearest
        kept = prepare(block, self.preparation)
        return kept, self.centers.nearest(kept.rows)

    def _assign(self, block: Block) -> tuple[Block, np.ndarray, np.ndarray]:
        kept, nearest = self._nearest(block)
        return kept, nearest, self.metric.costs(self.centers.own_gaps(kept.rows, nearest))


def _spread(values: np.ndarray, kept: Block, block: Block, fill: float | np.ndarray) -> np.ndarray:
    """Values for the kept rows, as values for all rows."""
    if len(kept) == len(block):
        return values
    spread = np.full((len(block), *values.shape[1:]), fill, values.dtype)
    spread[kept.row_numbers() - block.start] = values
    return spread


def total_cost(model: Model, source: Source, weights: Any) -> float:
    if model.settings.trim:
        # Under the model's own cap, rows that fit worst would be the ones that cost nothing.
        with open_dataset(source, weights, model.settings, previous=model, continues=True) as data:
            if not data.facts.n_usable:
                return 0.0
            return measure(data.blocks, model.metric, model.points)[1].cost
    chunks = source.chunks(split_weights(source, weights)[0])
    with open_blocks(chunks, persist=chunks.here and chunks.persisted, once=True) as blocks:
        return blocks.reduce(_block_cost, Labeller.of(model))


def _block_cost(block: Block, labeller: Labeller) -> float:
    return labeller.cost(block)
