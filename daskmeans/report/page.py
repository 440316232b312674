"""One self-contained HTML page of cards and sections: no scripts, and nothing to fetch."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from daskmeans._version import __version__
from daskmeans.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    draw: Callable[[Axes], object] | None = None
    height: float = 3.2  # of the chart, in inches
    facts: Sequence[tuple[str, str]] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


class Figure(NamedTuple):
    """One column on a card."""

    column: str
    value: str
    overall: str
    score: float  # in standard deviations from the mean of all rows


@dataclass(frozen=True)
class Card:
    cluster: int
    name: str
    color: str
    n_rows: int
    share: float
    change: float | None  # of the share, since training
    traits: Sequence[str]
    figures: Sequence[Figure]
    examples: Sequence[str]


@dataclass(frozen=True)
class Page:
    title: str
    lead: str
    alarms: Sequence[str]  # drift
    warnings: Sequence[str]
    cards: Sequence[Card]
    sections: Sequence[Section]
    details: Sequence[Section]  # folded away


def require_matplotlib() -> None:
    """For jobs to call first, so that a missing extra does not cost a whole fit."""
    import_extra("matplotlib", "plot")


def render(page: Page) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("daskmeans.report", "."), autoescape=True, trim_blocks=True
    )
    return templates.get_template("page.html").render(page=page, chart=_chart, version=__version__)


def _chart(section: Section) -> str:
    """The section's chart as the address of an image, inside which no markup can run."""
    import matplotlib
    import matplotlib.figure

    assert section.draw is not None
    picture = io.BytesIO()
    # Text stays text, so that the browser finds fonts for any script. The salt and the missing
    # date make the same chart the same bytes.
    style = {"svg.fonttype": "none", "svg.hashsalt": "daskmeans", "text.usetex": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = matplotlib.figure.Figure(figsize=(8.5, section.height), layout="constrained")
        section.draw(figure.subplots())
        figure.savefig(picture, format="svg", dpi=160, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
