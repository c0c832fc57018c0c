"""Identification, held-out density and closed-loop flight of three models on real people.

    python benchmarks/real_data.py DATA_FOLDER

The folder holds `{slider,pursuit}_{first,second}_order.csv.gz`: seven people, each with four runs marked `train` and
six marked `test` (Yamagami, Howell, Roth and Burden, 2019). Fits see only the first four.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import steersman as sm

MODELS = {
    "one law": sm.paper_controller(modes=1),
    "paper_controller": sm.paper_controller(),
    "controller": sm.controller(),
}
TASKS = ("slider", "pursuit")
PLANTS = {"first": sm.LinearPlant([1], [1, 0]), "second": sm.LinearPlant([1], [1, 1, 0])}
REPLICATES = 20
DIVERGED = 5.0  # times the person's own RMS error


def rms_errors(runs: sm.Runs) -> np.ndarray:
    """Each run's RMS error; infinite for a simulation that overflowed."""
    squares = ((runs.frame["reference"] - runs.frame["output"]) ** 2).fillna(np.inf)
    return np.sqrt(squares.groupby(runs.frame["run"], observed=True).mean().to_numpy())


def measured(model: sm.Model, runs: sm.Runs, plant: sm.LinearPlant, seed: int, cores: int | None) -> pd.DataFrame:
    """One row a person, with the figures of their fit on their test runs."""
    fits = sm.fit_each(model, runs.select(split="train"), seed=seed, cores=cores)
    rows = {}
    for person, test in runs.select(split="test").split().items():
        scores = sm.score(fits[person], test)
        flown = sm.simulate(fits[person], plant, like=test, replicates=REPLICATES, seed=seed)
        ratios = rms_errors(flown) / np.median(rms_errors(test))
        rows[person] = {
            "runs": len(test),
            "identified": (sm.classify(fits, test, cores=cores)["predicted"] == person).sum(),
            "density": scores["log_likelihood"].sum() / scores["samples"].sum(),
            "ratio": np.median(ratios),
            "diverged": np.mean(ratios > DIVERGED),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def table_row(people: pd.DataFrame) -> list[str]:
    """The cells for one model on one file."""
    return [
        f"{people['identified'].sum()} of {people['runs'].sum()}",
        f"{people['density'].mean():.3f}",
        " ".join(f"{ratio:.2f}" for ratio in people["ratio"]),
        f"{people['diverged'].mean():.1%}, {people['diverged'].max():.1%}",
    ]


def main() -> None:
    """Print the table as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cores", type=int)
    args = parser.parse_args()
    print("| task, plant order | model | identified | density | error ratio by person | diverged: all, worst person |")
    print("|---" * 6 + "|")
    for task in TASKS:
        for order, plant in PLANTS.items():
            runs = sm.read_runs(args.folder / f"{task}_{order}_order.csv.gz", dt=0.1)
            for name, model in MODELS.items():
                cells = [f"{task}, {order}", name, *table_row(measured(model, runs, plant, args.seed, args.cores))]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
