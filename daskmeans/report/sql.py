"""A model as one query in standard SQL."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from daskmeans.errors import InputError

if TYPE_CHECKING:
    from daskmeans.io.schema import Field
    from daskmeans.models.model import Model

MOST_FEATURES, MOST_VALUES = 1000, 100_000  # SQLite takes 2,000 columns
# Times, and numbers with an exponent: each database spells these in its own way.
_UNPORTABLE_LEVEL = re.compile(
    r"(\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d.*|-?[\d.]+e[-+]\d+|.*\0.*", re.DOTALL
)
_BLANKS = " \t\n\r\N{NO-BREAK SPACE}"
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def to_sql(model: Model, table: str) -> str:
    """Each step of the preparation is a subquery, whose features are called x0, x1 and so on."""
    fields, steps = _fields(model), model.preparation
    if not isinstance(table, str) or not all(table.split(".")):
        raise InputError(f"table must be a name such as customers or shop.customers, got {table!r}")
    values = [value for field in fields for value in _features(field)]
    xs = [f"x{f}" for f in range(len(values))]
    query = _select(values, xs)

    prepared = []
    for f, x in enumerate(xs):
        x = f"COALESCE({x}, {_number(steps.means[f])})" if steps.missing == "mean" else x
        x = f"SIGN({x}) * LN(1 + ABS({x}))" if f in steps.logged else x
        if steps.shift is not None and steps.scale is not None:
            x = f"({x} - {_number(steps.shift[f])}) / {_number(steps.scale[f])}"
        prepared.append(x)
    joined = " AND " if steps.missing == "mean" else " OR "
    skipped = _nested(joined, [f"{x} IS NULL" for x in xs])
    outcome = "NULL" if steps.missing == "raise" else "-1"
    state = f"CASE WHEN {skipped} THEN {outcome} ELSE 0 END"
    query = _select([*prepared, state], [*xs, "skip"], query, "raw")
    if steps.unit:
        length = f"NULLIF(SQRT({_nested(' + ', [f'{x} * {x}' for x in xs])}), 0)"
        query = _select([*xs, "skip", length], [*xs, "skip", "norm"], query, "scaled")
        query = _select([*(f"{x} / norm" for x in xs), "skip"], [*xs, "skip"], query, "measured")

    cost = _cost(model, [f"{x} - c{f}" for f, x in enumerate(xs)])
    # The cap is the cost of a training row, which must not fall out by rounding.
    trimmed = f" OR cost > {_number(model.cap * (1 + 1e-12))}" if model.cap < math.inf else ""
    prices = (
        model.metric.costs(model.pricing.prices) if model.pricing else [0.0] * len(model.points)
    )
    centers = ",\n".join(
        f"    ({c}, {', '.join(map(_number, [prices[c], *point]))})"
        for c, point in enumerate(model.points)
    )
    name = ".".join(map(_quoted, table.split(".")))
    return f"""SELECT *, (
  WITH centers (id, price, {", ".join(f"c{f}" for f in range(len(xs)))}) AS (VALUES
{centers}
  )
  SELECT CASE WHEN skip IS NULL THEN NULL
    WHEN cost IS NULL OR skip = -1{trimmed} THEN -1 ELSE id END
  FROM (
    SELECT id, skip, {cost} + price AS cost
    FROM centers CROSS JOIN (
{query}
    ) AS prepared
    -- This is an error if the table has a column "cluster", which would hide the labels.
    WHERE NOT EXISTS (SELECT cluster FROM {name}, (SELECT 0 AS cluster) AS labels WHERE 1 = 0)
  ) AS costs
  ORDER BY cost, id LIMIT 1
) AS cluster
FROM {name} AS source"""


def _fields(model: Model) -> list[Field]:
    k, n_features = model.points.shape
    fields = [field for field, _ in model.schema.columns(n_features)]
    levels = [level for field in fields for level in field.levels or ()]
    for refused, what in (
        (callable(model.settings.metric), "a distance function"),
        (model.columns is None, "features that have no names; fit on a table"),
        (bool(model.schema.variables), "the variables of a grid or a store"),
        (any(field.length for field in fields), "a column of lists"),
        (n_features > MOST_FEATURES, f"more than {MOST_FEATURES:,} features"),
        (k * n_features > MOST_VALUES, f"more than {MOST_VALUES:,} values in the centres"),
        (any(map(_UNPORTABLE_LEVEL.fullmatch, levels)), "levels that are times or have exponents"),
    ):
        if refused:
            raise InputError(f"to_sql cannot express {what}")
    return fields


def _features(field: Field) -> list[str]:
    column = f"source.{_quoted(field.column)}"
    if field.levels is None:
        number = f"CAST({column} AS DOUBLE PRECISION)"
        # SQLite casts any text to a number, but then the two are not equal. Nor are huge integers.
        is_number = f"ABS({number}) <= 1e300 AND ({column} = {number} OR ABS({number}) > 9e15)"
        return [f"CASE WHEN {is_number} THEN {number} END"]  # NaN is missing too
    text, absent = f"TRIM(CAST({column} AS VARCHAR), '{_BLANKS}')", f"{column} IS NULL"
    if all(map(_NUMBER.fullmatch, field.levels)):
        absent += f" OR LOWER({text}) = 'nan'"
    are_truths = {*field.levels} <= {"true", "false"}

    def test(level: str) -> str:
        spellings = [level, unicodedata.normalize("NFD", level)]
        spellings += [f"{level}.0"] * level.lstrip("-").isdigit()
        spellings += [str(int(level == "true"))] * are_truths  # SQLite has only 0 and 1
        listed = ", ".join(_quoted(each, "'") for each in dict.fromkeys(spellings))
        return f"{f'LOWER({text})' if level in ('true', 'false') else text} IN ({listed})"

    return [
        f"CASE WHEN {absent} THEN NULL WHEN {test(level)} THEN 1e0 ELSE 0e0 END"
        for level in field.levels
    ]


def _cost(model: Model, differences: Sequence[str]) -> str:
    geometry = model.metric.geometry
    if geometry == "manhattan":
        return _nested(" + ", [f"ABS({each})" for each in differences])
    squares = _nested(" + ", [f"({each}) * ({each})" for each in differences])
    if geometry == "unit":
        return f"({squares}) / 2"
    return f"SQRT({squares})" if model.settings.algorithm == "kmedoids" else squares


def _select(values: Sequence[str], names: Sequence[str], inner: str = "", alias: str = "") -> str:
    items = (v if v == name else f"{v} AS {name}" for v, name in zip(values, names, strict=True))
    source = f"\nFROM (\n{inner}\n) AS {alias}" if inner else ""
    return "SELECT\n  " + ",\n  ".join(items) + source


def _nested(operator: str, terms: Sequence[str]) -> str:
    """In brackets of a few terms each, because databases limit the depth of an expression."""
    while len(terms) > 32:
        terms = [f"({operator.join(terms[i : i + 32])})" for i in range(0, len(terms), 32)]
    return operator.join(terms)


def _number(value: float) -> str:
    """With an exponent, which makes it a double and not a decimal."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text[0] == "-" else text


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, 2 * mark) + mark
