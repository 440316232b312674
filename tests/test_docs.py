"""The docs' examples run, and their links lead somewhere."""

import ast
import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner

import daskmeans
from daskmeans.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCHEDULER = "tcp://127.0.0.1:8786"

# A reader who copies an example should get no warning from it.
no_warnings = pytest.mark.filterwarnings("error::UserWarning")


def blocks_in(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [text for marked, text in blocks if marked == language]


SHELL_EXAMPLES = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(blocks_in(page, "sh") + blocks_in(page, ""))
    if re.search(r"^daskmeans(-nightly)? ", block, re.MULTILINE)
]


def customers(seed=0):
    rng = np.random.default_rng(seed)
    group = np.arange(400) % 4
    return pd.DataFrame(
        {
            "customer_id": np.arange(400) + 1000,
            "spend": rng.normal(20 + 20 * group, 2).round(2),
            "visits": rng.integers(8, 13, 400) + 20 * (group % 2),
            "age": rng.integers(18, 80, 400),
            "plan": np.where(group < 2, "basic", "pro"),
        }
    )


def weather(dimension):
    rng = np.random.default_rng(0)
    cube = (dimension, "lat", "lon")
    return xr.Dataset(
        {
            "temp": (cube, rng.random((3, 8, 10))),
            "rain": (cube, rng.random((3, 8, 10))),
            "height": (cube[1:], rng.random((8, 10))),
            "area": ("lat", np.linspace(0.5, 1, 8)),
        },
        {dimension: np.arange(3), "lat": np.arange(8.0), "lon": np.arange(10.0)},
    )


def write_events(path):
    Path(path).mkdir()
    for part in range(2):
        customers(part).to_parquet(f"{path}/{part}.parquet")


def rows():
    return np.random.default_rng(0).random((400, 6))


INPUTS = {
    "customers.csv": lambda path: customers().to_csv(path, index=False),
    "new.csv": lambda path: customers(1).to_csv(path, index=False),
    "today.csv": lambda path: customers(1).to_csv(path, index=False),
    "events/": write_events,
    "points.npy": lambda path: np.save(path, rows()),
    "rows.zarr": lambda path: zarr.create_array(path, data=rows()),
    "climate.nc": lambda path: weather("month").to_netcdf(path, engine="h5netcdf"),
    "weather.zarr": lambda path: weather("time").to_zarr(path, consolidated=False),
}


@pytest.fixture
def prepare(tmp_path, monkeypatch, loopback_client):
    """Write the inputs that an example names. Return it with a local disk and cluster filled in."""
    monkeypatch.chdir(tmp_path)

    def prepare(example):
        for name, write in INPUTS.items():
            if name in example:
                write(name)
        if SCHEDULER in example:
            client = stack.enter_context(loopback_client(2, processes=False))
            example = example.replace(SCHEDULER, client.scheduler.address)
        return example.replace("/shared/", f"{tmp_path.as_posix()}/")

    with ExitStack() as stack:
        yield prepare


def run_python(page, prepare, **names):
    exec(compile(prepare("\n".join(blocks_in(page, "python"))), page.name, "exec"), names)
    return names


def run_command(program, *arguments):
    if program == "daskmeans":
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert "warning:" not in result.stderr.lower(), result.stderr
    elif program == "daskmeans-nightly":
        if not shutil.which("sh"):
            pytest.skip("the script needs a POSIX shell")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        script = ROOT / "deploy" / program
        subprocess.run(["sh", script, *arguments], env={**os.environ, "PATH": path}, check=True)
    else:
        {"cp": shutil.copy, "mv": os.replace}[program](*arguments)


@no_warnings
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks_in(page, "python") and page.name != "outputs.md"],
    ids=lambda page: page.name,
)
def test_python_examples(page, prepare, capsys):
    run_python(page, prepare)
    for shown in blocks_in(page, "text"):
        assert capsys.readouterr().out.split() == shown.split()


def test_numpy_example_labels_as_the_model_does(prepare):
    X = np.random.default_rng(0).lognormal(size=(300, 3))
    model = daskmeans.KMeans(3, log=[1], standardize=True, size_max=110, random_state=0).fit(X)
    model.save("model.npz")
    names = run_python(ROOT / "docs/outputs.md", prepare, X=X + 0.01)
    assert names["labels"].tolist() == model.predict(X + 0.01).tolist()


@pytest.mark.parametrize("example", SHELL_EXAMPLES)
def test_shell_examples(example, prepare):
    for command in re.split(r"\n|&&", prepare(example).replace("\\\n", " ")):
        if words := shlex.split(command, comments=True):
            run_command(*words)


def test_config_example(prepare):
    (config,) = blocks_in(ROOT / "docs/cli.md", "toml")
    Path("job.toml").write_text(prepare(config), "utf-8")
    run_command("daskmeans", "fit", "--config", "job.toml")
    assert pd.read_parquet("labels.parquet")["cluster"].nunique() == 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    "name",
    ["KMeans", "KMedoids", "BisectingKMeans", "SplitMerge", "choose_k", "load_model", "open_data"],
)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [
        doctest.DocTestRunner().run(t)
        for t in doctest.DocTestFinder().find(getattr(daskmeans, name))
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_type_checkers_see_every_public_name():
    nodes = ast.walk(ast.parse(Path(daskmeans.__file__).read_text("utf-8")))
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and "daskmeans" in n.module]
    assert sorted(alias.name for n in imports for alias in n.names) == daskmeans.__all__
    assert all(hasattr(daskmeans, name) for name in daskmeans.__all__)
