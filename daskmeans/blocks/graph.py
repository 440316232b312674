"""Blocks that a Dask graph makes: anew for every pass, or once and then held by the workers."""

from __future__ import annotations

import operator
import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar
from weakref import WeakSet

import dask
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from daskmeans.blocks import runs
from daskmeans.blocks.block import PACKED_BYTES, Block, Blocks, Packed, join_blocks, runs_of
from daskmeans.blocks.client import (
    ask,
    checked_workers,
    cluster_timeout,
    count_threads,
    current_client,
    fits_in_memory,
    gather,
    workers_of,
)
from daskmeans.blocks.local import LocalBlocks
from daskmeans.blocks.runs import Run
from daskmeans.blocks.threads import current_scheduler, local_scheduler, local_threads
from daskmeans.errors import RunError

T = TypeVar("T")
Graph = dict[Any, Any]
Annotations = dict[str, defaultdict]  # such as "retries": a value for each key of a graph
Node = Any  # a Task or a TaskRef. Nested in another task, it runs as part of that task.

_EMBEDDED_BYTES = 2**17  # larger shared arguments go to each worker once, not with each task
_COMBINED_BYTES = 2**22  # of shared arguments, which partial results resemble in size
_MOST_FAN_IN = 32
_SHARED = "shared"  # names the key of such larger arguments


class Runner:
    """Computes graphs for one fit, and holds what the fit keeps on the cluster."""

    def __init__(self, *, here: bool = False, annotations: Annotations | None = None) -> None:
        self._annotations = annotations or {}
        self.client = None if here else current_client()
        self.threads = local_threads()
        self._get = local_scheduler() if here else current_scheduler()
        self._futures: WeakSet = WeakSet()
        if self.client is not None:  # a task would kill a worker that cannot import its function
            checked_workers(self.client, cluster_timeout())

    def compute(self, graph: Graph, nodes: Sequence[Node], name: str) -> list[Any]:
        if self.client is None:
            return list(self._get(*_with_keys(graph, nodes, name), num_workers=self.threads))
        futures = self.persist(graph, nodes, name)
        try:
            return gather(self.client, futures)
        finally:
            for future in futures:
                future.release()

    def persist(self, graph: Graph, nodes: Sequence[Node], name: str) -> list[Any]:
        """Futures, which unlike scattered data are computed again when their worker dies."""
        assert self.client is not None
        graph, keys = _with_keys(graph, nodes, name)
        wishes: Any = {name: values.__getitem__ for name, values in self._annotations.items()}
        annotated = any(not graph.keys().isdisjoint(each) for each in self._annotations.values())
        with dask.annotate(**wishes) if annotated else self._beside_their_blocks(graph):
            futures = self.client.get(graph, keys, sync=False)
        self._futures.update(futures)
        return futures

    def _beside_their_blocks(self, graph: Graph) -> AbstractContextManager:
        """Ask that a task on one resident block runs where that block is.

        Left alone, Dask also considers the worker that holds the shared arguments. Blocks then
        drift to it, lose their memos on the way, and every later pass waits for that worker.
        """
        assert self.client is not None
        held = {future.key: future for future in self._futures}
        shared = any(isinstance(key, str) and key.startswith(_SHARED) for key in graph)
        if not (held and shared) or "workers" in dask.get_annotations():
            return nullcontext()
        block_of = {}
        for key, task in graph.items():
            blocks = [each for each in getattr(task, "dependencies", ()) if each in held]
            if len(blocks) == 1:
                block_of[key] = held[blocks[0]]
        if not block_of:
            return nullcontext()
        homes = ask(self.client, cluster_timeout(), self.client.who_has, list(block_of.values()))
        places = defaultdict(list, {key: list(homes[b.key]) for key, b in block_of.items()})
        return dask.annotate(workers=places.__getitem__, allow_other_workers=True)

    def count_threads(self) -> int:
        return self.threads if self.client is None else count_threads(self.client)

    def release(self) -> None:
        """Free the cluster's memory even if a traceback still refers to the blocks."""
        for future in list(self._futures):
            future.release()


