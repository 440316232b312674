"""What the estimators share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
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

from daskmeans.blocks.inputs import Input, MemoryInput, relabelled
from daskmeans.errors import InputError
from daskmeans.kernels.rows import Rows, read_only
from daskmeans.models.batches import fold_in, total_cost
from daskmeans.models.dataset import to_input
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings, as_centers, in_order_of
from daskmeans.models.training import Snapshot, train


@dataclass(frozen=True)
class _OutlierScores:
    model: Model

    def __call__(self, rows: Rows, start: int) -> np.ndarray:
        return self.model.label(rows, start).outlier_score


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """scikit-learn wraps this `transform` for `set_output`, which would load a lazy result."""

    model_: Model
    missing: str

    @property
    def _labeller(self) -> Model:
        """The model under the present rule for missing values, which needs no new fit."""
        model = self.model_
        return model if self.missing == model.settings.missing else model.with_missing(self.missing)

    def transform(self, X: Any) -> Any:
        return self._distances(self._matched(X))

    def _distances(self, source: Input) -> Any:
        dtype = np.float32 if source.dtype == np.float32 else np.float64
        return source.map_rows(
            self._labeller.distances, dtype, self.get_feature_names_out().tolist()
        )

    def _matched(self, X: Any) -> Input:
        check_is_fitted(self)
        return self.model_.match(to_input(X), type(self).__name__)


class _StaysLazy:
    """Not a scikit-learn class, so that these two are not wrapped."""

    def transform(self: Any, X: Any) -> Any:
        """The distance from each row to each centre."""
        source = self._matched(X)
        return self._distances(source) if source.lazy else _Transformer.transform(self, X)

    def fit_transform(
        self: Any, X: Any, y: Any = None, sample_weight: Any = None, **more: Any
    ) -> Any:
        return self.fit(X, sample_weight=sample_weight, **more).transform(X)


class Clusterer(_StaysLazy, _Transformer):
    algorithm: ClassVar[str]
    init: Any

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        callback: Callable[[Snapshot], bool | None] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Cluster the rows of `X`. `y` is there for pipelines, and is not used.

        `callback` gets a snapshot after each pass and stops the fit by returning True. With a
        `checkpoint` folder, a fit that was killed goes on from its last pass.
        """
        source = to_input(X)
        model, labels = train(
            source,
            self._settings(),
            weights=sample_weight,
            callback=callback,
            checkpoint=checkpoint,
            with_labels=isinstance(source, MemoryInput),
        )
        return self._adopt(model, source, labels)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fold a batch into the model by the clusters' weights. The first is fitted in full."""
        if not hasattr(self, "model_"):
            return self.fit(X, sample_weight=sample_weight)
        source = self._matched(X)
        return self._adopt(fold_in(self.model_, self._settings(), source, sample_weight), source)

    def predict(self, X: Any) -> Any:
        """Each row's cluster; -1 for a row that is skipped or trimmed."""
        return self._matched(X).map_rows(self._labeller.predict, np.int32, "cluster")

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **more: Any) -> Any:
        return self.fit(X, sample_weight=sample_weight, **more).labels_

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of `X`, so that more is better. It is without the `trim` share."""
        source = self._matched(X)
        return -total_cost(self._labeller, source, sample_weight)

    def outlier_score(self, X: Any) -> Any:
        """Each row's distance to its nearest centre, over that cluster's usual distance."""
        return self._matched(X).map_rows(
            _OutlierScores(self._labeller), np.float64, "outlier_score"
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
        if isinstance(self.init, BaseEstimator):
            if not hasattr(self.init, "cluster_centers_"):
                raise InputError(f"init is a {type(self.init).__name__} that has not been fitted")
            names = getattr(self.init, "feature_names_in_", None)
            centers = pd.DataFrame(self.init.cluster_centers_, columns=names)
            parameters["init"] = getattr(self.init, "model_", centers)
        return Settings(algorithm=self.algorithm, **parameters)

    def _adopt(self, model: Model, source: Input | None, labels: np.ndarray | None = None) -> Self:
        for name in ("feature_names_in_", "labels_"):
            self.__dict__.pop(name, None)
        self.model_ = model
        self.inertia_ = model.inertia
        self.cluster_sizes_ = model.sizes.copy()
        self.n_iter_ = model.n_iter
        self.converged_ = model.converged
        self._n_features_out, self.n_features_in_ = model.centers.shape
        self.schema_ = model.reading_schema
        if model.columns is not None:
            self.feature_names_in_ = np.array(model.columns, object)
        self._lazy_labels = source is not None and source.lazy
        if source is not None:
            self.labels_ = self.predict(source) if labels is None else labels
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
