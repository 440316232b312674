import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

FIT = "fit shops.csv -k 3 --keep code"
GROUPS = np.repeat([0, 1, 2], [100, 60, 40])


def test_a_fit_writes_what_its_summary_says(run, summary, shops):
    result = run(f"{FIT} --model m.npz --labels l.parquet --outlier-score --json")
    fitted, labels = json.loads(result.stdout), pd.read_parquet("l.parquet")
    rows = shops[["spend", "visits"]]
    centers = rows.groupby(GROUPS).mean().to_numpy()
    distances = np.linalg.norm(rows.to_numpy() - centers[GROUPS], axis=1)

    assert list(labels) == ["code", "cluster", "distance", "outlier_score"]
    assert labels["code"].tolist() == shops["code"].tolist()
    assert labels["cluster"].tolist() == GROUPS.tolist()
    np.testing.assert_allclose(labels["distance"], distances, rtol=1e-6)
    np.testing.assert_allclose(fitted["centers"], centers)
    assert fitted["inertia"] == pytest.approx((distances**2).sum())
    assert (fitted["n_rows"], fitted["n_rows_skipped"], fitted["n_clusters"]) == (200, 0, 3)
    assert fitted["cluster_sizes"] == [100, 60, 40]
    assert fitted["converged"] is True
    assert {"n_iter", "seconds"} <= set(fitted)
    assert "columns used: spend, visits" in result.stderr
    assert "town (holds text" in result.stderr

    saved = summary("inspect m.npz")
    for key in "centers", "columns", "inertia", "cluster_sizes", "settings":
        assert saved[key] == fitted[key]
    assert "50.0%" in run("inspect m.npz").stdout


def test_columns_that_are_left_out_are_grouped_by_reason(run, shops):
    log = run("fit shops.csv -k 2 --columns spend,visits --exclude code").stderr
    assert "town (not in --columns)" in log
    assert "left out: code, town (" in run("fit shops.csv -k 2 --exclude code,town").stderr


def test_a_rerun_gives_the_same_and_another_seed_does_not(summary, shops):
    line = "fit shops.csv -k 9 --keep code --init random --no-refine --max-iter 1"
    assert summary(line)["centers"] == summary(line)["centers"]
    assert summary(line)["centers"] != summary(f"{line} --seed 1")["centers"]


@pytest.mark.parametrize(
    ("flags", "setting", "value"),
    [
        ("--algorithm kmedoids --method alternate", "method", "alternate"),
        ("--algorithm bisecting --split size", "split", "size"),
        ("--metric manhattan", "metric", "manhattan"),
        ("--init-rounds 3 --init-oversampling 4", "init", "rounds=3"),
        ("--init farthest --init-start mean --init-sample-size 150", "init", "sample_size=150"),
        ("--refine-split spread --refine-merge closest --refine-patience 2", "refine", "closest"),
        ("--n-init 2 --update incremental", "update", "incremental"),
        ("--stop moved --tol 0 --on-empty worst-cluster", "on_empty", "worst-cluster"),
        ("--no-persist --standardize", "persist", "False"),
    ],
)
def test_flags_reach_the_fit(summary, shops, flags, setting, value):
    fitted = summary(f"{FIT} {flags}")
    assert value in str(fitted["settings"][setting])
    assert fitted["cluster_sizes"] == [100, 60, 40]


def test_given_centres_keep_their_order(summary, shops):
    np.save("start.npy", [[0, 20], [0, 0], [20, 0]])
    assert summary(f"{FIT} --init start.npy")["cluster_sizes"] == [40, 100, 60]


def test_gaps_name_the_flag_and_then_get_minus_one(run, summary, shops):
    shops.loc[7, "spend"] = np.nan
    shops.to_csv("shops.csv", index=False)
    assert "--missing drop" in run(FIT, 2).stderr
    assert summary(f"{FIT} --missing drop --labels l.csv")["n_rows_skipped"] == 1
    assert np.flatnonzero(pd.read_csv("l.csv")["cluster"] == -1).tolist() == [7]


def test_a_dominant_column_is_one_line_of_warning(run, shops):
    shops.assign(spend=shops["spend"] * 1000).to_csv("shops.csv", index=False)
    result = run(f"{FIT} --quiet")
    (line,) = result.stderr.splitlines()
    assert line.startswith('warning: column "spend" holds 100.0%')
    assert "--standardize" in line
    assert run(f"{FIT} --quiet --standardize").output == ""


def test_messages_give_a_column_its_position_in_the_stored_matrix(run, summary):
    rows = np.random.default_rng(0).normal(size=(500, 4)) * [1, 1, 1000, 1]
    np.save("rows.npy", rows)
    result = run("fit rows.npy -k 3 --exclude 0 --model m.npz")
    assert "column 2 holds 100.0%" in result.stderr
    assert "feature 3" in result.stdout
    assert summary("inspect m.npz")["positions"] == [1, 2, 3]
    rows[9, 3] = np.nan
    np.save("rows.npy", rows)
    for line in "fit rows.npy -k 3 --exclude 0", "predict rows.npy --model m.npz --labels l.csv":
        assert "column 3 has 1 missing value" in run(line, 2).stderr


