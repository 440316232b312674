import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "fit shops.csv -k 3 --keep code --model m.npz"
PREDICT = "predict new.csv --model m.npz --labels l.csv"


def costs(table, centers):
    rows = table[["spend", "visits"]].to_numpy()
    return ((rows[:, None] - np.array(centers)) ** 2).sum(axis=2).min(axis=1)


def test_the_training_rows_have_not_drifted_whatever_the_order_of_columns(summary, shops):
    fitted = summary(f"{FIT} --standardize --labels fitted.csv")
    shops.iloc[:, ::-1].to_csv("new.csv", index=False)
    predicted = summary(f"{PREDICT} --keep code --max-drift 1.001")
    assert Path("l.csv").read_text() == Path("fitted.csv").read_text()
    assert predicted["inertia"] == pytest.approx(fitted["inertia"])
    assert predicted["drift"]["cost_ratio"] == pytest.approx(1)
    assert predicted["drift"]["share_moved"] == 0


def test_drift_above_the_limit_exits_3_with_the_labels_written(run, summary, shops):
    centers = summary(FIT)["centers"]
    new = shops[100:].assign(visits=shops["visits"] + 3)
    new.to_csv("new.csv", index=False)
    drift = summary(f"{PREDICT} --max-drift 2", 3)["drift"]
    ratio = costs(new, centers).mean() / costs(shops, centers).mean()
    assert drift["cost_ratio"] == pytest.approx(ratio)
    assert drift["share_changes"] == pytest.approx([-0.5, 0.3, 0.2])
    assert pd.read_csv("l.csv")["cluster"].tolist() == [1] * 60 + [2] * 40
    assert "above --max-drift 2;" in run(f"{PREDICT} --max-drift 2 --overwrite", 3).stderr
    assert "-50.0%" in run(f"{PREDICT} --overwrite").stdout


def test_trimming_does_not_hide_drift(summary, shops):
    centers = summary(f"{FIT} --trim 0.05")["centers"]
    shops.to_csv("new.csv", index=False)
    assert summary(PREDICT)["drift"]["cost_ratio"] == pytest.approx(1, rel=0.03)

    new = shops.assign(spend=shops["spend"] + 500 * (shops.index % 2))
    new.to_csv("new.csv", index=False)
    predicted = summary(f"{PREDICT} --overwrite --max-drift 2", 3)
    assert predicted["n_rows_trimmed"] >= 100
    expected = np.sort(costs(new, centers))[:190].mean()
    assert predicted["drift"]["mean_cost"] == pytest.approx(expected, rel=0.01)


def test_drift_is_weighted(summary, shops):
    shops.assign(weight=1 + shops.index % 7).to_csv("shops.csv", index=False)
    summary(f"{FIT} --weights weight")
    drift = summary("predict shops.csv --model m.npz --labels l.csv --weights weight")["drift"]
    assert drift["cost_ratio"] == pytest.approx(1)
    assert drift["share_moved"] == pytest.approx(0)
    (warning,) = summary("fit shops.csv --warm-start m.npz")["warnings"]
    assert "fitted with --weights weight" in warning


def test_a_model_of_no_cost_and_rows_of_only_gaps_still_give_json(summary):
    Path("old.csv").write_text("a,b\n1,2\n1,2\n5,6\n")
    summary("fit old.csv -k 2 --model m.npz")
    for rows, code in ("1,2\n", 0), ("1,3\n", 3), ("1,\n", 3):
        Path("new.csv").write_text(f"a,b\n{rows}")
        drift = summary(f"{PREDICT} --missing drop --max-drift 9 --overwrite", code)["drift"]
        assert drift["cost_ratio"] == (None if code else 1)


def test_gaps_follow_the_models_rule_unless_told(run, summary, shops):
    run(FIT)
    shops.loc[3, "visits"] = np.nan
    shops.to_csv("new.csv", index=False)
    assert "visits" in run(PREDICT, 2).stderr
    assert not Path("l.csv").exists()
    assert summary(f"{PREDICT} --missing drop")["n_rows_skipped"] == 1


def test_other_columns_are_refused(run, shops):
    run(FIT)
    shops.drop(columns="visits").to_csv("new.csv", index=False)
    assert "visits" in run(PREDICT, 2).stderr
    np.save("wide.npy", np.ones((5, 3)))
    assert "3" in run("predict wide.npy --model m.npz --labels l.csv", 2).stderr


@pytest.mark.long
def test_the_demo_finds_the_cultivars_and_can_be_run_again(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.setenv("PYTHONPATH", str(root))
    for _ in range(2):
        subprocess.run([sys.executable, root / "examples/demo.py"], cwd=tmp_path, check=True)
    labels = pd.read_csv(tmp_path / "build/demo/new-labels.csv")
    assert pd.crosstab(labels["cultivar"], labels["cluster"]).max(axis=1).sum() >= 0.9 * len(labels)


def test_nearest_and_limits_on_sizes(run, summary, shops):
    fitted = summary(f"{FIT} --size-max 70 --size-min 0.3 --nearest 3 --labels l.csv")
    labels = pd.read_csv("l.csv")
    assert np.bincount(labels["cluster"]).tolist() == fitted["cluster_sizes"] == [70, 70, 60]
    clusters = labels[["cluster", "cluster_2", "cluster_3"]].to_numpy()
    assert (np.sort(clusters) == [0, 1, 2]).all()
    rows = shops[["spend", "visits"]].to_numpy()
    expected = np.linalg.norm(rows - np.array(fitted["centers"])[clusters[:, 1]], axis=1)
    np.testing.assert_allclose(labels["distance_2"], expected)
    assert "--nearest must be" in run(f"{FIT} --nearest 4 --labels x.csv --overwrite", 2).stderr
