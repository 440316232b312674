"""Everything that a user can say about a fit, checked, and its form in a file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from daskmeans.algorithms.bisecting import SPLITS
from daskmeans.algorithms.seeding import SEEDINGS, FarthestSeeding, ParallelSeeding, Seeding
from daskmeans.algorithms.split_merge import SplitMerge
from daskmeans.algorithms.survey import LARGEST_VALUE
from daskmeans.errors import InputError, check_choice, check_integer, check_number
from daskmeans.io.arrays.values import is_instance
from daskmeans.io.schema import go_by_position
from daskmeans.metrics import METRICS

MOST_CLUSTERS = 1_000_000
MOST_CENTER_VALUES = 2**27  # n_clusters * n_features: a GB of centres
MOST_MEDIAN_VALUES = 2**20  # each has a histogram of 448 bytes
MOST_WARD_CLUSTERS = 2048

_ONLY_FOR = {
    "refine": ("kmeans",),
    "update": ("kmeans", "bisecting"),
    "size_min": ("kmeans",),
    "size_max": ("kmeans",),
    "method": ("kmedoids",),
    "split": ("bisecting",),
}
_STRATEGIES = {kind.__name__: kind for kind in (ParallelSeeding, FarthestSeeding, SplitMerge)}
_A_FUNCTION = "function"


def in_order_of(columns: tuple[str, ...] | None, name: str, centers: Any) -> Any:
    """`centers` with just these columns, if it is a table and both sides have names."""
    if columns is None or not is_instance(centers, "pandas", "DataFrame"):
        return centers
    centers = centers.set_axis(names := [str(label) for label in centers.columns], axis=1)
    if go_by_position(names, columns):
        return centers
    if absent := [column for column in columns if column not in names]:
        raise InputError(f'{name} lacks column "{absent[0]}" of the input')
    return centers[list(columns)]


def as_centers(name: str, value: Any, wanted: str = "an array") -> np.ndarray:
    """A new array of the centres that a user gave as `name`."""
    try:
        centers = np.array(value.toarray() if hasattr(value, "toarray") else value, np.float64)
    except (TypeError, ValueError):
        centers = np.empty(0)
    if centers.ndim != 2:
        raise InputError(
            f"{name} must be {wanted} of numbers with a row for each centre, got {value!r:.80}"
        )
    if not (np.abs(centers) <= LARGEST_VALUE).all():
        raise InputError(f"{name} has missing, infinite or huge values")
    return centers


def _as_names(option: str, value: Any) -> list[str] | None:
    """`log="spend"` means one name. The columns of an array are named by their numbers."""
    if value is None:
        return None
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if isinstance(value, Mapping) or any(isinstance(name, bool | np.bool_) for name in names):
        raise InputError(f"{option} must be a list of columns, got {value!r}")
    return list(dict.fromkeys(map(str, names))) or None


def _as_column_weights(value: Any) -> dict[str, float] | None:
    if value is None:
        return None
    if not hasattr(value, "items"):
        raise InputError(f'column_weights must be a dict such as {{"spend": 2}}, got {value!r}')
    for name, weight in value.items():
        check_number(f'the weight of column "{name}"', weight, lambda x: 0 < x < 1e100, "above 0")
    return {str(name): float(weight) for name, weight in value.items()} or None


@dataclass(frozen=True, eq=False)
class Settings:
    algorithm: str = "kmeans"
    n_clusters: int = 8
    metric: Any = "euclidean"
    init: Any = "k-means||"
    n_init: Any = 1
    refine: Any = "auto"
    update: str = "batch"
    max_iter: int = 300
    stop: str = "gain"
    tol: Any = "auto"
    on_empty: str = "farthest"
    trim: float = 0.0
    standardize: bool = False
    missing: str = "raise"
    persist: Any = "auto"
    random_state: Any = None
    method: str = "swap"
    split: str = "sse"
    categorical: Any = None
    log: Any = None
    column_weights: Any = None
    size_min: Any = None
    size_max: Any = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.generic):
                object.__setattr__(self, field.name, value.item())
        check_choice("algorithm", self.algorithm, ("kmeans", "kmedoids", "bisecting"))
        check_integer("n_clusters", self.n_clusters, 1, MOST_CLUSTERS)
        if not (callable(self.metric) and self.algorithm == "kmedoids"):
            check_choice("metric", self.metric, METRICS)
        if self.n_init != "auto":
            check_integer("n_init", self.n_init, 1)
        if not isinstance(self.refine, SplitMerge):
            check_choice("refine", self.refine, ("auto", True, False))
        check_choice("update", self.update, ("batch", "incremental"))
        check_integer("max_iter", self.max_iter, 0)
        check_choice("stop", self.stop, ("gain", "shift", "moved"))
        if self.tol != "auto":
            check_number("tol", self.tol, lambda x: 0 <= x < math.inf, 'of at least 0, or "auto"')
        check_choice("on_empty", self.on_empty, ("farthest", "worst-cluster"))
        check_number("trim", self.trim, lambda x: 0 <= x < 1, "from 0 to below 1")
        check_choice("standardize", self.standardize, (False, True))
        check_choice("missing", self.missing, ("raise", "drop", "mean"))
        check_choice("persist", self.persist, ("auto", True, False))
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            check_integer("random_state", self.random_state, 0)
        check_choice("method", self.method, ("swap", "alternate"))
        check_choice("split", self.split, SPLITS)
        for name, algorithms in _ONLY_FOR.items():
            if self.algorithm not in algorithms and getattr(self, name) != getattr(Settings, name):
                raise InputError(f'{name}= does not apply to algorithm="{self.algorithm}"')
        if self.update == "incremental" and self.metric == "manhattan":
            raise InputError(
                'update="incremental" moves means, so it cannot serve metric="manhattan"'
            )
        self._check_init()
        self._check_limits()
        for name in ("categorical", "log"):
            object.__setattr__(self, name, _as_names(name, getattr(self, name)))
        object.__setattr__(self, "column_weights", _as_column_weights(self.column_weights))

    def _check_limits(self) -> None:
        for name in ("size_min", "size_max"):
            if isinstance(value := getattr(self, name), float):
                check_number(name, value, lambda x: 0 <= x <= 1, "of rows, or a share from 0 to 1")
            elif value is not None:
                check_integer(name, value, 0)
        for name, refused in (
            ("metric", self.metric == "manhattan"),
            ("trim", self.trim > 0),
            ("update", self.update != "batch"),
        ):
            if refused and self.is_limited:
                raise InputError(
                    f"limits on sizes do not apply with {name}={getattr(self, name)!r}"
                )

    @property
    def is_limited(self) -> bool:
        return self.size_min is not None or self.size_max is not None

    def size_limits(self, n_rows: int) -> tuple[int, int]:
        """The least and the most rows of a cluster."""

        def rows(value: float, rounding: Callable[[float], int]) -> int:
            # A share such as 0.07 of 100 rows is 7, though the product is a little more.
            return rounding(round(value * n_rows, 6)) if isinstance(value, float) else value

        k, least = self.n_clusters, rows(self.size_min or 0, math.ceil)
        most = n_rows if self.size_max is None else min(rows(self.size_max, math.floor), n_rows)
        if k * least > n_rows:
            raise InputError(
                f"size_min={self.size_min} cannot be met: {k:,} clusters of {least:,} rows need "
                f"more than the {n_rows:,} that there are; it can be at most {n_rows // k:,} rows"
            )
        if k * most < n_rows:
            raise InputError(
                f"size_max={self.size_max} cannot be met: {k:,} clusters of {most:,} rows hold "
                f"fewer than the {n_rows:,} that there are; "
                f"it must be at least {-(-n_rows // k):,} rows"
            )
        return least, most

    def _check_init(self) -> None:
        if isinstance(self.init, str):
            check_choice("init", self.init, SEEDINGS)
            if self.init == "hierarchical" and self.n_clusters > MOST_WARD_CLUSTERS:
                raise InputError(
                    f'init="hierarchical" takes at most {MOST_WARD_CLUSTERS:,} clusters, '
                    f"got n_clusters={self.n_clusters}"
                )
        elif not isinstance(self.init, Seeding):
            given = len(self.given_centers)
            grows = hasattr(self.init, "centers") and self.algorithm != "bisecting"
            if given > self.n_clusters or (given < self.n_clusters and not grows):
                raise InputError(f"the start has {given} centres, but n_clusters={self.n_clusters}")

    @property
    def n_restarts(self) -> int:
        """As in scikit-learn, "auto" is ten for random seeds, and else one."""
        if self.n_init != "auto":
            return self.n_init
        return 10 if isinstance(self.init, str) and self.init == "random" else 1

    @property
    def seeding(self) -> Seeding | None:
        """None if the centres to start from are given."""
        if isinstance(self.init, str):
            return SEEDINGS[self.init]
        return self.init if isinstance(self.init, Seeding) else None

    @property
    def given_centers(self) -> np.ndarray:
        """The centres of `init`, an array or a model, in the input's units."""
        wanted = "the name of a seeding, a seeding, a fitted model, or an array"
        return as_centers("init", getattr(self.init, "centers", self.init), wanted)

    def for_columns(self, columns: tuple[str, ...] | None) -> Settings:
        """With the columns of a table in `init` matched by name to those of the input."""
        return replace(self, init=in_order_of(columns, "init", self.init))

    def check_size(self, n_features: int) -> None:
        medians = self.metric == "manhattan" and self.algorithm != "kmedoids"
        most = MOST_MEDIAN_VALUES if medians else MOST_CENTER_VALUES
        if self.n_clusters * n_features > most:
            raise InputError(
                f"n_clusters={self.n_clusters} times {n_features:,} features is above the limit of "
                f"{most:,}" + (' for metric="manhattan"' if medians else "")
            )
        if self.seeding is None and (given := self.given_centers.shape[1]) != n_features:
            raise InputError(f"the start has {given} features, but the input has {n_features}")

    def to_record(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON, and the arrays that do not belong in it."""
        header = {field.name: getattr(self, field.name) for field in fields(self)}
        for name in ("init", "refine"):
            if type(value := header[name]).__name__ in _STRATEGIES:
                header[name] = {"kind": type(value).__name__, **asdict(value)}
        if callable(self.metric):
            header["metric"] = _A_FUNCTION
        if not isinstance(self.random_state, int):
            header["random_state"] = None
        if self.seeding is None:
            return {**header, "init": None}, {"init": self.given_centers}
        return header, {}

    @classmethod
    def from_record(
        cls, header: dict[str, Any], arrays: dict[str, np.ndarray], metric: Any
    ) -> Settings:
        values = dict(header)
        for name in ("init", "refine"):
            if isinstance(values[name], dict):
                details = dict(values[name])
                values[name] = _STRATEGIES[details.pop("kind")](**details)
        if values["init"] is None:
            values["init"] = arrays["init"]
        if (values["metric"] == _A_FUNCTION) != callable(metric):
            raise InputError(
                "a model that was fitted with a distance function is opened in Python with "
                "load_model(path, metric=function), and no other model takes one"
            )
        return cls(**{**values, "metric": metric or values["metric"]})


def refuse_limits(settings: Settings, job: str) -> None:
    if settings.is_limited:
        raise InputError(f"{job} cannot keep to size_min= and size_max=; only a whole fit can")
