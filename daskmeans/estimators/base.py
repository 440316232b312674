"""What the estimators share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from daskmeans.errors import InputError, check_integer
from daskmeans.estimators.explaining import Explaining
from daskmeans.estimators.verbosity import watching
from daskmeans.fitting.fit import fit
from daskmeans.fitting.label import Labeller, source_for, total_cost
from daskmeans.fitting.partial_fit import fold_in
from daskmeans.fitting.restarts import Snapshot
from daskmeans.io.arrays.values import relabelled
from daskmeans.io.opening import as_source
from daskmeans.io.schema import Schema, are_numbered
from daskmeans.io.source import Source
from daskmeans.kernels.rows import read_only
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings, as_centers, in_order_of, refuse_limits


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """scikit-learn wraps this `transform` for `set_output`, which would load a lazy result."""

    model_: Model
    missing: str

    @property
    def _current(self) -> Model:
        """The model under the present rule for missing values, which needs no new fit."""
        model = self.model_
        return model if self.missing == model.settings.missing else model.with_missing(self.missing)

    def transform(self, X: Any) -> Any:
        return self._distances(self._matched(X))

    def _distances(self, source: Source) -> Any:
        dtype = np.float32 if source.dtype == np.float32 else np.float64
        distances = partial(Labeller.of(self._current).distances, dtype=dtype)
        return source.map_rows(distances, dtype, self.get_feature_names_out().tolist())

    def _matched(self, X: Any) -> Source:
        check_is_fitted(self)
        return source_for(self.model_, X, type(self).__name__)


class _StaysLazy:
    """Not a scikit-learn class, so that these two are not wrapped."""

    def transform(self: Any, X: Any) -> Any:
        """Measure the distance from each row to each centre.

        Parameters
        ----------
        X : array, table or grid
            Its features are found by name, where it and the model have names.

        Returns
        -------
        distances : array of shape (n_samples, n_clusters)
            Lazy if `X` is.
        """
        source = self._matched(X)
        return self._distances(source) if source.lazy else _Transformer.transform(self, X)

    def fit_transform(
        self: Any, X: Any, y: Any = None, sample_weight: Any = None, **more: Any
    ) -> Any:
        """Call `fit`, and then `transform`."""
        return self.fit(X, sample_weight=sample_weight, **more).transform(X)


class Clusterer(Explaining, _StaysLazy, _Transformer):
    algorithm: ClassVar[str]
    init: Any
    verbose: bool
    labels_: Any
    inertia_: float
    cluster_sizes_: np.ndarray
    n_iter_: int
    converged_: bool
    n_relabelled_: int | None
    n_features_in_: int
    feature_names_in_: np.ndarray

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        callback: Callable[[Snapshot], bool | None] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array, table or grid
            NumPy, SciPy, Dask, Zarr, pandas, Polars, Arrow or xarray.
        y : ignored
        sample_weight : array of shape (n_samples,), default=None
        callback : callable, default=None
            Gets a `Snapshot` after each pass, and stops the fit by returning True.
        checkpoint : str or path, default=None
            A folder from which a fit that was killed goes on.

        Returns
        -------
        self : the fitted estimator
        """
        settings = self._settings()
        with watching(self.verbose) as watcher:
            watcher.stage("reading")
            options: dict[str, Any] = {"categorical": settings.categorical, "learns_levels": True}
            if isinstance(settings.init, Model):
                source = source_for(settings.init, X, **options)
            else:
                source = as_source(X, **options)
            model, labels = fit(
                source,
                settings,
                weights=sample_weight,
                callback=callback,
                checkpoint=checkpoint,
                watcher=watcher,
            )
            if not source.lazy:
                watcher.stage("labelling")
            return self._adopt(model, source, labels)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fold a batch into the model by the clusters' weights. The first is fitted in full.

        Parameters
        ----------
        X : array, table or grid
            Its features are found by name, where it and the model have names.
        y : ignored
        sample_weight : array of shape (n_samples,), default=None

        Returns
        -------
        self : the fitted estimator
        """
        if not hasattr(self, "model_"):
            refuse_limits(self._settings(), "partial_fit")
            return self.fit(X, sample_weight=sample_weight)
        source = self._matched(X)
        return self._adopt(fold_in(self.model_, self._settings(), source, sample_weight), source)

    def predict(self, X: Any) -> Any:
        """Find each row's nearest centre.

        Parameters
        ----------
        X : array, table or grid
            Its features are found by name, where it and the model have names.

        Returns
        -------
        labels : array of shape (n_samples,)
            -1 for a row that is skipped or trimmed. Lazy if `X` is.
        """
        return self._matched(X).map_rows(Labeller.of(self._current).predict, np.int32, "cluster")

    def nearest(self, X: Any, n: int = 1) -> tuple[Any, Any]:
        """Find each row's `n` nearest centres, exactly.

        Parameters
        ----------
        X : array, table or grid
            Its features are found by name, where it and the model have names.
        n : int, default=1

        Returns
        -------
        clusters, distances : arrays of shape (n_samples, n)
            Nearest first; -1 and NaN for a row that is skipped. Lazy if `X` is.
        """
        source = self._matched(X)
        check_integer("n", n, 1, len(self.model_.centers))
        names = [f"{what}_{rank + 1}" for what in ("cluster", "distance") for rank in range(n)]
        both = source.map_rows(
            partial(Labeller.of(self._current).several_nearest, n=n), np.float64, names
        )
        if source.grid:
            both = both.rename(cluster="rank")
        clusters, distances = (
            both[names[half]] if hasattr(both, "columns") else both[..., half]
            for half in (slice(n), slice(n, None))
        )
        return clusters.astype(np.int32), distances

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **more: Any) -> Any:
        """Call `fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight, **more).labels_

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how well the centres fit `X`.

        Parameters
        ----------
        X : array, table or grid
            Its features are found by name, where it and the model have names.
        y : ignored
        sample_weight : array of shape (n_samples,), default=None

        Returns
        -------
        score : float
            Minus the cost of all rows but the `trim` share, so that more is better.
        """
        source = self._matched(X)
        return -total_cost(self._current, source, sample_weight)

    def outlier_score(self, X: Any) -> Any:
        """Measure how unusual each row is.

        Parameters
        ----------
        X : array, table or grid
            Its features are found by name, where it and the model have names.

        Returns
        -------
        scores : array of shape (n_samples,)
            The distance to the nearest centre, divided by the distance of a row that has that
            cluster's mean cost. Lazy if `X` is.
        """
        return self._matched(X).map_rows(
            Labeller.of(self._current).outlier_scores, np.float64, "outlier_score"
        )

    def top_features(self, n: int = 10, names: Any = None) -> list[list[str]]:
        """For each cluster, the `n` features that set it apart. `names` may be a vocabulary."""
        check_is_fitted(self)
        return self.model_.top_features(n, names)

    def save(
        self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write the model as one .npz file, which `load_model` opens."""
        check_is_fitted(self)
        self.model_.save(path, storage_options)

    def _settings(self) -> Settings:
        parameters = self.get_params(deep=False)
        del parameters["verbose"]
        if isinstance(self.init, BaseEstimator):
            if not hasattr(self.init, "cluster_centers_"):
                raise InputError(f"init is a {type(self.init).__name__} that has not been fitted")
            names = getattr(self.init, "feature_names_in_", None)
            centers = pd.DataFrame(self.init.cluster_centers_, columns=names)
            parameters["init"] = getattr(self.init, "model_", centers)
        if isinstance(previous := parameters["init"], Model):
            # Under another cost the ids would change their meaning.
            for name in ("metric", "trim"):
                fitted = getattr(previous.settings, name)
                is_usable = self.algorithm == "kmedoids" or not callable(fitted)
                if is_usable and parameters[name] == getattr(Settings, name):
                    parameters[name] = fitted
        return Settings(algorithm=self.algorithm, **parameters)

    def _adopt(self, model: Model, source: Source | None, labels: Any = None) -> Self:
        for name in ("feature_names_in_", "labels_"):
            self.__dict__.pop(name, None)
        self.model_ = model
        self.inertia_ = model.inertia
        self.cluster_sizes_ = model.sizes.copy()
        self.n_iter_ = model.n_iter
        self.converged_ = model.converged
        self.n_relabelled_ = model.n_relabelled
        self._n_features_out, self.n_features_in_ = model.centers.shape
        if model.columns is not None and not are_numbered(model.columns):
            self.feature_names_in_ = np.array(model.columns, object)
        self._lazy_labels = source is not None and source.lazy
        if source is not None:
            if labels is not None and source.grid:
                labels = source.grid.as_map(labels, "cluster")
            if labels is None:
                source = source.numbered() if model.pricing else source
                labels = source.map_rows(
                    Labeller.for_training_rows(model).predict, np.int32, "cluster"
                )
            self.labels_ = labels
        return self

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The centres, in the input's units. Assign a new array to change or reorder them."""
        check_is_fitted(self)
        return read_only(self.model_.centers)

    @cluster_centers_.setter
    def cluster_centers_(self, centers: Any) -> None:
        check_is_fitted(self)
        centers = in_order_of(self.model_.columns, "cluster_centers_", centers)
        self.model_, numbers = self.model_.with_centers(as_centers("cluster_centers_", centers))
        self.cluster_sizes_ = self.model_.sizes.copy()
        if hasattr(self, "labels_"):
            self.labels_ = relabelled(self.labels_, np.append(numbers, np.int32(-1)))

    @property
    def schema_(self) -> Schema:
        """What `open_data(path, model=self)` finds the features by."""
        check_is_fitted(self)
        return self.model_.schema

    @property
    def history_(self) -> pd.DataFrame:
        """A row for each pass over all rows: its cost, the centres' squared shift, its seconds."""
        check_is_fitted(self)
        history = self.model_.history
        return pd.DataFrame(
            history, columns=None if history else ["iteration", "cost", "shift", "seconds"]
        )

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_lazy_labels"):  # their graph may hold the data, or futures of a cluster
            state.pop("labels_", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle lacks the parameters that were added after it was made.
        super().__setstate__({**vars(type(self)()), **state})

    def __sklearn_clone__(self) -> Self:
        # Cloning a fitted model in `init` would leave it without its centres.
        twin = super().__sklearn_clone__()
        if isinstance(self.init, BaseEstimator):
            twin.init = self.init
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.get_params(deep=False)["missing"] != "raise"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
