"""k-medians."""

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.medians import Histograms
from daskmeans.metrics.base import Hint, Metric, Step, Tally, tally_rows

_SLACK = 10  # the histograms' bound on the gain that is left is about this much too high


class Manhattan(Metric):
    """The cost is the Manhattan distance, and a centre is its rows' median in each feature."""

    geometry = "manhattan"
    summing_work = 40

    def summarize(self, block: Block, centers: Centers, hint: Hint) -> Tally:
        with block.memo() as memo:
            labels, costs = self._assign_kept(block, centers, memo)
            tied = centers.may_tie(memo)
        reach = _reach(centers.points, hint)
        histograms = Histograms.of(block.rows, block.weights, labels, centers.points, reach)
        return tally_rows(block, labels, costs, len(centers), histograms, tied)

    def update(self, points: np.ndarray, tally: Tally, hint: Hint) -> Step:
        points, reach, available = tally.evidence.step(points, tally.weights, _reach(points, hint))
        return Step(points, {"reach": reach}, available / _SLACK)


def _reach(points: np.ndarray, hint: Hint) -> np.ndarray:
    if hint:
        return hint["reach"]
    # Any guess is safe. A poor one costs a pass for every factor of 8 or so that it is off by.
    spread = points.std(axis=0)
    fallback = spread.max() or np.abs(points).max() or 1.0
    return np.broadcast_to(np.maximum(np.where(spread > 0, spread, fallback), 1e-300), points.shape)
