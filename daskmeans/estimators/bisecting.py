"""Bisecting k-means."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from daskmeans.errors import InputError, check_integer
from daskmeans.estimators.base import Clusterer
from daskmeans.io.arrays.values import relabelled


class BisectingKMeans(Clusterer):
    """Clusters made by splitting one in two again and again, with the tree of those splits.

    Parameters
    ----------
    split : {"sse", "size", "both"}, default="sse"
        Which cluster is split next: that with the most error ("sse"), the most weight ("size"), or
        the largest product of the two ("both").
    init : str, seeding, array or estimator, default="k-means||"
        The seeding of each split, or a fitted `BisectingKMeans`, whose tree and ids are kept.

    The other parameters, the methods and the attributes are those of `KMeans`.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [0, 2], [9, 0], [9, 1]]
    >>> BisectingKMeans(3, random_state=0).fit(X).cut(2).tolist()
    [0, 0, 0, 1, 1]
    """

    algorithm = "bisecting"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        split: str = "sse",
        metric: str = "euclidean",
        init: Any = "k-means||",
        n_init: int | str = 1,
        update: str = "batch",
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
        self.split = split
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.update = update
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
    def tree_(self) -> pd.DataFrame:
        """A row for each node, in the order made: its `parent`, `cluster`, `size` and `cost`.

        The root's parent is -1, as is the cluster of a node that was split.
        """
        check_is_fitted(self)
        assert self.model_.tree is not None
        return pd.DataFrame(self.model_.tree._asdict()).rename_axis("node")

    def cut(self, k: int, X: Any = None) -> Any:
        """Labels for the `k` clusters that the first splits made, for `X` or the fitted rows.

        Each of them is a union of the final clusters.
        """
        check_is_fitted(self)
        check_integer("k", k, 1, len(self.cluster_centers_))
        if X is None and not hasattr(self, "labels_"):
            raise InputError("this model no longer has its fitted rows; pass them as cut(k, X)")
        labels = self.labels_ if X is None else self.predict(X)
        assert self.model_.tree is not None
        groups = np.append(self.model_.tree.groups_at(k), np.int32(-1))  # -1 stays -1
        return relabelled(labels, groups)
