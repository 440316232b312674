"""Who is told how far a fit has come."""

from typing import Protocol


class Watcher(Protocol):
    def stage(self, name: str, total: int | None = None) -> None: ...

    def advance(self, steps: int, detail: str = "") -> None: ...


class _Nobody:
    def stage(self, name: str, total: int | None = None) -> None:
        pass

    def advance(self, steps: int, detail: str = "") -> None:
        pass


UNWATCHED: Watcher = _Nobody()
