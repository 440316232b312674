"""Which of a file's first rows is the header. A wrong guess loses or invents a row, so ask."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from daskmeans.errors import InputError
from daskmeans.io.tables.notation import looks_numeric

_NO_UNIT = re.compile(r"-*|[(\[].*[)\]]")


class Row(NamedTuple):
    cells: list[str]
    start: int  # in lines
    stop: int


class Head:
    """The first rows of a file, judged by the columns that hold numbers."""

    def __init__(self, rows: Sequence[Row], width: int, missing: Collection[str]) -> None:
        self._rows, self._missing = rows, missing
        self.numeric = []
        for cells in zip(
            *[row.cells for row in rows if len(row.cells) == width][-200:], strict=True
        ):
            present = [cell for cell in cells if cell not in missing]
            self.numeric.append(2 * sum(map(looks_numeric, present)) >= max(len(present), 1))

    def find_header(self, file_name: str) -> int | None:
        rows = self._rows
        n_used = max(sum(map(bool, row.cells)) for row in rows[-200:])
        # Titles and notes are narrow. A header may leave the index column unnamed.
        wide = [i for i, row in enumerate(rows) if 2 * (sum(map(bool, row.cells[1:])) + 1) > n_used]
        if not any(self.numeric):
            return wide[0]

        worded: list[int] = []  # the last run of adjoining rows with words in place of numbers
        for index in wide:
            numbers, n_words = self._numbers_and_words(rows[index])
            few_numbers = n_words >= len(numbers) and all(map(float.is_integer, numbers))
            if not n_words or (numbers and (worded or not few_numbers)):
                break
            adjoins = worded and rows[index].start == rows[worded[-1]].stop and n_used > 1
            worded = [*worded, index] if adjoins else [index]
        if worded:
            # A row of group names has gaps or repeats.
            return max(worded, key=lambda index: len(set(rows[index].cells[1:]) - {""}))
        return self._header_of_numbers(wide, file_name)

    def holds_units(self, row: Row) -> bool:
        """Whether this row, the one below the header, gives the units of the numeric columns."""
        numbers, n_words = self._numbers_and_words(row)
        others = [cell for cell, yes in zip(row.cells, self.numeric, strict=False) if not yes]
        unfilled = all(map(_NO_UNIT.fullmatch, others if n_words else row.cells))
        return unfilled and not numbers and any(self.numeric)

    def _header_of_numbers(self, wide: list[int], file_name: str) -> int | None:
        top = self._rows[wide[0]]
        numbers, n_words = self._numbers_and_words(top)
        others = [self._numbers_and_words(self._rows[index])[0] for index in wide[1:20]]
        below = [number for row in others for number in row]
        above_fractions = 2 * sum(map(float.is_integer, below)) < len(below)
        are_labels = _are_labels(numbers) and 2 * sum(map(_are_labels, others)) < len(others)
        # pandas numbers the columns of an array from 0.
        if numbers and numbers == list(range(len(numbers))) and "0" in top.cells:
            unlike_data = above_fractions or not top.cells[0] or (are_labels and len(numbers) > 4)
            if unlike_data and len(numbers) > 1:
                return wide[0]
            are_labels |= unlike_data
        if are_labels and (n_words or (len(numbers) > 1 and all(map(_is_year, numbers)))):
            return wide[0]
        if are_labels or n_words or wide[0] > 0:
            raise InputError(
                f"cannot tell whether line {top.start + 1} of {file_name} is the header or data; "
                f"pass skip_rows={top.start} if it is the header, "
                "and no_header=True as well if it is data"
            )
        return None

    def _numbers_and_words(self, row: Row) -> tuple[list[float], int]:
        pairs = zip(row.cells, self.numeric, strict=False)
        cells = [cell for cell, is_numeric in pairs if is_numeric and cell not in self._missing]
        numbers = [_roughly(cell) for cell in cells if looks_numeric(cell)]
        return numbers, len(cells) - len(numbers)


def _are_labels(numbers: list[float]) -> bool:
    """Whether these could be column names: 1 2 3, years, or rising wavelengths."""
    steps = {round(b - a, 6) for a, b in pairwise(numbers)}
    if numbers and all(map(_is_year, numbers)):
        return 0 not in steps
    if len(numbers) < 3:
        return numbers == [0, 1]
    return min(steps) > 0 and (len(steps) == 1 or len(numbers) > 7)


def _is_year(number: float) -> bool:
    return number.is_integer() and 1800 <= number <= 2100


def _roughly(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")
