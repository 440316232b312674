"""A summary in words and tables, the same for the terminal and the page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Summary = Mapping[str, Any]


class Table(NamedTuple):
    header: list[str]
    rows: list[tuple[str, ...]]
    omitted: str  # what did not fit, in words


def feature_names(names: Sequence[str | int] | None, n_features: int) -> list[str]:
    return [n if isinstance(n, str) else f"feature {n}" for n in names or range(n_features)]


def example_in_words(example: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {value!s:.60}" for name, value in example.items() if name != "distance"
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:z.5g}"


def column_facts(summary: Summary) -> list[tuple[str, str]]:
    """Which columns were used, and which were not and why."""
    used = _listed(summary["columns"]) if summary["columns"] else f"all {summary['n_features']:,}"
    by_reason = defaultdict(list)
    for name, why in summary.get("columns_left_out", {}).items():
        by_reason[why.removeprefix("it ").removeprefix("is ")].append(name)
    reasons = [f"{_listed(names)} ({why})" for why, names in by_reason.items()]
    lines = [
        ("columns used", used),
        ("carried to the labels", _listed(summary.get("columns_kept", []))),
        ("left out", _listed(reasons, "; ")),
    ]
    return [line for line in lines if line[1]]


def facts(summary: Summary) -> list[tuple[str, str]]:
    settings = summary["settings"]
    rows = [f"{summary['n_rows']:,}"]
    for kind in "skipped", "trimmed":
        if count := summary[f"n_rows_{kind}"]:
            rows.append(f"{count:,} {kind}")
    method = [settings["algorithm"], f"k = {summary['n_clusters']:,}", settings["metric"]]
    if settings["standardize"]:
        method.append("standardized")
    lines = [
        ("model", ", ".join(method)),
        ("rows", ", ".join(rows)),
        ("inertia", f"{summary['inertia']:,.7g}"),
    ]
    if "best_k" in summary:
        verdict = "stands out" if summary["stands_out"] else "does not stand out"
        lines.insert(0, ("best k", f"{summary['best_k']} by {summary['criterion']}; it {verdict}"))
    if drift := summary.get("drift"):
        ratio = drift["cost_ratio"]
        times = "not comparable with" if ratio is None else f"{ratio:.4g} times"
        lines.append(("mean cost", f"{times} that in training"))
        lines.append(("shares", f"shifted by {drift['share_moved']:.1%} in all"))
    else:
        ending = "converged" if summary["converged"] else "not converged"
        lines.append(("passes", f"{summary['n_iter']}, {ending}"))
        if "share_relabelled" in summary:
            moved = f"{summary['n_rows_relabelled']:,} rows ({summary['share_relabelled']:.1%})"
            lines.append(("relabelled", f"{moved}, by the warm start"))
    lines.append(("model id", summary["model_id"]))
    if "input" not in summary:  # a job names its columns as soon as it has opened the input
        lines += column_facts(summary)
    return lines


def table(summary: Summary, most_rows: int, most_columns: int) -> Table:
    """A row for each cluster: its size, and its centre or its top features."""
    sizes, total = summary["cluster_sizes"][:most_rows], sum(summary["cluster_sizes"]) or 1
    columns = [
        ("cluster", [str(cluster) for cluster in range(len(sizes))]),
        *([("name", summary["cluster_names"][:most_rows])] if "cluster_names" in summary else []),
        ("rows", [f"{size:,}" for size in sizes]),
        ("share", [f"{size / total:.1%}" for size in sizes]),
    ]
    omitted = []
    if more := summary["n_clusters"] - len(sizes):
        omitted.append(_more(more, "cluster"))
    if "drift" in summary:
        changes = summary["drift"]["share_changes"][:most_rows]
        columns.append(("change", [f"{change:+z.1%}" for change in changes]))
    if "center_shifts" in summary:
        columns.append(("moved", [number(shift) for shift in summary["center_shifts"][:most_rows]]))
    if "top_features" in summary:
        tops = summary["top_features"][:most_rows]
        columns.append(("top features", [", ".join(top[: most_columns or 1]) for top in tops]))
    else:
        if any(summary.get("traits", ())):
            columns.append(("traits", [", ".join(each) for each in summary["traits"][:most_rows]]))
        names = feature_names(summary["columns"] or summary.get("positions"), summary["n_features"])
        figures = summary.get("means", summary["centers"])[:most_rows]
        for feature, name in enumerate(names[:most_columns]):
            columns.append((name, [number(value) for value in _without_dust(figures[:, feature])]))
        if len(names) > most_columns:
            omitted.append(_more(len(names) - most_columns, "column"))
    header, cells = zip(*columns, strict=True)
    return Table(list(header), list(zip(*cells, strict=True)), " and ".join(omitted))


def sweep_table(summary: Summary) -> Table:
    """A row for each k that was tried."""
    header = [name.replace("_", "-") for name in summary["table"][0]]
    rows = [
        tuple("" if value is None else number(value) for value in row.values())
        for row in summary["table"]
    ]
    return Table(header, rows, "")


def _without_dust(values: Any) -> Any:
    """Undoing a scaling leaves such as -1.4e-14 in the place of 0."""
    return values * (abs(values) > 1e-10 * abs(values).max())


def _more(count: int, noun: str) -> str:
    return f"{count:,} more {noun}{'s' * (count > 1)}"


def _listed(names: Sequence[str], between: str = ", ", most: int = 50) -> str:
    more = f"{between}and {len(names) - most:,} more" if len(names) > most else ""
    return between.join(names[:most]) + more
