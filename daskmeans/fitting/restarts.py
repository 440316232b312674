"""The restarts of a fit, their state between passes, and its form in a checkpoint."""

from __future__ import annotations

import hashlib
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.algorithms.descend import Descent, Progress, Rules, measure
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.picking import random_rows
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.tree import Tree
from daskmeans.errors import InputError
from daskmeans.fitting.dataset import Dataset
from daskmeans.fitting.watcher import Watcher
from daskmeans.io.checkpoint import Checkpoint, check_folder, saved_state
from daskmeans.io.records import Record
from daskmeans.kernels.exact import ROUNDING, comparable
from daskmeans.models.model import metric_for
from daskmeans.models.settings import Settings

_PROBES = 64  # rows on whose pairs a distance function is told from another


@dataclass
class Run:
    """One restart."""

    start: Start
    progress: Progress
    cost: float = math.inf  # once it has ended


@dataclass(frozen=True)
class Snapshot:
    """What a callback gets after each pass over all rows."""

    iteration: int  # from 1, anew for each restart
    centers: np.ndarray
    cost: float  # of these centres
    restart: int


Callback = Callable[[Snapshot], bool | None]


class Restarts:
    """Keeps the best of the restarts, and tells the callback and the checkpoint of each pass."""

    def __init__(
        self,
        settings: Settings,
        callback: Callback | None,
        folder: Any,
        storage_options: Any,
        watcher: Watcher,
    ) -> None:
        if callback is not None and not callable(callback):
            raise InputError(f"callback must be a function of one snapshot, got {callback!r}")
        state = None
        if folder is not None:
            check_folder(folder, storage_options)
            state = saved_state(folder, storage_options)
        self.as_format_1 = state is not None and state.get("as_format_1", True)
        self._settings, self._callback, self._watcher = settings, callback, watcher
        self._folder, self._storage_options = folder, storage_options
        self._checkpoint: Checkpoint | None = None
        self._best_descent: Descent | None = None
        self._stopped = False
        self.n_finished = 0
        self.best: Run | None = None
        self.current: Run | None = None

    def remaining(self, data: Dataset, plan: KMeansPlan) -> Iterator[int]:
        """The numbers of the restarts that the checkpoint has not seen through."""
        self._preparation, n_init = data.preparation, self._settings.n_restarts
        if self._folder is not None:
            identity = _identity(data, self._settings)
            if self.as_format_1 and self._settings.tol == "auto":  # which was then written so
                identity["settings"]["tol"] = Rules.tol
            self._checkpoint = Checkpoint(self._folder, identity, self._storage_options)
            if saved := self._checkpoint.load():
                self._restore(saved)
        if n_init > 1 and not (self._settings.seeding or plan.refine or plan.uses_samples):
            message = f"n_init={n_init} runs once: nothing is random in a given start"
            warnings.warn(message, stacklevel=4)
            n_init = 1
        while self.n_finished < n_init and not self._stopped:
            yield self.n_finished

    def begin(self, start: Start) -> None:
        self.current = Run(start, Progress(start.points, start.hint))
        self._save()

    @property
    def progress(self) -> Progress:
        assert self.current is not None
        return self.current.progress

    def on_pass(self, progress: Progress) -> bool:
        self._save()
        last = progress.history[-1]
        self._watcher.advance(1, f"pass {last['iteration']}, cost {last['cost']:.6g}")
        if self._callback is not None:
            centers = np.array(self._preparation.unscale_centers(progress.points))
            answer = self._callback(
                Snapshot(last["iteration"], centers, last["cost"], self.n_finished)
            )
            self._stopped = isinstance(answer, bool | np.bool_) and bool(answer)
        return self._stopped

    def end(self, descent: Descent) -> None:
        assert self.current is not None
        self.current.cost = descent.cost
        # Restarts that found the same clusters differ by rounding, which must not pick the winner.
        if self.best is None or descent.cost < self.best.cost * (1 - ROUNDING):
            self.best, self._best_descent = self.current, descent
        self.n_finished, self.current = self.n_finished + 1, None

    def winner(self, data: Dataset, plan: KMeansPlan) -> tuple[Start, Descent]:
        assert self.best is not None
        if self._best_descent is None:  # it ended before the checkpoint was written
            metric, tally = measure(
                data.blocks, plan.metric, self.best.progress.points, self.best.progress.hint
            )
            self._best_descent = Descent(self.best.progress, tally, metric)
        return self.best.start, self._best_descent

    def _save(self) -> None:
        if self._checkpoint is None:
            return
        header: dict[str, Any] = {"n_finished": self.n_finished, "as_format_1": self.as_format_1}
        arrays: dict[str, np.ndarray] = {}
        for role, run in (("best", self.best), ("current", self.current)):
            if run is None:
                continue
            progress = run.progress
            header[role] = {"history": progress.history, "converged": progress.converged}
            named = {
                "points": progress.points,
                "targets": progress.targets,
                "cost": np.array(run.cost),
            }
            named |= {f"hint.{name}": values for name, values in progress.hint.items()}
            named |= run.start.tree.to_arrays("extras.") if run.start.tree else {}
            arrays |= {
                f"{role}.{name}": values for name, values in named.items() if values is not None
            }
        self._checkpoint.save(Record(header, arrays))

    def _restore(self, record: Record) -> None:
        def under(prefix: str) -> dict[str, np.ndarray]:
            return {
                n.removeprefix(prefix): a for n, a in record.arrays.items() if n.startswith(prefix)
            }

        def run(role: str) -> Run | None:
            if role not in record.header:
                return None
            own = under(f"{role}.")
            progress = Progress(
                own["points"], under(f"{role}.hint."), own.get("targets"), **record.header[role]
            )
            return Run(
                Start(own["points"], Tree.from_arrays(own, "extras.")), progress, float(own["cost"])
            )

        self.n_finished = record.header["n_finished"]
        self.best, self.current = run("best"), run("current")


def _identity(data: Dataset, settings: Settings) -> dict[str, Any]:
    """What tells this fit from others."""
    parameters, arrays = settings.to_record()
    del parameters["persist"]  # it does not change the result
    if arrays:
        parameters["init"] = hashlib.sha256(arrays["init"].tobytes()).hexdigest()
    if callable(settings.metric):
        parameters["metric"] = getattr(
            settings.metric, "__qualname__", type(settings.metric).__name__
        )
    rows = {
        "n_rows": data.n_rows,
        "n_features": data.blocks.n_features,
        "checksum": data.facts.checksum,
    }
    # What the settings cannot say in JSON is told by what it does.
    if callable(settings.metric):
        probes = random_rows(data.blocks, _PROBES, Seed(0)).rows
        distances = comparable(metric_for(settings).centers(probes).all_gaps(probes))
        parameters["metric_values"] = hashlib.sha256(distances.tobytes()).hexdigest()
    if not isinstance(settings.random_state, int):
        parameters["random_generator"] = None if settings.random_state is None else data.seed.key
    return {"settings": parameters, "data": rows}
