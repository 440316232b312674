"""The labelling pass. One read of each part gives its labels, its drift and its sampled rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.blocks.client import stream
from daskmeans.cli.jobs.drift import Tally
from daskmeans.cli.jobs.job import Job, Progress
from daskmeans.fitting.label import Labeller
from daskmeans.io.outputs import LabelBatch, Outputs, write_labels
from daskmeans.io.source import Part, PartsSource
from daskmeans.models.model import Model
from daskmeans.report.model_charts import sample_size


class Labelled(NamedTuple):
    tally: Tally | None
    sample: Any  # rows as the input has them, dense or sparse


@dataclass(frozen=True)
class _Request:
    labeller: Labeller
    columns: tuple[str, ...]  # the fields of `Labels` to write
    tally: bool
    sample_share: float


def label(
    job: Job,
    source: PartsSource,
    model: Model,
    outputs: Outputs,
    progress: Progress,
    *,
    labels_path: str | None,
    outlier_score: bool = False,
    tally: bool = False,
    sample: bool = False,
) -> Labelled:
    """Stage the labels, if there is a path for them, and gather what else is asked for."""
    columns = ("cluster", "distance", "outlier_score") if outlier_score else ("cluster", "distance")
    share = sample_size(source.n_features) / max(source.n_rows, 1) if sample else 0.0
    request = _Request(Labeller.of(model), columns if labels_path else (), tally, share)
    parts = list(zip(source.parts, source.starts, strict=False))
    total: Tally | None = None
    sampled = []

    def batches() -> Iterator[LabelBatch]:
        nonlocal total
        results = stream(_label_part, parts, request)
        for (batch, (counts, rows)), part in zip(results, source.parts, strict=True):
            if counts is not None:
                total = counts if total is None else total + counts
            if rows is not None:
                sampled.append(rows)
            yield batch
            progress.advance(part.n_rows)

    progress.stage("labelling", source.n_rows)
    # Closing cancels the parts still being read, before the scratch folder goes from under them.
    with source.naming_rows(), closing(batches()) as labelled:  # type: ignore[type-var]
        if labels_path is None:
            for _ in labelled:
                pass
        else:
            staged = outputs.staged(labels_path)
            write_labels(staged, labels_path, source, model.centers, labelled, job.storage_options)
    return Labelled(total, _stack(sampled) if sampled else None)


def _label_part(item: tuple[Part, int], request: _Request) -> tuple[LabelBatch, Labelled]:
    part, start = item
    batch = part.read(with_kept=bool(request.columns))
    tally = sample = None
    columns = {}
    if request.columns or request.tally:
        labels = request.labeller.label(Block(batch.rows, batch.weights, start))
        columns = {name: getattr(labels, name) for name in request.columns}
        if request.tally:
            tally = Tally.of(labels, batch.weights, request.labeller)
    if request.sample_share:
        draws = np.random.default_rng(start).random(part.n_rows)
        sample = batch.rows[np.flatnonzero(draws < request.sample_share)]
    return LabelBatch(columns, batch.kept, batch.positions), Labelled(tally, sample)


def _stack(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    from scipy import sparse

    return sparse.vstack(pieces, format="csr")
