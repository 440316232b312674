"""The errors that users are meant to read.

A message is one sentence that names the cause and the way out. It spells options as Python does
(`missing="drop"`); the command line rewrites them as flags (`--missing drop`).
"""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The data or the settings cannot be used. The command line exits with 2."""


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
