from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def customer_table():
    """Makes a table with a key, a skewed column, counts, and three even levels and a rare one."""

    def make(n=4000, seed=0):
        r = np.random.default_rng(seed)
        plan = r.choice(["basic", "plus", "pro", "vip"], n, p=[0.333, 0.333, 0.333, 0.001])
        columns = {"spend": r.lognormal(4, 1, n), "visits": r.poisson(9, n), "plan": plan}
        return pd.DataFrame({"customer_id": np.arange(n) + 1000, **columns})

    return make


@contextmanager
def _loopback_client(n_workers, **options):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def loopback_client():
    """Starts a cluster that listens on loopback only: `with loopback_client(2) as client`."""
    return _loopback_client
