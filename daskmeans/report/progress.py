"""One line of progress that redraws itself, in a terminal or a notebook."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from typing import Self

_WIDTH, _TICK_SECONDS = 24, 0.25


class Bar:
    """With `keeps_stages`, each finished stage stays as a line of its own."""

    def __init__(self, *, keeps_stages: bool = False) -> None:
        self._keeps_stages, self._stream = keeps_stages, sys.stderr
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._name, self._detail, self._length = "", "", 0
        self._done, self._total, self._started = 0, 0, 0.0

    def __enter__(self) -> Self:
        # A log would only fill up with the ticks.
        if self._stream.isatty() or "ipykernel" in sys.modules:
            threading.Thread(target=self._tick, name="daskmeans-progress", daemon=True).start()
        return self

    def __exit__(self, error: object, *details: object) -> None:
        self._closed.set()
        self.stage("", finished=error is None)

    def stage(self, name: str, total: int | None = None, *, finished: bool = True) -> None:
        with self._lock:
            if self._name and self._keeps_stages:
                self._done = self._total = int(finished)
                self._draw(end="\n")
            self._name, self._detail, self._started = name, "", time.monotonic()
            self._done, self._total = 0, total or 0
            self._draw()

    def advance(self, steps: int, detail: str = "") -> None:
        self._done, self._detail = self._done + steps, detail

    def say(self, line: str) -> None:
        with self._lock:
            self._write(line, "\n")
            self._draw()

    def _tick(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with self._lock:
                self._draw()

    def _draw(self, end: str = "") -> None:
        if not self._name:
            return self._write("", "\r" * bool(self._length))
        seconds = time.monotonic() - self._started
        if self._total:
            bar = ("#" * (_WIDTH * self._done // self._total)).ljust(_WIDTH, "-")
        else:  # how long the stage will take is not known, so a mark wanders
            bar = ("-" * (int(seconds / _TICK_SECONDS) % (_WIDTH - 2)) + "###").ljust(_WIDTH, "-")
        line = f"{self._name:<12} [{bar}] {seconds:5.1f} s  {self._detail}".rstrip()
        return self._write(line[: shutil.get_terminal_size().columns - 1], end)

    def _write(self, line: str, end: str) -> None:
        self._stream.write("\r" * bool(self._length) + line.ljust(self._length) + end)
        self._stream.flush()
        self._length = 0 if end else len(line)
