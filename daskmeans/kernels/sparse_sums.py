"""Exact per-cluster sums of CSR rows, in time proportional to their stored values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.kernels.exact import Totals, add_product, quotient
from daskmeans.kernels.jit import kernel
from daskmeans.kernels.rows import read_only


@dataclass(frozen=True)
class SparseSums:
    """The sums in CSR form, with a row for each cluster and its features in any order."""

    sums: Totals
    features: np.ndarray
    starts: np.ndarray
    n_features: int
    weights: Totals

    @classmethod
    def of(cls, rows: Any, weights: np.ndarray | None, labels: np.ndarray, k: int) -> SparseSums:
        totals = Totals.of(labels, weights, k)
        weights = np.ones(len(labels)) if weights is None else weights
        values = read_only(rows.data), _NO_LOW_PARTS, rows.indices, rows.indptr
        return cls._grouped(*values, rows.shape[1], weights, labels, totals)

    def __add__(self, other: SparseSums) -> SparseSums:
        k = len(self.starts) - 1
        return self._grouped(
            np.concatenate([self.sums.high, other.sums.high]),
            np.concatenate([self.sums.low, other.sums.low]),
            np.concatenate([self.features, other.features]),
            np.concatenate([self.starts, self.starts[-1] + other.starts[1:]]),
            self.n_features,
            np.ones(2 * k),
            np.tile(np.arange(k), 2),
            self.weights + other.weights,
        )

    @classmethod
    def _grouped(
        cls,
        high: np.ndarray,
        low: np.ndarray,
        indices: np.ndarray,
        indptr: np.ndarray,
        n_features: int,
        weights: np.ndarray,
        labels: np.ndarray,
        totals: Totals,
    ) -> SparseSums:
        k = len(totals.high)
        order = np.argsort(labels.astype(np.int16) if k < 2**15 else labels, kind="stable")
        edges = np.cumsum(np.bincount(labels + 1, minlength=k + 1))
        most = min(len(high), k * n_features) + 1
        out_high, out_low, features = np.empty(most), np.empty(most), np.empty(most, np.int32)
        starts = np.zeros(k + 1, np.int64)
        terms = read_only(high), read_only(low), read_only(indices, np.int32)
        groups = read_only(indptr, np.int64), read_only(weights), order, edges
        scratch = np.zeros((n_features, 2)), np.full(n_features, -1, np.int32)
        _sum_groups(*terms, *groups, *scratch, out_high, out_low, features, starts)
        used = slice(starts[-1])
        return cls(Totals(out_high, out_low)[used], features[used], starts, n_features, totals)

    def mean_rows(self) -> Any:
        """Each cluster's mean as a CSR row, which is empty if the cluster has no weight."""
        from scipy.sparse import csr_array

        values = np.zeros(len(self.features))
        sums, weights = self.sums, self.weights
        _divide(sums.high, sums.low, self.starts, weights.high, weights.low, values)
        shape = len(self.starts) - 1, self.n_features
        return csr_array((values, self.features, self.starts), shape)

    def means(self, otherwise: np.ndarray) -> np.ndarray:
        """Each cluster's mean, or its row of `otherwise` if it has no weight."""
        means = self.mean_rows().toarray("F")  # the layout that sparse rows are scored against
        empty = self.weights.high == 0
        means[empty] = otherwise[empty]
        return means


_NO_LOW_PARTS = np.empty(0)


@kernel()
def _sum_groups(
    high: np.ndarray,
    low: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    edges: np.ndarray,
    pairs: np.ndarray,
    seen_in: np.ndarray,
    out_high: np.ndarray,
    out_low: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Cluster c has the rows `order[edges[c] : edges[c + 1]]`. `low` may be empty."""
    count = 0
    for c in range(len(edges) - 1):
        for i in order[edges[c] : edges[c + 1]]:
            weight = weights[i]
            for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                f = np.uint32(indices[p])
                features[np.uint64(count)] = f
                count += seen_in[f] != c
                seen_in[f] = c
                rest = pairs[f, 1] + weight * low[p] if len(low) else pairs[f, 1]
                pairs[f, 0], pairs[f, 1] = add_product(pairs[f, 0], rest, weight, high[p])
        for p in range(starts[c], count):
            f = features[p]
            out_high[p], out_low[p] = pairs[f, 0], pairs[f, 1]
            pairs[f, 0] = pairs[f, 1] = 0
        starts[c + 1] = count


@kernel()
def _divide(
    high: np.ndarray,
    low: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    low_weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for c in range(len(weights)):
        weight, low_weight = weights[c], low_weights[c]
        for p in range(np.uint64(starts[c]), np.uint64(starts[c + (weight > 0)])):
            out[p] = quotient(high[p], low[p], weight, low_weight)
