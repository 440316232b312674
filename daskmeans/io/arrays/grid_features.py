"""Which variables and dimensions of an xarray store are features, and what those are called."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from daskmeans.errors import InputError
from daskmeans.io.source import ReadOptions

if TYPE_CHECKING:
    import xarray as xr

MAX_FEATURES = 1_000_000


@dataclass(frozen=True)
class Features:
    variables: tuple[str, ...]
    row_dims: tuple[str, ...]
    feature_dims: tuple[str, ...]
    n_read: int  # how many features the variables hold
    positions: np.ndarray | None  # of the chosen among those; None for all, in order
    names: tuple[str, ...]
    left_out: dict[str, str]

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "variables": list(self.variables),
            "feature_dims": list(self.feature_dims),
            "feature_names": list(self.names),
        }


def choose_features(dataset: xr.Dataset, options: ReadOptions, name: str) -> Features:
    schema = _completed(options.schema or {}, dataset)
    asked = options.variables or schema.get("variables")
    feature_dims = tuple(dict.fromkeys(options.feature_dims or schema.get("feature_dims", ())))
    weights = [options.weights] if options.weights else []
    _check_known([*(asked or ()), *weights], [*map(str, dataset.variables)], "variable", name)
    _check_known(feature_dims, [*map(str, dataset.dims)], "dimension", name)

    left_out = dict.fromkeys(weights, "it holds the weights")
    candidates = []
    # Sorted, because a store lists its arrays in no fixed order.
    for variable in dict.fromkeys(asked or sorted(map(str, dataset.data_vars))):
        if variable in options.exclude:
            left_out[variable] = "it is excluded"
        elif variable in weights:
            continue
        elif dataset[variable].dtype.kind in "biuf":
            candidates.append(variable)
        elif asked:
            raise InputError(f'the variable "{variable}" of {name} is not numeric')
        else:
            left_out[variable] = "it is not numeric"
    if not candidates:
        raise InputError(f"no numeric variable of {name} is left to cluster")
    if len(candidates) == 1 and not (asked or feature_dims):
        feature_dims = _dims_of_a_lone_variable(dataset[candidates[0]], name)

    def cells_of(variable: str) -> tuple[str, ...]:
        return tuple(str(dim) for dim in dataset[variable].dims if dim not in feature_dims)

    def n_cells(dims: Iterable[str]) -> int:
        return math.prod(dataset.sizes[dim] for dim in dims)

    row_dims = max(map(cells_of, candidates), key=lambda dims: (n_cells(dims), len(dims)))
    if not row_dims or not all(dataset[variable].size for variable in candidates):
        raise InputError(f"{name} has no rows along the dimensions that are not feature_dims")
    variables = [variable for variable in candidates if set(cells_of(variable)) == set(row_dims)]
    for variable in (variable for variable in candidates if variable not in variables):
        reason = f"lies on {cells_of(variable)}, not on {row_dims}"
        dims = cells_of(variable)
        if asked or (n_cells(dims), len(dims)) == (n_cells(row_dims), len(row_dims)):
            raise InputError(
                f'the variable "{variable}" of {name} {reason}; choose variables=[...] on one '
                "grid, or name the other dimensions in feature_dims=[...]"
            )
        left_out[variable] = f"it {reason}"
    for dim in feature_dims:
        if not any(dim in dataset[variable].dims for variable in variables):
            raise InputError(f'none of the variables {_some(variables)} has the dimension "{dim}"')
    if weights and not (dataset[weights[0]].ndim and {*dataset[weights[0]].dims} <= {*row_dims}):
        raise InputError(f'the weights "{weights[0]}" must lie along some of {row_dims} only')
    if sum(dataset[variable].size for variable in variables) > MAX_FEATURES * n_cells(row_dims):
        raise InputError(f"{name} would have over {MAX_FEATURES:,} features; check feature_dims")

    names_of = {variable: _names(dataset[variable], feature_dims) for variable in variables}
    excluded = [column for column in options.exclude if column not in left_out]
    names = _choose_names(names_of, options.columns or schema.get("feature_names"), excluded, name)
    chosen = set(names)
    used = [variable for variable in variables if not chosen.isdisjoint(names_of[variable])]
    left_out |= {
        variable: "none of its features is chosen" for variable in variables if variable not in used
    }
    read = [feature for variable in used for feature in names_of[variable]]
    position = {feature: index for index, feature in enumerate(read)}
    positions = None if names == read else np.array([position[feature] for feature in names])
    row_dims = cells_of(used[0])  # their order must not hang on a variable that is not read
    return Features((*used,), row_dims, feature_dims, len(read), positions, (*names,), left_out)


def _completed(schema: Mapping[str, Any], dataset: xr.Dataset) -> Mapping[str, Any]:
    """A model of a table or a DataArray knows only its features' names, but they tell the rest."""
    names = schema.get("feature_names") or [each["column"] for each in schema.get("features", ())]
    if not names:
        return schema
    indexed = [name for name in names if name not in dataset]
    return {
        "variables": [name if name in dataset else name.partition("[")[0] for name in names],
        "feature_dims": re.findall(r"\[([^][=#]+)[=#]", "".join(indexed)),
        "feature_names": names,
        **schema,
    }


