"""`scores` and `choose_k`."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import metrics

from daskmeans import InputError, KMeans, choose_k, scores
from tests import oracle

ROWS = oracle.overlapping(1200, 4)
LABELS = oracle.gaps(ROWS, ROWS[:5]).argmin(1) * 3 + 2
LABELS[0] = 99  # a cluster of one
FORMS = {
    "numpy": lambda: (ROWS, LABELS),
    "text labels": lambda: (ROWS, LABELS.astype(str)),
    "hashes": lambda: (ROWS, LABELS + 2**60),
    "objects": lambda: (np.vstack([ROWS[:2] + 99, ROWS]), np.r_[-1, -1, LABELS].astype(object)),
    "sparse": lambda: (scipy.sparse.csr_array(ROWS), LABELS),
    "dask": lambda: (da.from_array(ROWS, (500, 2)), da.from_array(LABELS, 70)),
    "frame": lambda: (dd.from_pandas(pd.DataFrame(ROWS), 3), dd.from_pandas(pd.Series(LABELS), 3)),
    "skipped rows": lambda: (np.vstack([np.full((2, 4), np.nan), ROWS]), np.r_[-1, -1, LABELS]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["calinski_harabasz", "davies_bouldin", "silhouette"])
def test_scores_equal_scikit_learns(name, form):
    expected = getattr(metrics, f"{name}_score")(ROWS, LABELS)
    assert getattr(scores, name)(*FORMS[form]()) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_silhouette_in_other_metrics(metric):
    expected = metrics.silhouette_score(ROWS, LABELS, metric=metric)
    assert scores.silhouette(ROWS, LABELS, metric=metric) == pytest.approx(expected)


def test_a_sampled_silhouette_is_close():
    rows = oracle.overlapping(6000, 3)
    labels = KMeans(6, random_state=0).fit_predict(da.from_array(rows, 1000))
    exact, sampled = (scores.silhouette(rows, labels, sample_size=n) for n in (6000, 1000))
    assert 0 < abs(sampled - exact) < 0.02


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[1:], "labels must have one value"),
        (LABELS * 0, "at least 2 clusters"),
        (LABELS * np.nan, "is missing"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(InputError, match=message):
        scores.davies_bouldin(ROWS, labels)


@pytest.mark.parametrize(
    "criterion", ["calinski-harabasz", "elbow", "silhouette", "davies-bouldin"]
)
@pytest.mark.parametrize("n", [2000, 60_000])
def test_every_criterion_finds_clear_clusters(criterion, n):
    rows = oracle.blobs(n, 6, 8)[0]
    choice = choose_k(
        da.from_array(rows, (n // 3, -1)), range(2, 10), criterion=criterion, random_state=0
    )
    assert (choice.best_k, choice.stands_out) == (6, True)
    table = choice.table.set_index("k")
    assert table.index.tolist() == list(range(2, 10))
    assert table["inertia"].is_monotonic_decreasing
    assert table["inertia"][6] == pytest.approx(choice.model.inertia_)
    expected = metrics.calinski_harabasz_score(rows, choice.model.labels_.compute())
    assert table["calinski_harabasz"][6] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "parameters",
    [
        {"algorithm": "kmedoids"},
        {"algorithm": "bisecting"},
        {"metric": "cosine"},
        {"trim": 0.01},
        {"refine": False, "n_init": 2},
    ],
)
def test_choosing_for_other_models(parameters):
    choice = choose_k(oracle.blobs(1000, 6, 8)[0], [3, 5, 6, 7, 12], random_state=0, **parameters)
    assert choice.best_k == len(choice.model.cluster_centers_) == 6
    assert choice.plot().lines


@pytest.mark.parametrize("d", [2, 10])
def test_it_says_so_when_no_k_stands_out(d):
    with pytest.warns(UserWarning, match="no k from 2 to 10 stands out"):
        choice = choose_k(
            np.random.default_rng(0).standard_normal((3000, d)), range(2, 11), random_state=0
        )
    assert not choice.stands_out


def test_the_values_of_k_share_their_reads():
    rows, calls = oracle.blobs(100_000, 6, 8)[0], []
    X = da.from_array(rows, (50_000, -1)).map_blocks(
        lambda x: calls.append(len(x)) or x, meta=rows[:0]
    )
    choose_k(X, range(2, 21), persist=False, random_state=0)
    assert sum(calls) <= 6 * len(rows)


@pytest.mark.parametrize("ks", [5, [3], range(1, 4), range(2, 10**12), [2, 5000]])
def test_bad_values_of_k(ks):
    with pytest.raises(InputError, match=r"\bk\b|n_clusters"):
        choose_k(ROWS, ks)
