"""The docs' examples run, and their links lead somewhere."""

import ast
import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import daskmeans

ROOT = Path(__file__).parents[1]
NEED_THEIR_DATA = ("arrays.md", "cluster.md", "tables.md")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def files_that_examples_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).lognormal(size=(300, 3))
    model = daskmeans.KMeans(3, log=[1], standardize=True, size_max=110, random_state=0).fit(X)
    model.save("model.npz")
    return X + 0.01, model


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in NEED_THEIR_DATA and examples_in(page)],
    ids=lambda page: page.name,
)
def test_examples(page, files_that_examples_name, capsys):
    X, model = files_that_examples_name
    exec(compile("\n".join(examples_in(page)), page.name, "exec"), names := {"X": X})
    for shown in re.findall(r"```text\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        assert capsys.readouterr().out.split() == shown.split()
    if page.name == "outputs.md":
        assert names["labels"].tolist() == model.predict(X).tolist()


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
