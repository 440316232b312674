"""What every reader gives: a data set as parts that can be read anywhere, in any order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ReadOptions:
    """The reading options of `open_data` and of the command line."""

    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    keep: Sequence[str] = ()
    weights: str | None = None
    categorical: Sequence[str] = ()
    variables: Sequence[str] | None = None
    feature_dims: Sequence[str] = ()
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    no_header: bool = False
    skip_rows: int | None = None
    na_values: Sequence[str] = ()
    sheet: str | None = None
    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # `Source.schema` of the data that a model was fitted on: read the same features, by name.
    schema: Mapping[str, Any] | None = None


class Batch(NamedTuple):
    """The rows of one part. Missing values are NaN."""

    rows: Any  # 2-d, a NumPy array or a SciPy CSR matrix
    weights: np.ndarray | None = None
    kept: pa.Table | None = None


class Part(Protocol):
    """A small, picklable recipe for some tens of MB of consecutive rows."""

    @property
    def n_rows(self) -> int: ...

    def read(self, *, with_kept: bool = False) -> Batch: ...


@dataclass(frozen=True)
class Grid:
    """Where the rows of an N-d store lie: in C order over `dims`."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: Mapping[str, Any]  # xarray coordinates that lie along `dims`


@dataclass(frozen=True)
class Source:
    name: str  # for messages; never holds credentials
    parts: Sequence[Part]
    n_features: int
    dtype: np.dtype
    columns: tuple[str, ...] | None = None  # the features' names; None for a plain array
    kept: tuple[str, ...] = ()  # columns that are carried to the labels
    left_out: Mapping[str, str] = field(default_factory=dict)  # column -> why it is no feature
    schema: Mapping[str, Any] = field(default_factory=dict)  # JSON; stored in the model file
    sparse_nbytes: int | None = None  # the size in memory, if the rows are sparse
    grid: Grid | None = None
    parsed: bool = False  # the parts read a binary copy of text, which is cheap to read again

    @property
    def n_rows(self) -> int:
        return sum(part.n_rows for part in self.parts)
