"""Which variables and dimensions of a grid are features, and what those are called."""

from __future__ import annotations

import itertools
import math
import re
import warnings
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from daskmeans.errors import InputError
from daskmeans.io.grids.grid import Grid, as_rows
from daskmeans.io.schema import Schema
from daskmeans.io.source import ReadOptions

MAX_FEATURES = 1_000_000
PLAIN = "the array"  # the name of a variable whose features are called by their coordinate alone


@dataclass(frozen=True)
class Features:
    name: str  # of the input
    variables: tuple[str, ...]
    row_dims: tuple[str, ...]
    feature_dims: tuple[str, ...]
    n_read: int  # how many features the variables hold
    positions: np.ndarray | None  # of the chosen among those; None for all, in order
    names: tuple[str, ...]
    left_out: dict[str, str]
    row_weights: str | None
    feature_weights: str | None
    fitted: bool  # whether a model chose them

    def rows_of(self, variables: Sequence[xr.Variable]) -> Any:
        """The rows of the cells that these parts of `self.variables` cover."""
        order = (*self.row_dims, *self.feature_dims)
        ordered = (each.transpose(*order, missing_dims="ignore") for each in variables)
        columns = [as_rows(each, len(self.row_dims)) for each in ordered]
        rows = columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
        return rows if self.positions is None else np.take(rows, self.positions, axis=1)

    def without_blanks(self, parts: Iterable[np.ndarray]) -> Features:
        """Less the features that are missing in every row, as land is in a map of the sea."""
        if self.fitted or not self.feature_dims:
            return self
        blank = np.ones(len(self.names), bool)
        for rows in parts:
            blank &= (rows[:1] != rows[:1]).all(axis=0)
            blank[blank] = (rows[:, blank] != rows[:, blank]).all(axis=0)
            if not blank.any():
                return self
        if blank.all():
            raise InputError(f"{self.name} has only missing values")
        first = self.names[blank.argmax()]
        warnings.warn(
            f"left out {blank.sum():,} of the {len(blank):,} features of {self.name}, which are "
            f'missing in every row (the first is "{first}")',
            stacklevel=2,
        )
        names = tuple(itertools.compress(self.names, ~blank))
        return replace(self, positions=self._chosen[~blank], names=names)

    def describe(self, dataset: xr.Dataset) -> dict[str, Any]:
        """The fields of a `Source`."""
        first = dataset[self.variables[0]]
        system = str({**first.encoding, **first.attrs}.get("grid_mapping"))
        dataset = dataset.set_coords(system) if system in dataset else dataset
        coords = _coords_along(dataset, self.row_dims)
        shape = tuple(dataset.sizes[dim] for dim in self.row_dims)
        attrs = {"grid_mapping": system} if system in coords else {}
        grid = Grid(self.row_dims, shape, coords, attrs, self._positions_on(dataset))
        weights = self.feature_weights
        return {
            "name": self.name,
            "n_features": len(self.names),
            "schema": Schema(self.names, variables=self.variables, feature_dims=self.feature_dims),
            "left_out": self.left_out,
            "grid": grid,
            "feature_weights": grid.for_features(dataset[weights]) if weights else None,
        }

    @property
    def _chosen(self) -> np.ndarray:
        return np.arange(self.n_read) if self.positions is None else self.positions

    def _positions_on(self, dataset: xr.Dataset) -> xr.Dataset:
        positions, maps = np.full(self.n_read, -1), {}
        positions[self._chosen] = np.arange(len(self.names))
        for name in self.variables:
            sizes = {
                dim: dataset.sizes[dim] for dim in self.feature_dims if dim in dataset[name].dims
            }
            own, positions = np.split(positions, [math.prod(sizes.values())])
            maps[name] = tuple(sizes), own.reshape(*[tuple(sizes.values())])
        return xr.Dataset(maps, _coords_along(dataset, self.feature_dims))


def _coords_along(dataset: xr.Dataset, dims: Sequence[str]) -> xr.Coordinates:
    outside = [name for name, coord in dataset.coords.items() if {*coord.dims} - {*dims}]
    return dataset.coords.to_dataset().drop_vars(outside).coords


def choose_features(dataset: xr.Dataset, options: ReadOptions, name: str) -> Features:
    schema = options.schema or Schema()
    schema = schema if options.variables else completed(schema, dataset)
    asked = options.variables or schema.variables
    feature_dims = tuple(dict.fromkeys(options.feature_dims or schema.feature_dims))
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
    weight_dims = {*dataset[weights[0]].dims} if weights else set()
    on_rows = bool(weight_dims) and weight_dims <= {*row_dims}
    on_features = all(weight_dims <= {*dataset[v].dims} - {*row_dims} for v in variables)
    if weights and not (on_rows or (weight_dims and on_features)):
        raise InputError(
            f'the weights "{weights[0]}" must lie along some of {row_dims}, '
            "or along feature_dims that every variable has"
        )
    if sum(dataset[variable].size for variable in variables) > MAX_FEATURES * n_cells(row_dims):
        raise InputError(f"{name} would have over {MAX_FEATURES:,} features; check feature_dims")

    names_of = {variable: _names(dataset[variable], feature_dims) for variable in variables}
    excluded = [column for column in options.exclude if column not in left_out]
    names = _choose_names(names_of, options.columns or schema.names, excluded, name)
    chosen = set(names)
    used = [variable for variable in variables if not chosen.isdisjoint(names_of[variable])]
    left_out |= {
        variable: "none of its features is chosen" for variable in variables if variable not in used
    }
    read = [feature for variable in used for feature in names_of[variable]]
    position = {feature: index for index, feature in enumerate(read)}
    positions = None if names == read else np.array([position[feature] for feature in names])
    row_dims = cells_of(used[0])  # their order must not hang on a variable that is not read
    return Features(
        name,
        tuple(used),
        row_dims,
        feature_dims,
        len(read),
        positions,
        tuple(names),
        left_out,
        row_weights=options.weights if on_rows else None,
        feature_weights=None if on_rows else options.weights,
        fitted=schema.names is not None,
    )


def completed(schema: Schema, variables: Container[Any]) -> Schema:
    """A model of a table, or of what `open_data` returns, knows only its features' names."""
    if not schema.names or schema.variables:
        return schema
    stems = (name if name in variables else name.partition("[")[0] for name in schema.names)
    indexed = "".join(name for name in schema.names if name not in variables)
    dims = re.findall(r"\[([^][=#]+)[=#]", indexed)
    return replace(schema, variables=(*dict.fromkeys(stems),), feature_dims=(*dict.fromkeys(dims),))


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
    if variable.name == PLAIN:
        return _plain_names(variable[feature_dims[0]].to_numpy().tolist())
    labels = [_labels(variable, dim) for dim in feature_dims if dim in variable.dims]
    if not labels:
        return [str(variable.name)]
    # No commas, which part the names in a list on the command line.
    return [f"{variable.name}[{']['.join(index)}]" for index in itertools.product(*labels)]


def _plain_names(values: list[Any]) -> list[str]:
    if len(set(values)) < len(values):
        raise InputError(f'two features are named "{max(values, key=values.count)}"; rename one')
    return list(map(str, values))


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
