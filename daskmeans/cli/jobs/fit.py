"""`daskmeans fit`: from files to a model, labels and a report, all published together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from daskmeans.cli.jobs.job import Job, Progress, describe_input
from daskmeans.cli.jobs.labelling import label
from daskmeans.errors import InputError
from daskmeans.fitting import fit as fitting
from daskmeans.fitting.restarts import Snapshot
from daskmeans.io.checkpoint import Checkpoint, check_folder
from daskmeans.io.outputs import check_labels_path
from daskmeans.io.source import Source
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings
from daskmeans.report.fit_report import fit_sections
from daskmeans.report.summary import summarize


def fit(
    job: Job,
    given: Mapping[str, Any],
    progress: Progress,
    *,
    model_path: str | None = None,
    labels_path: str | None = None,
    report_path: str | None = None,
    outlier_score: bool = False,
    warm_start: str | None = None,
    checkpoint: str | None = None,
) -> dict[str, Any]:
    """`given` holds the fields of `Settings` that the user set."""
    if outlier_score and labels_path is None:
        raise InputError("outlier_score=True adds a column to the labels, so it needs labels=")
    outputs = job.fit_outputs(model_path, labels_path, report_path)
    if checkpoint is not None:
        check_folder(checkpoint, job.storage_options)
        _check_apart(checkpoint, model_path, labels_path, report_path)
    previous = None if warm_start is None else Model.load(warm_start, job.storage_options)
    settings = settings_for(given, previous)

    # The cluster closes first, so that a fault in it cannot break off the publishing.
    with outputs, job.open(progress, previous.schema if previous else None) as source:
        if labels_path is not None:
            check_labels_path(labels_path, source)
        model = _train(job, source, settings, checkpoint, progress)
        summary = summarize(model) | describe_input(source)
        if previous is not None:
            summary["center_shifts"] = _shifts(previous, model).tolist()

        if labels_path is not None or report_path is not None:
            sample = label(
                job,
                source,
                model,
                outputs,
                progress,
                labels_path=labels_path,
                outlier_score=outlier_score,
                sample=report_path is not None,
            ).sample
        if report_path is not None:
            sections = fit_sections(model, summary, sample)
            job.stage_report(outputs, report_path, f"Clusters of {source.name}", sections, progress)
        if model_path is not None:
            model.save(outputs.staged(model_path), job.storage_options)

    if checkpoint is not None:
        Checkpoint(checkpoint, {}, job.storage_options).clear()
    return summary


def settings_for(given: Mapping[str, Any], previous: Model | None = None) -> Settings:
    """The given settings, over those of the previous model or else the defaults."""
    if previous is None:
        # A scheduled job must give the same output when it is run again.
        return Settings(**{"random_state": 0, **given})
    if "init" in given:
        raise InputError("warm_start= and init= both say where to start; give only one of them")
    if previous.settings.standardize and given.get("standardize") is False:
        raise InputError("warm_start= keeps the model's scaling, so standardize=False cannot apply")
    # Restarts and the split/merge search would hand the ids to other clusters.
    resumed = {"init": previous, "n_init": 1, "refine": "auto", "persist": "auto"}
    seed = previous.settings.random_state
    return replace(previous.settings, **{**resumed, "random_state": seed or 0, **given})


def _check_apart(folder: str, *outputs: str | None) -> None:
    here = Path(folder).resolve()
    for path in (Path(output).resolve() for output in outputs if output):
        if path.is_relative_to(here) or here.is_relative_to(path):
            raise InputError(f"checkpoint= needs a folder of its own, apart from {path.name}")


def _train(
    job: Job, source: Source, settings: Settings, checkpoint: str | None, progress: Progress
) -> Model:
    def on_pass(snapshot: Snapshot) -> None:
        progress.advance(1, f"pass {snapshot.iteration}, cost {snapshot.cost:.6g}")

    return fitting.fit(
        source,
        settings,
        callback=on_pass,
        checkpoint=checkpoint,
        storage_options=job.storage_options,
        on_stage=progress.stage,
    ).model


def _shifts(previous: Model, model: Model) -> np.ndarray:
    """The straight-line distance that each centre moved, in scaled units."""
    before = model.preparation.prepare_centers(previous.centers)
    return np.linalg.norm(model.points - before, axis=1)
