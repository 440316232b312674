"""What every job shares: its input, its cluster, its scratch folder and its progress."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from daskmeans.blocks.cluster import ClusterOptions, connect, require_visible
from daskmeans.errors import InputError
from daskmeans.fitting.watcher import Watcher
from daskmeans.io.locations import locate
from daskmeans.io.opening import open_source
from daskmeans.io.outputs import Outputs
from daskmeans.io.schema import Schema
from daskmeans.io.source import PartsSource, ReadOptions, Source
from daskmeans.report.page import Page, render, require_matplotlib


class Progress(Watcher, Protocol):
    warnings: list[str]

    def publishing(self) -> None: ...

    def opened(self, description: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class Job:
    inputs: Sequence[str]
    reading: ReadOptions = field(default_factory=ReadOptions)
    cluster: ClusterOptions = field(default_factory=ClusterOptions)
    scratch: str | None = None  # where the job makes its own temporary folder
    overwrite: bool = False

    @property
    def storage_options(self) -> Mapping[str, Any]:
        return self.reading.storage_options

    def outputs(
        self,
        progress: Progress,
        *,
        model: str | None = None,
        labels: str | None = None,
        report: str | None = None,
        also_read: Sequence[str] = (),
    ) -> Outputs:
        """Check the output paths that were given. Call this before any long work."""
        _require_suffix("model", model, ".npz")
        _require_suffix("report", report, ".html", ".htm")
        if report is not None:
            require_matplotlib()
        return Outputs(
            [path for path in (model, labels, report) if path is not None],
            inputs=[*self.inputs, *also_read],
            overwrite=self.overwrite,
            storage_options=self.storage_options,
            before_switch=progress.publishing,
        )

    @contextmanager
    def open(
        self, progress: Progress, schema: Schema | None = None, *, learns_levels: bool = False
    ) -> Iterator[PartsSource]:
        """The input, readable on the job's cluster for as long as the block lasts."""
        with tempfile.TemporaryDirectory(prefix="daskmeans-", dir=self.scratch) as folder:
            parsed = Path(folder, "parsed").absolute()
            parsed.mkdir()
            with connect(self.cluster, folder) as client:
                progress.stage("reading")
                reading = replace(self.reading, schema=schema, learns_levels=learns_levels)
                source = open_source(list(self.inputs), reading, scratch=str(parsed))
                if client is not None and any(parsed.iterdir()):
                    require_visible(client, str(parsed), "give scratch= a folder on a shared disk")
                if client is not None and source.local_path:
                    advice = "put it on a shared disk or an object store"
                    require_visible(client, source.local_path, advice)
                progress.opened(describe_input(source))
                if schema and schema.weights and reading.weights is None:
                    warnings.warn(
                        f'the model was fitted with weights="{schema.weights}"; without that, '
                        "every row here has the same weight",
                        stacklevel=1,
                    )
                yield source

    def stage_report(self, outputs: Outputs, path: str, page: Page, progress: Progress) -> None:
        progress.stage("drawing the report")
        fs, inner = locate(outputs.staged(path), self.storage_options)
        fs.pipe_file(inner, render(page).encode(errors="replace"))


def describe_input(source: Source) -> dict[str, Any]:
    return {
        "input": source.name,
        "n_features": source.n_features,
        "columns": None if source.columns is None else list(source.columns),
        "columns_kept": list(source.kept),
        "columns_left_out": dict(source.left_out),
    }


def _require_suffix(option: str, path: str | None, *suffixes: str) -> None:
    """With `overwrite`, two swapped flags would otherwise replace a file of another kind."""
    if path is not None and not path.lower().endswith(suffixes):
        raise InputError(f"{option}= must name a {suffixes[0]} file, got {path}")
