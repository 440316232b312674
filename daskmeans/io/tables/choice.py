"""Which columns are clustered, which are carried to the labels, and which are left out."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from daskmeans.errors import InputError
from daskmeans.io.schema import Field, Schema, are_numbered, fold, go_by_position
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables import row_ids
from daskmeans.io.tables.conditions import column_in
from daskmeans.io.tables.features import Feature, find_levels, find_list_length
from daskmeans.io.tables.notation import VECTORS_AS_TEXT, is_vector
from daskmeans.io.tables.part import Recipe
from daskmeans.io.tables.table import Column, Table, is_list, is_text


class Needs:
    """What a reader has to store of a column, known from the column's name alone."""

    def __init__(self, options: ReadOptions) -> None:
        schema, tested = options.schema or Schema(), list(map(column_in, options.where))
        fields = schema.fields or list(map(Field, schema.names or ()))
        fitted = [name for each in fields for name in (each.column, *each.names)]
        encoded = [each.column for each in fields if each.levels is not None]
        encoded += [stem for each in fields for stem in _stems(each.column)]
        named = options.columns if are_numbered(schema.names or ()) else fitted
        self._named = _folded([*named, *tested, options.weights or ""]) if named else None
        self._text = _folded([*options.keep, *options.categorical, *tested, *encoded, *schema.ids])

    def numbers(self, name: str) -> bool:
        return self._named is None or fold(name) in self._named

    def text(self, name: str) -> bool:
        return fold(name) in self._text or row_ids.may_be_id(name)


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(fold, names))


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    asked_for: Sequence[str]
    ids: Sequence[str]
    left_out: Mapping[str, str]
    guessed: Sequence[str]

    def describe(self, table: Table) -> dict[str, Any]:
        """The fields of a `Source`."""
        fields = tuple(feature.field for feature in self.recipe.features)
        names = tuple(name for field in fields for name in field.names)
        return {
            "name": table.name,
            "n_features": len(names),
            "dtype": self.recipe.dtype,
            "schema": Schema(names, fields, tuple(self.ids)),
            "kept": tuple(self.recipe.kept.names),
            "asked_for": tuple(self.asked_for),
            "left_out": self.left_out,
            "guessed": tuple(self.guessed),
        }


def choose_columns(table: Table, options: ReadOptions) -> Choice:
    excluded = _all(table, options.exclude, "exclude=", must_be_usable=False)
    kept = _all(table, options.keep, "keep=")
    weights = _all(table, [options.weights] if options.weights is not None else [], "weights=")
    categorical = _all(table, _not_yet_encoded(table, options), "categorical=")
    named = _all(table, options.columns or (), "columns=")
    if options.columns is not None and not named:
        raise InputError("columns= is empty; name at least one column, or leave it out")
    for name in excluded.keys() & {*named, *categorical, *kept, *weights}:
        raise InputError(f'column "{name}" is in exclude= but another option asks for it')

    fitted = _by_name(table, options.schema)
    if fitted:
        features = _fitted_features(table, fitted, options.learns_levels)
        _check_against_model(features, named, categorical, excluded)
    elif options.as_given:
        features = [
            _feature(table, c, encode=True)
            if c.name in categorical
            else _feature(table, _numeric(table, c))
            for c in table.columns
            if c.name in categorical or not _warned_of_key(table, c)
        ]
    else:
        asked = (named | categorical).items()
        features = [_feature(table, column, encode=name in categorical) for name, column in asked]
    reasons = {
        **dict.fromkeys(excluded, "it is excluded"),
        **dict.fromkeys(kept, "it is kept with the labels"),
        **dict.fromkeys(weights, "it holds the weights"),
    }
    used, fitted_ids = {each.column for each in features}, _folded(fitted.ids if fitted else ())
    others = [c for c in table.columns if c.name not in used and c.name not in reasons]
    ids = {
        column.name: column
        for column in ([] if options.as_given else [*kept.values(), *others])
        if column.name not in used
        and not column.unusable
        and (fold(column.name) in fitted_ids or row_ids.is_row_id(table, column))
    }
    guesses = dict.fromkeys(ids.keys() - kept.keys(), "it is a row id")
    otherwise = "it is a row id" if options.as_given else "it is not in columns=" if named else ""
    otherwise = "the model does not use it" if fitted else otherwise
    if not otherwise:
        guesses = _guesses(table, others) | guesses
        _warn_of_measurements_named_as_ids(table, others)
        given = {each.column: each for each in features}
        rest = {c.name for c in others if c.name not in guesses and not c.left_out}
        features = [
            given.get(column.name) or _feature(table, _usable(column))
            for column in table.columns
            if column.name in given or column.name in rest
        ]
        used = {each.column for each in features}
    left_out = {
        c.name: reasons.get(c.name) or guesses.get(c.name) or otherwise or str(c.left_out)
        for c in table.columns
        if c.name not in used
    }
    if not features:
        why = "; ".join(f'"{name[:60]}": {reason}' for name, reason in list(left_out.items())[:5])
        raise InputError(
            f"{table.name} has no numeric column to cluster ({why}); name some with columns=, "
            "check sep= and skip_rows=, or encode text with categorical="
        )

    weight = next((_feature(table, column) for column in weights.values()), None)
    if weight and weight.field.length is not None:
        raise InputError(f'weights= needs one number a row, but "{options.weights}" holds lists')
    carried = pa.schema([(column.name, column.type) for column in (kept | ids).values()])
    recipe = Recipe(features, weight, carried, table.missing_words, options.na_values)
    numeric = [c.name for c in others if c.name in guesses and (c.guessed or not c.left_out)]
    return Choice(recipe, list(kept), list(ids), left_out, [] if otherwise else numeric)


