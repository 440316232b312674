"""Which columns are clustered, which are carried to the labels, and which are left out."""

from __future__ import annotations

import difflib
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from daskmeans.errors import InputError
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables.features import Feature, find_levels, find_list_length
from daskmeans.io.tables.row_ids import is_id_like, is_row_id
from daskmeans.io.tables.table import Column, Table, fold, is_list


class Needs:
    """What a text reader has to store of a column, known from the column's name alone."""

    def __init__(self, options: ReadOptions) -> None:
        schema = options.schema or {}
        fitted = [each["column"] for each in schema.get("features", ())]
        encoded = [each["column"] for each in schema.get("features", ()) if "levels" in each]
        for name in schema.get("feature_names", ()):
            fitted.append(name)
            encoded += [name[: equals.start()] for equals in re.finditer("=", name)]
        named = fitted or options.columns
        self._named = _folded([*named, options.weights or ""]) if named else None
        self._text = _folded(
            [*options.keep, *options.categorical, *encoded, *schema.get("ids", ())]
        )

    def numbers(self, name: str) -> bool:
        return self._named is None or fold(name) in self._named

    def text(self, name: str) -> bool:
        return fold(name) in self._text or is_id_like(name)


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(fold, names))


@dataclass(frozen=True)
class Choice:
    features: Sequence[Feature]
    weights: Feature | None
    kept: Sequence[Column]
    ids: Sequence[str]
    left_out: Mapping[str, str]

    @property
    def schema(self) -> dict[str, Any]:
        return {"features": [each.record for each in self.features], "ids": list(self.ids)}


def choose_columns(table: Table, options: ReadOptions) -> Choice:
    finder = _Finder(table)
    excluded = finder.all(options.exclude, "exclude=", must_be_whole=False)
    kept = finder.all(options.keep, "keep=")
    weights = finder.all([options.weights] if options.weights is not None else [], "weights=")
    categorical = finder.all(options.categorical, "categorical=")
    named = finder.all(options.columns or (), "columns=")
    if options.columns is not None and not named:
        raise InputError("columns= is empty; name at least one column, or leave it out")
    for name in excluded.keys() & {*named, *categorical, *kept, *weights}:
        raise InputError(f'column "{name}" is in exclude= but another option asks for it')

    reasons = {
        **dict.fromkeys(excluded, "it is excluded"),
        **dict.fromkeys(kept, "it is kept with the labels"),
        **dict.fromkeys(weights, "it holds the weights"),
    }
    if options.schema:
        features = _fitted_features(table, options.schema, finder)
        _check_against_model(features, named, categorical, excluded)
    else:
        features = [
            _feature(table, column, encode=name in categorical)
            for name, column in (named | categorical).items()
        ]
    used = {feature.column for feature in features}

    fitted_ids = _folded((options.schema or {}).get("ids", ()))
    ids = [
        column
        for column in table.columns
        if column.name not in used
        and column.name not in excluded | weights
        and not column.absent_from
        and (fold(column.name) in fitted_ids or is_row_id(table, column))
    ]
    reasons = {column.name: "it is a row id" for column in ids} | reasons

    if not options.schema and not named:
        encoded = {feature.column: feature for feature in features}
        features = [
            encoded.get(column.name) or _feature(table, finder.whole(column))
            for column in table.columns
            if column.name in encoded or not (column.name in reasons or column.left_out)
        ]
        used = {feature.column for feature in features}
    otherwise = "the model does not use it" if options.schema else named and "it is not in columns="
    left_out = {
        column.name: reasons.get(column.name) or otherwise or str(column.left_out)
        for column in table.columns
        if column.name not in used
    }
    if not features:
        why = "; ".join(f'"{name[:60]}": {reason}' for name, reason in list(left_out.items())[:5])
        raise InputError(
            f"{table.name} has no numeric column to cluster ({why}); check sep= and skip_rows=, "
            "or encode text with categorical="
        )

    weight_feature = next((_feature(table, column) for column in weights.values()), None)
    if weight_feature and weight_feature.length is not None:
        raise InputError(f'weights= needs one number a row, but "{options.weights}" holds lists')
    carried = list((kept | {column.name: column for column in ids}).values())
    return Choice(features, weight_feature, carried, [column.name for column in ids], left_out)


