"""Model files, warm starts, batches and checkpoints."""

import json
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from daskmeans import (
    BisectingKMeans,
    FarthestSeeding,
    InputError,
    KMeans,
    KMedoids,
    SplitMerge,
    load_model,
)
from daskmeans.io.records import FORMAT_VERSION
from tests import oracle

TABLE = pd.DataFrame(oracle.overlapping(2000, 3) * [1, 10, 100], columns=list("abc"))
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    "model",
    [
        KMeans(4, standardize=True, trim=0.1, missing="mean", random_state=3),
        KMeans(4, metric="cosine", init=FarthestSeeding("mean", 50), refine=SplitMerge("spread")),
        KMeans(4, metric="manhattan", init=TABLE.to_numpy()[:4]),
        KMedoids(4, standardize=True),
        BisectingKMeans(4, split="size"),
    ],
)
def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.fit(TABLE).save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert type(loaded) is type(model)
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    np.testing.assert_array_equal(loaded.predict(TABLE[list("cab")]), model.labels_)
    np.testing.assert_array_equal(loaded.outlier_score(TABLE), model.outlier_score(TABLE))
    np.testing.assert_equal(loaded.model_.tree, model.model_.tree)
    np.testing.assert_equal(loaded.model_.medoid_indices, model.model_.medoid_indices)
    pd.testing.assert_frame_equal(loaded.history_, model.history_)
    with np.load(tmp_path / "model.npz", allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["centers"], model.cluster_centers_)
        assert json.loads(arrays["header"].item())["columns"] == list("abc")


def test_a_distance_function_is_given_again(tmp_path):
    def chebyshev(a, b):
        return abs(a - b).max()

    model = KMedoids(3, metric=chebyshev).fit(TABLE[:60])
    model.save(tmp_path / "model.npz")
    with pytest.raises(InputError, match="metric=function"):
        load_model(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz", metric=chebyshev)
    np.testing.assert_array_equal(loaded.predict(TABLE[:60]), model.labels_)


def test_arrays_that_disagree_are_refused(tmp_path):
    KMeans(3).fit(TABLE).save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "model.npz", **{**arrays, "centers": arrays["centers"][:, :2]})
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model.npz")


STORED = pd.DataFrame({"x": [0.0, 1, 2, 10, 11, 12, 13, 30], "y": [0.0, 1, 0, 5, 6, 5, 6, 9]})


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_version_open(version, tmp_path):
    folder = FIXTURES / f"format-{version}"
    means = load_model(folder / "kmeans.npz")  # standardized and trimmed
    np.testing.assert_allclose(means.cluster_centers_, [[11.5, 5.5], [1, 1 / 3]])
    assert means.predict(STORED[["y", "x"]]).tolist() == [1, 1, 1, 0, 0, 0, 0, -1]
    assert load_model(folder / "kmedoids.npz").medoid_indices_.tolist() == [5, 1]
    assert load_model(folder / "bisecting.npz").tree_["size"][0] == 8

    (tmp_path / "checkpoint.npz").write_bytes((folder / "checkpoint.npz").read_bytes())
    seen = []
    resumed = KMeans(2, init=[[0, 0], [1, 1]]).fit(
        STORED, checkpoint=tmp_path, callback=seen.append
    )
    assert seen[0].iteration == 2
    assert resumed.labels_.tolist() == [0, 0, 0, 1, 1, 1, 1, 1]


def test_a_stored_model_keeps_its_preparation_prices_and_names():
    model = load_model(FIXTURES / "format-2/prepared.npz")
    rows = STORED.assign(plan=[*"aaabbbbb"], x=STORED["x"] * 1.01)
    assert model.predict(rows).tolist() == [1, 1, 1, 1, 0, 0, 0, 0]
    assert (model.cluster_names_, model.model_.id) == (["a", "b"], "f6b9e0d9db336770")


