"""`daskmeans fit`: from files to a model, labels and a report, all published together."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from daskmeans.cli.jobs.job import Job, Progress, describe_input
from daskmeans.cli.jobs.labelling import Wanted, label
from daskmeans.errors import InputError
from daskmeans.fitting import fit as fitting
from daskmeans.io.checkpoint import Checkpoint, check_folder
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings
from daskmeans.report.fit_report import fit_page
from daskmeans.report.summary import examples_in, summarize


def fit(
    job: Job,
    given: Mapping[str, Any],
    progress: Progress,
    *,
    model_path: str | None = None,
    wanted: Wanted,
    warm_start: str | None = None,
    checkpoint: str | None = None,
) -> dict[str, Any]:
    """`given` holds the fields of `Settings` that the user set."""
    outputs = job.outputs(progress, model=model_path, labels=wanted.labels, report=wanted.report)
    if checkpoint is not None:
        check_folder(checkpoint, job.storage_options)
        _check_apart(checkpoint, model_path, wanted.labels, wanted.report)
    previous = None if warm_start is None else Model.load(warm_start, job.storage_options)
    settings = settings_for(given, previous)

    # The cluster closes first, so that a fault in it cannot break off the publishing.
    with (
        outputs,
        job.open(progress, previous.schema if previous else None, learns_levels=True) as source,
    ):
        wanted.check(source, settings.n_clusters, named=bool(previous and previous.cluster_names))
        model = fitting.fit(
            source,
            settings,
            checkpoint=checkpoint,
            storage_options=job.storage_options,
            watcher=progress,
        ).model
        summary = summarize(model) | describe_input(source)
        if previous is not None:
            summary["center_shifts"] = _shifts(model).tolist()
        if wanted:
            found = label(job, source, model, outputs, progress, wanted)
            summary |= examples_in(found, model) if wanted.examples else {}
        if wanted.report is not None:
            page = fit_page(
                f"Clusters of {source.name}", model, summary, found, source, progress.warnings
            )
            job.stage_report(outputs, wanted.report, page, progress)
        if model_path is not None:
            model.save(outputs.staged(model_path), job.storage_options)

    if checkpoint is not None:
        try:
            Checkpoint(checkpoint, {}, job.storage_options).clear()
        except (
            OSError,
            InputError,
        ) as error:  # the outputs are in place, so the job has not failed
            warnings.warn(f"cannot remove the checkpoint ({error}); delete it", stacklevel=1)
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


def _shifts(model: Model) -> np.ndarray:
    """The straight-line distance that each centre moved, in scaled units."""
    before = model.preparation.prepare_centers(model.settings.given_centers)
    return np.linalg.norm(model.points - before, axis=1)
