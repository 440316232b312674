"""The one policy for compiling and caching kernels."""

import gc
import hashlib
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from pickle import UnpicklingError
from threading import Lock
from typing import Any

from llvmlite import binding
from numba import config, extending, njit, typeof
from numba.core import event

from daskmeans import notices


def _target_features() -> str:
    """The CPU features that Numba compiles for: those that it was told, else this CPU's."""
    if settings.CPU_FEATURES is not None:
        return settings.CPU_FEATURES
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on some systems, and then compiles for the baseline
        return ""
    if not settings.ENABLE_AVX:
        features.update({name: False for name in features if name.startswith("avx")})
    return features.flatten()


settings: Any = config  # its names are set when Numba is imported
CPU_FEATURES = _target_features()

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract", "nsz"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_ONE_AT_A_TIME = Lock()

# Numba hashes only the file that defines a kernel, so it would miss an edit to a callee.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_TARGET = (settings.CPU_NAME or binding.get_host_cpu_name()) + CPU_FEATURES
_BUILD = hashlib.sha256(_SOURCES + _TARGET.encode()).hexdigest()


def intrinsic(function: Callable) -> Any:
    """An operation that is written in LLVM's IR. Its callers leave out the first argument."""
    return extending.intrinsic(function)


def helper(*, reorder: bool = False, inline: bool = True) -> Callable[[Callable], Any]:
    """Compile a function that only kernels call, and so needs no wrapper for Python."""
    options = {**_OPTIONS, "fastmath": REORDER if reorder else False}
    return extending.register_jitable(forceinline=inline, **options)


def kernel(*, reorder: bool = False) -> Callable[[Callable], Callable]:
    """Compile a function that Python calls, on first use, and cache the code on disk."""
    options = {**_OPTIONS, "fastmath": REORDER if reorder else False}

    def decorate(function: Callable) -> Callable:
        by_signature: dict[tuple, Callable] = {}
        # Numba checks arrays far sooner than Python could, so the last match is simply tried.
        # It would convert a number without a word, so the types of those are part of the key.
        last_used: dict[tuple, Callable] = {}

        @wraps(function)
        def call(*args: Any) -> Any:
            key = getattr(args[0], "dtype", None), *map(type, args)
            try:
                return last_used[key](*args)
            except (KeyError, TypeError):
                signature = tuple(map(typeof, args))
            if signature not in by_signature:
                with _compiling():
                    if signature not in by_signature:
                        by_signature[signature] = _compile(function, signature, options)
            last_used[key] = by_signature[signature]
            return by_signature[signature](*args)

        return call

    return decorate


def _compile(function: Callable, signature: tuple, options: dict[str, Any]) -> Callable:
    variant = _named_for(function, signature)
    try:
        return njit([signature], cache=True, **options)(variant)
    # No cache folder is writable, the disk is full, or a cached file was cut short.
    except (RuntimeError, OSError, EOFError, UnpicklingError):
        return njit([signature], **options)(variant)


@contextmanager
def _compiling() -> Iterator[None]:
    """Numba makes so many objects that the garbage collector would take a tenth of the time."""
    with _ONE_AT_A_TIME:
        collects = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collects:
                gc.enable()


class _Announcer(event.Listener):
    """Says, once, why a fit has stopped to wait. Code that is cached sends no event."""

    has_spoken = False

    def on_start(self, compiling: event.Event) -> None:
        module = compiling.data["dispatcher"].py_func.__module__
        if not self.has_spoken and module.startswith(__package__):
            self.has_spoken = True
            notices.tell(
                "daskmeans is compiling code for this CPU, "
                "which takes some seconds; it is kept for later runs"
            )

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def _named_for(function: Callable, signature: tuple) -> Callable:
    """A copy of `function` with cache files of its own.

    Numba numbers the cache files of a function without a lock, so two processes that compile
    different signatures at once can each load the other's code. One name per signature, source
    and CPU means that racing processes only ever write the same thing.
    """
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    digest = hashlib.sha256(f"{_BUILD}{signature}".encode()).hexdigest()[:16]
    copy.__qualname__ = f"{function.__qualname__}_{digest}"
    return copy
