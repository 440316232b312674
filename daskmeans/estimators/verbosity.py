"""`verbose=`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from daskmeans.errors import check_integer
from daskmeans.fitting.watcher import UNWATCHED, Watcher
from daskmeans.report.progress import Bar


def watching(verbose: Any) -> AbstractContextManager[Watcher]:
    if not isinstance(verbose, bool):  # scikit-learn's users write 1
        check_integer("verbose", verbose, 0)
    return Bar(keeps_stages=True) if verbose else nullcontext(UNWATCHED)
