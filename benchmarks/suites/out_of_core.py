"""Stores larger than the memory that the fit is given, and stores that are slow to answer."""

import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import tables
from benchmarks.contenders import RESOURCES, cluster, our_kmeans, scratch_folder
from benchmarks.datasets import (
    MANY_PATCHES,
    PARQUET_2500MB,
    SORTED_MIX,
    TEXT_1GB,
    TEXT_10GB,
    ZARR_8GB,
    given,
    mix,
    size_on_disk,
)
from benchmarks.measure import peak_memory, timed
from benchmarks.model import OURS, Case, Data, Result, Settings, Suite

ZARR_1300MB = mix(10_000_000, 32, 32, ".zarr")


def small_store(like: Path, settings: Settings) -> Path:
    """For warming up: large enough to take every step of a fit."""
    return mix(300_000, 32, 32, like.suffix)(settings)


def _bytes_read() -> int:
    return psutil.Process().io_counters().read_chars  # counts what the page cache serves too


def _spills(dask_worker: Any) -> int:
    return int(dask_worker.data.cumulative_metrics.get(("disk-write", "count"), 0))


def _pauses(client: Any) -> int:
    events = (event for topic in client.get_events().values() for _, event in topic)
    return sum(isinstance(event, dict) and event.get("status") == "paused" for event in events)


def _command(store: Path, flags: str, seed: int) -> dict[str, Any]:
    """The command line, in this process and on its client if it has one."""
    import json

    from click.testing import CliRunner

    from daskmeans.cli import main

    line = f"fit {store} {flags} --seed {seed} --labels {scratch_folder()}/labels/ --json --quiet"
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(result.output)
    return json.loads(result.stdout)


def _bare_read(store: Path) -> None:
    import dask.array as da
    import dask.dataframe as dd

    if store.suffix == ".zarr":
        da.from_zarr(store).map_blocks(lambda rows: rows[:1].copy()).compute()
    else:
        dd.read_parquet(store).map_partitions(lambda rows: rows[:1].copy()).compute()


def _job(flags: str, on_workers: bool, against: str, settings: Settings, path: Path) -> Result:
    client = cluster(2, "1GB") if on_workers else None

    def on_each_worker(function: Any) -> list[int]:
        return list(client.run(function).values()) if client else []

    def run_and_count() -> tuple[Any, int]:
        before = _bytes_read() + sum(on_each_worker(_bytes_read))
        summary = _command(path, f"{flags} --no-persist", settings.seed)
        return summary, _bytes_read() + sum(on_each_worker(_bytes_read)) - before

    once, first_workers = replace(settings, repeats=1), on_each_worker(os.getpid)
    warm_up = partial(
        _command,
        small_store(Path("x.npy"), settings),
        flags.replace("--keep doc", ""),
        settings.seed,
    )
    result, (summary, read) = timed(once, run_and_count, warm_up)
    result["memory"] = peak_memory()
    restarts = len(set(first_workers) - set(on_each_worker(os.getpid)))
    if not restarts:  # a worker's count of bytes ends with it
        result["reads"] = read / size_on_disk(path)
    if client:
        result["worker_memory"] = max(on_each_worker(peak_memory))
        result["trouble"] = f"{sum(on_each_worker(_spills))}, {restarts}, {_pauses(client)}"
    if against == "read":
        bare = timed(
            once, partial(_bare_read, path), partial(_bare_read, small_store(path, settings))
        )
        result["bare_reads"] = result["seconds"] / bare[0]["seconds"]
    if against == "cost":
        best = _command(path, f"{flags} --tol 1e-5", settings.seed)
        result["excess"] = summary["inertia"] / best["inertia"] - 1
    return result


def _case(name: str, data: Data, flags: str, against: str, on_workers: bool = False) -> Case:
    return Case(
        name + ", workers" * on_workers, data, {OURS: partial(_job, flags, on_workers, against)}
    )


def _scheduling(settings: Settings, _: None) -> Result:
    import zarr

    from daskmeans import open_data
    from daskmeans.blocks import loading
    from daskmeans.io.arrays import boxes

    n_blocks, path = round(30_000 * settings.scale), scratch_folder() / "rows.zarr"
    rows = np.random.default_rng(settings.seed).random((64 * n_blocks, 8), np.float32)
    zarr.create_array(path, data=rows, chunks=(64, 8), shards=(64_000, 8), compressors=None)
    boxes.PART_BYTES, loading.block_bytes = (
        64 * 8 * 4,
        lambda total: 1,
    )  # tiny blocks stand for large ones
    from distributed import Client, LocalCluster

    options: Any = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    RESOURCES.enter_context(
        Client(RESOURCES.enter_context(LocalCluster(n_workers=2, threads_per_worker=32, **options)))
    )
    readings: list[float] = []  # the scheduler runs in this process
    model = our_kmeans(2, init=rows[:2], max_iter=3, tol=0, persist=False)
    model.fit(open_data(path), callback=lambda _: readings.append(time.process_time()))
    return {"seconds": float(np.diff(readings).max())}


