"""k-means, spherical k-means and k-medians."""

from typing import Any

from daskmeans.estimators.base import Clusterer


class KMeans(Clusterer):
    """k-means on the current Dask client, else on threads.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    metric : {"euclidean", "cosine", "manhattan"}, default="euclidean"
        "euclidean", "cosine" (unit centres, cost 1 - cos) or "manhattan" (k-medians).
    init : str, seeding, array or estimator, default="k-means||"
        "k-means||", "k-means++", "farthest", "hierarchical", "random", a `ParallelSeeding`, a
        `FarthestSeeding`, an array of centres, or a fitted model, whose ids and scaling are kept.
    n_init : int or "auto", default=1
        Whole restarts; the lowest cost wins. "auto" is 10 for `init="random"`, and else 1.
    refine : "auto", bool or SplitMerge, default="auto"
        The split and merge search: "auto" (on, unless the centres are given), True, a
        `SplitMerge`, or False for textbook Lloyd.
    update : {"batch", "incremental"}, default="batch"
        "batch", or "incremental": both centres move as soon as a row changes cluster.
    max_iter : int, default=300
        The most passes of the descent over all rows.
    stop : {"gain", "shift", "moved"}, default="gain"
        "gain": stop when a pass gains under `tol` of the cost. "shift": when the centres' squared
        steps add up to under `tol` of the mean variance. "moved": when under that share of the
        rows changed cluster.
    tol : float or "auto", default="auto"
        With 0, the fit goes on until no row moves. "auto" is 1e-5, or under "gain" 1e-3 for an
        input above 1 GiB or many clusters.
    on_empty : {"farthest", "worst-cluster"}, default="farthest"
        An empty cluster takes the "farthest" row, or the farthest of the "worst-cluster".
    trim : float, default=0.0
        This share of the rows, the farthest, moves no centre and is labelled -1.
    size_min, size_max : int or float, default=None
        Limits on each cluster: an integer is rows, and a float a share of all rows. `labels_`
        meets them, and `predict` uses the prices that they put on the centres.
    standardize : bool, default=False
        Scale by the fitted mean and deviation, except features that hold only 0 and 1. Centres
        stay in the input's units.
    categorical : list of str, default=None
        Columns of a table to encode with one 0/1 feature for each level.
    log : list of str or int, default=None
        Columns to cluster as sign(x)·log(1 + |x|).
    column_weights : dict, default=None
        Such as `{"spend": 2}`: multiplies a column's squared differences, after scaling.
    missing : {"raise", "drop", "mean"}, default="raise"
        For a row with NaN: "raise", "drop" (labelled -1) or fill in the "mean".
    persist : "auto" or bool, default="auto"
        True keeps the rows in memory, False reads them anew for each pass, "auto" decides by size.
    random_state : int, Generator or RandomState, default=None
        The same seed and input give the same labels, for any workers and any chunking.
    verbose : bool, default=False
        Show the progress of each stage, in a terminal or a notebook.
    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        In the input's units. It is read-only, but a new array can be assigned.
    labels_ : array of shape (n_samples,)
        Each row's cluster, or -1 if it was skipped or trimmed. It is lazy if the input was.
    inertia_ : float
        The sum of the rows' costs.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        The number of rows in each cluster. New clusters are numbered by falling size.
    cluster_names_ : list of str
        They can be assigned.
    n_relabelled_ : int or None
        The rows that a warm start moved to another cluster.
    n_iter_ : int
        The passes that were made over all rows.
    converged_ : bool
        Whether `stop` ended them.
    history_ : DataFrame
        A row for each pass.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the features have names.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]]
    >>> model = KMeans(2, random_state=0).fit(X)
    >>> model.cluster_centers_.tolist()
    [[0.0, 1.0], [9.0, 0.5]]
    >>> model.predict([[8, 3]]).tolist()
    [1]
    """

    algorithm = "kmeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        init: Any = "k-means||",
        n_init: int | str = 1,
        refine: Any = "auto",
        update: str = "batch",
        max_iter: int = 300,
        stop: str = "gain",
        tol: float | str = "auto",
        on_empty: str = "farthest",
        trim: float = 0.0,
        size_min: float | None = None,
        size_max: float | None = None,
        standardize: bool = False,
        categorical: Any = None,
        log: Any = None,
        column_weights: Any = None,
        missing: str = "raise",
        persist: bool | str = "auto",
        random_state: Any = None,
        verbose: bool = False,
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
        self.size_min = size_min
        self.size_max = size_max
        self.standardize = standardize
        self.categorical = categorical
        self.log = log
        self.column_weights = column_weights
        self.missing = missing
        self.persist = persist
        self.random_state = random_state
        self.verbose = verbose
