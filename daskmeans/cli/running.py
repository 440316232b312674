"""Run one command: show its progress and summary, and turn what goes wrong into an exit code."""

from __future__ import annotations

import json
import logging
import os
import signal
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from daskmeans.cli.terminal import Terminal, print_summary
from daskmeans.cli.wording import for_command_line
from daskmeans.errors import InputError, RunError

if TYPE_CHECKING:
    from daskmeans.cli.commands import Action

DONE, FAILED, BAD_INPUT, DRIFTED = 0, 1, 2, 3
_CLEANING_SECONDS = 10


def run(action: Action, ctx: click.Context) -> int:
    started, flags = time.perf_counter(), ctx.params
    reword = partial(for_command_line, ctx=ctx)
    terminal = Terminal(reword, quiet=flags.get("quiet", False))
    warned: list[str] = []
    signals: list[int] = []

    def say(kind: str, message: object) -> str:
        line = reword(str(message))
        terminal.alert(f"{kind}: {line}")
        return line

    def warn(message: object, *where: Any) -> None:
        if reword(str(message)) not in warned:
            warned.append(say("warning", message))

    try:
        with warnings.catch_warnings(), _stoppable(signals), _silent_dask(), terminal:
            warnings.showwarning = warn  # type: ignore[assignment]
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

    summary |= {"seconds": round(time.perf_counter() - started, 3), "warnings": warned}
    if flags["json"]:
        click.echo(json.dumps(summary, allow_nan=False, default=lambda array: array.tolist()))
    elif not terminal.quiet:
        print_summary(summary)
    if excess := summary.get("drift", {}).get("excess"):
        say("drift", excess)
        return DRIFTED
    return DONE


@contextmanager
def _stoppable(received: list[int]) -> Iterator[None]:
    """Let SIGTERM unwind the job as Ctrl-C does, so that it cleans up after itself."""

    deaf_until = 0.0

    def stop(number: int, frame: object) -> None:
        nonlocal deaf_until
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
            signal.signal(number, handler)


@contextmanager
def _silent_dask() -> Iterator[None]:
    """Dask logs tracebacks for faults that also reach us as exceptions."""
    logging.disable(logging.NOTSET if os.environ.get("DASKMEANS_DEBUG") else logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
