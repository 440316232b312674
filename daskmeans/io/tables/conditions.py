"""`where=`: conditions such as "date >= 2013-10-03". A missing value meets none."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.errors import InputError
from daskmeans.io.tables.notation import Notation
from daskmeans.io.tables.table import Column, Table, decoded, is_text

_FORM = re.compile(
    r"""\s*(".+?"|[^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*('.*'|".*"|[^<>=!\s][^<>=]*?)\s*"""
)
# Up to 15 digits, which a float holds. Longer keys are compared as text.
_NUMBER = re.compile(r"[-+]?(\d{1,15}\.?|\d*\.\d+)([eE][-+]?\d+)?")
_COMPARISONS = {
    "=": (pc.equal, operator.eq),
    "!=": (pc.not_equal, operator.ne),
    "<": (pc.less, operator.lt),
    "<=": (pc.less_equal, operator.le),
    ">": (pc.greater, operator.gt),
    ">=": (pc.greater_equal, operator.ge),
}
_TIME = pa.timestamp("us")


@dataclass(frozen=True)
class Condition:
    text: str
    field: str
    sign: str
    value: pa.Scalar
    parses: bool  # the field is text that is compared as numbers or as times
    missing_words: tuple[str, ...]

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        values, compare = decoded(batch.column(self.field)), _COMPARISONS[self.sign][0]
        if is_text(values.type):
            words = pa.array(self.missing_words, values.type)
            values = pc.if_else(pc.is_in(values, words), None, values)
        try:
            if self.parses and self.value.type != _TIME:
                numbers, _, _, unreadable = Notation().parse(values)
                if unreadable and self.sign not in ("=", "!="):
                    raise pa.ArrowInvalid(f"{unreadable[1]!r} is not a number")
                other = pc.and_(values.is_valid(), self.sign == "!=")
                return pc.coalesce(compare(numbers, self.value), other)
            return compare(values.cast(_TIME) if self.parses else values, self.value)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f'cannot test where="{self.text}" ({error})') from None

    @property
    def expression(self) -> Any:
        """For Arrow to rule out rows by their statistics. None if they cannot tell."""
        if self.parses or self.sign == "!=":
            return None
        return _COMPARISONS[self.sign][1](pc.field(self.field), pc.scalar(self.value))


def column_in(text: str) -> str:
    return _parts_of(text)[0]


def conditions_on(table: Table, where: Sequence[str]) -> list[Condition]:
    conditions = []
    for text in where:
        name, sign, literal = _parts_of(text)
        column = table.find(name, "where=")
        if column.unusable:
            raise InputError(column.unusable)
        try:
            field, value, parses = _operands(column, sign, literal)
        except (ValueError, pa.ArrowNotImplementedError):
            raise InputError(
                f'where="{text}" cannot compare column "{column.name}", which is {column.type}, '
                f"with {literal!r}; write a number, or a date such as 2013-10-03"
            ) from None
        words = tuple(word for word in table.missing_words if word != literal or not word)
        conditions.append(Condition(text, field, sign, value, parses, words))
    return conditions


def _parts_of(text: str) -> tuple[str, str, str]:
    if not (match := _FORM.fullmatch(text)):
        raise InputError(
            f'where= takes a column, one of = != < <= > >=, and a value, such as "plan = pro", '
            f"got {text!r}; give several conditions one by one"
        )
    name, sign, literal = (re.sub(r"""^(["'])(.*)\1$""", r"\2", each) for each in match.groups())
    return name, sign.replace("==", "="), literal


def _operands(column: Column, sign: str, literal: str) -> tuple[str, pa.Scalar, bool]:
    """The field to test, the value to compare it with, and whether the field must be parsed."""
    type_ = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_number = _NUMBER.fullmatch(literal)
    if column.numbers not in (None, column.name) and is_number:  # parsed from a text file
        return str(column.numbers), pa.scalar(float(literal)), False
    if is_text(type_) or column.numbers not in (None, column.name):
        if is_number:
            return column.name, pa.scalar(float(literal)), True
        if sign in ("=", "!="):
            return column.name, pa.scalar(literal), False
        return column.name, pa.scalar(literal).cast(_TIME), True
    if pa.types.is_integer(type_):
        return column.name, pa.scalar(int(literal) if literal.isdigit() else float(literal)), False
    if pa.types.is_timestamp(type_) and type_.tz and not re.search(r":.*[-+Z]", literal):
        local = pa.scalar(literal).cast(pa.timestamp(type_.unit))
        return column.name, pc.assume_timezone(local, type_.tz), False
    return column.name, pa.scalar(literal).cast(type_), False
