"""Run the command line on a real table: 178 Italian wines, which scikit-learn ships.

The wines come from three cultivars. The fit is not told which, and the last table shows how well
its clusters agree with them.
"""

import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_wine

FOLDER = Path("build/demo")


def daskmeans(arguments: str) -> None:
    print(f"\n$ daskmeans {arguments}", flush=True)
    command = [sys.executable, "-m", "daskmeans", *shlex.split(arguments)]
    subprocess.run(command, cwd=FOLDER, check=True)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    wines = load_wine(as_frame=True).frame.rename(columns={"target": "cultivar"})
    wines.insert(0, "wine_id", [f"W{number:03}" for number in wines.index])
    new = wines.index % 4 == 0
    wines[~new].to_csv(FOLDER / "wines.csv", index=False)
    wines[new].to_csv(FOLDER / "new-wines.csv", index=False)

    report = " --report report.html" if find_spec("matplotlib") else ""
    daskmeans(
        "fit wines.csv -k 3 --standardize --keep wine_id,cultivar "
        f"--model model.npz --labels labels.parquet{report} --overwrite"
    )
    daskmeans("inspect model.npz")
    daskmeans(
        "predict new-wines.csv --model model.npz --keep wine_id,cultivar "
        "--labels new-labels.csv --max-drift 1.5 --overwrite"
    )

    labels = pd.read_csv(FOLDER / "new-labels.csv")
    print("\nThe new wines, by cultivar and cluster:")
    print(pd.crosstab(labels["cultivar"], labels["cluster"]))
    print(f"\nThe outputs are in {FOLDER}/")


if __name__ == "__main__":
    main()
