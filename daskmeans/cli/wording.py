"""Messages are written for Python users. This rewrites them for the command line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import click

from daskmeans.io.locations import redact

_QUOTED = r""""[^"]*"|'[^']*'"""
_VALUE = rf"{_QUOTED}|\[[^\]]*\]|True\b|False\b|-?\d[\d.e+-]*(?<![.])|\.\.\."
# Quoted text on its own is the user's, and so is a path such as data/seed=1: both stay.
_SETTING = re.compile(rf"""(?<!\w)(?:{_QUOTED})|(?<![^\s(])([a-z_]+)=({_VALUE})?(?![\w/])""")
_SECRET_KEY = re.compile("secret|token|passw|key|credential|auth|connection_string", re.IGNORECASE)


def for_command_line(message: str, ctx: click.Context) -> str:
    """One line without credentials, in which `missing="drop"` has become `--missing drop`."""
    commands = getattr(ctx.find_root().command, "commands", {}).values()
    options = {
        param.name: param
        for command in (*commands, ctx.command)
        for param in command.params
        if isinstance(param, click.Option)
    }

    def as_flag(match: re.Match[str]) -> str:
        option, value = options.get(match[1]), match[2]
        if option is None:
            return match[0]
        if option.secondary_opts and value == "False":
            return option.secondary_opts[0]
        name = option.opts[0]
        if option.is_flag or value in (None, "...", "[...]"):
            return name
        return f"{name} {_as_argument(value)}"

    message = re.sub(r"^(\w+)(?= must )", lambda m: m[0] + "=" * (m[0] in options), message)
    for secret in _secrets(ctx.params.get("storage_options") or {}):
        message = message.replace(secret, "***")
    return " ".join(_SETTING.sub(as_flag, redact(message)).splitlines())


def _as_argument(value: str) -> str:
    text = ",".join(item[1:-1] for item in re.findall(_QUOTED, value)) or value.strip("[]")
    return text if re.fullmatch(r"[\w.,+-]+", text) else f'"{text}"'


def _secrets(options: dict[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _secrets(value)
        elif isinstance(value, str) and value and _SECRET_KEY.search(key):
            yield value
