"""The records that suites are declared with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build" / "benchmarks"
OURS = "daskmeans"

Result = dict[str, Any]  # JSON; `tables.describe` knows the keys
Results = dict[str, dict[str, Result]]  # case -> contender -> result


class UnavailableError(Exception):
    """A case needs data that this machine lacks. The message says how to get it."""


@dataclass(frozen=True)
class Settings:
    repeats: int
    scale: float
    seed: int
    folder: Path | None
    timeout: float
    on_clock: Callable[[bool], object] = bool  # told when a timed run starts (True) and ends

    @property
    def seeds(self) -> range:
        """Ten at full scale."""
        return range(self.seed, self.seed + max(2, round(10 * self.scale)))


Data = Callable[[Settings], Path]
Job = Callable[[Settings, Any], Result]  # gets the path of its case's data, if the case has any


@dataclass(frozen=True)
class Case:
    name: str
    data: Data | None
    jobs: Mapping[str, Job]  # by contender


@dataclass(frozen=True)
class Suite:
    name: str
    caption: str
    cases: Sequence[Case]
    layout: Callable[[Results], str]
    # Peak memory belongs to a process, so suites that report it start one for every cell.
    process_per_cell: bool = False
