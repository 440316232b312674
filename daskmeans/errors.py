"""The errors that users are meant to read.

A message is one sentence that names the cause and the way out. It spells options as Python does
(`missing="drop"`); the command line rewrites them as flags (`--missing drop`).
"""

import math
from collections.abc import Callable, Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The data or the settings cannot be used. The command line exits with 2."""


class RowError(InputError):
    """Bad input in one row. Whoever knows the row's file raises `error.at(place)` instead."""

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(before, row, after)
        self.row = row

    def __str__(self) -> str:
        return str(self.at(f"row {self.row:,}"))

    def at(self, place: str) -> InputError:
        return InputError(f"{self.args[0]}{place}{self.args[2]}")


class NoRowsError(InputError):
    """The input is empty. `kept` is the Arrow schema of what its labels would carry, if known."""

    kept: Any = None


class RunError(RuntimeError):
    """The job failed while it ran. The command line exits with 1."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'this needs {module.partition(".")[0]}, which is in the "{extra}" extra; '
            f'install it with pip install ".[{extra}]" in the daskmeans source folder'
        ) from error


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    choices = list(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        listed = ", ".join(f'"{c}"' if isinstance(c, str) else str(c) for c in choices)
        raise InputError(f"{name} must be one of {listed}, got {value!r}")


def check_number(name: str, value: Any, holds: Callable[[Any], bool], wanted: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not holds(value):
        raise InputError(f"{name} must be a number {wanted}, got {value!r}")


def check_integer(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        wanted = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be an integer {wanted}, got {value!r}")
