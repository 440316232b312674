"""`daskmeans predict`: label new rows with a saved model."""

from __future__ import annotations

import warnings
from typing import Any

from daskmeans.cli.jobs.job import Job, Progress, describe_input
from daskmeans.cli.jobs.labelling import Wanted, label, origin_of
from daskmeans.errors import NoRowsError
from daskmeans.fitting.drift import check_limit, in_words, measure_drift
from daskmeans.fitting.label import source_for
from daskmeans.io.outputs import write_no_labels
from daskmeans.models.model import Model
from daskmeans.report.fit_report import fit_page
from daskmeans.report.summary import examples_in, of_new_rows, summarize


def predict(
    job: Job,
    progress: Progress,
    *,
    model_path: str,
    wanted: Wanted,
    missing: str | None = None,
    max_drift: float | None = None,
    allow_empty: bool = False,
) -> dict[str, Any]:
    assert wanted.labels is not None
    check_limit(max_drift)
    outputs = job.outputs(
        progress, labels=wanted.labels, report=wanted.report, also_read=[model_path]
    )
    model = Model.load(model_path, job.storage_options)
    if missing is not None:
        model = model.with_missing(missing)
    summary = summarize(model)
    with outputs:
        try:
            with job.open(progress, model.schema) as source:
                wanted.check(source, len(model.centers), named=bool(model.cluster_names))
                source_for(model, source)
                found = label(job, source, model, outputs, progress, wanted, for_drift=True)
        except NoRowsError as error:
            if not allow_empty:
                raise NoRowsError(f"{error}; allow_empty=True would write empty labels") from None
            paths = outputs.staged(wanted.labels), wanted.labels
            write_no_labels(
                *paths, error.kept, wanted.columns, origin_of(model), job.storage_options
            )
            summary |= of_new_rows(None, model)
            page = None if wanted.report is None else fit_page("No rows to label", model, summary)
        else:
            drift = measure_drift(found, model, max_drift)
            summary |= describe_input(source) | of_new_rows(found.costs, model) | {"drift": drift}
            summary |= examples_in(found, model) if wanted.examples else {}
            if wanted.report is not None:
                title = f"Clusters of {source.name}"
                page = fit_page(title, model, summary, found, source, progress.warnings)
            if drift["findings"] and max_drift is None:
                warnings.warn(f"the rows have drifted: {in_words(drift['findings'])}", stacklevel=1)
        if wanted.report is not None and page is not None:
            job.stage_report(outputs, wanted.report, page, progress)
    return summary
