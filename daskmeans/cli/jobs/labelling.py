"""The labelling pass. One read of each part gives its labels and all that the summary needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmeans.algorithms import profile
from daskmeans.algorithms.survey import PROFILE_SEED
from daskmeans.blocks.block import Block
from daskmeans.blocks.client import stream
from daskmeans.cli.jobs.job import Job, Progress
from daskmeans.errors import InputError, check_integer
from daskmeans.fitting.inspection import Inspection, Request
from daskmeans.fitting.label import Labeller, Labels
from daskmeans.io.outputs import LabelBatch, Origin, Outputs, check_labels_path, write_labels
from daskmeans.io.source import Part, PartsSource, warn_of_unseen
from daskmeans.models.model import Model
from daskmeans.report.fit_report import EXAMPLES_ON_A_CARD


@dataclass(frozen=True)
class Wanted:
    """What the flags ask of the labelling pass."""

    labels: str | None = None
    report: str | None = None
    outlier_score: bool = False
    examples: int = 0
    nearest: int = 1

    def __post_init__(self) -> None:
        if self.outlier_score and self.labels is None:
            raise InputError("outlier_score=True adds a column to the labels, so it needs labels=")

        if self.nearest > 1 and self.labels is None:
            raise InputError("nearest= adds columns to the labels, so it needs labels=")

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
    total: Any = None
    unseen: dict[str, str] = {}

    def batches() -> Iterator[LabelBatch]:
        nonlocal total, unseen
        parts = list(zip(source.parts, source.starts, strict=False))
        results = stream(_label_part, parts, request, wanted)
        for (batch, found, levels), part in zip(results, source.parts, strict=True):
            total, unseen = found if total is None else total + found, levels | unseen
            yield batch
            progress.advance(part.n_rows)

    progress.stage("labelling", source.n_rows)
    # Closing cancels the parts still being read, before the scratch folder goes from under them.
    with source.naming_rows(), closing(batches()) as labelled:  # type: ignore[type-var]
        if wanted.labels is None:
            for _ in labelled:
                pass
        else:
            paths = outputs.staged(wanted.labels), wanted.labels
            write_labels(*paths, source, origin_of(model), labelled, job.storage_options)
    warn_of_unseen(unseen)
    return total


def _label_part(
    item: tuple[Part, int], request: Request, wanted: Wanted
) -> tuple[LabelBatch, Inspection, dict[str, str]]:
    (part, start), columns = item, wanted.columns
    batch = part.read(with_kept=bool(columns or request.n_examples))
    block = Block(batch.rows, batch.weights, start)
    labels = request.labeller.label(block)
    found = Inspection.of(block, labels, request, batch.positions, PROFILE_SEED, batch.kept)
    values = labels._asdict() | _next_nearest(request.labeller, block, labels, wanted.nearest)
    written = {name: values[name] for name in columns}
    return (
        LabelBatch(written, batch.kept if columns else None, batch.positions),
        found,
        dict(batch.unseen),
    )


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
