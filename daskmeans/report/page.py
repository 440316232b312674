"""One self-contained HTML page of titled sections: no scripts, and nothing to fetch."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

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


def require_matplotlib() -> None:
    """For jobs to call first, so that a missing extra does not cost a whole fit."""
    import_extra("matplotlib", "plot")


def render(title: str, sections: Sequence[Section]) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("daskmeans.report", "."), autoescape=True, trim_blocks=True
    )
    return templates.get_template("page.html").render(
        title=title, sections=sections, chart=_chart, version=__version__
    )


def _chart(section: Section) -> str:
    """The section's chart as the address of an image, inside which no markup can run."""
    import matplotlib
    from matplotlib.figure import Figure

    assert section.draw is not None
    picture = io.BytesIO()
    # Text stays text, so that the browser finds fonts for any script. The salt and the missing
    # date make the same chart the same bytes.
    style = {"svg.fonttype": "none", "svg.hashsalt": "daskmeans", "text.usetex": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(8.5, section.height), layout="constrained")
        section.draw(figure.subplots())
        figure.savefig(picture, format="svg", dpi=160, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
