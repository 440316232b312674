"""Bisecting k-means (Steinbach, Karypis and Kumar, 2000).

The whole tree is grown on the summary, so all splits share the passes that drew it. Its leaves
then descend on all rows like any centres, and a row belongs to the nearest leaf. Nodes are
numbered as they are made: split j gives nodes 2j + 1 and 2j + 2.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass, replace

import numpy as np

from daskmeans.algorithms.descend import Descent, descend
from daskmeans.algorithms.fit import Extras, KMeansPlan, Start
from daskmeans.algorithms.outliers import without_outliers
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding import Seeding
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import comparable
from daskmeans.metrics.base import Metric, totals

SPLITS = ("sse", "size", "both")
_TRIES = 3


@dataclass(frozen=True)
class BisectingPlan(KMeansPlan):
    split: str = "sse"
    tree: Extras | None = None  # that of the model which a warm start continues

    @property
    def uses_samples(self) -> bool:
        return self.tree is None

    def start(self, blocks: Blocks, seed: Seed) -> Start:
        return Start(self.seeds(blocks, seed), self.tree or {})

    def search(self, summary: Blocks, for_seeding: Blocks, seed: Seed) -> Start:
        metric = replace(self.metric, trim=0.0)
        if self.metric.trim:
            summary = without_outliers(summary, self.metric, self.k, seed / "outliers")
        parent = [-1]
        points = [self._fit(summary, metric, 1, seed / 0).points[0]]
        leaves: list[tuple[float, int, Blocks]] = [(0.0, 0, summary)]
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
        tree = {"tree_parent": np.array(parent), "tree_cluster": cluster}
        return Start(np.array([points[node] for node in nodes]), tree)

    def _fit(self, rows: Blocks, metric: Metric, k: int, seed: Seed) -> Descent:
        assert isinstance(self.init, Seeding)
        rules = replace(self.rules, max_iter=30, stop="gain", tol=1e-4)
        return descend(rows, metric, self.init.seed(rows, metric, k, seed), rules)

    def describe(
        self, blocks: Blocks, descent: Descent, start: Start, former: np.ndarray
    ) -> Extras:
        parent, cluster = start.extras["tree_parent"], start.extras["tree_cluster"]
        cluster = np.where(cluster >= 0, np.argsort(former)[cluster], -1)
        tally, metric = descent.tally, descent.metric
        weights = np.maximum(tally.weights, 1e-300)[:, None]
        centers = over_nodes(parent, cluster, weights * descent.points) / over_nodes(
            parent, cluster, weights
        )
        centers = metric.project(centers, descent.points[np.zeros(len(parent), int)])
        centers[cluster >= 0] = descent.points[cluster[cluster >= 0]]
        shared = metric, metric.centers(descent.points), metric.centers(centers), parent, cluster
        return {
            "tree_parent": parent,
            "tree_cluster": cluster,
            "tree_size": over_nodes(parent, cluster, tally.counts),
            "tree_cost": blocks.reduce(_node_costs, *shared),
        }


def _members(block: Block, metric: Metric, centers: Centers, cluster: int) -> Block:
    return block.take(np.flatnonzero(metric.label(block, centers) == cluster))


def leaf_nodes(cluster: np.ndarray) -> np.ndarray:
    """Each cluster's node."""
    leaves = np.flatnonzero(cluster >= 0)
    return leaves[np.argsort(cluster[leaves])]


def over_nodes(parent: np.ndarray, cluster: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each node, the sum of `values` over the clusters below it."""
    sums = np.zeros((len(parent), *values.shape[1:]), values.dtype)
    sums[leaf_nodes(cluster)] = values
    for node in range(len(parent) - 1, 0, -1):
        sums[parent[node]] += sums[node]
    return sums


def _node_costs(
    block: Block,
    metric: Metric,
    leaves: Centers,
    nodes: Centers,
    parent: np.ndarray,
    cluster: np.ndarray,
) -> np.ndarray:
    labels, costs = metric.assign(block, leaves)
    at = np.where(costs > metric.cap, -1, leaf_nodes(cluster)[labels])
    sums, above = totals(at, block.weighted(costs), len(parent)), np.append(parent, -1)
    while (going := (at := above[at]) >= 0).any():
        if going.mean() < 0.5:
            block, at = block.take(np.flatnonzero(going)), at[going]
        costs = metric.costs(nodes.own_gaps(block.rows, np.maximum(at, 0)))
        sums = sums + totals(at, block.weighted(costs), len(parent))
    return sums


def groups_at(extras: Extras, k: int) -> np.ndarray:
    """Each cluster's group after the first k - 1 splits. Groups are numbered by falling size."""
    parent, nodes = extras["tree_parent"], leaf_nodes(extras["tree_cluster"])
    if k == len(nodes):
        return np.arange(k, dtype=np.int32)
    while (late := nodes >= 2 * k - 1).any():
        nodes = np.where(late, parent[nodes], nodes)
    kept, groups = np.unique(nodes, return_inverse=True)
    ranks = np.argsort(np.argsort(-extras["tree_size"][kept], kind="stable"))
    return ranks[groups].astype(np.int32)