def _write_files(n_files: int, n_groups: int, n_columns: int, seed: int) -> Path:
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder, rng, n_rows = (
        scratch_folder(),
        np.random.default_rng(seed),
        5000 if n_files < 100 else 200,
    )
    for number in range(n_files):
        columns = {f"x{c}": rng.random(n_rows * n_groups, np.float32) for c in range(n_columns)}
        pq.write_table(pa.table(columns), folder / f"{number}.parquet", row_group_size=n_rows)
    return folder / "0.parquet" if n_files == 1 else folder


def _remote(shape: tuple[int, int, int], by_dask: bool, settings: Settings, _: None) -> Result:
    import dask.dataframe as dd

    from benchmarks.slow_store import SlowStore
    from daskmeans import open_data

    url = f"{SlowStore.protocol}://{_write_files(*shape, settings.seed)}"

    def read(url: str) -> None:
        SlowStore.n_requests = 0
        (dd.read_parquet if by_dask else open_data)(url).compute()

    warm_up = partial(read, f"{SlowStore.protocol}://{_write_files(2, 1, 20, 0)}")
    return timed(settings, partial(read, url), warm_up)[0] | {
        "text": f"{SlowStore.n_requests:,} requests"
    }


SUITES = [
    Suite(
        "out-of-core",
        "`daskmeans fit --no-persist --labels DIR/`, from the store to its labels, on threads or "
        "on two workers limited to 1 GB each. Unless it says otherwise, d=32 and k=32. Reads are "
        "the bytes that all processes read, divided by the store's size. A bare read is Dask's "
        "own. The excess is the cost above that with `--tol 1e-5`.",
        [
            _case("tokens, k=100", given("tokens.npy"), "-k 100", "cost"),
            _case("4×4 patches 1.2 GB, k=64", MANY_PATCHES, "-k 64", "cost"),
            _case("Rows sorted by cluster, 1.3 GB", SORTED_MIX, "-k 32", "cost"),
            _case("Zarr 1.3 GB", ZARR_1300MB, "-k 32", "cost"),
            _case("Zarr 1.3 GB, trimmed", ZARR_1300MB, "-k 32 --trim 0.02", ""),
            _case("Zarr 1.3 GB, k-medians", ZARR_1300MB, "-k 32 --metric manhattan", ""),
            _case("Zarr 1.3 GB, k-medoids", ZARR_1300MB, "-k 32 --algorithm kmedoids", ""),
            *(
                _case(name, data, flags, against, on_workers)
                for name, data, flags, against in [
                    ("Zarr 8 GB", ZARR_8GB, "-k 32", "read"),
                    ("Parquet 2.5 GB", PARQUET_2500MB, "-k 32", "read"),
                    ("Parquet 1 GB, mostly kept text", TEXT_1GB, "-k 32 --keep doc", ""),
                    ("Parquet 10 GB, mostly kept text", TEXT_10GB, "-k 32 --keep doc", ""),
                ]
                for on_workers in (False, True)
            ),
        ],
        tables.fields(
            {
                "Time": ("seconds", tables.duration),
                "÷ a bare read": ("bare_reads", "{:.1f}".format),
                "Reads": ("reads", "{:.1f}".format),
                "Excess": ("excess", "{:+z.2%}".format),
                "Peak memory": ("memory", tables.megabytes),
                "Peak of a worker": ("worker_memory", tables.megabytes),
                "Spills, restarts, pauses": ("trouble", str),
            }
        ),
        process_per_cell=True,
    ),
    Suite(
        "far",
        "Opening and reading Parquet from a store that takes 20 ms for each request; and the CPU "
        "time that scheduler and client spend on a streamed pass, with 64 worker threads.",
        [
            *(
                Case(
                    name,
                    None,
                    {
                        OURS: partial(_remote, shape, False),
                        "dd.read_parquet": partial(_remote, shape, True),
                    },
                )
                for name, shape in {
                    "40 files of 20 columns": (40, 1, 20),
                    "5,000 files of 20 columns": (5000, 1, 20),
                    "One file of 20 groups × 50 columns": (1, 20, 50),
                }.items()
            ),
            Case("A pass over 30,000 blocks", None, {OURS: _scheduling}),
        ],
        tables.against_each,
        process_per_cell=True,
    ),
]