def is_encoded(table: Table, name: str) -> bool:
    """Whether the table has this column only as the indicators that `open_data` made of it."""
    return not table.has(name) and any(c.name.startswith(f"{name}=") for c in table.columns)


def _not_yet_encoded(table: Table, options: ReadOptions) -> list[str]:
    """An estimator's `categorical` also holds for a table that `open_data` has encoded."""
    return [n for n in options.categorical if not (options.as_given and is_encoded(table, n))]


def _guesses(table: Table, columns: Sequence[Column]) -> dict[str, str]:
    """Why each of those columns is left out that holds numbers, but probably measures nothing."""
    guesses = {c.name: str(c.left_out) for c in columns if c.guessed}
    for column in columns:
        if row_ids.is_saved_index(column):
            guesses[column.name] = "it is the index"
        elif row_ids.is_named_as_id(column.name) and not is_list(column.type):
            guesses[column.name] = "it is a row id"
    plain = [c for c in columns if not (c.left_out or c.fault or c.unusable or c.name in guesses)]
    return guesses | {c.name: "it counts the rows" for c in row_ids.counters(table, plain)}


def _all(
    table: Table, names: Sequence[str], asker: str, must_be_usable: bool = True
) -> dict[str, Column]:
    found = {}
    for name in names:
        column = table.find(name, asker)
        if column.name in found:
            raise InputError(f'{asker} names column "{column.name}" twice')
        found[column.name] = _usable(column) if must_be_usable else column
    return found


def _usable(column: Column) -> Column:
    if column.unusable:
        raise InputError(column.unusable)
    return column


def _warn_of_measurements_named_as_ids(table: Table, columns: Sequence[Column]) -> None:
    for column in columns:
        is_number = not (column.left_out or column.fault or column.unusable or is_list(column.type))
        if (
            is_number
            and row_ids.is_named_as_id(column.name)
            and row_ids.holds_fractions(table, column)
        ):
            warnings.warn(
                f'column "{column.name}" is named like an id and so is no feature, but it holds '
                "fractions; name it in columns= to cluster it, or in exclude= to leave it out",
                stacklevel=2,
            )


def _warned_of_key(table: Table, column: Column) -> bool:
    if len(table.columns) == 1 or not row_ids.is_key(table, column):
        return False
    warnings.warn(
        f'column "{column.name}" is not a feature, because it is a row id; make it the index to '
        "confirm that, or rename it to cluster it",
        stacklevel=2,
    )
    return True