class _Finder:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._exact = {column.name: column for column in table.columns}
        self._folded: dict[str, list[Column]] = {}
        for column in table.columns:
            self._folded.setdefault(fold(column.name), []).append(column)

    def has(self, name: str) -> bool:
        return fold(name) in self._folded

    def one(self, name: str, asker: str) -> Column:
        matches = [self._exact[name]] if name in self._exact else self._folded.get(fold(name), [])
        if len(matches) > 1:
            names = [column.name for column in matches]
            raise InputError(f'{asker} names "{name}", which could be any of {names}')
        if not matches:
            close = difflib.get_close_matches(name, self._exact, n=1)
            listed = ", ".join(list(self._exact)[:20]) + (", ..." if len(self._exact) > 20 else "")
            hint = f'did you mean "{close[0]}"?' if close else f"its columns are {listed}"
            raise InputError(
                f'{asker} names column "{name}", which {self._table.name} lacks; {hint}'
            )
        return matches[0]

    def all(
        self, names: Sequence[str], asker: str, must_be_whole: bool = True
    ) -> dict[str, Column]:
        found = {}
        for name in names:
            column = self.one(name, asker)
            if column.name in found:
                raise InputError(f'{asker} names column "{column.name}" twice')
            found[column.name] = self.whole(column) if must_be_whole else column
        return found

    @staticmethod
    def whole(column: Column) -> Column:
        if column.absent_from:
            raise InputError(
                f'column "{column.name}" is missing from {column.absent_from}, though other files '
                "have it; leave it out with exclude="
            )
        return column


def _feature(table: Table, column: Column, *, encode: bool = False) -> Feature:
    if encode:
        levels = find_levels(table, column)
        return Feature(column.name, column.name, column.name, column.type, levels=levels)
    if column.fault:
        raise InputError(column.fault)
    if column.numbers is None:
        raise InputError(
            f'column "{column.name}" is not numeric ({column.left_out}); leave it out, '
            "or encode it with categorical="
        )
    type_ = column.type if column.numbers == column.name else pa.float64()
    length = find_list_length(table, column) if is_list(type_) else None
    return Feature(column.name, column.name, column.numbers, type_, length=length)


def _fitted_features(table: Table, schema: Mapping[str, Any], finder: _Finder) -> list[Feature]:
    if "features" in schema:
        records = schema["features"]
    elif "feature_names" in schema:
        records = _records_from_names(schema["feature_names"], finder)
    else:
        raise InputError(f"the model was fitted on part of an array, but {table.name} is a table")
    features = []
    for record in records:
        column = finder.whole(finder.one(record["column"], "the model"))
        if "levels" in record:
            levels = tuple(record["levels"])
            feature = Feature(column.name, column.name, column.name, column.type, levels=levels)
            _warn_of_new_levels(table, column, levels)
        else:
            feature = _feature(table, column)
            if feature.length != record.get("length"):
                raise InputError(
                    f'column "{column.name}" has {feature.length or 1} values a row, '
                    f"but the model was fitted on {record.get('length', 1)}"
                )
        features.append(replace(feature, name=record["column"]))
    return features


def _records_from_names(names: Sequence[str], finder: _Finder) -> list[dict[str, Any]]:
    """Undo `Feature.names`, for a model that knows only the columns of a data frame."""
    records: dict[str, dict[str, Any]] = {}
    for name in names:
        stems = [name[: equals.start()] for equals in re.finditer("=", name)]
        stem = next(filter(finder.has, stems), None)
        element = re.fullmatch(r"(.*)\[(\d+)]", name)
        if finder.has(name) or not (stem or element):
            records[name] = {"column": name}
        elif stem:
            record = records.setdefault(stem, {"column": stem, "levels": []})
            record["levels"].append(name[len(stem) + 1 :])
        elif element:
            records[element[1]] = {"column": element[1], "length": int(element[2]) + 1}
    return list(records.values())


def _warn_of_new_levels(table: Table, column: Column, fitted: Sequence[str]) -> None:
    if new := sorted(set(find_levels(table, column)).difference(fitted)):
        warnings.warn(
            f'column "{column.name}" has levels that the model has not seen ({len(new)}, such as '
            f"{new[0]!r}); their rows are 0 for every known level",
            stacklevel=2,
        )


def _check_against_model(
    features: Sequence[Feature],
    named: Mapping[str, Column],
    categorical: Mapping[str, Column],
    excluded: Mapping[str, Column],
) -> None:
    """The options of the fit may be repeated, but they cannot change the model's features."""
    used = {feature.column for feature in features}
    encoded = {feature.column for feature in features if feature.levels is not None}
    conflicts = {
        "columns=": (used - encoded) ^ (named.keys() - encoded) if named else set(),
        "categorical=": categorical.keys() - encoded,
        "exclude=": used & excluded.keys(),
    }
    for option, names in conflicts.items():
        if names:
            raise InputError(
                f'{option} differs from the model\'s features in column "{min(names)}"; '
                "leave it out, since the model chooses the columns"
            )
