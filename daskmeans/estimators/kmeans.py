"""k-means, spherical k-means and k-medians."""

from typing import Any

from daskmeans.estimators.base import Clusterer


class KMeans(Clusterer):
    """k-means on the current Dask client, else on threads.

    Parameters
    ----------
    n_clusters
        The number of clusters.
    metric
        "euclidean", "cosine" (unit centres, cost 1 - cos) or "manhattan" (k-medians).
    init
        "k-means||", "k-means++", "farthest", "hierarchical", "random", a `ParallelSeeding`, a
        `FarthestSeeding`, an array of centres, or a fitted model, whose ids and scaling are kept.
    n_init
        Whole restarts; the lowest cost wins.
    refine
        The split and merge search: "auto" (on, unless the centres are given), True, a
        `SplitMerge`, or False for textbook Lloyd.
    update
        "batch", or "incremental": both centres move as soon as a row changes cluster.
    max_iter
        The most passes of the descent over all rows.
    stop, tol
        "gain": stop when a pass gains under `tol` of the cost. "shift": when the centres' squared
        steps add up to under `tol` of the mean variance. "moved": when under that share of the
        rows changed cluster. With `tol=0`, when no row moves.
    on_empty
        An empty cluster takes the "farthest" row, or the farthest of the "worst-cluster".
    trim
        This share of the rows, the farthest, moves no centre and is labelled -1.
    standardize
        Scale by the fitted mean and deviation. Centres stay in the input's units.
    missing
        For a row with NaN: "raise", "drop" (labelled -1) or fill in the "mean".
    persist
        True keeps the rows in memory, False reads them anew for each pass, "auto" decides by size.
    random_state
        The same seed and input give the same labels, for any workers and any chunking.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, cluster_sizes_, n_iter_, converged_, history_,
    n_features_in_, feature_names_in_
        `labels_` is lazy if the input was.
    """

    algorithm = "kmeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        init: Any = "k-means||",
        n_init: int = 1,
        refine: Any = "auto",
        update: str = "batch",
        max_iter: int = 300,
        stop: str = "gain",
        tol: float = 1e-5,
        on_empty: str = "farthest",
        trim: float = 0.0,
        standardize: bool = False,
        missing: str = "raise",
        persist: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.refine = refine
        self.update = update
        self.max_iter = max_iter
        self.stop = stop
        self.tol = tol
        self.on_empty = on_empty
        self.trim = trim
        self.standardize = standardize
        self.missing = missing
        self.persist = persist
        self.random_state = random_state
