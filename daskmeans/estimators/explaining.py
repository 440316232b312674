"""The methods by which a fitted estimator explains itself."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from daskmeans.errors import check_choice, check_integer
from daskmeans.fitting.drift import check_limit, measure_drift
from daskmeans.fitting.inspection import Request, inspect
from daskmeans.io.records import write_whole
from daskmeans.io.source import Source
from daskmeans.models.model import Model
from daskmeans.report import description, sql
from daskmeans.report.fit_report import EXAMPLES_ON_A_CARD, fit_page
from daskmeans.report.page import render, require_matplotlib
from daskmeans.report.summary import of_new_rows, summarize
from daskmeans.report.wording import number


class Explaining:
    model_: Model

    if TYPE_CHECKING:

        @property
        def _current(self) -> Model: ...

        def _matched(self, X: Any) -> Source: ...

    @property
    def cluster_names_(self) -> list[str]:
        """Assign a name for each cluster. Names are saved, and a warm start keeps them."""
        check_is_fitted(self)
        return self.model_.names

    @cluster_names_.setter
    def cluster_names_(self, names: Any) -> None:
        check_is_fitted(self)
        self.model_ = self.model_.with_names(names)

    def describe(self) -> pd.DataFrame:
        """Say what each cluster is like.

        Returns
        -------
        table : DataFrame
            A row for each cluster and one for "all": `name`, `rows`, `share` and `traits`, then
            each column's mean or commonest level.
        """
        check_is_fitted(self)
        return description.describe(self.model_)

    def examples(self, X: Any, n: int = 5, how: str = "nearest") -> pd.DataFrame:
        """Find some rows of each cluster.

        Parameters
        ----------
        X : array, table or grid
        n : int, default=5
            The most rows for each cluster.
        how : {"nearest", "random"}, default="nearest"
            The rows nearest to the centre, or a uniform sample, which is the same each time.

        Returns
        -------
        rows : DataFrame
            `cluster` and `distance`, on the index of `X` or else on the rows' positions.
        """
        check_integer("n", n, 1)
        check_choice("how", how, ("nearest", "random"))
        source = self._matched(X)
        request = Request.of(self._current, source, n_examples=n, random_examples=how == "random")
        found = inspect(source, request).examples
        assert found is not None
        return found.rows

    def drift(
        self, X: Any, sample_weight: Any = None, *, max_drift: float | None = None
    ) -> dict[str, Any]:
        """Compare `X` with the training rows.

        Parameters
        ----------
        X : array, table or grid
            Missing values are counted, and are no error.
        sample_weight : array of shape (n_samples,), default=None
        max_drift : float, default=None
            The ratio above which a change is listed in `findings` and `excess`. Without it,
            `findings` has those above 1.5.

        Returns
        -------
        drift : dict
            What `daskmeans predict --json` gives as `drift`.
        """
        check_limit(max_drift)
        source, model = self._matched(X), self._tolerant
        found = inspect(source, Request.of(model, source, costs=True), sample_weight, sample=True)
        return measure_drift(found, model, max_drift)

    def to_sql(self, table: str = "rows") -> str:
        """Write a query that labels the rows of `table`, from its raw columns.

        Parameters
        ----------
        table : str, default="rows"
            Dots part it from its schema.

        Returns
        -------
        query : str
            `SELECT *, ... AS cluster`, in standard SQL.
        """
        check_is_fitted(self)
        return sql.to_sql(self._current, table)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Write one HTML page that explains the clusters. It needs the "plot" extra.

        Parameters
        ----------
        path : str or path
        X : array, table or grid, default=None
            Adds the shares of these rows, typical ones, their drift and, for a grid, a map.
        storage_options : dict, default=None
            Passed to fsspec.
        """
        check_is_fitted(self)
        require_matplotlib()
        model = self._tolerant
        summary, found, source = summarize(self.model_), None, None
        if X is not None:
            source = self._matched(X)
            request = Request.of(
                model, source, with_map=True, costs=True, n_examples=EXAMPLES_ON_A_CARD
            )
            found = inspect(source, request, sample=True)
            summary |= of_new_rows(found.costs, model) | {
                "drift": measure_drift(found, model, None)
            }
        page = render(fit_page("Clusters", model, summary, found, source))
        write_whole(path, page.encode(errors="replace"), storage_options)

    @property
    def _tolerant(self) -> Model:
        """Missing values are among the things that drift should tell of."""
        model = self._current
        return model.with_missing("drop") if model.settings.missing == "raise" else model

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "model_"):
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        table = self.describe().to_html(
            max_rows=40, max_cols=16, formatters={"share": "{:.1%}".format}, float_format=number
        )
        return {"text/plain": repr(self), "text/html": table}
