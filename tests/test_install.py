"""The package as users get it: installed without extras, and run away from the checkout."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

ROOT = Path(__file__).parents[1]
GROUPS = np.arange(300) % 3
ROWS = 10.0 * np.eye(3)[GROUPS] + np.random.default_rng(0).normal(0, 0.3, (300, 3))

API = """
import sys
from importlib.resources import files
import dask.array as da, numpy as np, daskmeans

assert daskmeans.__file__.startswith(sys.prefix)
assert (files("daskmeans") / "py.typed").is_file()
assert (files("daskmeans") / "report/page.html").is_file()
rows = da.from_zarr("rows.zarr")
daskmeans.KMeans(n_clusters=3, random_state=0).fit(rows).save("api.npz")
np.save("api.npy", daskmeans.load_model("api.npz").predict(rows).compute())
"""


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = project["dependencies"] + [r for e in ("plot", "excel") for r in extras[e]]
    declared = {re.match(r"[\w-]+", line)[0] for line in wanted} | {"distributed"}  # dask's extra
    imported = set()
    for file in (ROOT / "daskmeans").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    homes = packages_distributions()
    undeclared = [
        module
        for module in imported - sys.stdlib_module_names - {"daskmeans"}
        if not declared & {name.lower().replace("_", "-") for name in homes.get(module, [module])}
    ]
    assert not undeclared


@pytest.fixture(scope="module", params=["wheel", "git"])
def run(request, tmp_path_factory):
    """Runs a program of a fresh environment, in a folder that holds the rows."""
    home = tmp_path_factory.mktemp(request.param)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    subprocess.run([sys.executable, "-m", "venv", home / "env"], env=env, check=True)

    def run(command, *more, status=0):
        program, *arguments = command.split()
        words = [home / "env/bin" / program, *arguments, *more]
        done = subprocess.run(words, cwd=home, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    if request.param == "wheel":
        run("pip wheel --no-deps --wheel-dir .", ROOT)
        run("pip install --no-compile", *home.glob("daskmeans-*.whl"))
    elif (ROOT / ".git").exists():
        run("pip install --no-compile", f"git+{ROOT.as_uri()}")
    else:
        pytest.skip("needs a git checkout")

    table = pd.DataFrame(ROWS, columns=list("abc"))
    table.to_csv(home / "rows.csv", index=False)
    table.to_parquet(home / "rows.parquet")
    table.to_excel(home / "rows.xlsx", index=False)
    zarr.create_array(home / "rows.zarr", data=ROWS)
    run.home = home
    return run


def assert_groups_found(labels):
    assert len(set(labels)) == len(set(zip(labels, GROUPS, strict=True))) == 3


@pytest.mark.long
@pytest.mark.timeout(900)
class TestInstalled:
    @pytest.mark.parametrize("kind", ["csv", "parquet", "zarr"])
    def test_fit_and_predict(self, run, kind):
        run(f"daskmeans fit rows.{kind} -k 3 --model {kind}.npz --labels {kind}-fit.parquet")
        run(f"daskmeans predict rows.{kind} --model {kind}.npz --labels {kind}-predict.csv")
        labels = pd.read_parquet(run.home / f"{kind}-fit.parquet")["cluster"].tolist()
        assert_groups_found(labels)
        assert pd.read_csv(run.home / f"{kind}-predict.csv")["cluster"].tolist() == labels

    def test_python_api_and_data_files(self, run):
        run("python -c", API)
        assert_groups_found(np.load(run.home / "api.npy"))

    @pytest.mark.parametrize(
        ("arguments", "extra"),
        [
            ("rows.csv --report report.html", "plot"),
            ("rows.xlsx", "excel"),
            ("s3://bucket/rows.parquet", "s3"),
        ],
    )
    def test_a_missing_extra_is_named(self, run, arguments, extra):
        run("python -c", "import s3fs", status=1)  # so nothing here can reach for S3
        done = run(f"daskmeans fit {arguments} -k 3 --model refused.npz", status=2)
        assert re.search(rf"pip install \S*\[{extra}\]", done.stderr), done.stderr
        assert not (run.home / "refused.npz").exists()
