"""All outputs of one job, from the checks before it to their publication after it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any, Self

from daskmeans.errors import InputError, RunError
from daskmeans.io.locations import is_local, locate
from daskmeans.io.outputs.local_target import LocalTarget
from daskmeans.io.outputs.overlaps import check_apart
from daskmeans.io.outputs.remote_target import RemoteTarget
from daskmeans.io.outputs.target import Target, writing


class Outputs:
    """Checks the paths at once. As a context, publishes what was staged if no error ends it."""

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        *,
        inputs: Sequence[str | os.PathLike[str]],
        overwrite: bool,
        storage_options: Mapping[str, Any] | None = None,
        before_switch: Callable[[], None] = lambda: None,
    ) -> None:
        self._overwrite, self._before_switch = overwrite, before_switch
        self._open = False
        targets = [_target(os.fspath(path), storage_options) for path in paths]
        check_apart(targets, [os.fspath(path) for path in inputs], storage_options)
        for target in targets:
            with writing(target.name, InputError):
                target.recover()
                target.check_replaceable(overwrite)
                target.check_writable()
        self._targets = {target.url: target for target in targets}

    def staged(self, path: str | os.PathLike[str]) -> str:
        """Where to write the file or folder that is to become `path`. It has no extension."""
        if not self._open:
            raise RuntimeError("outputs are staged inside a with statement")
        return self._targets[os.fspath(path)].staged_url

    def __enter__(self) -> Self:
        with ExitStack() as on_error:
            on_error.callback(self._discard)
            for target in self._targets.values():
                with writing(target.name):
                    target.begin()
            on_error.pop_all()
        self._open = True
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._open = False
        try:
            if error is None:
                self._publish()
        finally:
            self._discard()

    def _publish(self) -> None:
        # All that can fail slowly comes first, so that the outputs switch within an instant.
        for target in self._targets.values():
            with writing(target.name):
                target.prepare()
                target.check_replaceable(self._overwrite)  # it may have appeared since
        if self._targets:
            self._before_switch()
        with ExitStack() as undo:
            for target in self._targets.values():
                with writing(target.name):
                    target.publish(undo)
            undo.pop_all()

    def _discard(self) -> None:
        for target in self._targets.values():
            # This must not hide the job's own error, and the next run removes what stays.
            with suppress(RunError), writing(target.name):
                target.discard()


def _target(url: str, storage_options: Mapping[str, Any] | None) -> Target:
    if not url:
        raise InputError("an output path is empty")
    fs, path = locate(url, storage_options)
    return LocalTarget(url, fs, path) if is_local(fs) else RemoteTarget(url, fs, path)
