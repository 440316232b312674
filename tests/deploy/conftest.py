import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def deploy():
    return Path(__file__).parents[2] / "deploy"


@pytest.fixture
def slurm(deploy):
    return runpy.run_path(str(deploy / "slurm.py"))


class Customers:
    """Eight plain segments in customers.csv, and the check that a job found them."""

    def __init__(self, folder):
        self.folder = folder
        self.segments = np.arange(800) % 8

    def write(self, shift=0.0, factor=1.0):
        corners = 10.0 * ((self.segments[:, None] >> np.arange(3)) & 1)
        rows = corners + shift + np.random.default_rng(0).normal(0, 0.3, corners.shape)
        table = pd.DataFrame(rows, columns=["spend", "visits", "age"])
        table["spend"] *= factor
        table.to_csv(self.folder / "customers.csv", index_label="customer_id")

    def checked_labels(self):
        labels = pd.read_parquet(self.folder / "labels.parquet")
        assert labels["customer_id"].astype(int).tolist() == list(range(800))
        assert labels["cluster"].nunique() == 8
        assert (labels["cluster"].groupby(self.segments).nunique() == 1).all()
        return labels["cluster"].tolist()


@pytest.fixture
def customers(tmp_path, deploy, monkeypatch):
    """Work in a folder that stands for /data, with the programs on the PATH."""
    folders = [deploy, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path / "data")
    customers = Customers(tmp_path / "data")
    customers.write()
    return customers
