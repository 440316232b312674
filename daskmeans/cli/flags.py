"""The groups of flags that commands share, and the objects that their values make.

A flag's name is that of the Python parameter it sets. A model flag that is not given is None, so
that `Settings`, or the model of a warm start, supplies the default.
"""

from __future__ import annotations

import csv
import dataclasses
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from daskmeans.errors import InputError

if TYPE_CHECKING:
    from daskmeans.cli.jobs.job import Job
    from daskmeans.cli.jobs.labelling import Wanted

Flags = Mapping[str, Any]
OWNS_PROCESS = "the process ends with the command"  # as click's `obj`


def flag(names: str, text: str, kind: Any = None, **more: Any) -> click.Option:
    """`names` is "-k --n-clusters"; `kind` is a click type, or words that are the choices."""
    if isinstance(kind, str):
        kind = click.Choice(kind.split())
    return click.Option(names.split(), help=text, type=kind, **more)


def switch(name: str, text: str, default: bool | None = False) -> click.Option:
    """A flag with a --no- form, by which the command line overrules a config file."""
    return click.Option([f"--{name}/--no-{name}"], help=text, default=default)


class Names(click.ParamType):
    """Names between commas. A name that holds a comma is quoted, as in CSV."""

    name = "a,b"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, ...]:
        if isinstance(value, str):
            value = next(csv.reader([value], skipinitialspace=True))
        return tuple(value)


class Counts(click.ParamType):
    """A range with both its ends, 2..20, or a list, 2,4,8."""

    name = "a..b"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        first, dots, last = str(value).partition("..")
        try:
            return range(int(first), int(last) + 1) if dots else [int(k) for k in first.split(",")]
        except ValueError:
            self.fail(
                f"must be a range such as 2..20 or a list such as 2,4,8, got {value}", param, ctx
            )


class JsonObject(click.ParamType):
    name = "json"

    def convert(self, value: Any, param: Any, ctx: Any) -> dict[str, Any]:
        try:
            value = json.loads(value) if isinstance(value, str) else value
        except ValueError:
            value = None
        if not isinstance(value, dict):
            # The value is not repeated: it may hold a secret.
            self.fail('must be a JSON object, such as {"anon": true}', param, ctx)
        return value


def _names(name: str, text: str) -> click.Option:
    def joined(ctx: Any, param: Any, lists: Any) -> tuple[str, ...] | None:
        return sum(lists, ()) if lists else None

    return flag(name, text, Names(), multiple=True, callback=joined)


def _weights(ctx: Any, param: Any, lists: Any) -> dict[str, float] | None:
    weights = {}
    for pair in sum(lists, ()):
        name, _, weight = pair.rpartition("=")
        try:
            weights[name.strip()] = float(weight if name else "")
        except ValueError:
            raise click.BadParameter(f"must be pairs such as spend=2, got {pair}") from None
    return weights or None


def _or_auto(kind: type) -> Any:
    return lambda text: text if text == "auto" else kind(text)


def _rows_or_share(text: str) -> float:
    return int(text) if str(text).isdigit() else float(text)


_COUNT = click.IntRange(min=1)
_FILE = click.Path(exists=True, dir_okay=False)

INPUT = click.Argument(["input"], nargs=-1, required=True, metavar="INPUT...")
MISSING = flag(
    "--missing",
    "A row with a missing value is an error, gets cluster -1, or takes the column's mean. "
    "[default: raise, or the model's rule]",
    "raise drop mean",
)
OUTLIER_SCORE = switch("outlier-score", "Add each row's outlier score to the labels.")
NEAREST = flag(
    "--nearest", "Add each row's next nearest clusters, up to the Nth.", _COUNT, metavar="N"
)
BY_CLUSTER = switch("by-cluster", "In a labels folder, a folder for each cluster, by distance.")
EXAMPLES = flag("--examples", "Show this many typical rows of each cluster.", _COUNT, metavar="N")
JSON = switch("json", "Print the summary as one JSON object.")
STORAGE = flag("--storage-options", "Options for fsspec, for files given by URL.", JsonObject())

