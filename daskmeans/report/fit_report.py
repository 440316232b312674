"""What the report of a fit says."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from daskmeans.report import charts, model_charts
from daskmeans.report.page import Section
from daskmeans.report.wording import Summary, column_facts, facts, sweep_table, table

if TYPE_CHECKING:
    from daskmeans.models.model import Model


def fit_sections(model: Model, summary: Summary, sample: Any) -> list[Section]:
    header, rows, omitted = table(summary, most_rows=200, most_columns=30)
    n_features = model.centers.shape[1]
    n_profiled = min(n_features, model_charts.MOST_PROFILED)
    sections = [
        Section("Summary", facts=list(dict(facts(summary) + column_facts(summary)).items())),
        Section("Sizes", draw=lambda ax: charts.sizes(ax, model.sizes), height=2.4),
        Section(
            "Centres",
            f"The model file holds {omitted}." if omitted else "",
            header=header,
            rows=rows,
        ),
        Section(
            "Profiles",
            "Red is above the mean of all rows, and blue below."
            + (f" These {n_profiled} features differ most." if n_profiled < n_features else ""),
            lambda ax: model_charts.profiles(ax, model),
            height=max(2.8, 0.8 + 0.27 * n_profiled),
        ),
        Section(
            "Scatter",
            f"The centres, and a sample of {sample.shape[0]:,} rows"
            + (", less those that were skipped." if model.n_rows_skipped else ".")
            + (" Clusters that overlap here may be apart in other directions." * (n_features > 2)),
            lambda ax: model_charts.clusters(ax, model, sample),
            height=5.2,
        ),
    ]
    if "table" in summary:
        ks, costs = ([row[name] for row in summary["table"]] for name in ("k", "inertia"))
        header, rows, _ = sweep_table(summary)
        text = "The elbow column says how many times faster the cost falls up to a k than after it."
        draw = partial(charts.elbow, ks=ks, costs=costs, best_k=summary["best_k"])
        sections.insert(1, Section("Choice of k", text, draw, header=header, rows=rows))
    if model.settings.algorithm == "bisecting":
        sections.append(Section("Splits", draw=lambda ax: model_charts.tree(ax, model), height=4))
    if model.history:
        text = "The cost at each pass over all rows. It starts low if a search came first."
        sections.append(
            Section("Convergence", text, lambda ax: model_charts.convergence(ax, model), height=2.6)
        )
    return sections
