"""Fill the kernel cache by running the usual jobs on made-up rows."""

import subprocess
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

COMMANDS = [
    "daskmeans fit rows.parquet --model model.npz --labels labels.parquet",
    "daskmeans fit rows.parquet --standardize --model model.npz --labels labels.parquet",
    "daskmeans predict rows.parquet --model model.npz --labels labels.parquet",
    "daskmeans fit rows.parquet --warm-start model.npz --labels labels.parquet",
]

if __name__ == "__main__":
    # A fit takes one path for few rows, and another for many.
    # Clusters that are far apart take a further one.
    noise, sides = np.random.default_rng(0).normal(size=(2, 300_000, 4))
    rows = pd.DataFrame(noise + np.sign(sides) * [100, 100, 100, 0], columns=list("abcd"))
    with TemporaryDirectory() as folder:
        for dtype, n_rows in [("float32", len(rows)), ("float64", len(rows)), ("float64", 1000)]:
            rows.head(n_rows).astype(dtype).to_parquet(f"{folder}/rows.parquet")
            for command in COMMANDS:
                subprocess.run([*command.split(), "--overwrite", "--quiet"], cwd=folder, check=True)
