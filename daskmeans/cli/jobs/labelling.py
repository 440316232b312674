"""The labelling pass. One read of each part gives its labels and all that the summary needs."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daskmeans.algorithms import profile
from daskmeans.algorithms.survey import PROFILE_SEED
from daskmeans.blocks.block import Block
from daskmeans.blocks.client import count_threads, current_client, stream
from daskmeans.blocks.cluster import require_visible
from daskmeans.blocks.runs import in_runs, read_ahead
from daskmeans.blocks.threads import local_threads
from daskmeans.cli.jobs.job import Job, Progress
from daskmeans.errors import InputError, check_integer
from daskmeans.fitting.inspection import Inspection, Request
from daskmeans.fitting.label import Labeller, Labels
from daskmeans.io.outputs import (
    LabelBatch,
    Origin,
    Outputs,
    check_labels_path,
    is_folder,
    write_labels,
)
from daskmeans.io.source import Batch, Part, PartsSource, warn_of_unseen
from daskmeans.models.model import Model
from daskmeans.report.fit_report import EXAMPLES_ON_A_CARD

_PARTS_TO_REGROUP = 2  # in a file that the shuffle takes as one partition


@dataclass(frozen=True)
class Wanted:
    """What the flags ask of the labelling pass."""

    labels: str | None = None
    report: str | None = None
    outlier_score: bool = False
    examples: int = 0
    nearest: int = 1
    by_cluster: bool = False

    def __post_init__(self) -> None:
        if self.outlier_score and self.labels is None:
            raise InputError("outlier_score=True adds a column to the labels, so it needs labels=")

        if self.nearest > 1 and self.labels is None:
            raise InputError("nearest= adds columns to the labels, so it needs labels=")

        if self.by_cluster and not is_folder(self.labels or ""):
            raise InputError('by_cluster=True needs a folder, such as labels="labels/"')

    def check(self, source: PartsSource, k: int, *, named: bool) -> None:
        check_integer("nearest", self.nearest, 1, k)
        if self.labels is not None:
            check_labels_path(self.labels, source, [*self.columns, *["name"] * named])

    def __bool__(self) -> bool:
        return bool(self.labels or self.report or self.examples)

    @property
    def columns(self) -> tuple[str, ...]:
        ranks = ["", *(f"_{rank}" for rank in range(2, self.nearest + 1))]
        names = [f"{what}{rank}" for rank in ranks for what in ("cluster", "distance")]
        return (*names, *["outlier_score"] * self.outlier_score) if self.labels else ()


def origin_of(model: Model) -> Origin:
    return Origin(model.id, model.centers, model.cluster_names)


def label(
    job: Job,
    source: PartsSource,
    model: Model,
    outputs: Outputs,
    progress: Progress,
    wanted: Wanted,
    *,
    for_drift: bool = False,
) -> Inspection:
    """Stage the labels, if there is a path for them, and gather what else is asked for."""
    reported = wanted.report is not None
    share = profile.sample_size(source.n_features) / source.n_rows
    request = Request.of(
        model,
        source,
        with_map=reported,
        costs=for_drift,
        sample_share=share
        if reported
        else for_drift * profile.sample_share(source.n_rows, source.n_features),
        n_examples=wanted.examples or EXAMPLES_ON_A_CARD * reported,
    )
    if not for_drift:  # these are the training rows
        request = replace(request, labeller=Labeller.for_training_rows(model))
    parts = list(zip(source.parts, source.starts, strict=False))
    total = _Found()
    progress.stage("labelling", source.n_rows)

    def batches(results: Iterator[tuple[Any, _Found]]) -> Iterator[LabelBatch]:
        nonlocal total
        # Closing cancels the parts still being read, before the scratch folder is removed.
        with source.naming_rows(), closing(results):  # type: ignore[type-var]
            for batch, found in results:
                total += found
                yield batch
                progress.advance(found.n_rows)

    if wanted.labels is not None and not is_folder(wanted.labels):
        with closing(batches(stream(_label_part, parts, request, wanted))) as labelled:  # type: ignore[type-var]
            paths = outputs.staged(wanted.labels), wanted.labels
            write_labels(*paths, source, origin_of(model), labelled, job.storage_options)
    else:
        client = current_client()
        folder = (
            _begin_folder(job, source, model, outputs, wanted.labels) if wanted.labels else None
        )
        most_parts = _PARTS_TO_REGROUP if wanted.by_cluster else len(parts)
        runs = in_runs(parts, count_threads(client) if client else local_threads(), most_parts)
        deque(batches(stream(_label_run, list(enumerate(runs)), request, wanted, folder)), 0)
        if folder is not None:
            progress.stage("regrouping" if wanted.by_cluster else "labelling")
            usual = float(request.labeller.usual_distances.mean())
            folder.finish(len(runs), by_cluster=wanted.by_cluster, usual_distance=usual)
    warn_of_unseen(total.unseen)
    assert total.inspection is not None
    return total.inspection


def _begin_folder(job: Job, source: PartsSource, model: Model, outputs: Outputs, path: str) -> Any:
    from daskmeans.io.outputs.folder_labels import LabelsFolder

    staged = outputs.staged(path)
    folder = LabelsFolder.begin(staged, path, source.kept, origin_of(model), job.storage_options)
    if (client := current_client()) and Path(staged).exists():
        require_visible(client, staged, "write the labels to a shared disk, or to one file")
    return folder


@dataclass(frozen=True)
class _Found:
    n_rows: int = 0
    inspection: Inspection | None = None
    unseen: Mapping[str, str] = field(default_factory=dict)

    def __add__(self, other: _Found) -> _Found:
        both = self.inspection and other.inspection and self.inspection + other.inspection
        return _Found(
            self.n_rows + other.n_rows, both or other.inspection, {**other.unseen, **self.unseen}
        )


def _label_run(
    item: tuple[int, Sequence[tuple[Part, int]]], request: Request, wanted: Wanted, folder: Any
) -> tuple[None, _Found]:
    """Label some parts in turn. Their labels go to one file of the folder, if there is one."""
    number, parts = item
    total = _Found()

    def batches() -> Iterator[tuple[LabelBatch, int]]:
        nonlocal total
        read = read_ahead(
            partial(_read, request=request, wanted=wanted), [part for part, _ in parts]
        )
        for batch, (_, start) in zip(read, parts, strict=True):
            labels, found = _label_batch(batch, start, request, wanted)
            total += found
            yield labels, start

    if folder is None:
        deque(batches(), 0)
    else:
        folder.write_part(number, batches())
    return None, total


def _label_part(
    item: tuple[Part, int], request: Request, wanted: Wanted
) -> tuple[LabelBatch, _Found]:
    return _label_batch(_read(item[0], request, wanted), item[1], request, wanted)


def _read(part: Part, request: Request, wanted: Wanted) -> Batch:
    return part.read(with_kept=bool(wanted.columns or request.n_examples))


def _label_batch(
    batch: Batch, start: int, request: Request, wanted: Wanted
) -> tuple[LabelBatch, _Found]:
    block = Block(batch.rows, batch.weights, start)
    labels = request.labeller.label(block)
    found = Inspection.of(block, labels, request, batch.positions, PROFILE_SEED, batch.kept)
    values = labels._asdict() | _next_nearest(request.labeller, block, labels, wanted.nearest)
    written = {name: values[name] for name in wanted.columns}
    kept = batch.kept if written else None
    return LabelBatch(written, kept, batch.positions), _Found(len(block), found, batch.unseen)


def _next_nearest(labeller: Labeller, block: Block, labels: Labels, n: int) -> dict[str, Any]:
    """The nearest clusters besides a row's own, which limits on sizes may have made another."""
    if n == 1:
        return {}
    clusters, distances = np.hsplit(labeller.several_nearest(block.rows, block.start, n), 2)
    is_own = clusters == labels.cluster[:, None]
    own = np.where(is_own.any(axis=1) | (labels.cluster < 0), is_own.argmax(axis=1), n)
    columns = {}
    for rank in range(n - 1):
        at = np.arange(len(block)), rank + (own <= rank)
        columns[f"cluster_{rank + 2}"] = clusters[at].astype(np.int32)
        columns[f"distance_{rank + 2}"] = distances[at]
    return columns
