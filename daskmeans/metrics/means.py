"""The metrics whose centres follow from sums and counts."""

import math
from typing import ClassVar

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.kernels.centers import Centers, Geometry
from daskmeans.metrics.base import Hint, Metric, Step, Tally


class Euclidean(Metric):
    """The cost is the squared distance, and a centre is its rows' mean."""

    geometry: ClassVar[Geometry] = "squared"
    adds_rows = True

    def distances(self, costs: np.ndarray) -> np.ndarray:
        return np.sqrt(costs)

    def summarize(self, block: Block, centers: Centers, hint: Hint) -> Tally:
        with block.memo() as memo:
            labels = self._assign_kept(block, centers, memo)[0] if self.cap < math.inf else None
            labels = self.label(block, centers) if self.pricing else labels
            sums, counts, squares = centers.sum_clusters(block.rows, block.weights, memo, labels)
            return Tally(
                len(block),
                counts,
                sums.weights,
                self.costs(squares),
                sums,
                not self.pricing and centers.may_tie(memo),
            )

    def update(self, points: np.ndarray, tally: Tally, hint: Hint) -> Step:
        means = self.project(tally.evidence.means(points), points)
        if np.count_nonzero(tally.costs) < len(points):
            exact = tally.costs == 0  # projecting a centre that equals its rows could round it
            means[exact] = points[exact]
        if self.pricing:
            carried = "prices", "window", "n_offers"
            return Step(means, {name: np.array(getattr(self.pricing, name)) for name in carried})
        return Step(means)

    def sure_gain(self, points: np.ndarray, tally: Tally, step: Step) -> float:
        offsets = step.points - points
        return float((self.costs(np.einsum("cf,cf->c", offsets, offsets)) * tally.weights).sum())


class Cosine(Euclidean):
    """Spherical k-means (Dhillon and Modha, 2001), on rows that were given length 1 on loading.

    Between unit vectors, 1 - cos is half the squared distance.
    """

    geometry = "unit"

    def costs(self, gaps: np.ndarray) -> np.ndarray:
        return gaps / 2

    def distances(self, costs: np.ndarray) -> np.ndarray:
        return costs

    def project(self, points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(np.einsum("cf,cf->c", points, points))
        # A point of length 1 stays as it is, to the last bit, so that it can be a fixed point.
        points /= np.where((lengths == 0) | (abs(lengths - 1) < 1e-15), 1, lengths)[:, None]
        points[lengths == 0] = otherwise[lengths == 0]
        return points
