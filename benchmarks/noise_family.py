"""Student-t against Normal noise, one step ahead and in closed loop: python benchmarks/noise_family.py FOLDER

FOLDER holds slider_first_order.csv.gz and slider_second_order.csv.gz, tidy tables with a `split` column, made from the
recordings of Yamagami, Howell, Roth and Burden (2019), github.com/EmDash00/HILSuperposition-2017.
"""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
from scipy.stats import kurtosis

import steersman as sm

PLANTS = {"first": sm.LinearPlant([1], [1, 0]), "second": sm.LinearPlant([1], [1, 1, 0])}
MODELS = {"paper": sm.paper_controller, "default": sm.controller}


def with_family(model: sm.Model, family: type) -> sm.Model:
    """The same terms and contexts with another noise."""
    options = [{key: value for key, value in asdict(each).items() if key != "dof"} for each in model.emissions]
    return replace(model, emissions=[family(**each) for each in options])


def tails(runs: sm.Runs) -> float:
    """The median over runs of the excess kurtosis of the stick's movements."""
    return runs.frame.groupby("run", observed=True)["control"].agg(lambda each: kurtosis(each.diff()[1:])).median()


def measure(model: sm.Model, runs: sm.Runs, plant: sm.LinearPlant, replicates: int) -> dict[str, float]:
    """Fit each person's training runs, and summarise over people how the fits score and fly their test runs."""
    people, tests = [], runs.select(split="test").split()
    for name, fit in sm.fit_each(model, runs.select(split="train")).items():
        check, score = sm.check_closed_loop(fit, plant, tests[name], replicates=replicates), sm.score(fit, tests[name])
        ratios = check.table["simulated"] / check.table["person"]
        people.append(
            {
                "log_density": score["log_likelihood"].sum() / score["samples"].sum(),
                "error": ratios["rms_error"],
                "reversals": ratios["reversal_rate"],
                "diverged": check.diverged,
                "kurtosis": tails(check.simulated),
                "real_kurtosis": tails(tests[name]),
            }
        )
    table = pd.DataFrame(people)
    means = table[["log_density", "diverged"]].mean().to_dict()
    return {**table.median().to_dict(), **means, "worst_error": table["error"].max()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=list(MODELS), default="paper")
    parser.add_argument("--replicates", type=int, default=20)
    args, rows = parser.parse_args(), {}
    for order, plant in PLANTS.items():
        runs = sm.read_runs(args.folder / f"slider_{order}_order.csv.gz", dt=0.1)
        for family in (sm.Normal, sm.StudentT):
            model = with_family(MODELS[args.model](), family)
            rows[order, family.__name__] = measure(model, runs, plant, args.replicates)
    print("Errors and reversals are simulated over real. log_density and diverged are means, the rest medians.")
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
