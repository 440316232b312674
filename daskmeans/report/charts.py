"""Charts of plain arrays, each drawn on the matplotlib axes that it is given.

Names come from users, so they are drawn with `parse_math=False`: "$ in, $ out" is no formula.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 40  # more ids or names than this cannot be read on one chart
_BLUE, _RED, _GREY = "#1f77b4", "#d62728", "#888888"


def scatter(
    ax: Axes, points: np.ndarray, labels: np.ndarray, centers: np.ndarray, titles: Sequence[str]
) -> None:
    """Rows and centres in two dimensions. Rows labelled -1 are grey crosses."""
    member = labels >= 0
    size = float(np.clip(12_000 / max(len(points), 1), 4, 24))
    dots: dict[str, Any] = {"s": size, "rasterized": True, "alpha": 0.6}
    x, y = points.T
    ax.scatter(x[member], y[member], c=_colors(labels[member]), linewidths=0, **dots)
    if not member.all():
        outliers = ax.scatter(x[~member], y[~member], c=_GREY, marker="x", linewidths=1, **dots)
        ax.legend([outliers], ["outliers"], loc="best")
    x, y = centers.T
    if len(centers) > MOST_NAMED:
        ax.scatter(x, y, c="black", marker="+", s=20, linewidths=0.8, rasterized=True)
    else:
        edges = _colors(np.arange(len(centers))).tolist()
        ax.scatter(x, y, c="white", edgecolors=edges, s=210, linewidths=2, zorder=3)
        for cluster, (x, y) in enumerate(centers):
            ax.text(x, y, str(cluster), ha="center", va="center_baseline", size=8, weight="bold")
    _finish(ax, *titles)


def label_map(ax: Axes, labels: np.ndarray, sides: Sequence[tuple[str, np.ndarray]]) -> None:
    """`sides` are the dimensions, down and across, with their steps."""
    (down, ys), (across, xs) = sides
    image = np.where((labels < 0)[..., None], (1, 1, 1, 0), _colors(labels))
    extent = (xs[0], xs[-1], ys[-1], ys[0]) if len(xs) > 1 and len(ys) > 1 else None
    ax.imshow(image, extent=extent, aspect="auto", interpolation="nearest")
    if ys.dtype.kind == "f" and ys[0] < ys[-1]:  # north is up
        ax.invert_yaxis()
    _finish(ax, across, down)


def color_of(cluster: int) -> str:
    from matplotlib.colors import to_hex

    return to_hex(_colors(np.array([cluster]))[0])


def elbow(ax: Axes, ks: Sequence[int], costs: Sequence[float], best_k: int | None = None) -> None:
    """Cost against the number of clusters, with the chosen k marked."""
    ax.plot(ks, costs, "o-", color=_BLUE, markersize=4)
    if best_k is not None:
        ax.axvline(best_k, color=_RED, linestyle="--", linewidth=1, label=f"k = {best_k}")
        ax.legend()
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    _finish(ax, "number of clusters", "cost")


def convergence(ax: Axes, iterations: Sequence[int], costs: Sequence[float]) -> None:
    """The cost at each pass over all rows."""
    ax.plot(iterations, costs, "o-", color=_BLUE, markersize=4)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False)
    _finish(ax, "pass", "cost")


def sizes(ax: Axes, counts: np.ndarray) -> None:
    """The number of rows in each cluster."""
    ids = np.arange(len(counts))
    if len(ids) <= MOST_NAMED:
        ax.bar(ids, counts, color=_colors(ids))
        ax.set_xticks(ids)
    else:
        ax.stairs(counts, np.arange(len(ids) + 1) - 0.5, fill=True, color=_BLUE)
    _finish(ax, "cluster", "rows")


def profiles(ax: Axes, scores: np.ndarray, names: Sequence[str], unit: str) -> None:
    """A heat map of `scores`, which has a row for each cluster and a column for each feature."""
    reach = float(np.abs(scores).max()) or 1.0
    image = ax.imshow(
        scores.T, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label=unit)
    ax.set_yticks(range(len(names)), [_short(name) for name in names], parse_math=False)
    if len(scores) <= 20:
        ax.set_xticks(range(len(scores)))
    if len(scores) <= 12:
        digits = 1 if reach >= 1 else 2
        for (cluster, feature), score in np.ndenumerate(scores):
            color = "white" if abs(score) > 0.6 * reach else "black"
            text = f"{score:z.{digits}f}"
            ax.text(cluster, feature, text, ha="center", va="center", size=8, color=color)
    ax.set_xlabel("cluster")


def tree(
    ax: Axes, parent: np.ndarray, cluster: np.ndarray, size: np.ndarray, cost: np.ndarray
) -> None:
    """The splits of a bisecting fit. Each node is as high as the cost of its rows.

    The arrays have an entry for each node. The root's parent is -1, as is an inner node's cluster.
    """
    from matplotlib.collections import LineCollection

    children: list[list[int]] = [[] for _ in parent]
    for node in np.flatnonzero(parent >= 0).tolist():
        children[parent[node]].append(node)
    order, pending = [], np.flatnonzero(parent < 0).tolist()
    while pending:  # not recursive: a lopsided tree is as deep as it has leaves
        order.append(pending.pop())
        pending.extend(reversed(children[order[-1]]))
    leaves = [node for node in order if not children[node]]
    x = np.zeros(len(parent))
    x[leaves] = range(len(leaves))
    for node in reversed(order):
        if children[node]:
            x[node] = x[children[node]].mean()

    branches = [
        [(x[node], cost[node]), (x[node], cost[above]), (x[above], cost[above])]
        for node, above in enumerate(parent)
        if above >= 0
    ]
    ax.add_collection(LineCollection(branches, colors=_GREY, linewidths=1))
    ax.scatter(x[leaves], cost[leaves], c=_colors(cluster[leaves]), zorder=3)
    if cost.min() > 0:
        ax.set_yscale("log")
    named = leaves if len(leaves) <= MOST_NAMED else []
    ticks = [f"{cluster[leaf]} ({size[leaf]:,.0f})" for leaf in named]
    ax.set_xticks(x[named], ticks, rotation=90 if len(named) > 6 else 0)
    _finish(ax, "cluster (rows)", "cost of the node's rows")


def _colors(ids: np.ndarray) -> np.ndarray:
    from matplotlib import colormaps

    # tab20 pairs a dark and a light shade of each hue; take the dark ones first.
    shades = colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    return shades[np.asarray(ids, dtype=np.intp) % len(shades)]


def _short(name: str, most: int = 40) -> str:
    name = " ".join("".join(c if c.isprintable() else " " for c in name).split())
    return name if len(name) <= most else name[: most - 1] + "…"


def _finish(ax: Axes, x_title: str, y_title: str) -> None:
    ax.set_xlabel(_short(x_title, 60), parse_math=False)
    ax.set_ylabel(_short(y_title, 60), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
