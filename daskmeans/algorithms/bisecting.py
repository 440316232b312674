"""Bisecting k-means (Steinbach, Karypis and Kumar, 2000).

The whole tree is grown on the coreset, so all splits share the passes that drew it. Its leaves
then descend on all rows like any centres, and a row belongs to the nearest leaf.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass, replace

import numpy as np

from daskmeans.algorithms.descend import Descent, descend
from daskmeans.algorithms.kmeans import Findings, KMeansPlan, Start
from daskmeans.algorithms.outliers import without_outliers
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding import Seeding
from daskmeans.algorithms.tree import Tree
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import comparable
from daskmeans.metrics.base import Metric, totals

SPLITS = ("sse", "size", "both")
_TRIES = 3


@dataclass(frozen=True)
class BisectingPlan(KMeansPlan):
    split: str = "sse"
    tree: Tree | None = None  # that of the model which a warm start continues

    @property
    def uses_samples(self) -> bool:
        return self.tree is None

    def start(self, blocks: Blocks, seed: Seed) -> Start:
        return Start(self.seeds(blocks, seed), self.tree)

    def search(self, coreset: Blocks, for_seeding: Blocks, seed: Seed) -> Start:
        metric = replace(self.metric, trim=0.0)
        if self.metric.trim:
            coreset = without_outliers(coreset, self.metric, self.k, seed / "outliers")
        parent = [-1]
        points = [self._fit(coreset, metric, 1, seed / 0).points[0]]
        leaves: list[tuple[float, int, Blocks]] = [(0.0, 0, coreset)]
        while len(leaves) < self.k:
            _, node, rows = heapq.heappop(leaves)
            tries = (self._fit(rows, metric, 2, seed / len(parent) / i) for i in range(_TRIES))
            halves = min(tries, key=lambda descent: comparable(descent.cost))
            for side, (weight, cost) in enumerate(
                zip(halves.tally.weights, halves.tally.costs, strict=True)
            ):
                # Identical rows cannot be split. They come last, if k is more than there are.
                urgency = (
                    {"sse": cost, "size": weight, "both": cost * weight}[self.split] if cost else 0
                )
                own = (
                    rows.sample(_members, metric, metric.centers(halves.points), side)
                    if weight
                    else rows
                )
                heapq.heappush(leaves, (-comparable(urgency), len(parent), own))
                parent.append(node)
                points.append(halves.points[side])
        nodes = sorted(node for _, node, _ in leaves)
        cluster = np.full(len(parent), -1)
        cluster[nodes] = np.arange(self.k)
        tree = Tree(np.array(parent), cluster, *np.zeros((2, len(parent))))
        return Start(np.array([points[node] for node in nodes]), tree)

    def _fit(self, rows: Blocks, metric: Metric, k: int, seed: Seed) -> Descent:
        assert isinstance(self.init, Seeding)
        rules = replace(self.rules, max_iter=30, stop="gain", tol=1e-4)
        return descend(rows, metric, self.init.seed(rows, metric, k, seed), rules)

    def describe(
        self, blocks: Blocks, descent: Descent, start: Start, former: np.ndarray
    ) -> Findings:
        assert start.tree is not None
        tree, tally, metric = (
            start.tree.renumbered(np.argsort(former)),
            descent.tally,
            descent.metric,
        )
        weights = np.maximum(tally.weights, 1e-300)[:, None]
        centers = tree.sums(weights * descent.points) / tree.sums(weights)
        centers = metric.project(centers, descent.points[np.zeros(len(centers), int)])
        centers[tree.leaves] = descent.points
        shared = metric, metric.centers(descent.points), metric.centers(centers), tree
        costs = blocks.reduce(_node_costs, *shared)
        return Findings(tree=tree._replace(size=tree.sums(tally.counts), cost=costs))


def _members(block: Block, metric: Metric, centers: Centers, cluster: int) -> Block:
    return block.take(np.flatnonzero(metric.label(block, centers) == cluster))


def _node_costs(
    block: Block, metric: Metric, leaves: Centers, nodes: Centers, tree: Tree
) -> np.ndarray:
    labels, costs = metric.assign(block, leaves)
    at = np.where(costs > metric.cap, -1, tree.leaves[labels])
    parent = tree.parent
    sums, above = totals(at, block.weighted(costs), len(parent)), np.append(parent, -1)
    while (going := (at := above[at]) >= 0).any():
        if going.mean() < 0.5:
            block, at = block.take(np.flatnonzero(going)), at[going]
        costs = metric.costs(nodes.own_gaps(block.rows, np.maximum(at, 0)))
        sums = sums + totals(at, block.weighted(costs), len(parent))
    return sums
