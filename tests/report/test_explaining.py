import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

from daskmeans import InputError, KMeans, KMedoids, load_model


@pytest.fixture
def table(customer_table):
    table = customer_table(1200).set_index("customer_id")
    return table.assign(spend=table["spend"] * np.where(table["plan"] == "pro", 300, 1))


def fit(table, kind=KMeans, **options):
    return kind(
        3, categorical="plan", log="spend", standardize=True, random_state=0, **options
    ).fit(table)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(KMeans, {}), (KMeans, {"metric": "manhattan", "persist": False}), (KMedoids, {"trim": 0.05})],
)
def test_describe_has_the_means_and_commonest_levels(table, kind, options):
    model = fit(table, kind, **options)
    described, members = model.describe(), table[model.labels_ >= 0]
    groups = members.groupby(model.labels_[model.labels_ >= 0])
    assert list(described) == ["name", "rows", "share", "traits", *table]
    assert described["rows"].tolist() == [*groups.size(), len(members)]
    for column in ("spend", "visits"):
        np.testing.assert_allclose(
            described[column], [*groups[column].mean(), members[column].mean()]
        )
    assert described["plan"].tolist()[:3] == [each.mode()[0] for _, each in groups["plan"]]
    traits = described.loc[described["spend"].idxmax(), "traits"]
    assert "high spend" in traits
    assert "% pro" in traits


def test_names_are_saved_and_follow_their_centres(table, tmp_path):
    model = fit(table)
    model.cluster_names_ = ["<a>", "b", "c"]
    model.cluster_centers_ = model.cluster_centers_[::-1]
    model.save(tmp_path / "m.npz")
    assert load_model(tmp_path / "m.npz").describe()["name"].tolist()[:3] == ["c", "b", "<a>"]
    assert "&lt;a&gt;" in model._repr_mimebundle_()["text/html"]
    with pytest.raises(InputError, match="one name for each of the 3"):
        model.cluster_names_ = "abc"


def test_examples(table):
    model = fit(table)
    distances = pd.Series(model.transform(table).min(axis=1), table.index)
    expected = distances.groupby(model.labels_).nsmallest(4).index.get_level_values(1)
    for rows in (table, dd.from_pandas(table, 5)):
        assert model.examples(rows, 4).index.tolist() == expected.tolist()
    drawn = model.examples(table, 50, "random")
    assert model.predict(table.loc[drawn.index]).tolist() == sorted([0, 1, 2] * 50)
    assert drawn["distance"].mean() == pytest.approx(distances.mean(), rel=0.2)


def test_examples_of_arrays_go_by_position():
    rows = np.random.default_rng(0).normal(size=(500, 2))
    model, lazy = KMeans(2, random_state=0).fit(rows), da.from_array(rows, (90, 2))
    for each in (rows, lazy, lazy[lazy[:, 0] < 99], sparse.csr_array(rows)):
        assert model.examples(each, 1).index.tolist() == model.transform(rows).argmin(0).tolist()


def test_the_report(table, tmp_path):
    model, path = fit(table), tmp_path / "report.html"
    model.cluster_names_ = ["<script>", "b", "c"]
    model.report(path)
    assert path.read_text().count('class="card"') == 3
    model.report(path, table.assign(visits=table["visits"] * 9))
    page = path.read_text()
    assert "<script>" not in page
    assert (
        page.index("column &#34;visits&#34; has")
        < page.index("Typical: customer_id")
        < page.index("<details>")
    )


def test_the_report_of_a_grid_has_a_map(tmp_path):
    values = np.add.outer(np.arange(30.0), np.arange(20.0))
    grid = xr.Dataset({"a": (("lat", "lon"), values), "b": (("lat", "lon"), -values)})
    KMeans(3, random_state=0).fit(grid).report(tmp_path / "report.html", grid.chunk(lat=7))
    assert 'alt="Chart: Map"' in (tmp_path / "report.html").read_text()


def test_verbose_shows_every_stage(table, capsys):
    fit(table)
    assert not capsys.readouterr().err
    fit(table, verbose=True)
    lines = [line.split("\r")[-1] for line in capsys.readouterr().err.split("\n") if line]
    stages = ["reading", "surveying", "searching", "descending", "labelling"]
    assert [line.split()[0] for line in lines] == stages
    assert "pass 1, cost" in lines[3]


def test_filled_values_do_not_count_in_the_means_of_a_logged_column(table):
    table = table.assign(spend=table["spend"].mask(np.arange(len(table)) % 3 == 0))
    model = fit(table, missing="mean")
    expected = table["spend"].groupby(np.asarray(model.labels_)).mean()
    assert np.allclose(model.describe()["spend"].iloc[:-1], expected)
