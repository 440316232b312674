"""What a model remembers of its input, so that it finds the same features in other data."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from daskmeans.errors import InputError


class Field(NamedTuple):
    """A table's column as features: a number, a list of `length`, or a 0 or 1 for each level."""

    column: str
    length: int | None = None
    levels: tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        return self.length or len(self.levels or [0])

    @property
    def names(self) -> list[str]:
        if self.levels is not None:
            return [f"{self.column}={level}" for level in self.levels]
        if self.length is not None:
            return [f"{self.column}[{index}]" for index in range(self.length)]
        return [self.column]


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...] | None = None  # of the features; None for a plain matrix
    # Of a table:
    fields: tuple[Field, ...] = ()
    ids: tuple[str, ...] = ()
    # Of a grid, or of a store with several matrices:
    variables: tuple[str, ...] = ()
    feature_dims: tuple[str, ...] = ()
    # Of a matrix of which only some columns are features:
    width: int | None = None
    positions: tuple[int, ...] | None = None

    weights: str | None = None  # the column or variable that held them
    sparse: bool = False

    def columns(self, n_features: int) -> list[tuple[Field, range]]:
        """Each column with the positions of its features. A matrix's columns go by number."""
        names = self.names or self.positions or range(n_features)
        fields = self.fields or [Field(str(name)) for name in names]
        ends = list(accumulate((each.width for each in fields), initial=0))
        return list(zip(fields, map(range, ends, ends[1:]), strict=True))

    def features_of(self, names: Iterable[str], n_features: int, option: str) -> list[list[int]]:
        """For each name, the positions of the features that its column or variable gives."""
        columns, found = self.columns(n_features), []
        for name in names:
            stems = (fold(f"{name}="), fold(f"{name}["))  # of `open_data`'s encoded columns
            matches = (
                [at for each, at in columns if each.column == name]
                or [at for each, at in columns if fold(each.column) == fold(name)]
                or [at for each, at in columns if fold(each.column).startswith(stems)]
            )
            if not matches:
                known = ", ".join(each.column for each, _ in columns[:20])
                raise InputError(f'{option}= names "{name}", but the features are {known}')
            found.append([position for at in matches for position in at])
        return found

    def to_record(self) -> dict[str, Any]:
        """JSON, without the names, which a model file holds once."""
        features = [
            {key: value for key, value in each._asdict().items() if value is not None}
            for each in self.fields
        ]
        record = {**vars(self), "features": features}
        return {key: v for key, v in record.items() if v and key not in ("names", "fields")}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], names: Sequence[str] | None) -> Schema:
        def frozen(value: Any) -> Any:
            return tuple(value) if isinstance(value, list) else value

        fields = tuple(
            Field(**{key: frozen(value) for key, value in each.items()})
            for each in record.get("features", ())
        )
        rest = {key: frozen(v) for key, v in record.items() if key in cls.__annotations__}
        return cls(None if names is None else tuple(names), fields, **rest)


def fold(name: str) -> str:
    """The name without the differences that people do not mean: case, spacing, Unicode form."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def are_numbered(names: Sequence[str]) -> bool:
    """Whether these are 0, 1, 2, ...: what pandas calls the columns of an array."""
    return all(name == str(position) for position, name in enumerate(names))


def go_by_position(names: Sequence[str], others: Sequence[str]) -> bool:
    """Whether one side's names are mere positions, which mean nothing to the other."""
    pairs = (names, others), (others, names)
    return any(are_numbered(a) and not any(map(str.isdecimal, b)) for a, b in pairs)
