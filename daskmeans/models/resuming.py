"""The state of a fit between passes, and its form in a checkpoint."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.algorithms.descend import Progress
from daskmeans.algorithms.fit import Start
from daskmeans.algorithms.picking import random_rows
from daskmeans.algorithms.randomness import Seed
from daskmeans.io.checkpoint import Checkpoint
from daskmeans.io.records import Record
from daskmeans.kernels.exact import comparable
from daskmeans.models.dataset import Dataset
from daskmeans.models.model import metric_for
from daskmeans.models.settings import Settings

_PROBES = 64  # rows on whose pairs a distance function is told from another


@dataclass
class Run:
    """One restart."""

    start: Start
    progress: Progress
    cost: float = math.inf  # once it has ended


@dataclass
class State:
    n_finished: int = 0
    best: Run | None = None
    current: Run | None = None

    def to_record(self) -> Record:
        header: dict[str, Any] = {"n_finished": self.n_finished}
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
            named |= {f"extras.{name}": values for name, values in run.start.extras.items()}
            arrays |= {
                f"{role}.{name}": values for name, values in named.items() if values is not None
            }
        return Record(header, arrays)

    @classmethod
    def from_record(cls, record: Record) -> State:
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
            return Run(Start(own["points"], under(f"{role}.extras.")), progress, float(own["cost"]))

        return cls(record.header["n_finished"], run("best"), run("current"))


def open_checkpoint(
    folder: Any, storage_options: Any, data: Dataset, settings: Settings
) -> Checkpoint:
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
    return Checkpoint(folder, {"settings": parameters, "data": rows}, storage_options)
