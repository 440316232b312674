"""What a person sees: progress on standard error, and the summary on standard output."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import click

from daskmeans.report.progress import Bar
from daskmeans.report.wording import column_facts, example_in_words, facts, sweep_table, table


class Terminal:
    """A live bar on a terminal, and a line for each stage in a log."""

    def __init__(self, reword: Callable[[str], str], *, quiet: bool) -> None:
        self._reword = reword
        self.quiet = quiet
        self.warnings: list[str] = []
        self.is_publishing = False
        self._bar = Bar() if sys.stderr and sys.stderr.isatty() and not quiet else None
        self._stage = ""

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.__exit__(*error)
            self._bar = None

    def stage(self, name: str, total: int | None = None) -> None:
        if self._bar:
            self._bar.stage(name, total)
        elif name != self._stage:
            self.note(f"{name}...")
        self._stage = name

    def advance(self, steps: int, detail: str = "") -> None:
        if self._bar:
            self._bar.advance(steps, detail)

    def publishing(self) -> None:
        self.is_publishing = True

    def warn(self, message: object, *where: Any) -> None:
        if (line := self._reword(str(message))) not in self.warnings:
            self.warnings.append(line)
            self.alert(f"warning: {line}")

    def opened(self, description: Mapping[str, Any]) -> None:
        reasons = {name: self._reword(why) for name, why in description["columns_left_out"].items()}
        for name, value in column_facts({**description, "columns_left_out": reasons}):
            self.note(f"{name}: {value}")

    def note(self, text: str) -> None:
        if not self.quiet:
            self.alert(text)

    def alert(self, text: str) -> None:
        with suppress(OSError):  # a log that is full or closed must not decide the job's fate
            if self._bar:
                self._bar.say(_printable(text))
            else:
                click.echo(_printable(text), err=True)


def print_summary(summary: dict[str, Any]) -> None:
    width = shutil.get_terminal_size((160, 24)).columns
    for n_columns in range(12, -1, -1):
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
    for cluster, examples in enumerate(summary.get("examples", ())):
        lines.append(
            _printable(f"typical of {cluster}: {'; '.join(map(example_in_words, examples))}")
        )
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
