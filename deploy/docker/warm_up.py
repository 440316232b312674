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
    # A fit takes one path for few rows and another for many, and likewise for features.
    # Clusters that are far apart take a further one.
    values = np.random.default_rng(0).normal(size=(300_000, 32))
    values[:, :3] += 100 * np.sign(values[::-1, :3])
    rows = pd.DataFrame(values).add_prefix("x")
    tables = [
        rows.iloc[:, :width].astype(dtype) for width in (4, 32) for dtype in ("float32", "float64")
    ]
    with TemporaryDirectory() as folder:
        for table in [*tables, rows.iloc[:1000, :4]]:
            table.to_parquet(f"{folder}/rows.parquet")
            for command in COMMANDS:
                subprocess.run([*command.split(), "--overwrite", "--quiet"], cwd=folder, check=True)
