"""`--config job.toml`: the file's values become the defaults of the command's flags."""

from __future__ import annotations

import difflib
import tomllib
from pathlib import Path
from typing import Any

import click

from daskmeans.cli.flags import JsonObject, Names


def _load(ctx: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path is None:
        return None
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise click.BadParameter(f"{path} cannot be read as TOML in UTF-8: {error}") from error

    known = {
        name.lstrip("-"): param
        for param in ctx.command.params
        if param is not option
        for name in param.opts
    }
    ctx.default_map = {}
    for key, value in table.items():
        param = known.get(key.replace("_", "-"))
        if param is None:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f'; did you mean "{close[0]}"?' if close else ""
            raise click.BadParameter(f'{path}: {ctx.info_name} has no setting "{key}"{hint}')
        if param.name in ctx.default_map:
            raise click.BadParameter(f'{path}: "{key}" is set twice, under two spellings')
        ctx.default_map[str(param.name)] = _as_typed(key, value, param)
    return path


def _as_typed(key: str, value: Any, param: click.Parameter) -> Any:
    """Hand values over as text, to be checked as flags are: click would round k = 8.7 to 8."""
    if isinstance(param.type, JsonObject):
        return value
    if param.name == "column_weights" and isinstance(value, dict):
        value = [f"{name}={weight}" for name, weight in value.items()]
    if isinstance(param.type, Names) and not isinstance(value, dict):
        return [[str(name) for name in value] if isinstance(value, list) else str(value)]
    if (param.nargs == -1 or param.multiple) and not isinstance(value, dict):
        return [str(path) for path in (value if isinstance(value, list) else [value])]
    if isinstance(value, list | dict):
        raise click.BadParameter(f'"{key}" takes one value, not a {type(value).__name__}')
    return str(value)


CONFIG = click.Option(
    ["--config"],
    type=click.Path(exists=True, dir_okay=False),
    is_eager=True,
    callback=_load,
    help="A TOML file of these settings, and of input. Flags win.",
)
