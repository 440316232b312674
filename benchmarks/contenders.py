"""How each library is given its rows and asked for k-means. Each imports only what it needs."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

RESOURCES = ExitStack()  # clusters; closed when a contender's process ends
CHUNK_BYTES = 32_000_000
COMMAND = sys.executable, "-m", "daskmeans"


class Fit(NamedTuple):
    centers: np.ndarray
    passes: int | None


@dataclass(frozen=True)
class Contender:
    fit: Callable[..., Fit]  # (rows, k, seed): a fit with default settings, and all its labels
    load: Callable[[np.ndarray], Any] = np.asarray  # into its own container, outside the timing
    # Which kernels get compiled depends on the input's size, so only a full run warms them all.
    compiles: bool = False


def estimator(module: str, name: str = "KMeans") -> Callable[..., Any]:
    """A class that is imported when it is first called."""
    return lambda *args, **options: getattr(import_module(module), name)(*args, **options)


our_kmeans = estimator("daskmeans")
sklearn_kmeans = estimator("sklearn.cluster")
intelex_kmeans = estimator("sklearnex.cluster")


def scratch_folder() -> Path:
    return Path(mkdtemp())  # the runner removes it, with all else that the process leaves


def computed(value: Any) -> Any:
    return value.compute() if hasattr(value, "compute") else value


def dask_array(X: np.ndarray) -> Any:
    import dask.array as da

    return da.from_array(X, chunks=(_chunk_rows(X), -1), name=False)


@cache
def cluster(n_workers: int = 2, memory_limit: str = "auto") -> Any:
    """The client of single-threaded workers on loopback."""
    from distributed import Client, LocalCluster

    workers = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        local_directory=scratch_folder(),
    )
    return RESOURCES.enter_context(Client(RESOURCES.enter_context(workers)))


def on_cluster(X: np.ndarray, n_workers: int = 2, chunk_rows: int | None = None) -> Any:
    """X as a Dask array that the workers hold and can read again."""
    import dask
    import dask.array as da
    from distributed import wait

    client = cluster(n_workers)
    path = scratch_folder() / "rows.npy"
    np.save(path, X)
    chunks = da.core.normalize_chunks((chunk_rows or _chunk_rows(X), -1), X.shape)
    workers = sorted(client.nthreads())
    # Dealt out in turn: a pass lasts as long as the worker with the most chunks needs.
    with dask.annotate(workers=lambda key: workers[key[1] % len(workers)]):
        lazy = da.map_blocks(partial(_read_chunk, path), chunks=chunks, meta=X[:0].copy())
    persisted = client.persist(lazy, optimize_graph=False)
    wait(persisted)
    return persisted


def _chunk_rows(X: np.ndarray) -> int:
    """An even number of equal chunks, so that two workers get the same share."""
    n_chunks = 2 * -(-X.nbytes // (2 * CHUNK_BYTES))
    return -(-len(X) // n_chunks)


def _read_chunk(path: Path, block_info: Any = None) -> np.ndarray:
    start, stop = block_info[None]["array-location"][0]
    return np.array(np.load(path, mmap_mode="r")[start:stop])


def fit_estimator(make: Callable[..., Any], rows: Any, k: int, seed: int, **options: Any) -> Fit:
    model = make(n_clusters=k, random_state=seed, **options).fit(rows)
    computed(model.labels_)
    return Fit(model.cluster_centers_, getattr(model, "n_iter_", None))


def _fit_quickly(rows: Any, k: int, seed: int) -> Fit:
    from daskmeans import SplitMerge

    quick_setting = {"max_iter": 0, "refine": SplitMerge(patience=0)}
    return fit_estimator(our_kmeans, rows, k, seed, **quick_setting)


def _fit_faiss(rows: np.ndarray, k: int, seed: int) -> Fit:
    import faiss

    model = faiss.Kmeans(rows.shape[1], k, seed=seed)
    model.train(rows)
    model.assign(rows)
    return Fit(np.asarray(model.centroids), None)  # its passes are over a sample


@cache
def _spark() -> Any:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    options: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.local.dir": str(scratch_folder()),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    return RESOURCES.enter_context(session)


def _spark_frame(X: np.ndarray) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyspark.ml.functions import array_to_vector

    folder = scratch_folder()
    for index, rows in enumerate(np.array_split(X, 2)):
        column = pa.FixedSizeListArray.from_arrays(rows.ravel(), X.shape[1])
        pq.write_table(pa.table({"x": column}), folder / f"{index}.parquet", row_group_size=50_000)
    _spark().catalog.clearCache()
    arrays = _spark().read.parquet(str(folder))
    frame = arrays.select(array_to_vector(arrays["x"]).alias("features"))
    frame.cache().count()
    return frame


def _fit_spark(frame: Any, k: int, seed: int) -> Fit:
    from pyspark.ml.clustering import KMeans

    model = KMeans(k=k, seed=seed).fit(frame)
    model.transform(frame).select("prediction").write.format("noop").mode("overwrite").save()
    return Fit(np.array(model.clusterCenters()), model.summary.numIter)


def ours(name: str = "KMeans", load: Callable[..., Any] = dask_array, **options: Any) -> Contender:
    fit = partial(fit_estimator, estimator("daskmeans", name), **options)
    return Contender(fit, load, compiles=True)


def sklearn(name: str = "KMeans", **options: Any) -> Contender:
    return Contender(partial(fit_estimator, estimator("sklearn.cluster", name), **options))


QUICK = Contender(_fit_quickly, compiles=True)
FAISS = Contender(_fit_faiss)
DASK_ML = Contender(partial(fit_estimator, estimator("dask_ml.cluster")), on_cluster)
SPARK = Contender(_fit_spark, _spark_frame)