MODEL = [
    flag("--algorithm", "[default: kmeans]", "kmeans kmedoids bisecting"),
    flag("--metric", "[default: euclidean]", "euclidean cosine manhattan"),
    switch("standardize", "Scale each column by its mean and deviation.", None),
    _names("--log", "Columns to cluster on a log scale."),
    flag(
        "--column-weights",
        "How much columns count, such as spend=2.",
        Names(),
        multiple=True,
        callback=_weights,
        metavar="a=2,b=1",
    ),
    MISSING,
    flag("--trim", "The share of rows, the farthest, to leave out as outliers.", float),
    flag(
        "--size-min",
        "The least rows of a cluster, or a share such as 0.05.",
        _rows_or_share,
        metavar="N",
    ),
    flag("--size-max", "The most rows of a cluster, or a share.", _rows_or_share, metavar="N"),
    flag("--seed random_state", "The same seed gives the same result. [default: 0]", int),
    flag("--method", "How kmedoids searches. [default: swap]", "swap alternate"),
    flag("--split", "Which cluster bisecting splits next. [default: sse]", "sse size both"),
]
SEARCH = [
    flag(
        "--init",
        "k-means||, k-means++, farthest, hierarchical, random, or a .npy file of centres. "
        "[default: k-means||]",
    ),
    flag("--init-rounds", "Rounds of k-means||.", int),
    flag("--init-oversampling", "Candidates in a round of k-means||, as a multiple of k.", float),
    flag("--init-start", "Where farthest starts.", "random mean"),
    flag("--init-sample-size", "Rows that farthest chooses among.", int),
    flag(
        "--n-init", "Whole restarts; the lowest cost wins. [default: 1]", _or_auto(int), metavar="N"
    ),
    switch("refine", "Split and merge clusters. [default: unless centres are given]", None),
    flag("--refine-split", "Where a centre is added.", "sse spread farthest random"),
    flag("--refine-merge", "How one is removed.", "disperse closest least-sse"),
    flag("--refine-patience", "Failed tries before the search ends.", int),
    flag("--update", "When centres move. [default: batch]", "batch incremental"),
    flag("--max-iter", "Most passes over all rows. [default: 300]", int),
    flag("--stop", "What --tol measures. [default: gain]", "gain shift moved"),
    flag("--tol", "0 runs until no row moves. [default: auto]", _or_auto(float), metavar="FLOAT"),
    flag("--on-empty", "What refills a cluster. [default: farthest]", "farthest worst-cluster"),
    switch("persist", "Keep the rows in memory. [default: if they fit]", None),
]
CHOSEN = [
    _names("--columns", "The columns to cluster. [default: the numeric ones, or the model's]"),
    _names("--exclude", "Columns not to cluster."),
]
FEATURES = [
    *CHOSEN,
    _names("--categorical", "Columns to one-hot encode."),
    _names("--variables", "The variables of a grid, or the matrix of AnnData, to cluster."),
    _names("--feature-dims", "Dimensions of a grid that hold features, not rows."),
]
CARRIED = [
    _names("--keep", "Columns to copy to the labels, unchanged."),
    flag("--weights", "A column of row weights.", metavar="COLUMN"),
    flag(
        "--where",
        'Only rows that meet this, such as "plan = pro". Repeatable.',
        multiple=True,
        metavar="CONDITION",
    ),
]
FILES = [
    flag("--sep", "The separator of a text file. [default: detected]"),
    flag("--decimal", "The decimal mark, . or , [default: detected]"),
    flag("--encoding", "Such as utf-8 or cp1252. [default: detected]"),
    click.Option(["--no-header/--header"], default=False, help="The first row is data."),
    flag("--skip-rows", "Lines above the header.", click.IntRange(min=0), metavar="N"),
    _names("--na-values", "More ways in which a missing value is written."),
    flag("--sheet", "The sheet of a workbook."),
    STORAGE,
]
CLUSTER = [
    flag("--workers", "Start a cluster on loopback. [default: threads]", _COUNT, metavar="N"),
    flag("--memory-limit", "For each of those workers, such as 2GB.", metavar="SIZE"),
    flag("--scheduler", "Join a cluster. [default: DASK_SCHEDULER_ADDRESS]", metavar="ADDRESS"),
    flag("--tls-ca-file", "The authority of a tls:// scheduler.", _FILE),
    flag("--tls-cert", "This client's certificate.", _FILE),
    flag("--tls-key", "This client's key.", _FILE),
    flag(
        "--timeout",
        "How long to wait for a silent scheduler, or for a worker. [default: 30]",
        click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
    ),
    flag(
        "--scratch",
        "Where parsed text is kept during the job; workers must see it. [default: TMPDIR]",
        click.Path(exists=True, file_okay=False, writable=True),
    ),
]
JOB = [
    switch("overwrite", "Replace outputs that exist."),
    JSON,
    switch("quiet", "Print only warnings and errors, and the JSON if asked."),
]


def job_of(flags: Flags) -> Job:
    """What INPUT and the groups FEATURES, CARRIED, FILES, CLUSTER and JOB ask for."""
    from daskmeans.blocks.cluster import ClusterOptions
    from daskmeans.cli.jobs.job import Job
    from daskmeans.io.source import ReadOptions

    reading = _given(flags, ReadOptions)
    if reading.get("sep") == r"\t":  # a shell makes a real tab hard to type
        reading["sep"] = "\t"
    return Job(
        inputs=flags["input"],
        reading=ReadOptions(**reading),
        cluster=ClusterOptions(**_given(flags, ClusterOptions)),
        scratch=flags["scratch"],
        overwrite=flags["overwrite"],
    )


def wanted_of(flags: Flags) -> Wanted:
    from daskmeans.cli.jobs.labelling import Wanted

    return Wanted(**_given(flags, Wanted))


def settings_of(flags: Flags) -> dict[str, Any]:
    """The fields of `Settings` that the groups MODEL and SEARCH give a value."""
    from daskmeans.algorithms.seeding import FarthestSeeding, ParallelSeeding
    from daskmeans.algorithms.split_merge import SplitMerge
    from daskmeans.models.settings import Settings

    given = _given(flags, Settings)
    init = given.get("init", "k-means||")
    for name, seeding in ("k-means||", ParallelSeeding), ("farthest", FarthestSeeding):
        if details := _given(flags, seeding, "init_"):
            if init != name:
                raise InputError(f'init_{next(iter(details))}= applies only to init="{name}"')
            given["init"] = seeding(**details)
    if init.lower().endswith(".npy"):
        given["init"] = _centers_in(init)
    if details := _given(flags, SplitMerge, "refine_"):
        if given.get("refine") is False:
            raise InputError(f"refine_{next(iter(details))}= does not apply with refine=False")
        given["refine"] = SplitMerge(**details)
    return given


def _given(flags: Flags, record: Any, prefix: str = "") -> dict[str, Any]:
    values = {field.name: flags.get(prefix + field.name) for field in dataclasses.fields(record)}
    return {name: value for name, value in values.items() if value is not None}


def _centers_in(path: str) -> Any:
    import numpy as np

    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read starting centres from {path}: {error}") from error
