import json
import shlex
import tempfile

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from daskmeans.cli import main


@pytest.fixture
def run(tmp_path, tmp_path_factory, monkeypatch):
    """Run a command line in `tmp_path`. Check its exit code, and that it left no scratch files."""
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def run(line, code=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert not list(scratch.glob("daskmeans-*"))
        return result

    return run


@pytest.fixture
def summary(run):
    return lambda line, code=0: json.loads(run(f"{line} --json", code).stdout)


@pytest.fixture
def shops(tmp_path):
    """shops.csv: groups of 100, 60 and 40 rows, far apart, with a key and a text column."""
    group = np.repeat([0, 1, 2], [100, 60, 40])
    rows = np.array([[0, 0], [20, 0], [0, 20]])[group]
    rows = (rows + np.random.default_rng(0).normal(size=rows.shape)).round(3)
    table = pd.DataFrame(
        {
            "code": [f"{number:05}" for number in range(200)],
            "town": np.array(["Ayr", "Bath", "Cork"])[group],
            "spend": rows[:, 0],
            "visits": rows[:, 1],
        }
    )
    table.to_csv(tmp_path / "shops.csv", index=False)
    return table
