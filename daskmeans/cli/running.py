"""Run one command: show its progress and summary, and turn what goes wrong into an exit code."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from daskmeans.cli.flags import OWNS_PROCESS
from daskmeans.cli.terminal import Terminal, print_summary
from daskmeans.cli.wording import for_command_line
from daskmeans.errors import InputError, RunError
from daskmeans.notices import told_to

if TYPE_CHECKING:
    from daskmeans.cli.commands import Action

DONE, FAILED, BAD_INPUT, DRIFTED = 0, 1, 2, 3
_CLEANING_SECONDS = 10


def run(action: Action, ctx: click.Context) -> int:
    started, flags = time.perf_counter(), ctx.params
    reword = partial(for_command_line, ctx=ctx)
    terminal = Terminal(reword, quiet=flags.get("quiet", False))
    signals: list[int] = []

    def say(kind: str, message: object) -> None:
        terminal.alert(f"{kind}: {reword(str(message))}")

    summary: dict[str, Any] = {}
    with _stoppable(signals, terminal, for_good=ctx.obj == OWNS_PROCESS):
        try:
            with warnings.catch_warnings(), _silent_dask(), terminal, told_to(terminal.note):
                warnings.showwarning = terminal.warn  # type: ignore[assignment]
                summary = action(flags, terminal)
        except BaseException as error:
            # The cluster's watchdog also interrupts by signal, and then names the fault.
            if signals and not isinstance(error, RunError):
                say("stopped", signal.Signals(signals[0]).name)
                return 128 + signals[0]
            if os.environ.get("DASKMEANS_DEBUG"):
                traceback.print_exc()
            if isinstance(error, InputError | RunError | OSError):
                say("error", error)
            else:
                say("error", f"{type(error).__name__}: {error} (DASKMEANS_DEBUG=1 shows where)")
            return BAD_INPUT if isinstance(error, InputError) else FAILED
        summary |= {
            "seconds": round(time.perf_counter() - started, 3),
            "warnings": terminal.warnings,
        }
        try:
            _print(summary, as_json=flags["json"], quiet=terminal.quiet)
        except OSError as error:
            # Or Python would try the rest again at exit, fail, and change the exit code.
            with suppress(OSError, ValueError, AttributeError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            say(
                "warning" if terminal.is_publishing else "error",
                f"cannot print the summary ({error})",
            )
            if not terminal.is_publishing:
                return FAILED
        if excess := summary.get("drift", {}).get("excess"):
            say("drift", excess)
            return DRIFTED
    return DONE


def _print(summary: dict[str, Any], *, as_json: bool, quiet: bool) -> None:
    if sys.stdout is None and (as_json or not quiet):
        raise OSError("standard output is closed")
    if as_json:
        click.echo(json.dumps(summary, allow_nan=False, default=_plain))
    elif "sql" in summary:
        click.echo(summary["sql"])
    elif not quiet:
        print_summary(summary)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


@contextmanager
def _stoppable(received: list[int], terminal: Terminal, *, for_good: bool) -> Iterator[None]:
    """Let SIGTERM unwind the job as Ctrl-C does, so that it cleans up after itself.

    Once the outputs begin to switch it is too late to stop, and the exit code must say so.
    """
    deaf_until = 0.0

    def stop(number: int, frame: object) -> None:
        nonlocal deaf_until
        if terminal.is_publishing:
            return
        received.append(number)
        # Ctrl-C is often pressed twice, and the second must not break off the cleaning.
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEANING_SECONDS
            raise KeyboardInterrupt

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_IGN if for_good else handler)


@contextmanager
def _silent_dask() -> Iterator[None]:
    """Dask logs tracebacks for faults that also reach us as exceptions."""
    logging.disable(logging.NOTSET if os.environ.get("DASKMEANS_DEBUG") else logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
