"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.errors import InputError

MISSING_WORDS = (
    *("", "-", "--", "–", "—", ".", "?", r"\N", "<NA>", "None", "NULL", "Null", "null"),
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "NAN"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)

# These patterns are read both by Python and by Arrow's RE2.
_GAP = " '’\u00a0\u202f"
_DIGITS = rf"(?:\d+|\d{{1,3}}(?:[.,{_GAP}]\d{{3}})+)(?:[.,]\d*)?|[.,]\d+"
_UNIT = "(?:[$€£¥₹%][ \u00a0]?)?"
# Wider than what can be read: a column of "$1,200" gets an error instead of passing for text.
_LOOKS_NUMERIC = (
    rf"(?i)^[-+−(]?{_UNIT}[-+−]?(?:{_DIGITS}|inf|infinity)(?:e[-+]?\d+)?[ \u00a0]?{_UNIT}[-)]?$"
).replace(r"\u00a0", "\u00a0")
_looks_numeric = re.compile(_LOOKS_NUMERIC).match
_COMMA_DECIMAL = re.compile(
    rf"[-+−]?[\d.{_GAP}]*,\d+(?:[eE][-+]?\d+)?|[1-9]\d?\d?(\.\d{{3}}){{2,}},\d*"
)
_POINT_DECIMAL = re.compile(
    rf"[-+−]?[\d,{_GAP}]*\.\d+(?:[eE][-+]?\d+)?|[1-9]\d?\d?(,\d{{3}}){{2,}}"
)
_EITHER = re.compile(r"[-+−]?[1-9]\d?\d?[.,]\d{3}")

VECTORS_AS_TEXT = "it holds vectors written as text; parse them, and save them as lists in Parquet"


def is_vector(cell: str) -> bool:
    return re.match(r"[\[(]\s*[-+]?[\d.]+(e[-+]?\d+)?(\s*,\s*|\s+)[-+\[\d.]", cell) is not None


def are_codes(cells: Iterable[str]) -> bool:
    """Whether these are digits of which some start with a zero, as postcodes do."""
    present = [cell for cell in cells if cell not in MISSING_WORDS]
    return all(map(str.isdecimal, present)) and any(c[0] == "0" and c.strip("0") for c in present)


def looks_numeric(cell: str) -> bool:
    return _looks_numeric(cell) is not None


class Parsed(NamedTuple):
    numbers: pa.Array  # float64; null where the text is missing or unreadable
    n_numeric: int  # cells that look like numbers, readable or not
    n_text: int
    first_unreadable: tuple[int, str] | None


@dataclass(frozen=True)
class Notation:
    decimal: str | None = None  # None: a point, but nothing has shown it, so "1,234" is refused
    na_values: tuple[str, ...] = ()

    @property
    def missing_words(self) -> tuple[str, ...]:
        return (*MISSING_WORDS, *self.na_values)

    def parse(self, cells: pa.Array) -> Parsed:
        text = pc.ascii_trim_whitespace(cells.cast(pa.string()))
        text = pc.if_else(pc.is_in(text, pa.array(self.missing_words)), None, text)
        n_present = len(text) - text.null_count
        numbers = self._plain_numbers(text)
        if numbers is not None:
            return Parsed(self.without_markers(numbers), n_present, 0, None)

        n_numeric = pc.match_substring_regex(text, _LOOKS_NUMERIC).true_count
        numbers = self._typed_numbers(text) if n_numeric else pa.nulls(len(text), pa.float64())
        row = pc.index(pc.and_(text.is_valid(), numbers.is_null()), True).as_py()
        unreadable = None
        if row >= 0:
            unreadable = row, text[row].as_buffer().to_pybytes().decode(errors="replace")
        return Parsed(self.without_markers(numbers), n_numeric, n_present - n_numeric, unreadable)

    def without_markers(self, numbers: pa.Array) -> pa.Array:
        """`na_values=["-200"]` also covers "-200.0" and "-200,0"."""
        spelled = [word.replace(",", ".") for word in self.na_values]
        markers = [float(word) for word in spelled if re.fullmatch(_number("."), word)]
        if not markers:
            return numbers
        return pc.if_else(pc.is_in(numbers, pa.array(markers, numbers.type)), None, numbers)

    def _plain_numbers(self, text: pa.Array) -> pa.Array | None:
        if self.decimal == ",":
            return None
        try:
            text[:64].cast(pa.float64())  # a cast that fails is slow, so let it fail early
            return text.cast(pa.float64())
        except (pa.ArrowInvalid, UnicodeDecodeError):
            return None

    def _typed_numbers(self, text: pa.Array) -> pa.Array:
        decimal = self.decimal or "."
        group = f"[{_GAP}{({'.': ',', ',': '.', None: ''})[self.decimal]}]"
        text = pc.replace_substring(text, "−", "-")
        if pc.match_substring_regex(text, "[-)]$").true_count:  # accounts write (5) or 5- for -5
            text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
        grouped = rf"^[-+]?[1-9]\d?\d?(?:{group}\d{{3}})+(?:[{decimal}]\d*)?$"
        is_grouped = pc.match_substring_regex(text, grouped)
        if is_grouped.true_count:
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, group, ""), text)
        text = pc.if_else(pc.match_substring_regex(text, _number(decimal)), text, None)
        return pc.replace_substring(text, decimal, ".").cast(pa.float64())