def _dims_of_a_lone_variable(variable: xr.DataArray, name: str) -> tuple[str, ...]:
    """A store of one matrix reads as that matrix. With more dimensions, the user must choose."""
    if variable.ndim > 2:
        raise InputError(
            f'"{variable.name}" in {name} has the dimensions {variable.dims}; name those that hold '
            f'the features, as in feature_dims=["{variable.dims[0]}"], or cluster its single '
            f'values with variables=["{variable.name}"]'
        )
    return tuple(map(str, variable.dims[1:]))


def _names(variable: xr.DataArray, feature_dims: Sequence[str]) -> list[str]:
    labels = [_labels(variable, dim) for dim in feature_dims if dim in variable.dims]
    if not labels:
        return [str(variable.name)]
    # No commas, which part the names in a list on the command line.
    return [f"{variable.name}[{']['.join(index)}]" for index in itertools.product(*labels)]


def _labels(variable: xr.DataArray, dim: str) -> list[str]:
    values: Any = variable[dim].values  # positions, if the dimension has no coordinate
    if values.dtype.kind == "M":
        values = np.datetime_as_string(values, unit="auto")
    elif values.dtype.kind == "f" and all(value.is_integer() for value in values.tolist()):
        values = [int(value) for value in values.tolist()]  # level 500.0 is level 500
    labels = [f"{dim}={value!s}" for value in values]
    if len(set(labels)) < len(labels):
        return [f"{dim}#{position}" for position in range(len(labels))]
    return labels


def _choose_names(
    names_of: dict[str, list[str]], columns: Sequence[str] | None, exclude: list[str], name: str
) -> list[str]:
    """A variable's name stands for all of its features."""
    every = [feature for names in names_of.values() for feature in names]
    meanings = {feature: [feature] for feature in every} | names_of

    def expand(columns: Sequence[str]) -> list[str]:
        _check_known(columns, meanings, "feature", name)
        return list(dict.fromkeys(feature for column in columns for feature in meanings[column]))

    excluded = set(expand(exclude))
    if names := [feature for feature in expand(columns or every) if feature not in excluded]:
        return names
    raise InputError(f"no feature of {name} is left to cluster")


def _check_known(wanted: Iterable[str], known: Collection[str], kind: str, name: str) -> None:
    for item in wanted:
        if item not in known:
            raise InputError(f'{name} has no {kind} "{item}"; it has {_some(known)}')


def _some(names: Collection[str]) -> str:
    return ", ".join(itertools.islice(names, 10)) + (", ..." if len(names) > 10 else "")
