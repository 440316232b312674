"""Whatever happens to the workers, `daskmeans fit` writes the undisturbed labels."""

import asyncio
import os
import signal
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import SchedulerPlugin

from daskmeans.blocks import graph
from daskmeans.cli import main
from daskmeans.io.tables import reader

TASK_OF_STAGE = {
    "survey": "survey_block",
    "summary": "draw",
    "search": "work_on_samples",
    "descent": "tally_block",
    "labels": "_apply",
}
MODES = ["--persist", "--no-persist", "--persist --standardize"]
OUTPUTS = dict(zip(MODES, ["l.parquet", "labels/", "labels/"], strict=True))


def saboteur(fault, task, nth, spare):
    class Saboteur(SchedulerPlugin):  # local, so that it travels as code
        """Strikes at the worker that is given the nth task of this name, before it can finish."""

        def __init__(self):
            self.seen, self.victim, self.joined = Counter(), None, False

        def start(self, scheduler):
            self.scheduler = scheduler

        def transition(self, key, start, finish, *args, **kwargs):
            if finish != "processing":
                return
            name = (key if isinstance(key, str) else key[0]).partition("-")[0]
            self.seen[name] += 1
            if name != task or self.seen[name] != nth:
                return
            worker = self.scheduler.tasks[key].processing_on
            self.victim = int(worker.name.removeprefix("pid-"))
            if fault == "kill":
                os.kill(self.victim, signal.SIGKILL)
            elif fault == "retire":
                retiring = self.scheduler.retire_workers([worker.address], close_workers=True)
                self.retiring = asyncio.ensure_future(retiring)
            elif fault == "join":  # the fit cannot end until the new worker is there
                os.kill(self.victim, signal.SIGSTOP)
                os.kill(spare, signal.SIGUSR1)

        def add_worker(self, scheduler, worker):
            if fault == "join" and self.victim:
                self.joined = True
                os.kill(self.victim, signal.SIGCONT)

    return Saboteur()


class Trials:
    def __init__(self, cluster, monkeypatch):
        self.cluster, self.monkeypatch, self.undisturbed = cluster, monkeypatch, {}

    def fit(self, mode, plugin):
        client = self.cluster.client
        # In one mode the centres travel as large ones do, and tasks are tied to their blocks.
        self.monkeypatch.setattr(graph, "_EMBEDDED_BYTES", 0 if mode == "--persist" else 2**17)
        client.register_plugin(plugin, name="saboteur")
        line = f"fit rows -k 6 --max-iter 4 --labels {OUTPUTS[mode]} --overwrite {mode}"
        result = CliRunner().invoke(main, f"{line} --scheduler {self.cluster.address}")

        def findings(dask_scheduler):
            plugin = dask_scheduler.plugins.pop("saboteur")
            return plugin.seen, plugin.victim, plugin.joined

        found = client.run_on_scheduler(findings)
        assert result.exit_code == 0, result.output
        return pd.read_parquet(OUTPUTS[mode]), *found

    def check(self, fault, stage, mode, when):
        """`when` is the share of the stage's tasks that go before the fault."""
        cluster, task = self.cluster, TASK_OF_STAGE[stage]
        cluster.scale(2)
        if mode not in self.undisturbed:
            self.undisturbed[mode] = self.fit(mode, saboteur(None, None, 0, None))[:2]
        expected, counts = self.undisturbed[mode]
        assert counts["survey_block"] == 6 and counts["_apply"] == 6, counts

        spare = cluster.spare() if fault == "join" else None
        if fault == "spill":
            cluster.client.run(lambda dask_worker: setattr(dask_worker.data, "n", 0))
        plugin = saboteur(fault, task, 1 + int(when * counts[task]), spare)
        labels, _, victim, joined = self.fit(mode, plugin)

        assert victim is not None
        assert joined == (fault == "join")
        if fault == "spill":
            assert cluster.spills() > 0
            cluster.kill(cluster.workers())
        elif fault != "join":
            cluster.wait_until(lambda: victim not in cluster.workers())
        np.testing.assert_array_equal(labels["cluster"], expected["cluster"])
        # A block that was made anew adds up all its rows again, not just those that moved.
        np.testing.assert_allclose(labels["distance"], expected["distance"], rtol=0, atol=1e-12)
        cluster.wait_until(lambda: cluster.held() == (0, 0))


@pytest.fixture
def trials(cluster, chunks_are_blocks, tmp_path, monkeypatch):
    """The rows have no clusters to speak of, so that any slip moves some labels."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reader, "PART_BYTES", 400_000)
    (tmp_path / "rows").mkdir()
    for part, rows in enumerate(np.random.default_rng(0).random((6, 10_000, 4))):
        pd.DataFrame(rows, columns=list("abcd")).to_parquet(f"rows/{part}.parquet")
    return Trials(cluster, monkeypatch)


def test_a_worker_is_killed_in_each_stage(trials):
    for stage in TASK_OF_STAGE:
        trials.check("kill", stage, "--persist", 0.5)


def test_workers_join_retire_and_spill(trials):
    trials.check("join", "survey", "--no-persist", 0.5)
    trials.check("retire", "summary", "--no-persist", 0.5)
    trials.check("kill", "labels", "--no-persist", 0.5)
    trials.check("spill", "descent", "--no-persist", 0.5)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_hundred_random_faults(trials):
    random = np.random.default_rng(0)
    cases = list(product(["kill", "join", "retire", "spill"], TASK_OF_STAGE, MODES))
    cases += 3 * [case for case in cases if case[0] == "kill"]
    cases = cases[:100]
    for run, index in enumerate(random.permutation(100), 1):
        trials.check(*cases[index], random.random())
        print(run, *cases[index], flush=True)
