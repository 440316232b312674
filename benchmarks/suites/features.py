"""Each feature as a call to time, for daskmeans and for its peers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import (
    computed,
    estimator,
    fit_estimator,
    intelex_kmeans,
    our_kmeans,
    sklearn_kmeans,
)
from benchmarks.measure import nearest
from benchmarks.suites.family import clara, fasterpam

K, MOST_K, N_NEAREST, SILHOUETTE_ROWS = 16, 8, 3, 3000

# From the rows as a plain array, the same rows as some kind of input, and a seed.
Setup = Callable[[np.ndarray, Any, int], Callable[[], Any]]


@dataclass(frozen=True)
class Feature:
    name: str
    ours: Setup
    peers: Mapping[str, Setup]
    command: tuple[object, ...] = ()  # the same work on the command line, if it has it
    dense_peers: bool = False  # they take nothing but NumPy


def _fit(make: Callable[..., Any], **options: Any) -> Setup:
    return lambda _, rows, seed: partial(fit_estimator, make, rows, K, seed, **options)


def _fitted(make: Callable[..., Any], X: np.ndarray, rows: Any, seed: int, **options: Any) -> Any:
    few = rows.head(2000) if hasattr(rows, "head") else X[:2000]
    return make(K, random_state=seed, **options).fit(few)


def _method(name: str, make: Callable[..., Any], **options: Any) -> Setup:
    def setup(X: np.ndarray, rows: Any, seed: int) -> Callable[[], Any]:
        method = getattr(_fitted(make, X, rows, seed, **options), name)
        return lambda: computed(method(rows))

    return setup


def _our_nearest(X: np.ndarray, rows: Any, seed: int) -> Callable[[], Any]:
    model, compute = _fitted(our_kmeans, X, rows, seed), estimator("dask", "compute")
    return lambda: compute(*model.nearest(rows, N_NEAREST))


def _usual_nearest(_: np.ndarray, rows: Any, seed: int) -> Callable[[], Any]:
    index = estimator("sklearn.neighbors", "NearestNeighbors")(algorithm="brute").fit(rows[:K])
    return partial(index.kneighbors, rows, N_NEAREST)


def _usual_examples(X: np.ndarray, rows: Any, seed: int) -> Callable[[], Any]:
    model = _fitted(sklearn_kmeans, X, rows, seed)
    return lambda: np.argpartition(model.transform(rows), 5, axis=0)[:5]


def _scaled_kmeans(n_clusters: int, random_state: int) -> Any:
    scaler = estimator("sklearn.preprocessing", "StandardScaler")(with_mean=False)
    steps = scaler, sklearn_kmeans(n_clusters, random_state=random_state)
    return estimator("sklearn.pipeline", "make_pipeline")(*steps)


def _on_unit_rows(_: np.ndarray, rows: Any, seed: int) -> Callable[[], Any]:
    from sklearn.preprocessing import normalize

    return lambda: fit_estimator(sklearn_kmeans, normalize(rows), K, seed)


def _argmin(metric: str) -> Setup:
    find = estimator("sklearn.metrics", "pairwise_distances_argmin")
    return lambda X, rows, _: partial(find, rows, X[:K], metric=metric)


def _medoids(X: np.ndarray, _: Any, seed: int) -> Callable[[], Any]:
    return partial(fasterpam if len(X) <= 10_000 else clara, X, K, seed)


def _our_sweep(_: np.ndarray, rows: Any, seed: int) -> Callable[[], Any]:
    choose = partial(estimator("daskmeans", "choose_k"), rows, range(2, MOST_K + 1))
    return lambda: computed(choose(random_state=seed).model.labels_)


def _usual_sweep(X: np.ndarray, _: Any, seed: int) -> Callable[[], Any]:
    score = estimator("sklearn.metrics", "calinski_harabasz_score")
    models = [sklearn_kmeans(k, random_state=seed) for k in range(2, MOST_K + 1)]
    return lambda: [score(X, model.fit_predict(X)) for model in models]


def _score(module: str, name: str, **options: Any) -> Setup:
    return lambda X, rows, _: partial(
        estimator(module, name), rows, nearest(X, X[:K])[0], **options
    )


def _kmeans_peers(setup: Callable[[Callable[..., Any]], Setup]) -> dict[str, Setup]:
    return {"scikit-learn": setup(sklearn_kmeans), "intelex": setup(intelex_kmeans)}


def _fit_command(*flags: object) -> tuple[object, ...]:
    return "fit", "-k", K, *flags


_medoid_model, _bisecting = (estimator("daskmeans", n) for n in ("KMedoids", "BisectingKMeans"))
_their_bisecting = estimator("sklearn.cluster", "BisectingKMeans")
FEATURES = [
    Feature("fit", _fit(our_kmeans), _kmeans_peers(_fit), _fit_command()),
    *(
        Feature(name, _method(name, our_kmeans), _kmeans_peers(partial(_method, name)), command)
        for name, command in [("predict", ("predict",)), ("transform", ()), ("score", ())]
    ),
    Feature(
        "partial_fit",
        _method("partial_fit", our_kmeans),
        {"scikit-learn": _method("partial_fit", estimator("sklearn.cluster", "MiniBatchKMeans"))},
    ),
    *(
        feature
        for metric, usual in [("cosine", _on_unit_rows), ("manhattan", _fit(sklearn_kmeans))]
        for feature in (
            Feature(
                f"{metric} fit",
                _fit(our_kmeans, metric=metric),
                {"scikit-learn": usual},
                _fit_command("--metric", metric),
            ),
            Feature(
                f"{metric} predict",
                _method("predict", our_kmeans, metric=metric),
                {"scikit-learn": _argmin(metric)},
            ),
        )
    ),
    Feature(
        "trimmed fit",
        _fit(our_kmeans, trim=0.05),
        {"scikit-learn": _fit(sklearn_kmeans)},
        _fit_command("--trim", 0.05),
    ),
    Feature(
        "standardized fit",
        _fit(our_kmeans, standardize=True),
        {"scikit-learn": lambda _, rows, seed: partial(_scaled_kmeans(K, seed).fit_predict, rows)},
        _fit_command("--standardize"),
    ),
    Feature(
        "standardized predict",
        _method("predict", our_kmeans, standardize=True),
        {"scikit-learn": _method("predict", _scaled_kmeans)},
    ),
    Feature(
        "fit with size limits",
        _fit(our_kmeans, size_max=0.07),
        {"scikit-learn": _fit(sklearn_kmeans)},
        _fit_command("--size-max", 0.07),
    ),
    Feature("nearest", _our_nearest, {"scikit-learn": _usual_nearest}),
    Feature("examples", _method("examples", our_kmeans), {"scikit-learn": _usual_examples}),
    Feature(
        "drift", _method("drift", our_kmeans), {"scikit-learn": _method("score", sklearn_kmeans)}
    ),
    Feature(
        "KMedoids fit",
        _fit(_medoid_model),
        {"kmedoids": _medoids},
        _fit_command("--algorithm", "kmedoids"),
        dense_peers=True,
    ),
    Feature(
        "KMedoids predict",
        _method("predict", _medoid_model),
        {"scikit-learn": _argmin("euclidean")},
    ),
    Feature(
        "bisecting fit",
        _fit(_bisecting),
        {"scikit-learn": _fit(_their_bisecting)},
        _fit_command("--algorithm", "bisecting"),
    ),
    Feature(
        "bisecting predict",
        _method("predict", _bisecting),
        {"scikit-learn": _method("predict", _their_bisecting)},
    ),
    *(
        Feature(
            f"{init} seeding",
            _fit(our_kmeans, init=init, max_iter=1, refine=False),
            _kmeans_peers(
                partial(_fit, init=init if init == "random" else "k-means++", max_iter=1, n_init=1)
            ),
            _fit_command("--init", init, "--max-iter", 1, "--no-refine"),
        )
        for init in ("k-means||", "k-means++", "farthest", "hierarchical", "random")
    ),
    Feature(
        "choose_k",
        _our_sweep,
        {"scikit-learn": _usual_sweep},
        ("choose-k", "-k", f"2..{MOST_K}"),
        dense_peers=True,
    ),
    *(
        Feature(
            name,
            _score("daskmeans.scores", name, **options),
            {"scikit-learn": _score("sklearn.metrics", f"{name}_score", **options)},
            dense_peers=True,
        )
        for name, options in [
            ("calinski_harabasz", {}),
            ("davies_bouldin", {}),
            ("silhouette", {"sample_size": SILHOUETTE_ROWS, "random_state": 0}),
        ]
    ),
]
