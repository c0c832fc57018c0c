"""Identify people from their runs, and check the calibrated probabilities and the stranger test on unseen runs.

    python benchmarks/identification.py DATA_FOLDER

The folder holds `slider_first_order.csv.gz` and `slider_second_order.csv.gz`: seven people, each with four runs marked
`train` and six marked `test` (Yamagami, Howell, Roth and Burden, 2019). Fits and calibrations see only the first four.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

import steersman as sm

SECONDS = (2, 10, 40)
BANDS = (0, 0.5, 0.7, 0.9, 1)


def judged(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The answers for test runs cut to each length, and for whole runs with each person in turn as the stranger."""
    runs = sm.read_runs(path, dt=0.1)
    training, test = runs.select(split="train"), runs.select(split="test")
    fits = sm.fit_each(sm.controller(), training)
    growth = sm.evidence_over_time(fits, test, calibration=sm.calibrate(fits, training))
    answers = []
    for seconds in SECONDS:
        last = growth.groupby(["operator", "run"], observed=True).head(10 * seconds + 1)
        last = last.groupby(["operator", "run"], observed=True).tail(1)
        truth = np.array([list(fits).index(name) for name in last["operator"]])
        for kind, chances in {
            "raw": softmax(last[list(fits)].to_numpy(), axis=1),
            "calibrated": last[[f"P({name})" for name in fits]].to_numpy(),
        }.items():
            row = {"seconds": seconds, "kind": kind, "right": chances.argmax(axis=1) == truth}
            losses = -np.log(chances[np.arange(len(truth)), truth])
            answers.append(pd.DataFrame({**row, "claimed": chances.max(axis=1), "log_loss": losses}))

    alarms = []
    for stranger in fits:
        known = {name: fit for name, fit in fits.items() if name != stranger}
        table = sm.classify(known, test, calibration=sm.calibrate(known, training))
        whose = np.where(table["operator"] == stranger, "stranger", "candidate")
        alarms.append(pd.DataFrame({"whose": whose, "refused": table["predicted"] == "none of these"}))
    return pd.concat(answers), pd.concat(alarms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    results = [judged(folder / f"slider_{plant}_order.csv.gz") for plant in ("first", "second")]
    answers, alarms = (pd.concat(tables, ignore_index=True) for tables in zip(*results, strict=True))

    print("Means over test runs, by the seconds seen")
    print(answers.groupby(["seconds", "kind"]).mean().round(3), end="\n\n")
    print("Calibrated answers at all three lengths, by the probability claimed")
    calibrated = answers[answers["kind"] == "calibrated"]
    bands = calibrated.groupby(pd.cut(calibrated["claimed"], BANDS), observed=True)
    print(bands.agg(answers=("right", "size"), mean=("claimed", "mean"), right=("right", "mean")).round(3), end="\n\n")
    print('Whole runs called "none of these"')
    print(alarms.groupby("whose")["refused"].agg(["sum", "size", "mean"]).round(3))


if __name__ == "__main__":
    main()
