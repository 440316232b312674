"""A fit is a good neighbour on a cluster that does other work too."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import SchedulerPlugin, wait, worker_client

from daskmeans import KMeans
from daskmeans.blocks import graph

pytestmark = pytest.mark.usefixtures("chunks_are_blocks")

ROWS = np.random.default_rng(0).random((4000, 4))


def test_two_fits_at_once_on_the_same_array(cluster):
    X = da.from_array(ROWS, (1000, 4))
    in_step = Barrier(2, timeout=60)

    def fit(max_iter, callback=None):
        model = KMeans(6, init=ROWS[max_iter:][:6], max_iter=max_iter, tol=0, persist=True)
        return model.fit(X, callback=callback).cluster_centers_

    def meet(snapshot):  # both are then under way, and one ends while the other goes on
        if snapshot.iteration == 1:
            in_step.wait()

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, [2, 6], [meet, meet]))
    np.testing.assert_allclose(together, [fit(2), fit(6)], rtol=1e-12)
    cluster.wait_until(lambda: cluster.held() == (0, 0))


def test_fits_inside_tasks_that_fill_every_thread(cluster):
    def fit(rows, persist):
        model = KMeans(6, init=rows[:6], max_iter=3, persist=persist)
        return model.fit(da.from_array(rows, (1000, 4))).cluster_centers_

    def fit_when_seceded(rows):
        with worker_client():
            return fit(rows, True)

    tasks = [cluster.client.submit(fit, ROWS, persist) for persist in (True, False)]
    tasks.append(cluster.client.submit(fit_when_seceded, ROWS))
    for task in tasks:
        np.testing.assert_allclose(task.result(timeout=90), fit(ROWS, True), rtol=1e-12)


def test_passes_go_to_the_blocks_and_not_to_the_centres(cluster, monkeypatch):
    class Placements(SchedulerPlugin):  # local, so that it travels as code
        def start(self, scheduler):
            self.scheduler, self.at_home = scheduler, []

        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "processing" and key[0].startswith("tally_block"):
                task = self.scheduler.tasks[key]
                (block,) = (each for each in task.dependencies if isinstance(each.key, tuple))
                self.at_home.append(task.processing_on in block.who_has)

    # A worker that is compiling would have its tasks stolen.
    model = KMeans(6, init=ROWS[:6], max_iter=5, tol=0, persist=True)
    for worker in cluster.client.nthreads():
        cluster.client.submit(
            lambda: model.fit(ROWS).n_iter_, workers=[worker], pure=False
        ).result()
    monkeypatch.setattr(graph, "_EMBEDDED_BYTES", 0)
    cluster.client.register_plugin(Placements(), name="placements")
    # With all rows on one worker, the centres go to the other, and it looks idle.
    with dask.annotate(workers=[min(cluster.client.nthreads())]):
        X = da.random.default_rng(0).random((4000, 4), chunks=(250, 4))
    wait(X := X.persist(optimize_graph=False))
    model.fit(X)
    at_home = cluster.client.run_on_scheduler(
        lambda dask_scheduler: dask_scheduler.plugins.pop("placements").at_home
    )
    assert len(at_home) >= 6 * 16
    assert all(at_home)


def test_a_persisted_input_is_not_held_twice(cluster):
    cluster.scale(1)
    X = da.random.default_rng(0).random((40_000, 32), chunks=(5000, 32)).persist()
    wait(X)
    before, spills, during = cluster.held(), cluster.spills(), []

    def spill_above(nbytes, dask_worker):
        dask_worker.data.n = nbytes

    try:
        cluster.client.run(spill_above, 1.5 * X.nbytes)
        model = KMeans(6, init="random", refine=False, max_iter=3, random_state=0)
        model.fit(X, callback=lambda snapshot: during.append(cluster.held()[1]))
        assert min(during) >= 16  # the chunks, and the resident blocks that borrow them
        assert cluster.spills() == spills
        cluster.wait_until(lambda: cluster.held() == before)
    finally:
        cluster.scale(0)


def test_a_fit_opens_no_port_beyond_loopback(cluster):
    processes = [psutil.Process(), cluster.scheduler, *map(psutil.Process, cluster.workers())]
    hosts = set()

    def look(snapshot):
        sockets = [socket for process in processes for socket in process.net_connections()]
        hosts.update(socket.laddr.ip for socket in sockets if socket.status == "LISTEN")

    KMeans(6, init=ROWS[:6], max_iter=1).fit(da.from_array(ROWS, (1000, 4)), callback=look)
    assert hosts == {"127.0.0.1"}
