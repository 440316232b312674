"""`daskmeans predict`: label new rows with a saved model."""

from __future__ import annotations

from typing import Any

from daskmeans.cli.jobs.drift import measure_drift
from daskmeans.cli.jobs.job import Job, Progress, describe_input
from daskmeans.cli.jobs.labelling import label
from daskmeans.errors import InputError
from daskmeans.fitting.label import source_for
from daskmeans.io.outputs import check_labels_path
from daskmeans.models.model import Model
from daskmeans.report.summary import summarize


def predict(
    job: Job,
    progress: Progress,
    *,
    model_path: str,
    labels_path: str,
    outlier_score: bool = False,
    missing: str | None = None,
    max_drift: float | None = None,
) -> dict[str, Any]:
    outputs = job.outputs(labels_path, also_read=[model_path])
    model = Model.load(model_path, job.storage_options)
    if missing is not None:
        model = model.with_missing(missing)

    with outputs, job.open(progress, model.schema) as source:
        check_labels_path(labels_path, source)
        source_for(model, source)
        tally = label(
            job,
            source,
            model,
            outputs,
            progress,
            labels_path=labels_path,
            outlier_score=outlier_score,
            tally=True,
        ).tally
        if tally is None or not source.n_rows:
            raise InputError(f"{source.name} has no rows")
        # Counts and costs are those of the new rows; the rest describes the model.
        return {
            **summarize(model),
            **describe_input(source),
            "n_rows": source.n_rows,
            "n_rows_skipped": tally.n_skipped,
            "n_rows_trimmed": tally.n_trimmed,
            "inertia": tally.inertia,
            "cluster_sizes": tally.sizes.tolist(),
            "drift": measure_drift(tally, model, max_drift),
        }
