import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import click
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
    assert not light & {"numpy", "dask"}
    heavy = {"sklearn", "distributed", "dask.array", "dask.dataframe", "matplotlib", "zarr"}
    assert not imported_by("fit", "shops.csv", "-k", "3", "--labels", "l.csv") & heavy


@pytest.mark.parametrize("record", [Settings, ReadOptions, ClusterOptions])
def test_every_parameter_has_a_flag(record):
    flags = {param.name for param in main.commands["fit"].params}
    assert {field.name for field in dataclasses.fields(record)} - flags <= {
        "schema",
        "as_given",
        "learns_levels",
    }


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


@pytest.mark.parametrize("line", ["inspect m.npz URL", "fit a.csv -k URL", "URL"])
def test_a_usage_error_shows_no_secret(run, line):
    message = run(line.replace("URL", "https://127.0.0.1/a?token=SECRET"), 2).stderr
    assert "https://127.0.0.1/a" in message
    assert "SECRET" not in message
