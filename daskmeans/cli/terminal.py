"""What a person sees: progress on standard error, and the summary on standard output."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import click

from daskmeans.report.wording import column_facts, facts, sweep_table, table

if TYPE_CHECKING:
    from rich.progress import Progress


class Terminal:
    """A live bar on a terminal, and a line for each stage in a log."""

    def __init__(self, reword: Callable[[str], str], *, quiet: bool) -> None:
        self._reword = reword
        self.quiet = quiet
        self._bar = _live_bar() if sys.stderr.isatty() and not quiet else None
        self._stage = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def stage(self, name: str, total: int | None = None) -> None:
        if self._bar:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(name, total=total, detail="")
            self._bar.start()
        elif name != self._stage:
            self.note(f"{name}...")
        self._stage = name

    def advance(self, steps: int, detail: str = "") -> None:
        if self._bar:
            for task in self._bar.task_ids:
                self._bar.update(task, advance=steps, detail=detail)

    def opened(self, description: Mapping[str, Any]) -> None:
        reasons = {name: self._reword(why) for name, why in description["columns_left_out"].items()}
        for name, value in column_facts({**description, "columns_left_out": reasons}):
            self.note(f"{name}: {value}")

    def note(self, text: str) -> None:
        if not self.quiet:
            self.alert(text)

    def alert(self, text: str) -> None:
        if self._bar:
            self._bar.console.out(_printable(text), highlight=False)
        else:
            click.echo(_printable(text), err=True)


def _live_bar() -> Progress:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def print_summary(summary: dict[str, Any]) -> None:
    width = shutil.get_terminal_size((160, 24)).columns
    for n_columns in range(12, 0, -1):
        header, rows, omitted = table(summary, most_rows=40, most_columns=n_columns)
        clusters = _aligned([header, *rows], right=True)
        if len(clusters[0]) <= width:
            break
    lines = [*_aligned(facts(summary)), "", *clusters]
    if "table" in summary:
        header, rows, _ = sweep_table(summary)
        lines = [*_aligned([header, *rows], right=True), "", *lines]
    if omitted:
        lines.append(f"({omitted}; --json has them all)")
    encoding = sys.stdout.encoding or "utf-8"
    # The outputs are published by now: a name that the terminal cannot show must not fail the job.
    click.echo("\n".join(lines).encode(encoding, "replace").decode(encoding))


def _aligned(rows: Sequence[Sequence[str]], *, right: bool = False) -> list[str]:
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = str.rjust if right else str.ljust
    return ["  ".join(map(pad, row, widths)).rstrip() for row in cells]


def _printable(text: str) -> str:
    """Spell out control characters, by which a column's name could steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