def _number(decimal: str) -> str:
    return rf"(?i)^[-+]?(?:(?:\d+[{decimal}]?\d*|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity)$"


def find_decimal(columns: Iterable[Sequence[str]], sep: str, file_name: str) -> str | None:
    """The decimal mark that these numeric columns show, if they show one."""
    votes = {",": 0, ".": 0}
    doubtful, out_of_scale = "", ""
    for column in columns:
        cells = list(filter(looks_numeric, column))
        either = list(filter(_EITHER.fullmatch, cells))
        plain = [cell for cell in cells if not _EITHER.fullmatch(cell)]
        commas = sum(bool(_COMMA_DECIMAL.fullmatch(cell)) for cell in plain)
        points = sum(bool(_POINT_DECIMAL.fullmatch(cell)) for cell in plain)
        votes[","] += commas
        votes["."] += points
        # A point groups thousands only where commas are decimal, and so are not separators;
        # and then the column's smaller values have no point at all.
        if either and not commas + points and ("," in either[0] or (sep != "," and plain)):
            doubtful = either[0]
            if any(len(cell) == 3 and cell.isdigit() for cell in plain):
                out_of_scale = doubtful  # beside 955, is "1,046" really about one?
    if any(votes.values()):
        decimal = "," if votes[","] > votes["."] else "."
        if decimal not in out_of_scale:
            return decimal
        doubtful = out_of_scale
    if doubtful:
        raise InputError(
            f'"{doubtful}" in {file_name} could be {doubtful.replace(",", ".")} or '
            f'{re.sub("[.,]", "", doubtful)}; say which mark is decimal with decimal="." '
            'or decimal=","'
        )
    return None


def evidence_of_decimal(cells: pa.Array) -> list[str]:
    """A few cells of each kind that `find_decimal` tells apart."""
    cells = pc.ascii_trim_whitespace(cells)
    either = pc.match_substring_regex(cells, f"^{_EITHER.pattern}$")
    marked = pc.and_not(pc.match_substring_regex(cells, "[.,]"), either)
    kinds = either, marked, pc.ascii_is_decimal(cells)
    return [cell for kind in kinds for cell in cells.filter(kind)[:3].to_pylist()]


def unreadable_message(column: str, value: str, place: str) -> str:
    shown = value if len(value) <= 40 else value[:40] + "..."
    if _COMMA_DECIMAL.fullmatch(value) or _POINT_DECIMAL.fullmatch(value):
        way_out = "give the decimal mark with decimal="
    elif looks_numeric(value):
        way_out = "save the numbers without their unit"
    else:
        way_out = "list it in na_values= if it means missing"
    return (
        f'column "{column}" is mostly numbers but holds {shown!r} in {place}; correct it, '
        f"{way_out}, or leave the column out with exclude="
    )
