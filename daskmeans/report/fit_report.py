"""What the report says, to a reader who does not know k-means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from daskmeans.blocks.block import join_blocks
from daskmeans.fitting.inspection import cells_of_map
from daskmeans.report import charts, description, model_charts
from daskmeans.report.page import Card, Figure, Page, Section
from daskmeans.report.summary import examples_in
from daskmeans.report.wording import Summary, column_facts, example_in_words, facts, sweep_table

if TYPE_CHECKING:
    from daskmeans.fitting.inspection import Inspection
    from daskmeans.io.schema import Field
    from daskmeans.io.source import Source
    from daskmeans.models.model import Model

EXAMPLES_ON_A_CARD = 3
_MOST_CARDS, _FIGURES_ON_A_CARD = 60, 4
_CLUSTERS_IN_A_TABLE, _MOST_TABLE_ROWS = 8, 100  # no wider than a printed page


def fit_page(
    title: str,
    model: Model,
    summary: Summary,
    found: Inspection | None = None,
    source: Source | None = None,
    warnings: Sequence[str] | None = None,
) -> Page:
    """`found` is what a read of `source` gave, if there are rows to show."""
    k, n_unlabelled = len(model.centers), summary["n_rows_skipped"] + summary["n_rows_trimmed"]
    lead = f"{summary['n_rows']:,} rows fall into {k:,} clusters: groups of similar rows."
    if n_unlabelled:
        lead += f" {n_unlabelled:,} are in none, because they lack values or lie far from all."
    if "drift" in summary:
        lead += " The traits and figures are those of the rows that the model was fitted on."
    elif "share_relabelled" in summary:
        lead += f" {summary['share_relabelled']:.1%} are in another cluster than before this fit."
    if k > _MOST_CARDS:
        lead += f" The first {_MOST_CARDS} clusters are shown."
    return Page(
        title,
        lead,
        alarms=summary.get("drift", {}).get("findings", []),
        warnings=list(model.warnings or () if warnings is None else warnings),
        cards=list(_cards(model, summary, found)),
        sections=[*_map(found, source), *_drift(summary), *_choice(summary), *_comparison(model)],
        details=list(_details(model, summary, found)),
    )


def _cards(model: Model, summary: Summary, found: Inspection | None) -> Iterator[Card]:
    sizes, values = summary["cluster_sizes"], _values_in_words(model)
    columns, scores = description.plain_columns(model), description.standard_scores(model)
    examples = examples_in(found, model)["examples"] if found else [[] for _ in sizes]
    means = description.means_of(model)

    def overall(c: int, field: Field, at: range) -> str:
        """Of a categorical column, the share of the level that the cluster has most of."""
        if field.levels is None or model.preparation.unit:
            return values[field.column][-1]
        return f"{means[-1, at[means[c, at].argmax()]]:z.0%}"

    for c, traits in enumerate(description.traits_of(model, _MOST_CARDS)):
        figures = [
            Figure(
                field.column, values[field.column][c], overall(c, field, at), scores[c, at].max()
            )
            for field, at in columns
        ]
        yield Card(
            cluster=c,
            name=model.names[c],
            color=charts.color_of(c),
            n_rows=sizes[c],
            share=sizes[c] / (sum(sizes) or 1),
            change=summary["drift"]["share_changes"][c] if "drift" in summary else None,
            traits=traits,
            figures=sorted(figures, key=lambda each: -abs(each.score))[:_FIGURES_ON_A_CARD],
            examples=list(map(example_in_words, examples[c])),
        )


def _values_in_words(model: Model) -> dict[str, list[str]]:
    means, words = (
        description.means_of(model)[[*range(min(len(model.centers), _MOST_CARDS)), -1]],
        {},
    )
    for field, at in description.plain_columns(model):
        if field.levels is None:
            words[field.column] = _rounded(means[:, at[0]])
        else:
            shares = means[:, at] / (
                means[:, at].sum(axis=1, keepdims=True).clip(1e-300)
                if model.preparation.unit
                else 1
            )
            words[field.column] = [
                f"{row.max():z.0%} {field.levels[row.argmax()]}" for row in shares
            ]
    return words


def _rounded(values: np.ndarray) -> list[str]:
    """To as many places as tell the values apart."""
    reach = np.ptp(values) if np.ptp(values) > 1e-9 * abs(values).max() else abs(values).max()
    if not 1e-5 < reach < 1e12:
        return [f"{value:z.3g}" for value in values]
    places = max(2 - int(np.floor(np.log10(reach))), 0)
    return [f"{value:z,.{places}f}" for value in values]


def _map(found: Inspection | None, source: Source | None) -> Iterator[Section]:
    if not (found and found.mapped and source and (grid := source.grid)):
        return
    cells = cells_of_map(grid.shape)
    assert cells is not None
    labels, sides = np.concatenate(found.mapped).reshape(cells.shape), []
    for dim, at in zip(grid.dims[-2:], (cells[:, 0] // grid.shape[-1], cells[0]), strict=True):
        steps = grid.coords[dim].to_numpy()[at] if dim in grid.coords else at
        even = steps.dtype.kind in "iuf" and np.allclose(
            np.diff(steps.astype(float), 2), 0, 0, 1e-3 * np.ptp(steps)
        )
        sides.append((dim, steps) if even else (f"{dim} (position)", at))
    first = f" This is the first step of {', '.join(grid.dims[:-2])}." * (len(grid.dims) > 2)
    text = f"Each cell has the colour of its cluster's card. Blank cells are in none.{first}"
    yield Section("Map", text, partial(charts.label_map, labels=labels, sides=sides), height=5)


def _drift(summary: Summary) -> Iterator[Section]:
    if not (drift := summary.get("drift")):
        return

    def shown(value: float | None, form: str) -> str:
        return "–" if value is None else format(value, form)

    forms = {"shift": "+z.2f", "spread": ".2f", "missing": ".1%", "unseen": ".1%"}
    by_change = sorted(drift["columns"].items(), key=lambda item: -(item[1]["ratio"] or np.inf))
    rows = [
        [column, *(shown(own[name], form) for name, form in forms.items())]
        for column, own in by_change[:_MOST_TABLE_ROWS]
    ]
    text = (
        ("" if drift["findings"] else "Nothing has changed enough to matter. ")
        + "The shift is how far the mean has moved, in standard deviations, and 0 is no change. "
        "The spread is 1 if the values vary as much as they did. Unseen levels are new categories."
    )
    yield Section("Change since the model was fitted", text, header=["", *forms], rows=rows)


def _choice(summary: Summary) -> Iterator[Section]:
    if "table" in summary:
        ks, costs = ([row[name] for row in summary["table"]] for name in ("k", "inertia"))
        header, rows, _ = sweep_table(summary)
        text = "The elbow column says how many times faster the cost falls up to a k than after it."
        draw = partial(charts.elbow, ks=ks, costs=costs, best_k=summary["best_k"])
        yield Section("Choice of k", text, draw, header=header, rows=rows)


def _comparison(model: Model) -> Iterator[Section]:
    """A row for each column, so that many columns make the tables long and not wide."""
    if not (values := _values_in_words(model)):
        return
    title, k = "The clusters side by side", min(len(model.centers), _MOST_CARDS)
    text = "Each column's mean, or its commonest category."
    if model.cluster_means is None:
        text = "Each cluster's centre." + " Only its direction counts." * model.preparation.unit
    if len(values) > _MOST_TABLE_ROWS:
        text += f" These are the first {_MOST_TABLE_ROWS} columns."
    for first in range(0, k, _CLUSTERS_IN_A_TABLE):
        shown = range(first, min(first + _CLUSTERS_IN_A_TABLE, k))
        rows = [[name, own[-1], *(own[c] for c in shown)] for name, own in values.items()]
        header = ["", "All rows", *(model.names[c] for c in shown)]
        yield Section(title, text, header=header, rows=rows[:_MOST_TABLE_ROWS])
        title = text = ""


def _details(model: Model, summary: Summary, found: Inspection | None) -> Iterator[Section]:
    n_features = model.centers.shape[1]
    n_profiled = min(n_features, model_charts.MOST_PROFILED)
    yield Section("Summary", facts=list(dict(facts(summary) + column_facts(summary)).items()))
    yield Section(
        "Profiles",
        "Red is above the mean of all rows, and blue below."
        + (f" These {n_profiled} features differ most." if n_profiled < n_features else ""),
        lambda ax: model_charts.profiles(ax, model),
        height=max(2.8, 0.8 + 0.27 * n_profiled),
    )
    if found and found.sample:
        rows: Any = join_blocks(found.sample).rows
        rows = rows[:: -(-rows.shape[0] // model_charts.sample_size(n_features)) or 1]
        text = f"The centres, and a sample of {rows.shape[0]:,} rows less any that lack values."
        text += " Clusters that overlap here may be apart in other directions." * (n_features > 2)
        yield Section(
            "Scatter", text, lambda ax: model_charts.clusters(ax, model, rows), height=5.2
        )
    if model.tree is not None:
        yield Section("Splits", draw=lambda ax: model_charts.tree(ax, model), height=4)
    if model.history:
        text = "The cost at each pass over all rows. It starts low if a search came first."
        yield Section(
            "Convergence", text, lambda ax: model_charts.convergence(ax, model), height=2.6
        )
