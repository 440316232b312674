"""A sheet as CSV text, so that titles, headers and typed numbers are read one way."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from daskmeans.errors import InputError, import_extra
from daskmeans.io.files import File
from daskmeans.io.schema import fold
from daskmeans.io.tables.notation import looks_numeric

SEPARATOR = ","


def sheet_as_text(file: File, sheet: str | None, decimal: str | None) -> Iterator[bytes]:
    calamine = import_extra("python_calamine", "excel")
    with file.open() as stream:
        workbook = calamine.CalamineWorkbook.from_filelike(stream)
        name = _choose_sheet(workbook, sheet, calamine.SheetVisibleEnum.Visible, file.name)
        rows = iter(_load(workbook, name).to_python(skip_empty_area=False))
    while some := list(islice(rows, 10_000)):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=SEPARATOR)
        writer.writerows([_spell(cell, decimal or ".") for cell in row] for row in some)
        yield text.getvalue().encode()


def _load(workbook: Any, name: str) -> Any:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _choose_sheet(workbook: Any, sheet: str | None, visible: Any, file_name: str) -> str:
    names = workbook.sheet_names
    if sheet is None:
        shown = [each.name for each in workbook.sheets_metadata if each.visible == visible]
        if len(shown) > 1:
            shown = [n for n in shown if _holds_numbers(_load(workbook, n))] or shown
        if len(shown) == 1:
            return shown[0]
        raise InputError(f"{file_name} has the sheets {shown}; choose one with sheet=")
    matches = [sheet] if sheet in names else [n for n in names if fold(n) == fold(str(sheet))]
    if len(matches) != 1:
        raise InputError(f'{file_name} has no sheet "{sheet}"; its sheets are {names}')
    return matches[0]


def _holds_numbers(sheet: Any) -> bool:
    """Whether it is more than a cover or a page of notes. Numbers may be stored as text."""
    rows = sheet.to_python(nrows=100)
    return sum(any(looks_numeric(str(cell)) for cell in row) for row in rows) > 1


def _spell(cell: Any, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # Excel has no integers; an id of 7 must not become "7.0".
    return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal)
