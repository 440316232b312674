"""Quality in every corner: planted clusters of all shapes, and real text and embeddings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import planted, tables
from benchmarks.contenders import our_kmeans, sklearn_kmeans
from benchmarks.datasets import given, wordnet_glosses
from benchmarks.model import OURS, Case, Data, Result, Results, Settings, Suite

PEER = "scikit-learn"


class Cell(NamedTuple):
    rows: Any
    k: int
    metric: str
    description: str
    true: np.ndarray | None = None  # each row's cluster, unless they are unknown or too faint


Make = Callable[[Settings, Any], Cell]


def _planted(name: str, settings: Settings, _: None) -> Cell:
    shape = planted.grid(settings.seed)[name]
    rows, true = shape.rows(settings.seed)
    return Cell(rows, shape.k, shape.metric, str(shape), None if "faint" in name else true)


def _real(rows: Any, k: int, metric: str) -> Cell:
    return Cell(rows, k, metric, str(planted.Shape(*rows.shape, k, "", metric)))


def _some(count: int, of: int, settings: Settings) -> np.ndarray:
    return np.sort(np.random.default_rng(settings.seed).choice(of, count, replace=False))


def _text(n: int, k: int, metric: str, settings: Settings, _: None, **options: Any) -> Cell:
    from sklearn.feature_extraction.text import TfidfVectorizer

    glosses = wordnet_glosses()
    texts = [glosses[i] for i in _some(n, len(glosses), settings)]
    rows = TfidfVectorizer(min_df=2, **options).fit_transform(texts)
    return _real(rows[np.diff(rows.indptr) > 0], k, metric)


def _embeddings(n: int, k: int, metric: str, settings: Settings, path: Path) -> Cell:
    rows = np.load(path, mmap_mode="r")
    return _real(rows[_some(n, len(rows), settings)], k, metric)


def _ours(make: Make, settings: Settings, path: Path | None) -> Result:
    cell = make(settings, path)
    space = planted.in_space_of(cell.metric, cell.rows)
    result: Result = {"costs": [], "plain": [], "missed": [], "text": cell.description}
    for seed in settings.seeds:
        for key, refine in (("plain", False), ("costs", "auto")):
            model = our_kmeans(cell.k, metric=cell.metric, refine=refine, random_state=seed)
            centers = model.fit(cell.rows).cluster_centers_
            labels, cost = planted.nearest_and_cost(space, centers, cell.metric)
            result[key].append(cost)
        if cell.true is not None:
            result["missed"].append(planted.n_missed(labels, cell.true))
    return result


def _single_runs(make: Make, settings: Settings, path: Path | None) -> Result:
    """Under another metric, scikit-learn's clusters get that metric's centres."""
    cell = make(settings, path)
    space = planted.in_space_of(cell.metric, cell.rows)
    rows = space.astype(cell.rows.dtype)
    runs = (sklearn_kmeans(cell.k, random_state=seed).fit_predict(rows) for seed in settings.seeds)
    costs = [planted.cost_of_groups(space, labels, cell.metric) for labels in runs]
    true = [] if cell.true is None else [planted.cost_of_groups(space, cell.true, cell.metric)]
    return {"costs": costs, "best": min(costs + true)}


def _layout(results: Results) -> str:
    rows = []
    for case, row in results.items():
        ours, peer = row[OURS], row[PEER]
        cells = [tables.NOTHING] * 5
        if "costs" in ours and "costs" in peer:
            ratios = np.array([*ours["costs"], min(peer["costs"])]) / peer["best"]
            plain = np.median(ours["plain"]) / np.median(peer["costs"])
            figures = np.median(ratios[:-1]), ratios[:-1].max(), ratios[-1], plain
            cells[:4] = (f"{round(ratio - 1, 4) + 0.0:+.2%}" for ratio in figures)
            if missed := ours["missed"]:
                cells[4] = f"{missed.count(0)} of {len(missed)}"
        rows.append([case, tables.describe(ours), *cells])
    header = ["Median seed", "Worst seed", "Ten restarts", "`refine=False`", "Seeds that find all"]
    return tables.markdown(["Case", "Shape", *header], rows)


def _case(name: str, make: Make, data: Data | None = None) -> Case:
    return Case(name, data, {OURS: partial(_ours, make), PEER: partial(_single_runs, make)})


SUITES = [
    Suite(
        "grid",
        "Costs from ten seeds, above the better of the true clusters and the best of ten runs of "
        "scikit-learn. Where the clusters are faint or unknown, those ten restarts alone are the "
        "reference. `refine=False` is our median above the median of scikit-learn's single runs. "
        "The seed deals out each cell's rows, k, metric and unevenness.",
        [
            *(_case(name, partial(_planted, name)) for name in planted.grid(0)),
            _case("Glosses", partial(_text, 15_000, 30, "euclidean")),
            _case("Glosses, by cosine", partial(_text, 60_000, 10, "cosine")),
            _case(
                "Glosses less stop words",
                partial(_text, 50_000, 15, "euclidean", stop_words="english"),
            ),
            _case(
                "Glosses less stop words, by cosine",
                partial(_text, 10_000, 50, "cosine", stop_words="english"),
            ),
            _case(
                "Glosses with word pairs",
                partial(_text, 20_000, 12, "euclidean", ngram_range=(1, 2)),
            ),
            *(
                _case(
                    f"Embedded {name} ({size})", partial(_embeddings, *cell), given(f"{name}.npy")
                )
                for name, size, *cell in [
                    ("glosses", "few", 8_000, 150, "cosine"),
                    ("glosses", "many", 50_000, 16, "euclidean"),
                    ("tokens", "few", 15_000, 64, "euclidean"),
                    ("tokens", "many", 50_000, 8, "cosine"),
                ]
            ),
        ],
        _layout,
    )
]
