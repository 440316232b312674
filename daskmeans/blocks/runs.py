"""Runs of streamed blocks that one task reads in turn, because each task costs the scheduler."""

from __future__ import annotations

import operator
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

from dask.task_spec import Task, TaskRef

from daskmeans.blocks.block import Block

# What a node gives. An iterator is never a task's result: the task that it is nested in uses it up.
Run = Block | Iterator[Block]

_TASKS_PER_THREAD, _LEAST_TASKS = 8, 16  # several, so that work can move to workers that join
_LONGEST = 64  # blocks, which are lost if a worker is


def in_runs(items: Sequence[Any], threads: int, longest: int = _LONGEST) -> list[Sequence[Any]]:
    count = max(_TASKS_PER_THREAD * threads, _LEAST_TASKS, -(-len(items) // min(longest, _LONGEST)))
    count = min(count, len(items))
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def as_runs(nodes: Sequence[Task], threads: int) -> Sequence[Task]:
    """Fewer nodes for the same blocks, unless those wait for tasks of their own."""
    needed = nodes[0].dependencies
    runs = in_runs(nodes, threads)
    if len(runs) == len(nodes) or any(node.dependencies != needed for node in nodes):
        return nodes
    keys = list(needed)
    return [Task(None, _read, _Sealed(run, keys), *map(TaskRef, keys)) for run in runs]


class _Sealed:
    """Nodes that Dask does not look into. They are pickled once, and not again for each pass."""

    def __init__(self, nodes: Sequence[Task] | bytes, keys: Sequence[Any] = ()) -> None:
        self._pickled = nodes if isinstance(nodes, bytes) else None
        self._contents = None if isinstance(nodes, bytes) else (nodes, keys)

    def __reduce__(self) -> tuple:
        import cloudpickle

        self._pickled = self._pickled or cloudpickle.dumps(self._contents)
        return _Sealed, (self._pickled,)

    def open(self) -> tuple[Sequence[Task], Sequence[Any]]:
        return self._contents or pickle.loads(self._pickled or b"")


def _read(sealed: _Sealed, *values: Any) -> Iterator[Block]:
    nodes, keys = sealed.open()
    given = dict(zip(keys, values, strict=True))
    return read_ahead(lambda node: node(given), nodes)


def read_ahead(read: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """`read` of each item in turn, with the next under way while the caller works on one."""
    if len(items) == 1:
        yield read(items[0])
        return
    with ThreadPoolExecutor(1, "daskmeans-reader") as reader:
        pending = [reader.submit(read, items[0])]
        for following in items[1:]:
            pending[0].result()
            pending.append(reader.submit(read, following))
            yield pending.pop(0).result()
        yield pending.pop().result()


def blocks_in(run: Run) -> Iterable[Block]:
    return (run,) if isinstance(run, Block) else run


def mapped(function: Callable[..., Block], run: Run, shared: tuple) -> Run:
    if isinstance(run, Block):
        return function(run, *shared)
    return (function(block, *shared) for block in run)


def total(function: Callable[..., Any], run: Run, shared: tuple) -> Any:
    return reduce(operator.add, (function(block, *shared) for block in blocks_in(run)))
