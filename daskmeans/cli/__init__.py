"""The command line: flags in, exit code out.

Nothing here imports NumPy or Dask until a command runs, so that `--help` is quick.
"""

from daskmeans.cli.commands import main

__all__ = ["main"]
