"""The commands. Each turns its flags into a job, and returns the job's summary."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from daskmeans._version import __version__
from daskmeans.cli import flags as groups
from daskmeans.cli.config import CONFIG
from daskmeans.cli.flags import Flags, flag, job_of, settings_of

if TYPE_CHECKING:
    from daskmeans.cli.jobs.job import Progress

Action = Callable[[Flags, "Progress"], dict[str, Any]]


class Group(click.Group):
    def __call__(self, *args: Any, **more: Any) -> Any:
        # Collecting garbage, as libraries are imported and at exit, takes a third of a small job.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        return self.main(*args, obj=groups.OWNS_PROCESS, **more)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # it may repeat an argument, and that may be a URL
            from daskmeans.io.locations import redact

            raise click.UsageError(redact(error.format_message()), error.ctx) from None


@click.group(
    cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="daskmeans")
def main() -> None:
    """Fast, exact k-means for data too big for memory.

    Exit codes: 0 done, 1 failed while running, 2 bad input or usage, 3 drift above the limit.
    """


class Command(click.Command):
    """A command whose help lists its flags under headings."""

    def __init__(
        self,
        action: Action,
        arguments: Sequence[click.Argument],
        sections: dict[str, Sequence[click.Option]],
    ) -> None:
        options = [option for section in sections.values() for option in section]
        name = action.__name__.replace("_", "-")
        super().__init__(name, params=[*arguments, *options], help=action.__doc__)
        self.action, self.sections = action, sections

    def invoke(self, ctx: click.Context) -> None:
        from daskmeans.cli.running import run

        ctx.exit(run(self.action, ctx))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in self.sections.items():
            with formatter.section(title):
                records = (option.get_help_record(ctx) for option in options)
                formatter.write_dl([record for record in records if record], col_max=24)


def command(
    *arguments: click.Argument, **sections: Sequence[click.Option]
) -> Callable[..., Action]:
    def register(action: Action) -> Action:
        main.add_command(Command(action, arguments, sections))
        return action

    return register


_LABELS = "Where to write each row's cluster: .parquet, .csv, .zarr, or a folder/ of Parquet."
_REPORT = flag("--report", "Where to write a page that explains the clusters.", metavar="FILE.html")


@command(
    groups.INPUT,
    Outputs=[
        flag("--model", "Where to write the model.", metavar="FILE.npz"),
        flag("--labels", _LABELS, metavar="PATH"),
        groups.OUTLIER_SCORE,
        groups.NEAREST,
        groups.BY_CLUSTER,
        _REPORT,
        groups.EXAMPLES,
    ],
    Model=[
        flag("-k --n-clusters", "The number of clusters. [default: 8]", int),
        flag("--warm-start", "Start from this model and keep its ids.", metavar="MODEL"),
        *groups.MODEL,
    ],
    Search=groups.SEARCH,
    Columns=[*groups.FEATURES, *groups.CARRIED],
    Files=groups.FILES,
    Cluster=groups.CLUSTER,
    Job=[
        CONFIG,
        flag("--checkpoint", "Save progress here, and resume from it.", metavar="DIR"),
        *groups.JOB,
    ],
)
def fit(flags: Flags, progress: Progress) -> dict[str, Any]:
    """Cluster the rows of INPUT.

    INPUT is CSV, TSV, xlsx, Parquet, Delta, Zarr, NetCDF, .npy or a sparse .npz: files, a folder,
    a glob or a URL.
    """
    from daskmeans.cli.jobs.fit import fit

    return fit(
        job_of(flags),
        settings_of(flags),
        progress,
        model_path=flags["model"],
        wanted=groups.wanted_of(flags),
        warm_start=flags["warm_start"],
        checkpoint=flags["checkpoint"],
    )


@command(
    groups.INPUT,
    Model=[
        flag("--model", "The model that fit wrote.", metavar="FILE.npz", required=True),
        groups.MISSING,
        flag(
            "--max-drift",
            "Exit with 3 if the cost or a column has changed by more than this ratio.",
            float,
            metavar="RATIO",
        ),
    ],
    Outputs=[
        flag("--labels", _LABELS, metavar="PATH", required=True),
        groups.OUTLIER_SCORE,
        groups.NEAREST,
        groups.BY_CLUSTER,
        _REPORT,
        groups.EXAMPLES,
        groups.switch("allow-empty", "For an input with no rows, write empty labels."),
    ],
    Columns=[*groups.CHOSEN, *groups.CARRIED],
    Files=groups.FILES,
    Cluster=groups.CLUSTER,
    Job=[CONFIG, *groups.JOB],
)
def predict(flags: Flags, progress: Progress) -> dict[str, Any]:
    """Label the rows of INPUT with a model, and measure drift."""
    from daskmeans.cli.jobs.predict import predict

    return predict(
        job_of(flags),
        progress,
        model_path=flags["model"],
        wanted=groups.wanted_of(flags),
        allow_empty=flags["allow_empty"],
        missing=flags["missing"],
        max_drift=flags["max_drift"],
    )


@command(
    groups.INPUT,
    Choice=[
        flag("-k ks", "The values to try: 2..20, or 2,4,8. [default: 2..20]", groups.Counts()),
        flag(
            "--criterion",
            "[default: calinski-harabasz]",
            "calinski-harabasz elbow silhouette davies-bouldin",
        ),
    ],
    Outputs=[
        flag("--model", "Where to write the model of the best k.", metavar="FILE.npz"),
        _REPORT,
    ],
    Model=[each for each in groups.MODEL if each.name not in ("size_min", "size_max")],
    Search=groups.SEARCH,
    Columns=[*groups.FEATURES, *groups.CARRIED],
    Files=groups.FILES,
    Cluster=groups.CLUSTER,
    Job=[CONFIG, *groups.JOB],
)
def choose_k(flags: Flags, progress: Progress) -> dict[str, Any]:
    """Compare numbers of clusters for INPUT, and fit the best."""
    from daskmeans.cli.jobs.choose_k import choose_k

    return choose_k(
        job_of(flags),
        settings_of(flags),
        progress,
        ks=range(2, 21) if flags["ks"] is None else flags["ks"],
        criterion=flags["criterion"] or "calinski-harabasz",
        model_path=flags["model"],
        report_path=flags["report"],
    )


@command(
    click.Argument(["model"]),
    Options=[
        flag("--sql", "Print a query that labels the rows of this table.", metavar="TABLE"),
        groups.JSON,
        groups.STORAGE,
    ],
)
def inspect(flags: Flags, progress: Progress) -> dict[str, Any]:
    """Describe a saved model."""
    from daskmeans.models.model import Model
    from daskmeans.report.sql import to_sql
    from daskmeans.report.summary import summarize

    model = Model.load(flags["model"], flags["storage_options"])
    return summarize(model) | ({} if flags["sql"] is None else {"sql": to_sql(model, flags["sql"])})


@command(
    click.Argument(["model"]),
    click.Argument(["names"], nargs=-1, required=True),
    Options=[groups.JSON, groups.STORAGE],
)
def name(flags: Flags, progress: Progress) -> dict[str, Any]:
    """Name the clusters of a saved model, in the order of their numbers."""
    from daskmeans.models.model import Model
    from daskmeans.report.summary import summarize

    model = Model.load(flags["model"], flags["storage_options"]).with_names(flags["names"])
    progress.publishing()
    model.save(flags["model"], flags["storage_options"])
    return summarize(model)