def test_a_warm_start_keeps_ids_and_scaling_and_may_replace_its_model(summary, shops):
    summary(f"{FIT} --standardize --model m.npz")
    deviation = shops["spend"].std(ddof=0)
    moved = shops.assign(spend=shops["spend"] + 2 * (GROUPS == 1))
    later = pd.concat([moved, *[moved[GROUPS == 2]] * 3])
    later[["visits", "spend"]].to_csv("later.csv", index=False)
    fitted = summary("fit later.csv --warm-start m.npz --model m.npz --overwrite")
    assert fitted["cluster_sizes"] == [100, 60, 160]
    np.testing.assert_allclose(fitted["center_shifts"], [0, 2 / deviation, 0], atol=1e-9)
    assert summary("inspect m.npz")["cluster_sizes"] == [100, 60, 160]


def test_zarr_in_and_out(run, shops):
    zarr.create_array("x.zarr", data=shops[["spend", "visits"]].to_numpy(), chunks=(30, 2))
    run("fit x.zarr -k 3 --labels l.zarr")
    assert zarr.open_group("l.zarr", mode="r")["cluster"][:].tolist() == GROUPS.tolist()


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_sparse_rows_are_summarised_by_their_top_features(summary, metric):
    rows = np.zeros((30, 50))
    rows[:20, [4, 9]], rows[20:, [33, 2]] = (3, 1), (2, 1)
    sparse.save_npz("x.npz", sparse.csr_array(rows))
    fitted = summary(f"fit x.npz -k 2 --metric {metric} --model m.npz --report r.html")
    assert "high feature 4" in Path("r.html").read_text(encoding="utf-8")
    tops = fitted["top_features"]
    assert [top[:2] for top in tops] == [["4", "9"], ["33", "2"]]
    assert summary("inspect m.npz")["top_features"] == tops


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv --model m.npz", "absent.csv"),
        ("fit shops.csv -k 500 --model m.npz --labels l.csv", "500"),
        (f"{FIT} --model m.npz --columns spent", "spent"),
        (f"{FIT} --model m.npz --labels l.docx", ".parquet"),
        (f"{FIT} --labels shops.csv --overwrite", "input"),
        (f"{FIT} --model l.csv", "--model must name a .npz"),
        (f"{FIT} --model m.npz --method alternate", "--method"),
        (f"{FIT} --model m.npz --init-start mean", "--init-start applies only to --init farthest"),
        (f"{FIT} --no-refine --refine-patience 2", "does not apply with --no-refine"),
        (f"{FIT} --outlier-score", "--labels"),
        (f"{FIT} --memory-limit 2GB", "--workers"),
        (f"{FIT} --trim 1.5", "trim"),
        (f"{FIT} --labels l.csv --checkpoint l.csv", "folder of its own"),
        ("inspect shops.csv", "shops.csv"),
    ],
)
def test_bad_input_is_one_line_and_nothing_is_written(run, shops, tmp_path, line, cause):
    before = Path("shops.csv").read_bytes()
    (message,) = run(line if "inspect" in line else f"{line} --quiet", 2).stderr.splitlines()
    assert cause in message
    assert [path.name for path in tmp_path.iterdir()] == ["shops.csv"]
    assert Path("shops.csv").read_bytes() == before


def test_an_output_is_replaced_only_on_request_and_checked_first(run, shops):
    run(f"{FIT} --labels l.csv")
    (message,) = run(f"{FIT} --labels l.csv", 2).stderr.splitlines()
    assert "--overwrite" in message
    run("fit shops.csv -k 1 --labels l.csv --overwrite")
    assert set(pd.read_csv("l.csv")["cluster"]) == {0}


def test_a_late_failure_keeps_the_old_outputs_and_the_checkpoint(run, shops, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    outputs = "--model m.npz --labels l.csv --overwrite"
    run(f"fit shops.csv -k 2 {outputs}")
    before = Path("m.npz").read_bytes(), Path("l.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("daskmeans.models.model.Model.save", full_disk)
        assert "No space left" in run(f"{FIT} {outputs} --checkpoint saved", 1).stderr
    assert (Path("m.npz").read_bytes(), Path("l.csv").read_bytes()) == before
    assert list(Path("saved").iterdir())

    assert "other data or settings" in run(f"{FIT} --seed 5 --checkpoint saved", 2).stderr
    run(f"{FIT} {outputs} --checkpoint saved")
    assert pd.read_csv("l.csv")["cluster"].tolist() == GROUPS.tolist()
    assert not list(Path("saved").iterdir())


def test_the_report_is_one_page_that_fetches_nothing(run, shops):
    shops.rename(columns={"spend": "<b>$\\x$"}).to_csv("shops.csv", index=False)
    run(f"{FIT} --algorithm bisecting --report r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    charts = re.findall(r'alt="Chart: (\w+)" src="data:', page)
    assert charts == ["Profiles", "Scatter", "Splits", "Convergence"]
    assert "<span>Cluster 0</span><span>50.0%</span>" in page
    assert "&lt;b&gt;$\\x$" in page
    assert not re.search("<b>|<script|href=|https?:", page)


def test_a_missing_extra_is_found_before_the_fit(run, shops, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    (message,) = run(f"{FIT} --report r.html", 2).stderr.splitlines()
    assert '"plot" extra' in message
