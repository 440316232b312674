"""k-medoids."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from daskmeans.estimators.base import Clusterer


class KMedoids(Clusterer):
    """Clusters whose centres are rows of the input. The cost is the sum of unsquared distances.

    Parameters
    ----------
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine", or a function of two rows.
    method : {"swap", "alternate"}, default="swap"
        "swap" exchanges medoids for other rows on a coreset before it alternates. "alternate"
        only picks each cluster's best member in turn.

    The other parameters, the methods and the attributes are those of `KMeans`.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]]
    >>> KMedoids(2, random_state=0).fit(X).cluster_centers_[0].tolist()
    [0.0, 1.0]
    """

    algorithm = "kmedoids"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        method: str = "swap",
        init: Any = "k-means||",
        n_init: int | str = 1,
        max_iter: int = 300,
        stop: str = "gain",
        tol: float | str = "auto",
        on_empty: str = "farthest",
        trim: float = 0.0,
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
        self.method = method
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.stop = stop
        self.tol = tol
        self.on_empty = on_empty
        self.trim = trim
        self.standardize = standardize
        self.categorical = categorical
        self.log = log
        self.column_weights = column_weights
        self.missing = missing
        self.persist = persist
        self.random_state = random_state
        self.verbose = verbose

    @property
    def medoid_indices_(self) -> np.ndarray:
        """Each medoid's position in the input, from 0."""
        check_is_fitted(self)
        return np.array(self.model_.medoid_indices)
