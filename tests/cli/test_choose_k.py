from pathlib import Path

import pandas as pd
import pytest

from daskmeans import KMeans, load_model, open_data


def test_it_finds_the_groups_and_writes_their_model(shops, summary):
    result = summary("choose-k shops.csv --exclude code -k 2..6 --model m.npz --report r.html")
    assert (result["best_k"], result["stands_out"]) == (3, True)
    assert [row["k"] for row in result["table"]] == [2, 3, 4, 5, 6]
    assert result["table"][1]["inertia"] == pytest.approx(result["inertia"])
    assert load_model("m.npz").cluster_sizes_.tolist() == [100, 60, 40]
    assert "Choice of k" in Path("r.html").read_text()


def test_it_prints_a_table_and_says_when_no_k_stands_out(shops, run):
    result = run("choose-k shops.csv --exclude code -k 5,6,8 --criterion silhouette")
    assert result.stdout.split()[:5] == ["k", "inertia", "calinski-harabasz", "elbow", "silhouette"]
    assert "no k from 5 to 8 stands out" in result.stderr


@pytest.mark.parametrize("ks", ["3", "2-9", "9..2", "1..4", "2..999"])
def test_bad_ranges(shops, run, ks):
    assert (
        "Traceback" not in run(f"choose-k shops.csv --exclude code -k {ks} --model m.npz", 2).stderr
    )
    assert not Path("m.npz").exists()


def test_a_model_from_python_labels_files_with_its_categories(shops, run):
    X = open_data("shops.csv", columns=["spend", "visits", "town"], categorical=["town"])
    model = KMeans(3, random_state=0).fit(X)
    model.save("m.npz")
    run("predict shops.csv --model m.npz --labels l.parquet")
    assert pd.read_parquet("l.parquet")["cluster"].tolist() == model.labels_.compute().tolist()
