import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
import psutil
import pytest

from daskmeans.blocks.cluster import ClusterOptions
from daskmeans.cli import main
from daskmeans.cli.wording import for_command_line
from daskmeans.io.source import ReadOptions
from daskmeans.models.settings import Settings

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "daskmeans", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True, env=ENVIRONMENT)
    return {line.rpartition("|")[2].strip() for line in log.stderr.splitlines()}


def test_commands_import_only_what_they_need(run, shops):
    light = imported_by("fit", "--help")
    assert "click" in light
    assert not light & {"numpy", "dask", "rich"}
    heavy = {"sklearn", "distributed", "dask.array", "dask.dataframe", "matplotlib", "zarr"}
    assert not imported_by("fit", "shops.csv", "-k", "3", "--labels", "l.csv") & heavy


@pytest.mark.parametrize("record", [Settings, ReadOptions, ClusterOptions])
def test_every_parameter_has_a_flag(record):
    flags = {param.name for param in main.commands["fit"].params}
    assert {field.name for field in dataclasses.fields(record)} - flags <= {"schema"}


def test_every_flag_is_in_the_manual():
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    for command in main.commands.values():
        for param in command.params:
            assert not isinstance(param, click.Option) or f"`{param.opts[0]}" in manual


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ('use missing="drop" or missing="mean".', "use --missing drop or --missing mean."),
        ("give no_header=True, or persist=False", "give --no-header, or --no-persist"),
        ("n_clusters=9 is above 5; lower max_iter=20.", "-k 9 is above 5; lower --max-iter 20."),
        ("""try sep=";" or keep=["a b", 'c']""", 'try --sep ";" or --keep "a b,c"'),
        ("give sheet=... or encoding= (or trim=0.1)", "give --sheet or --encoding (or --trim 0.1)"),
        ("n_init must be at least 1", "--n-init must be at least 1"),
        ("in data/seed=1/x and trim=2/y", "in data/seed=1/x and trim=2/y"),
        ("""the row's value "a tol=3 b" of size=4""", """the row's value "a tol=3 b" of size=4"""),
        ("at s3://me:hush@bucket/x\nwith hunter2", "at s3://bucket/x with ***"),
    ],
)
def test_messages_speak_of_flags_and_hide_credentials(python, shell):
    ctx = click.Context(main.commands["fit"])
    ctx.params = {"storage_options": {"client_kwargs": {"aws_secret_access_key": "hunter2"}}}
    assert for_command_line(python, ctx) == shell


def test_flags_win_over_the_config_file(summary, shops):
    shops.rename(columns={"spend": "spend, net"}).to_csv("shops.csv", index=False)
    Path("job.toml").write_text(
        'input = "shops.csv"\nk = 2\nstandardize = true\nmax_iter = 50\nno-header = false\n'
        'columns = ["spend, net", "visits"]\nrefine = false\n'
    )
    fitted = summary("fit --config job.toml")
    assert (fitted["n_clusters"], fitted["columns"]) == (2, ["spend, net", "visits"])
    expected = {"standardize": True, "max_iter": 50, "refine": False}
    assert expected.items() <= fitted["settings"].items()

    fitted = summary("""fit --config job.toml -k 3 --no-standardize --columns '"spend, net"'""")
    assert (fitted["n_clusters"], fitted["columns"]) == (3, ["spend, net"])
    assert fitted["settings"]["standardize"] is False


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("standardise = true", 'did you mean "standardize"'),
        ("k = 2.5", "2.5"),
        ("k = [2, 3]", "one value"),
        ("k = 2\nn_clusters = 3", "twice"),
        ("k = ", "TOML"),
        ('overwrite = "perhaps"', "perhaps"),
    ],
)
def test_a_bad_config_file_is_refused(run, shops, text, cause):
    Path("job.toml").write_text(text)
    assert cause in run("fit shops.csv --config job.toml", 2).stderr


def test_names_reach_the_terminal_as_text(run, shops):
    names = {"spend": "[/red]x", "visits": "\x1b[2Jy"}
    shops.rename(columns=names).to_parquet("shops.parquet")
    result = run("fit shops.parquet -k 3")
    for stream in result.stdout, result.stderr:
        assert "[/red]x" in stream
        assert r"\x1b[2Jy" in stream


@pytest.mark.long
def test_workers_give_the_labels_that_threads_give(run, shops):
    run("fit shops.csv -k 7 --keep code --labels threads.parquet")
    run("fit shops.csv -k 7 --keep code --labels workers.parquet --workers 2 --memory-limit 1GB")
    threads, workers = pd.read_parquet("threads.parquet"), pd.read_parquet("workers.parquet")
    pd.testing.assert_frame_equal(threads, workers)


@pytest.mark.long
@pytest.mark.parametrize("where", [[], ["--workers", "2"]])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_files_or_processes(tmp_path, sent, where):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(300_000, 16)))
    line = "fit x.npy -k 200 --n-init 1000 --scratch . --model m.npz --labels l.csv"
    command = [sys.executable, "-m", "daskmeans", *line.split(), *where]
    with psutil.Popen(
        command,
        cwd=tmp_path,
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            next(line for line in job.stderr if line.startswith("columns used"))
            time.sleep(3)
            children = job.children(recursive=True)
            # A terminal sends Ctrl-C to the whole group, a supervisor SIGTERM to the job alone.
            (os.killpg if sent == signal.SIGINT else os.kill)(job.pid, sent)
            log = job.communicate(timeout=60)[1]
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == 128 + sent
    assert "Traceback" not in log
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
