"""A fitted model: what it knows, and its record in a file or a pickle."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from daskmeans.algorithms.preparation import Preparation
from daskmeans.algorithms.profile import Profile
from daskmeans.algorithms.tree import Tree
from daskmeans.errors import InputError, check_integer
from daskmeans.io.locations import redact
from daskmeans.io.records import FORMAT_VERSION, Record, read_record, write_record
from daskmeans.io.schema import Schema
from daskmeans.metrics import METRICS, Metric
from daskmeans.metrics.medoids import Medoid
from daskmeans.metrics.pricing import Pricing
from daskmeans.models.settings import Settings

_ARRAYS = ("centers", "points", "sizes", "weights", "costs", "column_means", "column_deviations")
_FACTS = ("n_rows", "n_rows_skipped", "converged", "history")
_OPTIONAL_ARRAYS = ("cluster_means", "origins")
_OPTIONAL_FACTS = ("cluster_names", "n_relabelled", "warnings")
_EXTRA = "extra_"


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
    schema: Schema
    tree: Tree | None = None
    medoid_indices: np.ndarray | None = None
    profile: Profile | None = None  # of the training rows
    cluster_means: np.ndarray | None = None  # in the input's units
    cluster_names: Sequence[str] | None = None
    origins: np.ndarray | None = None  # the centres when their ids got their meaning, if not now
    n_relabelled: int | None = None  # by the warm start that made this model
    warnings: Sequence[str] | None = None  # that the fit gave
    pricing: Pricing | None = None  # only its prices are saved

    @property
    def id(self) -> str:
        """Tells this model from any that would give other labels."""
        steps = self.preparation
        arrays: tuple = self.points, steps.means, steps.shift, steps.scale, steps.logged, self.cap
        arrays += (self.pricing.prices,) if self.pricing else ()
        digest = hashlib.sha256(repr((self.columns, self.metric.geometry)).encode())
        for values in (each for each in arrays if each is not None):
            digest.update(np.ascontiguousarray(values, "<f8").tobytes())
        return digest.hexdigest()[:16]

    @property
    def names(self) -> list[str]:
        """The clusters' own names, or else their numbers."""
        given = list(self.cluster_names or ())
        return given + [f"Cluster {c}" for c in range(len(given), len(self.centers))]

    def with_names(self, names: Any) -> Model:
        """Naming also says that the clusters mean what they now hold."""
        if names is None:
            return replace(self, cluster_names=None)
        listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else []
        if len(listed) != len(self.centers) or not all(isinstance(n, str) for n in listed):
            raise InputError(
                f"give one name for each of the {len(self.centers):,} clusters, got {names!r:.200}"
            )
        return replace(self, cluster_names=list(map(str, listed)), origins=None)

    def with_levels_of(self, schema: Schema) -> Model:
        """With a feature, 0 in every centre, for each level that `schema` has in addition."""
        if schema.names is None or self.columns is None or len(schema.names) == len(self.columns):
            return self
        position = {name: f for f, name in enumerate(self.columns)}
        old = np.array([position.get(name, -1) for name in schema.names])

        def widened(values: Any, fill: Any = 0.0) -> Any:
            return None if values is None else np.where(old < 0, fill, values[..., old])

        steps, scale = self.preparation, np.ones(len(old))
        for name, weight in (self.settings.column_weights or {}).items():
            scale[schema.features_of([name], len(old), "column_weights")[0]] = weight**-0.5
        preparation = replace(
            steps,
            means=widened(steps.means),
            shift=widened(steps.shift),
            scale=widened(steps.scale, scale),
            columns=schema.names,
            logged=tuple(np.flatnonzero(np.isin(old, steps.logged)).tolist()),
        )
        arrays = ("centers", "points", "column_means", "column_deviations", *_OPTIONAL_ARRAYS)
        changed = {name: widened(getattr(self, name)) for name in arrays}
        return replace(self, preparation=preparation, schema=schema, profile=None, **changed)

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names

    @property
    def inertia(self) -> float:
        return float(self.costs.sum())

    @property
    def mean_cost(self) -> float:
        return self.inertia / float(self.weights.sum())

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def metric(self) -> Metric:
        return replace(
            metric_for(self.settings, self.cap),
            pricing=self.pricing and Pricing(self.pricing.prices),
        )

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
        numbers = np.argsort(former).astype(np.int32)
        points, changed = self.points[former], (self.centers[former] != centers).any(axis=1)
        points[changed] = self.preparation.prepare_centers(centers[changed])
        moved = {name: getattr(self, name)[former] for name in ("sizes", "weights", "costs")}
        for name in _OPTIONAL_ARRAYS:
            moved[name] = None if (own := getattr(self, name)) is None else own[former]
        moved["pricing"] = self.pricing and self.pricing.renumbered(former)
        moved["cluster_names"] = self.cluster_names and [
            self.cluster_names[c] for c in former.tolist()
        ]
        if self.medoid_indices is not None:
            moved["medoid_indices"] = np.where(changed, -1, self.medoid_indices[former])
        tree = self.tree and self.tree.renumbered(numbers)
        return replace(self, centers=centers, points=points, tree=tree, **moved), numbers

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
        write_record(path, self.to_record(), kind="model", storage_options=storage_options)

    def __reduce__(self) -> tuple:
        """As its record, so that a pickle does not depend on where the package keeps what."""
        record, metric = self.to_record(), self.settings.metric
        header = {**record.header, "format_version": FORMAT_VERSION}
        return Model.from_record, (header, record.arrays, metric if callable(metric) else None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Opens a pickle of version 0.1, which holds the attributes themselves."""
        own = {each.name: state.get(each.name) for each in fields(self)}
        own["schema"] = Schema.from_record(state["schema"], state["preparation"].columns)
        own["tree"] = Tree.from_arrays(state["extras"], "")
        self.__dict__.update(own, medoid_indices=state["extras"].get("medoid_indices"))

    def to_record(self) -> Record:
        parameters, arrays = self.settings.to_record()
        arrays |= {name: getattr(self, name) for name in _ARRAYS}
        if self.points is self.centers:
            del arrays["points"]
        arrays |= {n: getattr(self, n) for n in _OPTIONAL_ARRAYS if getattr(self, n) is not None}
        if self.pricing is not None:
            arrays["prices"] = self.pricing.prices
        if self.profile is not None:
            arrays |= self.profile.to_arrays()
        if self.tree is not None:
            arrays |= self.tree.to_arrays(_EXTRA)
        if self.medoid_indices is not None:
            arrays[f"{_EXTRA}medoid_indices"] = self.medoid_indices
        arrays |= {"fill": self.preparation.means, "cap": np.array(self.cap)}
        if self.preparation.scale is not None and self.preparation.shift is not None:
            arrays |= {"shift": self.preparation.shift, "scale": self.preparation.scale}
        header = {
            "id": self.id,
            "logged": list(self.preparation.logged),
            **{name: getattr(self, name) for name in _OPTIONAL_FACTS},
            "parameters": parameters,
            "columns": self.columns,
            "schema": self.schema.to_record(),
            "training": {"inertia": self.inertia} | {name: getattr(self, name) for name in _FACTS},
        }
        return Record(header, arrays)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        storage_options: Mapping[str, Any] | None = None,
        metric: Any = None,
    ) -> Model:
        record = read_record(path, kind="model", storage_options=storage_options)
        try:
            return cls.from_record(record.header, record.arrays, metric)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(f"the model {redact(path)} is damaged ({error!r})") from None

    @classmethod
    def from_record(
        cls, header: dict[str, Any], arrays: dict[str, np.ndarray], metric: Any
    ) -> Model:
        settings = Settings.from_record(header["parameters"], arrays, metric)
        arrays = {"points": arrays["centers"], **arrays}
        # Kernels do not check their indices, so shapes that disagree must stop here.
        k, d = settings.n_clusters, len(arrays["fill"])
        shapes = {
            "centers": (k, d),
            "points": (k, d),
            **dict.fromkeys(_OPTIONAL_ARRAYS, (k, d)),
            "sizes": (k,),
            "weights": (k,),
            "costs": (k,),
            "prices": (k,),
        }
        for name in arrays.keys() & {*_ARRAYS, *_OPTIONAL_ARRAYS, "shift", "scale", "prices"}:
            if arrays[name].shape != shapes.get(name, (d,)) or not np.isfinite(arrays[name]).all():
                raise ValueError(f"the array {name} has the wrong shape or is not finite")
        schema = Schema.from_record(header["schema"], header["columns"])
        preparation = Preparation(
            settings.missing,
            arrays["fill"],
            arrays.get("shift"),
            arrays.get("scale"),
            settings.metric == "cosine",
            schema.names,
            schema.positions,
            tuple(header.get("logged", ())),
        )
        stored: Any = {**arrays, **header, **header["training"]}
        return cls(
            settings=settings,
            preparation=preparation,
            cap=float(arrays["cap"]),
            schema=schema,
            tree=Tree.from_arrays(arrays, _EXTRA),
            medoid_indices=arrays.get(f"{_EXTRA}medoid_indices"),
            profile=Profile.from_arrays(arrays),
            pricing=Pricing(arrays["prices"]) if "prices" in arrays else None,
            **{name: stored.get(name) for name in (*_OPTIONAL_ARRAYS, *_OPTIONAL_FACTS)},
            **{name: stored[name] for name in (*_ARRAYS, *_FACTS)},
        )
