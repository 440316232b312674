"""Stores larger than the memory that the fit is given."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks import tables
from benchmarks.contenders import COMMAND, cluster, our_kmeans, scratch_folder
from benchmarks.datasets import PARQUET_2500MB, ZARR_8GB, ZARR_800MB, mix, size_on_disk
from benchmarks.measure import peak_memory, run_command, timed
from benchmarks.model import OURS, Case, Job, Result, Settings, Suite

STORES = {"Zarr 0.8 GB": ZARR_800MB, "Zarr 8 GB": ZARR_8GB, "Parquet 2.5 GB": PARQUET_2500MB}
K = 32


def small_store(like: Path, settings: Settings) -> Path:
    """For warming up: large enough to take every step of a fit."""
    return mix(300_000, 32, K, like.suffix)(settings)


def _bytes_read() -> int:
    return psutil.Process().io_counters().read_chars  # counts what the page cache serves too


def _spills(dask_worker: Any) -> int:
    return int(dask_worker.data.cumulative_metrics.get(("disk-write", "count"), 0))


def _pauses(client: Any) -> int:
    events = (event for topic in client.get_events().values() for _, event in topic)
    return sum(isinstance(event, dict) and event.get("status") == "paused" for event in events)


def _fit(on_workers: bool, persist: bool | str, settings: Settings, path: Path) -> Result:
    client = cluster(2, "1GB") if on_workers else None
    from daskmeans import open_data

    def on_each_worker(function: Any) -> list[int]:
        return list(client.run(function).values()) if client else []

    def fit(store: Path) -> Any:
        return our_kmeans(K, persist=persist, random_state=settings.seed).fit(open_data(str(store)))

    def fit_and_count() -> tuple[Any, int]:
        before = _bytes_read() + sum(on_each_worker(_bytes_read))
        model = fit(path)
        return model, _bytes_read() + sum(on_each_worker(_bytes_read)) - before

    first_workers = on_each_worker(os.getpid)
    warm_up = partial(fit, small_store(path, settings))
    result, (model, read) = timed(replace(settings, repeats=1), fit_and_count, warm_up)
    result |= {"passes": model.n_iter_, "memory": peak_memory()}
    restarts = len(set(first_workers) - set(on_each_worker(os.getpid)))
    if not restarts:  # a worker's count of bytes ends with it
        result["reads"] = read / size_on_disk(path)
    if client:
        result["worker_memory"] = max(on_each_worker(peak_memory))
        result["trouble"] = f"{sum(on_each_worker(_spills))}, {restarts}, {_pauses(client)}"
    return result


def _command(settings: Settings, path: Path) -> Result:
    def fit(store: Path, *flags: object) -> int:
        folder = scratch_folder()
        outputs = "--model", folder / "model.npz", "--labels", folder / f"labels{store.suffix}"
        flags = (*flags, "--seed", settings.seed, "--quiet")
        return run_command(*COMMAND, "fit", store, "-k", K, *outputs, *flags)

    run = partial(fit, path, "--workers", 2, "--memory-limit", "1GB")
    result, memory = timed(settings, run, partial(fit, small_store(path, settings)))
    return {**result, "memory": memory}


JOBS: dict[str, Job] = {
    "threads, `persist=False`": partial(_fit, False, False),
    "threads, default": partial(_fit, False, "auto"),
    "workers, `persist=False`": partial(_fit, True, False),
    "workers, default": partial(_fit, True, "auto"),
    "command line": _command,
}
SUITES = [
    Suite(
        "out-of-core",
        "A fit of `open_data(store)` at d=32 and k=32, on threads or on two workers limited to "
        "1 GB each. Reads are the bytes that all processes read, divided by the store's size. The "
        "command line's time includes starting the two workers and writing the labels, and its "
        "memory is that of its largest process.",
        [
            Case(f"{store}, {where}", data, {OURS: job})
            for store, data in STORES.items()
            for where, job in JOBS.items()
        ],
        tables.fields(
            {
                "Time": ("seconds", tables.duration),
                "Passes": ("passes", str),
                "Reads": ("reads", "{:.1f}".format),
                "Peak memory": ("memory", tables.megabytes),
                "Peak of a worker": ("worker_memory", tables.megabytes),
                "Spills, restarts, pauses": ("trouble", str),
            }
        ),
        process_per_cell=True,
    )
]
