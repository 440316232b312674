"""A fitted model: what it knows, what it says of rows, and its file."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from daskmeans.algorithms.preparation import Preparation, prepare
from daskmeans.blocks.block import Block
from daskmeans.blocks.inputs import Input
from daskmeans.errors import InputError, check_integer
from daskmeans.io.locations import redact
from daskmeans.io.records import Record, read_record, write_record
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import Rows
from daskmeans.metrics import METRICS, Metric
from daskmeans.metrics.medoids import Medoid
from daskmeans.models.settings import Settings

_ARRAYS = ("centers", "points", "sizes", "weights", "costs", "column_means", "column_deviations")
_FACTS = ("n_rows", "n_rows_skipped", "converged", "history")
_EXTRA = "extra_"


class Labels(NamedTuple):
    """A skipped row has cluster -1 and NaN elsewhere. A trimmed row has cluster -1 alone."""

    cluster: np.ndarray
    distance: np.ndarray
    cost: np.ndarray
    nearest: np.ndarray
    outlier_score: np.ndarray


def metric_for(settings: Settings, cap: float = math.inf) -> Metric:
    if settings.algorithm == "kmedoids":
        return Medoid(settings.trim, cap, settings.metric)
    return METRICS[settings.metric](settings.trim, cap)


@dataclass(frozen=True, eq=False)
class Model:
    settings: Settings
    preparation: Preparation
    centers: np.ndarray  # in the input's units
    points: np.ndarray  # the centres in the space where distances are measured
    cap: float  # the cost above which a row is an outlier
    sizes: np.ndarray
    weights: np.ndarray
    costs: np.ndarray
    n_rows: int
    n_rows_skipped: int
    converged: bool
    history: list[dict[str, Any]]
    column_means: np.ndarray
    column_deviations: np.ndarray
    schema: Mapping[str, Any] = field(default_factory=dict)
    extras: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.preparation.columns

    @property
    def reading_schema(self) -> Mapping[str, Any]:
        """What tells a reader to find this model's features, even if it was not fitted on files."""
        return self.schema or ({"feature_names": list(self.columns)} if self.columns else {})

    @property
    def inertia(self) -> float:
        return float(self.costs.sum())

    @property
    def mean_cost(self) -> float:
        return self.inertia / float(self.weights.sum())

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @cached_property
    def metric(self) -> Metric:
        return metric_for(self.settings, self.cap)

    @cached_property
    def _searchable(self) -> Centers:
        return self.metric.centers(self.points)

    def with_missing(self, rule: str) -> Model:
        settings = replace(self.settings, missing=rule)
        return replace(self, settings=settings, preparation=replace(self.preparation, missing=rule))

    def with_centers(self, centers: np.ndarray) -> tuple[Model, np.ndarray]:
        """The model with these centres, and the new number of each of its clusters.

        If the centres have only changed places, all that is known of a cluster moves with it.
        """
        if centers.shape != self.centers.shape:
            raise InputError(
                f"cluster_centers_ must keep the shape {self.centers.shape}, got {centers.shape}; "
                "for another number of clusters, fit with init=centers and max_iter=0"
            )
        former = np.empty(len(centers), np.int32)
        former[np.lexsort(centers.T)] = np.lexsort(self.centers.T)
        if not np.array_equal(self.centers[former], centers):
            former = np.arange(len(centers), dtype=np.int32)
        numbers, extras = np.argsort(former).astype(np.int32), dict(self.extras)
        points, changed = self.points[former], (self.centers[former] != centers).any(axis=1)
        points[changed] = self.preparation.prepare_centers(centers[changed])
        if "medoid_indices" in extras:
            extras["medoid_indices"] = np.where(changed, -1, extras["medoid_indices"][former])
        if "tree_cluster" in extras:
            extras["tree_cluster"] = np.append(numbers, -1)[extras["tree_cluster"]]
        moved = {name: getattr(self, name)[former] for name in ("sizes", "weights", "costs")}
        return replace(self, centers=centers, points=points, extras=extras, **moved), numbers

    def match(self, data: Input, name: str = "the model") -> Input:
        """`data` with the model's features in the model's order, by name where both have names."""
        if self.columns is not None and data.columns is not None and data.columns != self.columns:
            if absent := [column for column in self.columns if column not in data.columns]:
                raise InputError(
                    f'the input lacks column "{absent[0]}", which {name} was fitted on'
                )
            return data.select(self.columns)
        if data.n_features != (expected := self.points.shape[1]):
            raise InputError(
                f"X has {data.n_features} features, "
                f"but {name} is expecting {expected} features as input"
            )
        return data

    def predict(self, rows: Rows, start: int = 0) -> np.ndarray:
        if self.cap < math.inf:
            return self.label(rows, start).cluster
        block = Block(rows, start=start)
        kept, nearest = self._nearest(block)
        return _spread(nearest, kept, block, -1)

    def cost(self, block: Block) -> float:
        """Of the rows that are not skipped."""
        kept, _, costs = self._assign(block)
        return float(kept.weighted(costs).sum())

    def _nearest(self, block: Block) -> tuple[Block, np.ndarray]:
        """The rows that are not skipped, prepared, and their nearest centres."""
        if not self.preparation.changes_values and not callable(self.settings.metric):
            # The search itself tells of rows that are not finite, which saves reading all twice.
            nearest = self._searchable.nearest(block.rows)
            if nearest.min(initial=0) >= 0:
                return block, nearest
        kept = prepare(block, self.preparation)
        return kept, self._searchable.nearest(kept.rows)

    def _assign(self, block: Block) -> tuple[Block, np.ndarray, np.ndarray]:
        kept, nearest = self._nearest(block)
        return kept, nearest, self.metric.costs(self._searchable.own_gaps(kept.rows, nearest))

    def label(self, rows: Rows, start: int = 0) -> Labels:
        block = Block(rows, start=start)
        kept, nearest, costs = self._assign(block)
        distances = self.metric.distances(costs)
        cluster = nearest if self.cap == math.inf else np.where(costs > self.cap, -1, nearest)
        with np.errstate(divide="ignore"):
            usual = self._usual_distances[nearest]
            scores = np.divide(distances, usual, np.zeros(len(kept)), where=distances > 0)
        columns = (
            (cluster, -1),
            (distances, np.nan),
            (costs, np.nan),
            (nearest, -1),
            (scores, np.nan),
        )
        return Labels(*(_spread(values, kept, block, fill) for values, fill in columns))

    def distances(self, rows: Rows, start: int = 0) -> np.ndarray:
        """From each row to each centre."""
        block = Block(rows, start=start)
        kept = prepare(block, self.preparation)
        table = self.metric.distances(self.metric.costs(self._searchable.all_gaps(kept.rows)))
        return _spread(table, kept, block, np.nan)

    @cached_property
    def _usual_distances(self) -> np.ndarray:
        """The distance at each cluster's mean cost, or at the overall mean if it costs nothing."""
        mean_costs = np.full(len(self.costs), self.mean_cost)
        return self.metric.distances(
            np.divide(self.costs, self.weights, mean_costs, where=self.costs > 0)
        )

    def top_features(self, n: int, names: Any = None) -> list[list[str]]:
        """For each cluster, the features in which its centre is farthest above the overall one."""
        above = self.points - np.average(self.points, axis=0, weights=self.weights)
        if len(self.points) == 1:
            above = self.points
        names = (self.preparation.names or range(above.shape[1])) if names is None else names
        check_integer("n", n, 1)
        if len(names) != above.shape[1]:
            raise InputError(
                f"the model has {above.shape[1]:,} features, but got {len(names):,} names"
            )
        tops = (
            np.argsort(-row, kind="stable")[: min(n, np.count_nonzero(row > 0))] for row in above
        )
        return [[str(names[f]) for f in top] for top in tops]

    def save(
        self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
    ) -> None:
        parameters, arrays = self.settings.to_record()
        arrays |= {name: getattr(self, name) for name in _ARRAYS}
        if self.points is self.centers:
            del arrays["points"]
        arrays |= {_EXTRA + name: values for name, values in self.extras.items()}
        arrays |= {"fill": self.preparation.means, "cap": np.array(self.cap)}
        if self.preparation.scale is not None and self.preparation.shift is not None:
            arrays |= {"shift": self.preparation.shift, "scale": self.preparation.scale}
        header = {
            "parameters": parameters,
            "columns": self.columns,
            "schema": dict(self.schema),
            "training": {"inertia": self.inertia} | {name: getattr(self, name) for name in _FACTS},
        }
        write_record(path, Record(header, arrays), kind="model", storage_options=storage_options)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        storage_options: Mapping[str, Any] | None = None,
        metric: Any = None,
    ) -> Model:
        record = read_record(path, kind="model", storage_options=storage_options)
        try:
            return cls._from_record(record.header, record.arrays, metric)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(f"the model {redact(path)} is damaged ({error!r})") from None

    @classmethod
    def _from_record(
        cls, header: dict[str, Any], arrays: dict[str, np.ndarray], metric: Any
    ) -> Model:
        settings = Settings.from_record(header["parameters"], arrays, metric)
        arrays = {"points": arrays["centers"], **arrays}
        # Kernels do not check their indices, so shapes that disagree must stop here.
        k, d = settings.n_clusters, len(arrays["fill"])
        shapes = {
            "centers": (k, d),
            "points": (k, d),
            "sizes": (k,),
            "weights": (k,),
            "costs": (k,),
        }
        for name in arrays.keys() & {*_ARRAYS, "shift", "scale"}:
            if arrays[name].shape != shapes.get(name, (d,)) or not np.isfinite(arrays[name]).all():
                raise ValueError(f"the array {name} has the wrong shape or is not finite")
        preparation = Preparation(
            settings.missing,
            arrays["fill"],
            arrays.get("shift"),
            arrays.get("scale"),
            settings.metric == "cosine",
            None if header["columns"] is None else tuple(header["columns"]),
            header["schema"].get("positions"),
        )
        stored = {**arrays, **header["training"]}
        return cls(
            settings=settings,
            preparation=preparation,
            cap=float(arrays["cap"]),
            schema=header["schema"],
            extras={
                name.removeprefix(_EXTRA): a
                for name, a in arrays.items()
                if name.startswith(_EXTRA)
            },
            **{name: stored[name] for name in (*_ARRAYS, *_FACTS)},
        )


def _spread(values: np.ndarray, kept: Block, block: Block, fill: float) -> np.ndarray:
    """Values for the kept rows, as values for all rows."""
    if len(kept) == len(block):
        return values
    spread = np.full((len(block), *values.shape[1:]), fill, values.dtype)
    spread[kept.row_numbers() - block.start] = values
    return spread
