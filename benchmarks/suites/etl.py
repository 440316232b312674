"""The nightly job: files in, labels out, and the same cluster ids next month."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import tables
from benchmarks.contenders import COMMAND, computed, our_kmeans, scratch_folder
from benchmarks.datasets import CSV_1GB, MONTHLY_FLIGHTS, PARQUET_1GB, ZARR_800MB, mix
from benchmarks.measure import column_cost, run_command, timed
from benchmarks.model import OURS, ROOT, Case, Job, Result, Settings, Suite
from benchmarks.suites.out_of_core import small_store

K = 32
Program = Callable[[Path, int, int, Path], int]  # input, k, seed, labels -> peak memory


def _our_command(source: Path, k: int, seed: int, labels: Path) -> int:
    outputs = "--model", labels.with_name("model.npz"), "--labels", labels, "--overwrite"
    flags = "-k", k, "--seed", seed, "--standardize", "--quiet"
    return run_command(*COMMAND, "fit", source, *flags, *outputs)


def _usual_script(source: Path, k: int, seed: int, labels: Path) -> int:
    script = ROOT / "benchmarks" / "usual_script.py"
    return run_command(sys.executable, script, source, k, seed, labels)


def _file_to_labels(program: Program, k: int, settings: Settings, path: Path) -> Result:
    output = scratch_folder() / "labels.parquet"
    is_small = path.is_file() and path.stat().st_size < 1e6
    warm_source = path if is_small else small_store(path, settings)
    warm_up = partial(program, warm_source, k if program is _our_command else 2, 0, output)
    result, memory = timed(settings, partial(program, path, k, settings.seed, output), warm_up)
    return {**result, "memory": memory, "cost": _standardized_cost(path, output)}


def _standardized_cost(source: Path, output: Path) -> float:
    import pyarrow.parquet as pq
    from pyarrow import csv

    labels = pq.read_table(output)["cluster"].to_numpy().astype(np.int64)
    table = csv.read_csv(source) if source.suffix == ".csv" else pq.read_table(source)
    columns = (column.to_numpy().astype(np.float64) for column in table.columns)
    return sum(column_cost(column, labels) / float(column.var()) for column in columns)


def _both_programs(k: int) -> dict[str, Job]:
    programs = {OURS: _our_command, "usual script": _usual_script}
    return {name: partial(_file_to_labels, program, k) for name, program in programs.items()}


def _help(settings: Settings, _: None) -> Result:
    return timed(settings, partial(run_command, *COMMAND, "--help"))[0]


def _label_store(settings: Settings, path: Path) -> Result:
    from daskmeans import open_data

    model = our_kmeans(K, random_state=settings.seed).fit(
        open_data(str(small_store(path, settings)))
    )
    return timed(settings, lambda: computed(model.predict(open_data(str(path)))))[0]


def _bare_read(settings: Settings, path: Path) -> Result:
    """Decode every chunk on all cores, and keep nothing."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    import zarr

    def read() -> list[int]:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            if path.suffix == ".parquet":
                return list(pool.map(lambda file: len(pq.read_table(file)), path.iterdir()))
            store = zarr.open_array(path, mode="r")
            return list(pool.map(lambda index: np.size(store.blocks[index]), range(store.nchunks)))

    return timed(settings, read)[0]


def _month_by_month(warm: bool, settings: Settings, path: Path) -> Result:
    import pandas as pd

    make = partial(our_kmeans, 8, standardize=True, random_state=settings.seed)
    months = [rows.drop(columns="month") for _, rows in pd.read_parquet(path).groupby("month")]
    model, kept = make().fit(months[0]), []
    for rows in months[1:]:
        previous, model = model, (make(init=model) if warm else make()).fit(rows)
        kept.append(float(np.mean(previous.predict(rows) == model.labels_)))
    return {"kept": kept, "text": f"median {median(kept):.1%}, worst month {min(kept):.1%}"}


LABELLING = {OURS: _label_store, "bare read": _bare_read}
SUITES = [
    Suite(
        "etl",
        "File to labels is a whole process, start-up included: `daskmeans fit --standardize` "
        "against pandas, `StandardScaler`, scikit-learn's `KMeans` and `to_parquet`. Its cost is "
        "that of the written labels, in scaled units. Labelling is `predict` on `open_data`.",
        [
            Case("`daskmeans --help`", None, {OURS: _help}),
            Case("File to labels: 200-row CSV, k=3", mix(200, 4, 1, ".csv"), _both_programs(3)),
            Case("File to labels: 1 GB Parquet, d=32, k=32", PARQUET_1GB, _both_programs(K)),
            Case("File to labels: 1 GB CSV, d=32, k=32", CSV_1GB, _both_programs(K)),
            Case("Labelling 0.8 GB of Zarr, d=32, k=32", ZARR_800MB, LABELLING),
            Case("Labelling 1 GB of Parquet, d=32, k=32", PARQUET_1GB, LABELLING),
            Case(
                "Warm start on flights, k=8: rows that keep the id last month's model gives them",
                MONTHLY_FLIGHTS,
                {
                    OURS: partial(_month_by_month, True),
                    "fresh fits": partial(_month_by_month, False),
                },
            ),
        ],
        tables.against_each,
        process_per_cell=True,
    )
]
