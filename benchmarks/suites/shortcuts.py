"""Each hand-written fast path against the same job without it. One that gains little should go."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import tables
from benchmarks.contenders import computed, our_kmeans
from benchmarks.datasets import FASHION_MNIST, ZARR_800MB, Dataset, mix
from benchmarks.measure import timed
from benchmarks.model import OURS, Case, Data, Result, Settings, Suite

TurnOff = Callable[[], AbstractContextManager]


def _label(k: int, path: Path) -> Callable[[], Any]:
    rows = np.load(path)
    return partial(our_kmeans(k, init=rows[:k], max_iter=3).fit(rows).predict, rows)


def _streamed(path: Path) -> Callable[[], Any]:
    from daskmeans import open_data

    model = our_kmeans(8, init="random", refine=False, max_iter=1, persist=False, random_state=0)
    return lambda: computed(model.fit_predict(open_data(path)))


def _label_table(path: Path) -> Callable[[], Any]:
    import pandas as pd

    table = pd.DataFrame(np.asfortranarray(np.load(path)))
    return partial(our_kmeans(8, random_state=0).fit(table[:5000]).predict, table)


def _write_deflated(path: Path, n: int, seed: int) -> None:
    from scipy import sparse

    indices = np.random.default_rng(seed).integers(100, size=(n, 20)) + 100 * np.arange(20)
    parts = np.ones(20 * n, np.float32), indices.ravel().astype(np.int32), 20 * np.arange(n + 1)
    sparse.save_npz(path, sparse.csr_matrix(parts, (n, 2000)))


def _off(target: str, value: Any) -> TurnOff:
    return partial(patch, f"daskmeans.{target}", value)


def _without_screen(name: str) -> AbstractContextManager:
    from daskmeans.kernels.nearest import bounds

    return patch.object(bounds, "_ROUGH", [r for r in bounds._ROUGH if r.make.__name__ != name])


def _job(make: Callable[[Path], Any], turn_off: TurnOff, settings: Settings, path: Path) -> Result:
    with turn_off():
        return timed(settings, make(path))[0]


def _case(name: str, data: Data, make: Callable[[Path], Any], turn_off: TurnOff) -> Case:
    jobs = {OURS: partial(_job, make, nullcontext), "turned off": partial(_job, make, turn_off)}
    return Case(name, data, jobs)


SUITES = [
    Suite(
        "shortcuts",
        "Screens are timed on labelling, in which no bounds help. Readers are timed on a streamed "
        "fit of one iteration at k=8, from opening the file to its labels.",
        [
            _case(
                "int16 screen: 200k×64, k=64",
                mix(200_000, 64, 64),
                partial(_label, 64),
                _off("kernels.nearest.screen.HAS_PAIR_PRODUCTS", False),
            ),
            _case(
                "Byte screen: 30k×768, k=1024",
                mix(30_000, 768, 1024),
                partial(_label, 1024),
                partial(_without_screen, "make_byte_screen"),
            ),
            _case(
                "Sketch screen: Fashion-MNIST, k=1000",
                FASHION_MNIST,
                partial(_label, 1000),
                partial(_without_screen, "make_sketch"),
            ),
            _case(
                "Zarr chunks decoded in place: 0.8 GB",
                ZARR_800MB,
                _streamed,
                _off("io.arrays.plain_chunks.PlainChunks.of", lambda *_: None),
            ),
            _case(
                "Columns turned into rows: labelling 2M×16 of pandas",
                mix(2_000_000, 16, 8),
                _label_table,
                _off("kernels.layout._LEAST_VALUES", np.inf),
            ),
            _case(
                "Seeking in a deflated .npz: 1M rows of 20 values",
                Dataset("deflated", ".npz", 1_000_000, _write_deflated),
                _streamed,
                _off("io.arrays.zip_members.STRIDE", 2**40),
            ),
        ],
        tables.against_each,
    )
]
