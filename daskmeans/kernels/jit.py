"""The one policy for compiling and caching kernels."""

import hashlib
import types
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
from llvmlite import binding
from numba import config, extending, njit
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

# Numba hashes only the file that defines a kernel, so it would miss an edit to a callee.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_TARGET = (settings.CPU_NAME or binding.get_host_cpu_name()) + CPU_FEATURES
_BUILD = hashlib.sha256(_SOURCES + _TARGET.encode()).hexdigest()


def intrinsic(function: Callable) -> Any:
    """An operation that is written in LLVM's IR. Its callers leave out the first argument."""
    return extending.intrinsic(function)


def helper(*, reorder: bool = False, inline: bool = True) -> Callable[[Callable], Any]:
    """Compile a function that only kernels call."""
    return njit(fastmath=REORDER if reorder else False, forceinline=inline, **_OPTIONS)


def kernel(*, reorder: bool = False) -> Callable[[Callable], Callable]:
    """Compile a function that Python calls, on first use, and cache the code on disk."""
    options: dict[str, Any] = {**_OPTIONS, "fastmath": REORDER if reorder else False}

    def decorate(function: Callable) -> Callable:
        compiled: dict[tuple, Callable] = {}

        @wraps(function)
        def call(*args: Any) -> Any:
            kinds = _kinds(args)
            if known := compiled.get(kinds):
                return known(*args)
            variant = _named_for(function, kinds)
            try:
                dispatcher = compiled.setdefault(kinds, njit(cache=True, **options)(variant))
            except RuntimeError:  # no cache folder is writable
                dispatcher = compiled.setdefault(kinds, njit(**options)(variant))
            try:
                return dispatcher(*args)
            except (OSError, EOFError, UnpicklingError):  # a full disk, or a cache cut short
                compiled[kinds] = njit(**options)(variant)
                return compiled[kinds](*args)

        return call

    return decorate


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


def _kinds(args: tuple) -> tuple:
    return tuple(
        [
            (a.dtype.char, a.flags.num & _TYPE_FLAGS) if type(a) is np.ndarray else type(a)
            for a in args
        ]
    )


_TYPE_FLAGS = 0x0001 | 0x0400  # C-contiguous and writeable: both are part of an array's Numba type


def _named_for(function: Callable, kinds: tuple) -> Callable:
    """A copy of `function` with cache files of its own.

    Numba numbers the cache files of a function without a lock, so two processes that compile
    different signatures at once can each load the other's code. One name per signature, source
    and CPU means that racing processes only ever write the same thing.
    """
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    digest = hashlib.sha256(f"{_BUILD}{kinds}".encode()).hexdigest()[:16]
    copy.__qualname__ = f"{function.__qualname__}_{digest}"
    return copy
