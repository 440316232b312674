"""Lines that say what a job is waiting for. They are no warnings, for nothing is wrong."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# With no handler, Python prints a logger's warnings, and nothing less, on standard error.
_listeners: list[Callable[[str], None]] = [logging.getLogger("daskmeans").warning]


def tell(line: str) -> None:
    _listeners[-1](line)


@contextmanager
def told_to(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
