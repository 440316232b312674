"""Forks a `dask worker` for each line of arguments that it reads, and prints the process id.

The imports and kernels are loaded once, here, which makes a hundred workers affordable. A worker
is named by its process id, and joins the cluster when it gets SIGUSR1.
"""

import os
import signal
import sys

import dask
import numpy as np
from distributed.cli.dask_worker import main

import daskmeans.cli.jobs.labelling  # noqa: F401
from daskmeans import KMeans

with dask.config.set(scheduler="sync"):
    rows = np.random.default_rng(0).normal(size=(50_000, 4))
    KMeans(6, random_state=0, standardize=True).fit(rows).predict(rows)

signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
for line in sys.stdin:
    if pid := os.fork():
        print(pid, flush=True)
        continue
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.sigwait({signal.SIGUSR1})
        main([*line.split(), "--name", f"pid-{os.getpid()}"])
    finally:
        os._exit(0)
