"""What a pass costs the scheduler and the client grows with the blocks, and with nothing else."""

import time

import dask.array as da
import numpy as np
import pytest
from distributed import SchedulerPlugin
from distributed.comm import tcp
from distributed.utils import nbytes

from daskmeans import KMeans

K = D = 32
TASKS, HELD, BYTES = range(3)


@pytest.fixture
def costs(cluster, chunks_are_blocks, monkeypatch):
    """For each pass but the first: tasks, tasks held, the client's bytes, and two CPU times."""

    class Counter(SchedulerPlugin):
        count = 0

        def transition(self, key, start, finish, *args, **kwargs):
            self.count += finish == "processing"

    def counts(dask_scheduler):
        return dask_scheduler.plugins["counter"].count, len(dask_scheduler.tasks)

    traffic, to_frames, from_frames = [], tcp.to_frames, tcp.from_frames

    async def sent(*args, **kwargs):
        frames = await to_frames(*args, **kwargs)
        traffic.append(sum(map(nbytes, frames)))
        return frames

    async def received(frames, **kwargs):
        traffic.append(sum(map(nbytes, frames)))
        return await from_frames(frames, **kwargs)

    monkeypatch.setattr(tcp, "to_frames", sent)
    monkeypatch.setattr(tcp, "from_frames", received)
    cluster.client.register_plugin(Counter(), name="counter")

    def costs(n_blocks, n_passes, persist):
        readings = []

        def read(snapshot):
            cpu = sum(cluster.scheduler.cpu_times()[:2]), time.process_time()
            readings.append([*cluster.client.run_on_scheduler(counts), sum(traffic), *cpu])

        X = da.random.default_rng(0).random((512 * n_blocks, D), np.float32, chunks=(512, D))
        start = np.random.default_rng(1).random((K, D))
        KMeans(K, init=start, max_iter=n_passes, tol=0, persist=persist).fit(X, callback=read)
        cluster.wait_until(lambda: cluster.held() == (0, 0))
        assert len(readings) == n_passes
        passes = np.diff(readings, axis=0)
        passes[:, HELD] = np.array(readings)[1:, HELD]
        return passes

    yield costs
    cluster.client.unregister_scheduler_plugin("counter")


@pytest.mark.parametrize("persist", [True, False])
def test_a_pass_costs_in_step_with_the_blocks(costs, persist):
    few, many = costs(12, 9, persist), costs(48, 4, persist)
    for n_tasks, passes in [(12, few), (48 if persist else 16, many)]:
        assert n_tasks < passes[:, TASKS].min() <= passes[:, TASKS].max() <= 1.1 * n_tasks
        assert passes[:, HELD].max() <= 3.2 * n_tasks
    # The least of some passes, because heartbeats fall into others.
    assert 0 < few[4:, BYTES].min() <= 1.1 * few[:4, BYTES].min()
    assert many[:, BYTES].min() <= 4.2 * few[:, BYTES].min()


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("persist", [True, False])
def test_ten_thousand_blocks(costs, persist):
    few, many = costs(100, 3, persist), costs(10_000, 3, persist)
    print("\ntasks, tasks held, bytes, scheduler's and client's CPU seconds:", many.tolist())
    assert many[0, TASKS] == many[1, TASKS] < (11_000 if persist else 200)
    assert many[:, BYTES].max() <= 110 * few[:, BYTES].min()
