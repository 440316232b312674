"""The nightly job: names, drift, warm starts, and exit codes that tell the truth."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr

from daskmeans import KMeans, load_model
from daskmeans.io.outputs.local_target import LocalTarget

FIT = "fit d.csv -k 4 --standardize --categorical plan --log spend --model m.npz"
PREDICT = "predict d.csv --model m.npz --overwrite --labels"


@pytest.fixture
def table(customer_table, run):
    table = customer_table(1000).round(2)
    table.to_csv("d.csv", index=False)
    return table


def test_the_command_line_prepares_as_python_does(summary, run, table):
    fitted = summary(f"{FIT} --column-weights visits=3 --labels l.csv --examples 2")
    model = KMeans(
        4,
        categorical="plan",
        log="spend",
        column_weights={"visits": 3},
        standardize=True,
        random_state=0,
    )
    model.fit(indexed := table.set_index("customer_id"))
    assert pd.read_csv("l.csv")["cluster"].tolist() == model.labels_.tolist()
    typical = [row["customer_id"] for rows in fitted["examples"] for row in rows]
    assert typical == model.examples(indexed, 2).index.tolist()
    assert summary(f"{PREDICT} l.csv")["drift"]["columns"] == model.drift(indexed)["columns"]
    assert run("inspect m.npz --sql shop.d").stdout.strip() == load_model("m.npz").to_sql("shop.d")
    assert "pairs such as spend=2" in run(f"{FIT} --column-weights spend", 2).stderr


def test_labels_carry_the_names_and_the_id_of_their_model(summary, run, table):
    model_id = summary(FIT)["model_id"]
    run("name m.npz a b c", 2)
    assert summary("name m.npz a b c =d")["model_id"] == model_id
    for suffix in ("csv", "parquet", "zarr"):
        run(f"{PREDICT} l.{suffix}")
    labels = pd.read_parquet("l.parquet")
    assert labels["name"].tolist() == [["a", "b", "c", "=d"][c] for c in labels["cluster"]]
    assert "'=d" in set(pd.read_csv("l.csv")["name"])
    assert pq.read_schema("l.parquet").metadata[b"daskmeans_model_id"].decode() == model_id
    assert xr.open_zarr("l.zarr").attrs["daskmeans_model_id"] == model_id
    table.assign(plan=table["plan"].replace("basic", "family")).to_csv("d.csv", index=False)
    warm = summary("fit d.csv --warm-start m.npz -k 5")
    assert warm["cluster_names"][:4] == ["a", "b", "c", "=d"]
    assert "plan=family" in warm["columns"]
    assert warm["model_id"] != model_id
    assert 0 < warm["share_relabelled"] < 0.5


def test_drift_names_the_column_with_or_without_a_limit(run, table):
    run(f"{FIT} --missing mean")
    table.assign(spend=None).to_csv("d.csv", index=False)
    finding = 'column "spend" is missing in 100% of the rows'
    assert finding in run(f"{PREDICT} l.csv --max-drift 1.5", 3).stderr
    assert finding in run(f"{PREDICT} l.csv --quiet --report r.html").stderr
    assert "is missing in 100%" in Path("r.html").read_text()


@pytest.mark.parametrize("source", ["d.csv", "d.parquet", "full.parquet --where 'spend < 0'"])
def test_an_empty_night(run, table, source):
    run(FIT)
    table.to_parquet("full.parquet")
    table[:0].to_csv("d.csv", index=False)
    table[:0].to_parquet("d.parquet")
    line = f"predict {source} --model m.npz --labels"
    assert "--allow-empty" in run(f"{line} l.parquet", 2).stderr
    for suffix in ("parquet", "csv", "zarr"):
        run(f"{line} l.{suffix} --allow-empty --max-drift 1.5")
    for labels in (pd.read_parquet("l.parquet"), pd.read_csv("l.csv")):
        assert (list(labels), len(labels)) == (["customer_id", "cluster", "distance"], 0)
    assert xr.open_zarr("l.zarr")["cluster"].shape == (0,)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_the_exit_code_is_that_of_the_outputs_when_the_summary_cannot_be_printed(table):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    for line, code in (FIT, 0), ("inspect m.npz", 1):
        with Path("/dev/full").open("w") as full:
            command = [sys.executable, "-m", "daskmeans", *line.split()]
            assert subprocess.run(command, stdout=full, env=environment).returncode == code


def test_a_signal_after_the_switch_comes_too_late(run, table, monkeypatch):
    publish = LocalTarget.publish

    def then_stop(target, undo):
        publish(target, undo)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(LocalTarget, "publish", then_stop)
    run(f"{FIT} --labels l.csv")
    assert Path("m.npz").exists()
    assert Path("l.csv").exists()


def test_a_replaced_output_keeps_its_group_and_needs_no_chmod(run, table, monkeypatch):
    run(f"{FIT} --labels l.zarr")
    group = 12345 if os.geteuid() == 0 else max(os.getgroups(), default=os.getegid())
    for path in ("m.npz", "l.zarr"):
        os.chown(path, -1, group)

    def refuse(*args, **more):
        raise PermissionError

    monkeypatch.setattr(os, "chmod", refuse)
    run(f"{FIT} --labels l.zarr --overwrite")
    run("name m.npz a b c d")
    assert {Path(path).stat().st_gid for path in ("m.npz", "l.zarr/zarr.json")} == {group}