def _numeric(table: Table, column: Column) -> Column:
    if not column.numbers or is_text(column.type) or pa.types.is_dictionary(column.type):
        first = next(table.values(column.name), [None])[0] if is_text(column.type) else None
        reason = VECTORS_AS_TEXT if is_vector(str(first)) else column.left_out
        raise InputError(
            f'column "{column.name}" is not numeric ({reason}); leave it out, or encode it '
            "with categorical="
        )
    return column


def _feature(table: Table, column: Column, *, encode: bool = False) -> Feature:
    name = column.name
    if encode:
        return Feature(Field(name, levels=find_levels(table, column)), name, name, column.type)
    if column.fault:
        raise InputError(column.fault)
    if column.numbers is None:
        raise InputError(
            f'column "{name}" is not numeric ({column.left_out}); leave it out, '
            "or encode it with categorical="
        )
    type_ = column.type if column.numbers == name else pa.float64()
    length = find_list_length(table, column) if is_list(type_) else None
    return Feature(Field(name, length), name, column.numbers, type_)


def _by_name(table: Table, schema: Schema | None) -> Schema | None:
    """The model's schema, unless one side has no names, so that columns count by position."""
    if schema is None or schema.names is None:
        if schema and schema.positions and schema.positions != tuple(range(schema.width or 0)):
            raise InputError(
                f"the model was fitted on part of an array, but {table.name} is a table"
            )
        return None
    return None if go_by_position(schema.names, [c.name for c in table.columns]) else schema


def _fitted_features(table: Table, schema: Schema, learns_levels: bool) -> list[Feature]:
    features = []
    for field in _fields_in(table, schema):
        column = _usable(table.find(field.column, "the model"))
        if field.levels is not None:
            found = find_levels(table, column) if learns_levels else ()
            field = field._replace(levels=tuple(dict.fromkeys([*field.levels, *found])))
            feature = Feature(field, column.name, column.name, column.type)
        else:
            feature = _feature(table, column)
            if feature.field.length != field.length:
                raise InputError(
                    f'column "{column.name}" has {feature.field.length or 1} values a row, '
                    f"but the model was fitted on {field.length or 1}"
                )
        features.append(feature if feature.field == field else replace(feature, field=field))
    if len({feature.column for feature in features}) < len(features):
        raise InputError(f"{table.name} has only one column for two of the model's features")
    return features


def _fields_in(table: Table, schema: Schema) -> list[Field]:
    """The model's fields, as this table has them: raw, or encoded as `open_data` returns them.

    A model that was fitted on such an encoded frame knows nothing but its columns' names.
    """
    fields: dict[str, Field] = {}
    for field in schema.fields or map(Field, schema.names or ()):
        name = field.column
        stem = None if table.has(name) else next(filter(table.has, _stems(name)), None)
        if stem is None:
            encoded = not table.has(name) and table.has(field.names[0])
            fields |= {each: Field(each) for each in field.names} if encoded else {name: field}
        elif name[len(stem)] == "=":
            known = fields.get(stem, Field(stem)).levels or ()
            fields[stem] = Field(stem, levels=(*known, name[len(stem) + 1 :]))
        else:
            fields[stem] = Field(stem, (fields.get(stem, Field(stem)).length or 0) + 1)
    if tuple(name for field in fields.values() for name in field.names) != schema.names:
        raise InputError(f"{table.name} lacks the encoded columns that the model was fitted on")
    return list(fields.values())


def _stems(name: str) -> list[str]:
    """The columns that could have given a feature this name."""
    return [name[: match.start()] for match in re.finditer(r"=|\[\d+]$", name)]


def _check_against_model(
    features: Sequence[Feature],
    named: Mapping[str, Column],
    categorical: Mapping[str, Column],
    excluded: Mapping[str, Column],
) -> None:
    """The options of the fit may be repeated, but they cannot change the model's features."""
    used = {feature.column for feature in features}
    encoded = {feature.column for feature in features if feature.field.levels is not None}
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
