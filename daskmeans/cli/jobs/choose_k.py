"""`daskmeans choose-k`: compare numbers of clusters, and fit the best."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from daskmeans.cli.jobs.fit import settings_for
from daskmeans.cli.jobs.job import Job, Progress, describe_input
from daskmeans.cli.jobs.labelling import Wanted, label
from daskmeans.fitting.choose_k import choose, require_seeding
from daskmeans.report.fit_report import fit_page
from daskmeans.report.summary import summarize


def choose_k(
    job: Job,
    given: Mapping[str, Any],
    progress: Progress,
    *,
    ks: Iterable[int],
    criterion: str,
    model_path: str | None = None,
    report_path: str | None = None,
) -> dict[str, Any]:
    require_seeding(given)
    outputs, settings = (
        job.outputs(progress, model=model_path, report=report_path),
        settings_for(given),
    )
    with outputs, job.open(progress) as source:
        choice = choose(source, ks, criterion, settings, watcher=progress)
        model = choice.model
        # JSON has no infinity, which is what a criterion gives for a cost of 0.
        columns = [
            [v if math.isfinite(v) else None for v in c.tolist()] for c in choice.table.values()
        ]
        summary = summarize(model) | describe_input(source)
        summary |= {
            "best_k": choice.best_k,
            "stands_out": choice.stands_out,
            "criterion": criterion,
            "table": [
                dict(zip(choice.table, row, strict=True)) for row in zip(*columns, strict=True)
            ],
        }
        if report_path is not None:
            found = label(job, source, model, outputs, progress, Wanted(report=report_path))
            page = fit_page(
                f"Choice of k for {source.name}", model, summary, found, source, progress.warnings
            )
            job.stage_report(outputs, report_path, page, progress)
        if model_path is not None:
            model.save(outputs.staged(model_path), job.storage_options)
    return summary