@pytest.mark.parametrize("kind", [KMeans, KMedoids, BisectingKMeans])
def test_a_warm_start_keeps_ids_and_scaling(kind):
    rows = pd.DataFrame(oracle.blobs(6000, 6, 3)[0], columns=list("abc"))
    first = kind(6, standardize=True, random_state=0).fit(rows[:3000])
    later = rows[3000:] + 1
    later = later[(first.predict(later) > 0) | (np.arange(3000) % 5 == 0)]  # sizes change order
    second = kind(6, init=first).fit(later[list("cba")])
    np.testing.assert_array_equal(second.labels_, first.predict(later))
    np.testing.assert_array_equal(second.model_.preparation.scale, first.model_.preparation.scale)


def test_batches_fold_into_the_mean_of_all_rows():
    rows = oracle.blobs(3000, 5)[0]
    weights = np.random.default_rng(0).random(3000)
    model = KMeans(5, random_state=0)
    for part in (slice(1000), slice(1000, 1002), slice(1002, None)):
        model.partial_fit(da.from_array(rows[part], 300), sample_weight=weights[part])
    whole = KMeans(5, init=model).fit(rows, sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, whole.cluster_centers_)
    assert model.inertia_ == pytest.approx(whole.inertia_)
    assert model.cluster_sizes_.tolist() == whole.cluster_sizes_.tolist()


def test_batches_keep_medoids_rows_and_trees_whole():
    rows = oracle.blobs(3000, 5)[0]
    medoids = KMedoids(5, random_state=0).partial_fit(rows[:500]).partial_fit(rows[500:])
    np.testing.assert_array_equal(medoids.cluster_centers_, rows[medoids.medoid_indices_])
    assert medoids.medoid_indices_.max() >= 500
    assert (
        BisectingKMeans(5).partial_fit(rows[:500]).partial_fit(rows[500:]).tree_["size"][0] == 3000
    )


class Killed(Exception):
    pass


@pytest.mark.parametrize(
    "model",
    [
        KMeans(9, n_init=2),
        KMeans(9, refine=False, n_init=3, max_iter=4),
        KMeans(9, metric="manhattan", trim=0.02, max_iter=6),
        KMedoids(9),
        BisectingKMeans(9),
    ],
)
def test_a_killed_fit_resumes_to_the_same_result(model, tmp_path):
    rows, passes = oracle.overlapping(50_000), []
    model.set_params(random_state=0).fit(rows, callback=passes.append)
    expected, again = model.labels_, []

    def die_every_third_pass(snapshot):
        again.append(snapshot)
        if len(again) % 3 == 0:
            raise Killed

    for attempt in range(len(passes) + 1):
        try:
            X = da.from_array(rows, (5000 + attempt, -1))
            model.fit(X, checkpoint=tmp_path, callback=die_every_third_pass)
            break
        except Killed:
            continue
    assert attempt > 0
    np.testing.assert_allclose([s.cost for s in again], [s.cost for s in passes], 1e-10)
    np.testing.assert_array_equal(model.labels_, expected)


def test_a_checkpoint_of_other_data_or_settings_is_refused(tmp_path):
    KMeans(3, random_state=0).fit(TABLE, checkpoint=tmp_path)
    with pytest.raises(InputError, match=r"differs in data\.checksum"):
        KMeans(3, random_state=0).fit(TABLE[::-1], checkpoint=tmp_path)
    with pytest.raises(InputError, match=r"differs in settings\.n_clusters"):
        KMeans(4, random_state=0).fit(TABLE, checkpoint=tmp_path)


def test_a_callback_stops_the_fit():
    model = KMeans(9, refine=False, n_init=5).fit(TABLE, callback=lambda s: s.iteration == 2)
    assert (model.n_iter_, model.converged_) == (2, False)
    assert -model.score(TABLE) == pytest.approx(model.inertia_)


def test_batches_keep_trimming_their_own_share():
    rows = oracle.blobs(4000, 3)[0]
    model = KMeans(3, trim=0.01, random_state=0).partial_fit(rows[:10])
    for first in range(10, 4000, 1000):
        model.partial_fit(rows[first : first + 1000])
    assert 0.002 < (model.predict(rows) == -1).mean() < 0.02
    assert model.score(rows + 1000) < model.score(rows + 1) < model.score(rows)


