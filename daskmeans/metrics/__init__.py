"""How each metric assigns rows, what it adds up, and how it moves the centres."""

from daskmeans.metrics.base import Metric
from daskmeans.metrics.means import Cosine, Euclidean
from daskmeans.metrics.medians import Manhattan

METRICS: dict[str, type[Metric]] = {
    "euclidean": Euclidean,
    "cosine": Cosine,
    "manhattan": Manhattan,
}
