"""How well labels fit rows. The blocks here carry each row's label in the place of its weight."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.survey import Flaws, find_flaws
from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.threads import stream_here
from daskmeans.errors import InputError
from daskmeans.kernels.centers import Centers, Sums, sum_by_label
from daskmeans.kernels.columns import normalize
from daskmeans.kernels.rows import read_only, take_rows
from daskmeans.metrics.base import Metric, totals

_SLAB = 2**20  # distances held at once
_LEAST_PER_CLUSTER = 20  # rows in the silhouette's sample


@dataclass(frozen=True)
class Census:
    ids: np.ndarray
    sizes: np.ndarray
    flaws: Flaws

    def __add__(self, other: Census) -> Census:
        ids, where = np.unique(np.concatenate([self.ids, other.ids]), return_inverse=True)
        sizes = np.bincount(where, np.concatenate([self.sizes, other.sizes]), len(ids))
        return Census(ids, sizes, self.flaws + other.flaws)


def census(blocks: Blocks, columns: tuple[str, ...] | None) -> Census:
    """The clusters and their sizes. Rows labelled -1 are in none, and may hold anything."""
    found = blocks.reduce(_count)
    found.flaws.check(columns)
    if not 1 < len(found.ids) < found.sizes.sum():
        raise InputError(
            f"a score needs at least 2 clusters and more rows than clusters, "
            f"got {len(found.ids):,} clusters of {int(found.sizes.sum()):,} rows"
        )
    return found


def _count(block: Block) -> Census:
    labels = block.row_weights()
    if not np.isfinite(labels).all():
        row = block.start + np.flatnonzero(~np.isfinite(labels))[0]
        raise InputError(f"the label of row {row:,} is missing; use -1 for a row in no cluster")
    if np.abs(labels).max(initial=0) >= 2**53:
        raise InputError("lazy labels must be below 2**53, or different ones could be taken as one")
    kept = block if (labels != -1).all() else block.take(np.flatnonzero(labels != -1))
    flaws = find_flaws(kept, "unusable")[0]
    return Census(*np.unique(kept.row_weights(), return_counts=True), flaws)


def _positions(block: Block, ids: np.ndarray) -> np.ndarray:
    labels = block.row_weights()
    if np.array_equal(ids, np.arange(len(ids))):  # as they nearly always are
        return labels.astype(np.int32)
    return np.where(labels == -1, -1, np.searchsorted(ids, labels))


def means_of(blocks: Blocks, found: Census) -> np.ndarray:
    return blocks.reduce(_sums, found.ids).means(np.zeros((len(found.ids), blocks.n_features)))


def _sums(block: Block, ids: np.ndarray) -> Sums:
    return sum_by_label(block.rows, None, _positions(block, ids), len(ids))


def spreads_of(blocks: Blocks, found: Census, means: np.ndarray) -> np.ndarray:
    """Each cluster's sum of squared distances to its mean, and then its sum of distances."""
    return blocks.reduce(_spreads, Centers(means, "squared"), found.ids)


def _spreads(block: Block, centers: Centers, ids: np.ndarray) -> np.ndarray:
    labels = _positions(block, ids)
    gaps = centers.own_gaps(block.rows, np.maximum(labels, 0))
    return np.array([totals(labels, values, len(ids)) for values in (gaps, np.sqrt(gaps))])


def calinski_harabasz(between: Any, within: Any, n: float, k: Any) -> Any:
    """Caliński and Harabasz (1974): the cost that clusters explain over the cost that is left."""
    return between * (n - k) / (within * (k - 1))


def davies_bouldin(metric: Metric, points: np.ndarray, radii: np.ndarray) -> float:
    """Davies and Bouldin (1979): how like each cluster is to the one most like it."""
    centers, worst = metric.centers(points), []
    for first in range(0, len(points), step := max(1, _SLAB // len(points))):
        apart = metric.distances(
            metric.costs(centers.all_gaps(read_only(points[first : first + step])))
        )
        apart[apart == 0] = np.inf
        worst.append(((radii[first : first + step, None] + radii) / apart).max(axis=1))
    return float(np.concatenate(worst).mean())


def silhouette_sample(
    blocks: Blocks, found: Census, size: int, unit: bool, seed: Seed
) -> tuple[Block, np.ndarray]:
    """Rows, each weighted by how many it stands for, and their clusters. Small ones get extra."""
    chances = np.maximum(size / found.sizes.sum(), _LEAST_PER_CLUSTER / found.sizes)
    sample = blocks.sample(_draw, found.ids, np.append(chances, 0), seed).collect()
    labels = _positions(sample, found.ids)
    weights = found.sizes[labels] / np.bincount(labels)[labels]
    return Block(normalize(sample.rows)[0] if unit else sample.rows, weights), labels


def _draw(block: Block, ids: np.ndarray, chances: np.ndarray, seed: Seed) -> Block:
    return block.take(np.flatnonzero(seed.uniforms(block) < chances[_positions(block, ids)]))


def silhouette(metric: Metric, block: Block, labels: np.ndarray, threads: int = 1) -> float:
    """Rousseeuw (1987): how much nearer rows are to their own cluster than to the next."""
    order = np.argsort(labels, kind="stable")
    block, (_, starts, labels) = (
        block.take(order),
        np.unique(labels[order], return_index=True, return_inverse=True),
    )
    weights = block.row_weights()
    sizes, widths = np.add.reduceat(weights, starts), np.zeros(len(block))
    step = max(1, _SLAB // 4 // len(block))

    def measure(first: int) -> None:
        part = slice(first, first + step)
        some = metric.centers(take_rows(block.rows, part))
        distances = metric.distances(metric.costs(some.all_gaps(block.rows)))
        distances *= weights[:, None]
        sums = np.add.reduceat(distances, starts).T
        own = np.arange(len(sums)), labels[part]
        others = sizes[labels[part]] - weights[part]
        within = sums[own] / np.where(others > 0, others, 1)
        sums[own] = np.inf
        between = (sums / sizes).min(axis=1)
        larger = np.maximum(within, between)
        np.divide(between - within, larger, widths[part], where=(others > 0) & (larger > 0))

    if len(sizes) > 1:
        list(stream_here(threads, measure, range(0, len(block), step)))
    return float(np.average(widths, weights=weights))
