"""Each feature through each kind of input, so that no path stays slow unseen."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.contenders import (
    COMMAND,
    dask_array,
    fit_estimator,
    on_cluster,
    our_kmeans,
    scratch_folder,
    sklearn_kmeans,
)
from benchmarks.datasets import mix
from benchmarks.measure import cost, run_command, timed
from benchmarks.model import OURS, Case, Job, Result, Results, Settings, Suite
from benchmarks.suites.features import FEATURES, Feature, K, Setup

SIZES = {"small": mix(5_000, 16, K), "large": mix(500_000, 16, K)}
# What the peers get in place of each kind of input.
IN_MEMORY = {
    "NumPy": "NumPy",
    "pandas": "pandas",
    "sparse": "sparse",
    "Dask array": "NumPy",
    "Dask DataFrame": "pandas",
    "array on workers": "NumPy",
    "DataFrame on workers": "pandas",
    "command line": "pandas",
}
BARE_SCRIPT = "bare script"
_REPEAT_WITHIN_SECONDS = 0.5  # there are some hundreds of cells


def _frame_on_cluster(X: np.ndarray, columns: Any) -> Any:
    import dask.dataframe as dd
    from distributed import wait

    array = on_cluster(X)  # held until the frame is there, or the scheduler may drop it first
    frame = dd.from_dask_array(array, columns).persist()
    wait(frame)
    return frame


@cache
def _rows(path: Path, kind: str) -> tuple[np.ndarray, Any]:
    """The rows as a plain array, and as this kind of input."""
    import dask.dataframe as dd
    import pandas as pd
    from scipy import sparse

    X = np.load(path)
    if kind == "sparse":
        X[np.abs(X) < 2] = 0  # about one value in six stays
    frame = pd.DataFrame(X).add_prefix("x")
    makers: dict[str, Callable[[], Any]] = {
        "NumPy": lambda: X,
        "pandas": lambda: frame,
        "sparse": lambda: sparse.csr_matrix(X),
        "Dask array": lambda: dask_array(X),
        "Dask DataFrame": lambda: dd.from_pandas(frame, npartitions=2).persist(),
        "array on workers": lambda: on_cluster(X),
        "DataFrame on workers": lambda: _frame_on_cluster(X, frame.columns),
    }
    return X, makers[kind]()


def _in_python(setup: Setup, kind: str, is_ours: bool, settings: Settings, path: Path) -> Result:
    X, rows = _rows(path, kind)
    warm_up = None if is_ours else setup(X[:2000], rows[:2000], settings.seed)
    return timed(settings, setup(X, rows, settings.seed), warm_up, _REPEAT_WITHIN_SECONDS)[0]


@cache
def _as_files(path: Path) -> tuple[Path, Path]:
    """The rows as Parquet, and a model of them."""
    folder, frame = scratch_folder(), _rows(path, "pandas")[1]
    frame.to_parquet(folder / "rows.parquet")
    our_kmeans(K, random_state=0).fit(frame[:2000]).save(folder / "model.npz")
    run_command(*COMMAND, "fit", folder / "rows.parquet", "--quiet")  # compiles
    return folder / "rows.parquet", folder / "model.npz"


def _once(settings: Settings, *words: object, **options: Any) -> Result:
    run = partial(run_command, *words, **options)
    return timed(replace(settings, repeats=1), run, lambda: None)[0]


def _on_command_line(command: tuple[object, ...], settings: Settings, path: Path) -> Result:
    rows, model = _as_files(path)
    folder = scratch_folder()
    flags = ["--model", model if command[0] == "predict" else folder / "model.npz", "--quiet"]
    if command[0] != "choose-k":
        flags += ["--labels", folder / "labels.parquet"]
    return _once(settings, *COMMAND, *command, rows, *flags)


@cache
def _bare_script(settings: Settings, path: Path) -> Result:
    """What a script around a peer does besides calling it."""
    script = (
        "import sys, pandas, sklearn.cluster; rows = pandas.read_parquet(sys.argv[1]); "
        "pandas.DataFrame({'cluster': rows.index % 16}).to_parquet(sys.argv[2])"
    )
    files = _as_files(path)[0], scratch_folder() / "labels.parquet"
    return timed(settings, partial(run_command, sys.executable, "-c", script, *files))[0]


def _jobs(feature: Feature) -> dict[str, Job]:
    jobs: dict[str, Job] = {
        kind: partial(_in_python, feature.ours, kind, True) for kind in list(IN_MEMORY)[:-1]
    }
    if feature.command:
        jobs |= {
            "command line": partial(_on_command_line, feature.command),
            BARE_SCRIPT: _bare_script,
        }
    for peer, setup in feature.peers.items():
        for kind in ["NumPy"] if feature.dense_peers else dict.fromkeys(IN_MEMORY.values()):
            jobs[f"{peer}/{kind}"] = partial(_in_python, setup, kind, False)
    return jobs


def _fastest_peer(row: Mapping[str, Result], kind: str) -> tuple[float, str] | None:
    times = [
        (result["seconds"], name.partition("/")[0])
        for name, result in row.items()
        if name.endswith(f"/{kind}") and "runs" in result
    ]
    return min(times) if times else None if kind == "NumPy" else _fastest_peer(row, "NumPy")


def _cell(row: Mapping[str, Result], kind: str) -> str:
    if kind not in row:
        return tables.NOTHING
    text, peer = tables.describe(row[kind]), _fastest_peer(row, IN_MEMORY[kind])
    around = row[BARE_SCRIPT].get("seconds") if kind == "command line" else 0.0
    if "runs" not in row[kind] or peer is None or around is None:
        return text
    return f"{text}, {(peer[0] + around) / row[kind]['seconds']:.2f}×"


def _matrix(results: Results) -> str:
    lines = []
    for case, row in results.items():
        peer = _fastest_peer(row, "NumPy")
        against = f"{peer[1]}, {tables.duration(peer[0])}" if peer else tables.NOTHING
        lines.append([case, against, *(_cell(row, kind) for kind in IN_MEMORY)])
    return tables.markdown(["Feature", "Fastest peer, on NumPy", *IN_MEMORY], lines)


def _iris(make: Callable[..., Any], settings: Settings, _: None) -> Result:
    from sklearn.datasets import load_iris

    X = load_iris().data
    result, fit = timed(settings, partial(fit_estimator, make, X, 3, settings.seed))
    return {**result, "cost": cost(X, fit.centers)}


def _first_fit(k: int, settings: Settings, path: Path) -> Result:
    script = (
        "import sys, time, numpy; from daskmeans import KMeans; start = time.perf_counter(); "
        f"KMeans({k}).fit(numpy.load(sys.argv[1])); "
        "print(time.perf_counter() - start, file=open(sys.argv[2], 'w'))"
    )
    empty_cache, clock = {"NUMBA_CACHE_DIR": str(scratch_folder())}, scratch_folder() / "seconds"
    result = _once(settings, sys.executable, "-c", script, path, clock, environment=empty_cache)
    return {**result, "text": f"{tables.duration(float(clock.read_text()))} of it in `fit`"}


SUITES = [
    Suite(
        "overheads",
        "What a fit costs besides its arithmetic. A first fit is a whole process, which imports "
        "the libraries and compiles the kernels. The Dask DataFrame is 500,000×16, at k=16.",
        [
            Case(
                "Iris, k=3",
                None,
                {OURS: partial(_iris, our_kmeans), "scikit-learn": partial(_iris, sklearn_kmeans)},
            ),
            *(
                Case(
                    f"First fit on a machine: {n:,}×{d}, k={k}",
                    mix(n, d, k),
                    {OURS: partial(_first_fit, k)},
                )
                for n, d, k in [(200, 4, 3), (500_000, 16, K), (50_000, 384, 50)]
            ),
            Case(
                "A Dask DataFrame",
                SIZES["large"],
                {
                    OURS: partial(_in_python, FEATURES[0].ours, "Dask DataFrame", True),
                    "own Dask array": partial(_in_python, FEATURES[0].ours, "Dask array", True),
                },
            ),
        ],
        tables.against_each,
    ),
    Suite(
        "interfaces",
        "k=16 and d=16, on 5,000 rows (small) and 500,000 (large). A cell has daskmeans's time, "
        "and the fastest peer's divided by it, so above 1 is faster. Peers work in one process, "
        "on NumPy or pandas in place of Dask; against the command line they are given the time of "
        "a script that imports them, reads the Parquet file and writes labels. The workers are "
        "two, with one thread each. Fits include their labels. A seeding is timed with one "
        "iteration, against the peers' random or else their k-means++. Manhattan, trimmed and "
        "limited fits have no peer, and stand beside plain k-means; `drift` stands beside `score`. "
        "`kmedoids` is FasterPAM on the small rows and CLARA on the large. `nearest` finds 3 "
        "centres; `choose_k` tries 2 to 8; the silhouette samples 3,000 rows.",
        [
            Case(f"{feature.name}, {size}", data, _jobs(feature))
            for size, data in reversed(SIZES.items())
            for feature in FEATURES
        ],
        _matrix,
    ),
]
