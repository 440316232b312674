"""Ways to choose the first centres. None of them brings all rows into one place."""

from daskmeans.algorithms.seeding.base import Seeding
from daskmeans.algorithms.seeding.parallel import ParallelSeeding, RandomSeeding
from daskmeans.algorithms.seeding.sampled import FarthestSeeding, PlusPlusSeeding, WardSeeding

SEEDINGS: dict[str, Seeding] = {
    "k-means||": ParallelSeeding(),
    "k-means++": PlusPlusSeeding(),
    "farthest": FarthestSeeding(),
    "hierarchical": WardSeeding(),
    "random": RandomSeeding(),
}

__all__ = ["SEEDINGS", "FarthestSeeding", "ParallelSeeding", "Seeding"]