def _with_keys(graph: Graph, nodes: Sequence[Node], name: str) -> tuple[Graph, list[Any]]:
    name = f"{name.strip('_')}-{uuid.uuid4().hex}"
    tasks = {(name, i): Task((name, i), _same, node) for i, node in enumerate(nodes)}
    return {**graph, **tasks}, list(tasks)


def _same(value: T) -> T:
    return value


@dataclass
class GraphBlocks(Blocks):
    runner: Runner
    graph: Graph
    nodes: Sequence[Node]
    n_rows: int
    n_features: int
    nbytes: int
    futures: Sequence[Any] = field(default=(), repr=False)  # the nodes' values, if they are held
    pinned: bool = False  # whether the nodes check their rows against those of the first pass

    @property
    def is_streamed(self) -> bool:
        return not self.futures

    def persisted(self, name: str = "blocks") -> Blocks:
        nodes = [Task(None, _join, node) for node in self.nodes]
        if self.runner.client is None:
            return LocalBlocks(self.runner.compute(self.graph, nodes, name), self.runner.threads)
        futures = self.runner.persist(self.graph, nodes, name)
        held = [TaskRef(future.key) for future in futures]
        sizes = self.n_rows, self.n_features, self.nbytes
        return GraphBlocks(self.runner, {}, held, *sizes, futures, self.pinned)

    def reduce(self, function: Callable[..., T], *shared: Any) -> T:
        return self._reduce(function, shared, here=False)

    def reduce_here(self, function: Callable[..., T], *shared: Any) -> T:
        return self._reduce(function, shared, here=True)

    def _reduce(self, function: Callable[..., T], shared: tuple, *, here: bool) -> T:
        if self.pinned:
            return self._add_up(runs.total, function, shared, here)
        first = self._add_up(_with_checksums, function, shared, here)
        # A graph may give other rows each time that it runs: a shuffle, a store written to since.
        self.nodes = [
            Task(None, _unchanged, node, DataNode(None, checksums))
            for node, checksums in zip(self.nodes, first.checksums, strict=True)
        ]
        self.pinned = True
        return first.result

    def map(self, function: Callable[..., Block], *shared: Any) -> Blocks:
        mapped = self._mapped(function, shared)
        if not self.futures:
            return mapped
        held = mapped.persisted(function.__name__)
        self.futures = ()  # workers drop each old block as soon as its successor is there
        return held

    def sample(self, function: Callable[..., Block], *shared: Any) -> Blocks:
        sample = self._mapped(function, shared).persisted(function.__name__)
        sample.n_rows, sample.nbytes = sample.reduce(_measure).tolist()
        return sample

    def packed(self, nbytes: float, function: Callable[..., Block] | None, *shared: Any) -> Packed:
        client, blocks = self.runner.client, self._mapped(function, shared) if function else self
        copies = 1 if blocks.futures else 2  # the pieces, and then their union
        if not fits_in_memory(copies * nbytes, client):
            return Packed(blocks, 1)
        held = blocks if blocks.futures else blocks.persisted("sample")
        if not isinstance(held, GraphBlocks) or client is None:
            return held.packed(nbytes, None)
        held.reduce(_measure)  # waits for them
        homes, by_worker = (
            ask(client, cluster_timeout(), client.who_has, held.futures),
            defaultdict(list),
        )
        for future, node in zip(held.futures, held.nodes, strict=True):
            by_worker[min(homes[future.key], default="")].append(node)
        nodes = [
            Task(None, _join, *own[run])
            for own in by_worker.values()
            for run in runs_of([nbytes / len(held.nodes)] * len(own), PACKED_BYTES)
        ]
        joined = replace(held, nodes=nodes).persisted("packed")
        joined.reduce(_measure)  # the pieces are needed until then
        return Packed(joined, min((worker["nthreads"] for worker in workers_of(client)), default=1))

    def _run_gathered(self, function: Callable[..., T], *args: Any) -> T:
        client = self.runner.client
        if client is None:
            return self.persisted().run(function, *args)
        threads = min((worker["nthreads"] for worker in workers_of(client)), default=1)
        task = Task(None, _run_beside_rows, function, args, threads, *self.nodes)
        return self.runner.compute(self.graph, [task], function.__name__)[0]

    def _mapped(self, function: Callable[..., Block], shared: tuple) -> GraphBlocks:
        if not self.pinned:
            self.reduce(_measure)
        graph, nodes, _ = self._applied(runs.mapped, function, shared)
        sizes = self.n_rows, self.n_features, self.nbytes
        return GraphBlocks(self.runner, graph, nodes, *sizes, pinned=True)

    def _applied(
        self, apply: Callable, function: Callable, shared: tuple
    ) -> tuple[Graph, list[Node], int]:
        buffers: list[pickle.PickleBuffer] = []
        size = 0
        if self.runner.client is not None:
            import cloudpickle

            size = len(cloudpickle.dumps(shared, protocol=5, buffer_callback=buffers.append))
            size += sum(buffer.raw().nbytes for buffer in buffers)
        graph = dict(self.graph)
        arguments: Any = DataNode(None, shared)
        if size > _EMBEDDED_BYTES:
            key = f"{_SHARED}-{uuid.uuid4().hex}"
            graph[key], arguments = DataNode(key, shared), TaskRef(key)
        return graph, [Task(None, apply, function, node, arguments) for node in self.nodes], size

    def _add_up(self, apply: Callable, function: Callable, shared: tuple, here: bool) -> Any:
        (graph, nodes, size), name = self._applied(apply, function, shared), function.__name__
        if here:
            return _add(*self.runner.compute(graph, nodes, name))
        fan_in = min(max(_COMBINED_BYTES // size, 2), _MOST_FAN_IN) if size else 2
        while len(nodes) > 1:
            graph, keys = _with_keys(graph, nodes, name)
            name, refs = "add", [TaskRef(key) for key in keys]
            nodes = [Task(None, _add, *refs[i : i + fan_in]) for i in range(0, len(refs), fan_in)]
        return self.runner.compute(graph, nodes, name)[0]


def _add(*parts: T) -> T:
    return reduce(operator.add, parts)


def _run_beside_rows(function: Callable[..., T], args: tuple, threads: int, *parts: Run) -> T:
    blocks = [block for run in parts for block in runs.blocks_in(run)]
    return function(LocalBlocks.gather(blocks, threads), *args)


def _join(*parts: Run) -> Block:
    return join_blocks([block for run in parts for block in runs.blocks_in(run)])


def _measure(block: Block) -> np.ndarray:
    return np.array([len(block), block.nbytes])


@dataclass(frozen=True)
class _FirstPass:
    result: Any
    checksums: tuple[tuple[int | None, ...], ...]  # of each block of each run

    def __add__(self, other: _FirstPass) -> _FirstPass:
        return _FirstPass(self.result + other.result, self.checksums + other.checksums)


def _with_checksums(function: Callable, run: Run, shared: tuple) -> _FirstPass:
    checksums = []

    def noting(block: Block) -> Any:
        checksums.append(block.checksum)
        return function(block, *shared)

    result = runs.total(noting, run, ())
    return _FirstPass(result, (tuple(checksums),))


def _unchanged(run: Run, checksums: tuple[int | None, ...]) -> Run:
    expected = iter(checksums)

    def checked(block: Block) -> Block:
        if block.checksum != next(expected):
            raise changed_input(block.start, len(block))
        return block

    return runs.mapped(checked, run, ())


def changed_input(start: int, n_rows: int) -> RunError:
    return RunError(
        f"the input changed during the fit: rows {start:,} to {start + n_rows - 1:,} differ from "
        "one read to the next; if it comes from a shuffle or a random graph, save it first"
    )