@pytest.mark.parametrize("size", [5, 40, 1000])
def test_outliers_in_batches_of_any_size_move_no_centre(size):
    rows, true = oracle.blobs(4000, 3)
    wild = np.random.default_rng(0).random(len(rows)) < 0.015
    rows[wild] = 1e5 * np.random.default_rng(1).standard_normal((wild.sum(), 4))
    model = KMeans(3, trim=0.04, random_state=0).fit(rows[:1000])
    for first in range(1000, 4000, size):
        model.partial_fit(rows[first : first + size])
    assert oracle.gaps(true, model.cluster_centers_).min(1).max() < 0.05
    trimmed = model.predict(rows) == -1
    assert trimmed[wild].all()
    assert 0.03 < trimmed.mean() < 0.05


def test_small_trimmed_batches_follow_rows_that_have_moved():
    rows, true = oracle.blobs(6000, 3)
    model = KMeans(3, trim=0.04, random_state=0).fit(rows[:300] + 5)
    for batch in np.split(rows, 300):
        model.partial_fit(batch)
    assert oracle.gaps(true, model.cluster_centers_).min(1).max() < 1


def test_a_loaded_start_is_still_matched_by_name(tmp_path):
    model = KMeans(4, init=KMeans(4, random_state=0).fit(TABLE), tol=0).fit(TABLE)
    model.save(tmp_path / "model.npz")
    labels = load_model(tmp_path / "model.npz").fit_predict(TABLE[list("cba")])
    np.testing.assert_array_equal(labels, model.labels_)


def test_the_rule_for_missing_values_changes_without_a_new_fit():
    model, gap = KMeans(3, random_state=0).fit(TABLE), TABLE[:1].assign(b=np.nan)
    assert model.set_params(missing="drop").predict(gap) == [-1]
    filled = model.predict(gap.fillna(TABLE.mean()))
    assert model.set_params(missing="mean").predict(gap) == filled


def test_parameters_that_a_warm_start_cannot_use_are_warnings():
    model = BisectingKMeans(3).fit(TABLE)
    with pytest.warns(UserWarning, match="n_init=4 runs once"):
        KMeans(3, init=model, n_init=4).fit(TABLE)
    with pytest.warns(UserWarning, match="keeps the old tree"):
        BisectingKMeans(3, init=model, split="size").fit(TABLE)


def test_parameters_cannot_change_between_batches():
    with pytest.raises(InputError, match="n_clusters was 3"):
        KMeans(3).partial_fit(TABLE).set_params(n_clusters=4).partial_fit(TABLE)


def test_a_loaded_warm_start_can_be_fitted_again(tmp_path):
    model = BisectingKMeans(4, init=BisectingKMeans(4).fit(TABLE), tol=0).fit(TABLE)
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(
        load_model(tmp_path / "model.npz").fit_predict(TABLE), model.labels_
    )


def test_a_checkpoint_tells_functions_and_generators_apart(tmp_path):
    rows = oracle.overlapping(60)

    def medoids(power):
        model = KMedoids(3, metric=lambda a, b: (abs(a - b) ** power).sum(), random_state=0)
        return model.fit(rows, checkpoint=tmp_path / "function").labels_

    def means(seed):
        model = KMeans(3, random_state=np.random.default_rng(seed))
        return model.fit(rows, checkpoint=tmp_path / "generator").labels_

    for fit, difference in ((medoids, "metric"), (means, "random_generator")):
        np.testing.assert_array_equal(fit(1), fit(1))
        with pytest.raises(InputError, match=difference):
            fit(2)


@pytest.mark.parametrize("options", [{"metric": "cosine"}, {"metric": "manhattan"}, {"trim": 0.1}])
def test_a_warm_start_keeps_the_metric_and_the_trimmed_share(options):
    X = np.random.default_rng(0).lognormal(size=(500, 3))
    first = KMeans(4, random_state=0, **options).fit(X)
    again = KMeans(4, init=first).fit(X)
    assert again.inertia_ == pytest.approx(first.inertia_, rel=1e-3)
    assert (again.labels_ == first.labels_).mean() > 0.99
    assert KMeans(4, init=first.cluster_centers_).fit(X).inertia_ > 1.2 * first.inertia_
