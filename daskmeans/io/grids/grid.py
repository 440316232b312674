"""Where the rows of a grid lie, and the way from values on the grid to rows and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from daskmeans.errors import InputError


@dataclass(frozen=True)
class Grid:
    """The rows are the cells, in C order over `dims`."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: xr.Coordinates  # those that lie along `dims`
    attrs: Mapping[str, str]  # of a map: the name of its reference system
    # Each variable on its feature dimensions alone, holding each feature's position, or -1.
    features: xr.Dataset

    @property
    def cells(self) -> xr.DataArray:
        return xr.DataArray(np.broadcast_to(0, self.shape), self.coords, self.dims)

    def for_rows(self, values: Any) -> Any:
        """Values on the grid, such as weights or labels, in the order of the rows."""
        if isinstance(values, xr.DataArray):
            return as_rows(spread_over(self.cells, values), len(self.dims))[:, 0]
        return values.reshape(-1) if getattr(values, "shape", None) == self.shape else values

    def for_features(self, values: Any) -> np.ndarray | None:
        """Values on the feature dimensions, in the features' order. None for any others."""
        if not isinstance(values, xr.DataArray) or not values.ndim:
            return None
        if not all({*values.dims} <= {*each.dims} for each in self.features.values()):
            return None
        positions, spread = [], []
        for each in self.features.values():
            positions.append(each.to_numpy().ravel())
            spread.append(np.ravel(spread_over(each, values).to_numpy()))
        order = np.argsort(at := np.concatenate(positions))
        return np.concatenate(spread).astype(np.float64)[order[at[order] >= 0]]

    def as_map(self, values: Any, names: str | Sequence[str], dim: str = "cluster") -> xr.DataArray:
        """A value for each row, or one along `dim` for each of several `names`, on the grid."""
        values = values.reshape(*self.shape, *values.shape[1:])
        if isinstance(names, str):
            return xr.DataArray(values, self.coords, self.dims, names, self.attrs)
        return xr.DataArray(values, self.coords, (*self.dims, dim), attrs=self.attrs)

    def beside_labels(self, centers: np.ndarray) -> xr.Dataset:
        """The coordinates of a label map and, along any feature dimensions, maps of the centres."""
        padded = np.column_stack([centers, np.full(len(centers), np.nan)])
        maps = {
            f"center_{name}": (("center", *at.dims), padded[:, at.to_numpy()], self.attrs)
            for name, at in self.features.items()
            if at.ndim
        }
        coords: dict[Any, Any] = dict(self.features.coords.variables) if maps else {}
        coords.update(self.coords.variables)
        # The input's chunks and codecs may belong to another Zarr format.
        plain = {
            name: coord.astype(object) if coord.dtype.kind == "U" else coord.drop_encoding()
            for name, coord in coords.items()
        }
        return xr.Dataset(maps, plain)


def spread_over(target: xr.DataArray, values: xr.DataArray) -> xr.Variable:
    """`values` on all of the target's dimensions, matched by coordinate where both have one."""
    name = f'the values "{values.name}"' if values.name else "the weights or labels"
    for dim in values.dims:
        if dim not in target.dims:
            raise InputError(f'{name} lie along "{dim}", but the rows lie along {target.dims}')
        wanted, given = target.indexes.get(dim), values.indexes.get(dim)
        if wanted is not None and given is not None and not wanted.equals(given):
            if not given.is_unique or (found := given.get_indexer(wanted)).min() < 0:
                raise InputError(f'{name} do not have each value of "{dim}" of the grid just once')
            values = values.isel({dim: found})
        elif values.sizes[dim] != target.sizes[dim]:
            raise InputError(
                f'{name} have {values.sizes[dim]:,} steps of "{dim}", '
                f"but the grid has {target.sizes[dim]:,}"
            )
    return values.variable.set_dims(dict(target.sizes)).transpose(*target.dims)


def as_rows(variable: xr.Variable, n_row_dims: int) -> Any:
    """A row for each index of the first dimensions. A Dask array stays one."""
    values = variable.data
    if variable.chunks is not None:  # chunks that are runs of cells can be reshaped one by one
        values = values.rechunk({0: "auto", **dict.fromkeys(range(1, variable.ndim), -1)})
    return values.reshape(-1, int(np.prod(variable.shape[n_row_dims:])))
