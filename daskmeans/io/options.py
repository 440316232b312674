"""Which reading options apply to which kind of input."""

from __future__ import annotations

from dataclasses import fields, replace

from daskmeans.errors import InputError
from daskmeans.io.source import ReadOptions

_LISTS = (
    *("columns", "exclude", "keep", "categorical", "where"),
    *("variables", "feature_dims", "na_values"),
)
_FOR_ALL = {
    "columns",
    "exclude",
    "weights",
    "na_values",
    "storage_options",
    "schema",
    "as_given",
    "learns_levels",
}
_FOR_TABLES = {"keep", "categorical", "where"}
_FOR_CELLS = _FOR_TABLES | {"decimal", "no_header", "skip_rows"}
_OWN = {
    "table": _FOR_TABLES,
    "Parquet": _FOR_TABLES,
    "Excel": _FOR_CELLS | {"sheet"},
    "text": _FOR_CELLS | {"sep", "encoding"},
    "array": set(),
    "group": {"variables"},
    "grid": {"variables", "feature_dims"},
}
_DEFAULTS = {option.name: option.default for option in fields(ReadOptions)}


def with_lists(options: ReadOptions) -> ReadOptions:
    """`keep="id"` means one name, not two letters."""
    for name in _LISTS:
        if (value := getattr(options, name)) is not None:
            values = [value] if isinstance(value, str | int | float) else value
            options = replace(options, **{name: tuple(map(str, values))})  # type: ignore[arg-type]
    return options


def refuse_other_options(options: ReadOptions, kind: str, name: str) -> None:
    for option in _DEFAULTS.keys() - _FOR_ALL - _OWN[kind]:
        if getattr(options, option) != _DEFAULTS[option]:
            raise InputError(f"{option}= does not apply to {kind} input ({name})")
