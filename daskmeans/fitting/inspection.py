"""All that one read of some rows tells about a model: costs, a sample, typical rows, a map."""

from __future__ import annotations

import operator
import uuid
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from daskmeans.algorithms import profile
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.survey import PROFILE_SEED, draw_for_profile
from daskmeans.blocks.block import Block
from daskmeans.blocks.loading import Chunk, no_rows
from daskmeans.errors import InputError
from daskmeans.fitting.dataset import split_weights
from daskmeans.fitting.label import Labeller, Labels
from daskmeans.io.source import Source
from daskmeans.kernels.selection import lowest_keys
from daskmeans.models.model import Model

if TYPE_CHECKING:
    import pandas as pd

_BIN_SHIFT = 47  # the top bits of a positive float64 order it: its exponent and 5 bits more
_MAP_SIDE = 400  # cells


@dataclass(frozen=True)
class Costs:
    """Sums over labelled rows."""

    n_rows: int
    n_skipped: int
    n_trimmed: int
    inertia: float
    sizes: np.ndarray
    weights: np.ndarray
    # By rising bins of cost, to find a trimmed mean in one pass: the sums of w, w·c, (w·c)² and w².
    binned: np.ndarray

    @classmethod
    def of(cls, labels: Labels, weights: np.ndarray | None, labeller: Labeller) -> Costs:
        slots, n_slots = labels.cluster + 1, len(labeller.centers) + 1
        sizes = np.bincount(slots, minlength=n_slots)
        usable = ~np.isnan(labels.cost)
        cost = np.where(usable, np.abs(labels.cost), 0.0) if sizes[0] else labels.cost
        own = usable if weights is None else weights * usable
        weighted = cost if weights is None else weights * cost
        with np.errstate(over="ignore"):
            amounts = own, weighted, np.square(weighted), own if weights is None else own**2
        if labeller.metric.trim:
            bins = np.abs(cost).view(np.int64) >> _BIN_SHIFT
            binned = [np.bincount(bins, amount, 1 << (63 - _BIN_SHIFT)) for amount in amounts]
        else:
            binned = [amount.sum(keepdims=True) for amount in amounts]
        n_skipped = len(cost) - np.count_nonzero(usable)
        return cls(
            n_rows=len(cost),
            n_skipped=int(n_skipped),
            n_trimmed=int(sizes[0] - n_skipped),
            inertia=float(weighted.sum(where=slots > 0) if sizes[0] else weighted.sum()),
            sizes=sizes[1:],
            weights=(sizes if weights is None else np.bincount(slots, weights, n_slots))[1:],
            binned=np.array(binned, dtype=np.float64),
        )

    def __add__(self, other: Costs) -> Costs:
        return Costs(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def kept(self, trim: float) -> np.ndarray:
        """The four sums without the farthest share `trim`, as in training.

        Leaving out the rows labelled -1 instead would hide the very rows that have drifted.
        """
        binned = self.binned[:, self.binned[0] > 0]
        weight = binned[0]
        taken = np.clip(((1 - trim) * weight.sum() - (weight.cumsum() - weight)) / weight, 0, 1)
        return binned[:, taken > 0] @ taken[taken > 0]


@dataclass(frozen=True)
class Examples:
    """The rows with the lowest keys in each cluster, by cluster and then by key."""

    rows: pd.DataFrame
    keys: np.ndarray
    limit: int

    def __add__(self, other: Examples) -> Examples:
        import pandas as pd

        if not len(self.keys) or not len(other.keys):
            return self if len(self.keys) else other
        rows, keys = pd.concat([self.rows, other.rows]), np.concatenate([self.keys, other.keys])
        kept = lowest_keys(keys, rows["cluster"].to_numpy(), self.limit)
        return Examples(rows.iloc[kept], keys[kept], self.limit)


@dataclass(frozen=True)
class Request:
    labeller: Labeller
    costs: bool = False
    sample_share: float = 0.0
    n_examples: int = 0
    random_examples: bool = False
    cells: np.ndarray | None = None  # the rows whose labels make the map

    @classmethod
    def of(cls, model: Model, source: Source, *, with_map: bool = False, **more: Any) -> Request:
        cells = cells_of_map(source.grid.shape) if with_map and source.grid else None
        return cls(Labeller.of(model), cells=cells, **more)


def cells_of_map(shape: tuple[int, ...]) -> np.ndarray | None:
    """Evenly spaced cells of the last two dimensions, at the first step of any others."""
    if len(shape) < 2:
        return None
    down, across = (np.arange(0, size, -(-size // _MAP_SIDE)) for size in shape[-2:])
    return down[:, None] * shape[-1] + across


@dataclass(frozen=True)
class Inspection:
    costs: Costs | None
    sample: tuple[Block, ...]  # rows as the input has them
    examples: Examples | None
    mapped: tuple[np.ndarray, ...]  # the labels of the request's cells

    @classmethod
    def of(
        cls,
        block: Block,
        labels: Labels,
        request: Request,
        index: Any,
        seed: Seed,
        kept: Any = None,
    ) -> Inspection:
        """`index` names the rows, or is None. `kept` is an Arrow table of their kept columns."""
        examples, mapped = None, []
        if request.n_examples:
            import pandas as pd

            keys = (
                (seed / "examples").uniforms(block) if request.random_examples else labels.distance
            )
            at = lowest_keys(keys, labels.cluster, request.n_examples)
            rows = pd.DataFrame({} if kept is None else _as_objects(kept, at), range(len(at)))
            rows = rows.assign(cluster=labels.cluster[at], distance=labels.distance[at])
            rows.index = block.start + at if index is None else index[at]
            examples = Examples(rows, keys[at], request.n_examples)
        if request.cells is not None:
            cells = request.cells.ravel() - block.start
            mapped.append(labels.cluster[cells[(cells >= 0) & (cells < len(block))]])
        costs = Costs.of(labels, block.weights, request.labeller) if request.costs else None
        sample = draw_for_profile(block, request.sample_share, seed)
        return cls(costs, sample, examples, tuple(mapped))

    def __add__(self, other: Inspection) -> Inspection:
        return Inspection(
            self.costs and other.costs and self.costs + other.costs,
            self.sample + other.sample,
            self.examples and other.examples and self.examples + other.examples,
            self.mapped + other.mapped,
        )


def _as_objects(kept: Any, at: np.ndarray) -> dict[str, pd.Series]:
    """As Python's values, because NumPy's would turn integers with gaps into floats."""
    import pandas as pd

    return {
        name: pd.Series([kept[name][i].as_py() for i in at.tolist()], dtype=object)
        for name in kept.column_names
    }


def inspect(
    source: Source, request: Request, weights: Any = None, *, sample: bool = False
) -> Inspection:
    """One read of the source, with no need to count its rows first."""
    chunks = source.chunks(split_weights(source, weights)[0])
    if not chunks.nodes:
        raise no_rows(source.n_features)
    starts: Any = [None] * len(chunks.nodes)
    if chunks.lengths is not None:
        starts = accumulate(chunks.lengths[:-1], initial=0)
        share = profile.sample_size(source.n_features) / max(sum(chunks.lengths), 1)
        request = replace(request, sample_share=share * sample)
    elif sample:  # each chunk then gives an equal number of rows, weighted by its length
        request = replace(
            request, sample_share=profile.sample_size(source.n_features) / len(starts)
        )
    key = f"request-{uuid.uuid4().hex}"
    tasks = [
        Task(None, _inspect_chunk, node, TaskRef(key), start, number)
        for number, (node, start) in enumerate(zip(chunks.nodes, starts, strict=True))
    ]
    graph = {**chunks.graph, key: DataNode(key, request)}
    with source.naming_rows():
        found = chunks.runner().compute(graph, tasks, "inspect")
    if chunks.lengths is None:
        found = _numbered_through(found)
    return reduce(operator.add, (each for each, _, _ in found))


def _inspect_chunk(
    chunk: Chunk, request: Request, start: int | None, number: int
) -> tuple[Inspection, int, bool]:
    block, seed = Block(chunk.rows, chunk.weights, start or 0), PROFILE_SEED
    if start is None:
        seed /= number
        request = replace(request, sample_share=request.sample_share / max(len(block), 1))
    try:
        labels = request.labeller.label(block)
    except InputError as error:
        if start is None:
            raise InputError(f"{error} (rows count from the start of chunk {number})") from None
        raise
    return Inspection.of(block, labels, request, chunk.index, seed), len(block), chunk.index is None


def _numbered_through(found: list[Any]) -> list[Any]:
    """Rows that have no index were numbered within their chunks."""
    starts = accumulate((n_rows for _, n_rows, _ in found), initial=0)
    for (each, _, by_number), start in zip(found, starts, strict=False):
        if by_number and each.examples:
            each.examples.rows.index += start
    return found
