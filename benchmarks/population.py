"""Partial pooling on recordings and on simulated pilots: python benchmarks/population.py FOLDER [--only PART ...]

FOLDER holds `slider_first_order.csv.gz` and `slider_second_order.csv.gz`. The part `growth` times simulated studies of
more and more people. It needs no data but a quiet machine, and runs only if named.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import steersman as sm
from steersman.inference.results.population import Population
from steersman.models.data.runs import Runs
from steersman.models.model import Model

DT = 0.1
SHORT = 15.0  # seconds
MODELS: dict[str, Callable[[], Model]] = {"paper_controller": sm.paper_controller, "controller": sm.controller}


def sampled(title: str, model: Model, runs: Runs, **options: Any) -> Population:
    """Sample a population, and print how that went."""
    wall, processor = time.perf_counter(), time.process_time()
    population = sm.sample(model, runs, pooling="partial", **options)
    checks, steps = population.diagnostics, population.statistics["n_steps"]
    print(
        f"{title}: {len(runs.operators)} people, {population.fit.samples:,} samples, {population.layout.free} "
        f"parameters each, {steps.shape[0]} × {steps.shape[1]} draws. R-hat {checks.r_hat:.3f} "
        f"({(checks.table['r_hat'] > 1.01).sum()} of {len(checks.table):,} above 1.01), "
        f"bulk ESS {checks.ess_bulk:.0f}, {checks.divergences} divergences, {steps.mean():.0f} gradients a draw. "
        f"{time.perf_counter() - wall:.1f} s, {time.process_time() - processor:.1f} s of CPU",
        flush=True,
    )
    return population


def sliders(args: argparse.Namespace) -> Iterator[tuple[str, Runs]]:
    """Each plant's name and runs."""
    for plant in args.plants:
        yield f"slider, {plant} order", sm.read_runs(args.folder / f"slider_{plant}_order.csv.gz", dt=DT)


def one_short_run(runs: Runs) -> Runs:
    """The start of each person's first training run."""
    frame = runs.select(split="train").frame
    first = frame.groupby("operator", observed=True)[["run", "time"]].transform("first")
    keep = (frame["run"] == first["run"]) & (frame["time"] < first["time"] + SHORT - DT / 2)
    return runs.select(split="train").rows(keep.to_numpy())


def held_out(title: str, model: Model, runs: Runs) -> None:
    """Print the log density a test sample of each way to use one short run a person."""
    train, test, options = one_short_run(runs), runs.select(split="test"), {"chains": 2, "draws": 150}
    own, tests = train.split(), test.split()
    quick: dict[str, Any] = {**options, "target_accept": 0.8}
    ways = {
        "separate fits": {name: sm.fit(model, each) for name, each in own.items()},
        "separate posteriors": {name: sm.sample(model, each, **quick) for name, each in own.items()},
        "one posterior for all": dict.fromkeys(own, sm.sample(model, train, **quick)),
        "partial pooling": sm.sample(model, train, pooling="partial", **quick).operators,
    }
    scores = {}
    for way, estimates in ways.items():
        tables = [sm.score(estimates[name], tests[name]) for name in own]
        scores[way] = np.array([table["log_likelihood"].sum() / table["samples"].sum() for table in tables])
    print(title)
    for way, each in scores.items():
        wins = f"partial pooling is better for {(scores['partial pooling'] > each).sum()} of {len(each)}"
        print(f"  {way:22}{each.mean():8.3f}  {wins if way != 'partial pooling' else ''}", flush=True)


def short(args: argparse.Namespace) -> None:
    """Held-out prediction from one short run a person."""
    held_out(
        "simulated pilots, paper_controller", sm.paper_controller(), sm.read_runs(sm.simulated_study(8).frame, dt=DT)
    )
    for title, runs in sliders(args):
        for name in args.models:
            held_out(f"{title}, {name}", MODELS[name](), runs)


def growth(args: argparse.Namespace) -> None:
    """Time against people, with two training runs of 30 s each. The first, tiny study loads the kernels."""
    for people in (2, 4, 8, 16, 32):
        runs = sm.read_runs(sm.simulated_study(people, seconds=30).frame, dt=DT).select(split="train")
        sampled("simulated pilots", sm.paper_controller(), runs, **{"draws": 250, "target_accept": 0.8, **args.options})


def main() -> None:
    """Run the parts asked for."""
    parts = {part.__name__: part for part in (short, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=parts, default=["short"])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--plants", nargs="+", choices=["first", "second"], default=["first", "second"])
    parser.add_argument("--draws", type=int)
    parser.add_argument("--target-accept", type=float, help="run the chains once, at this rate")
    args = parser.parse_args()
    if args.folder is None and args.only != ["growth"]:
        parser.error("short needs the folder of recordings")
    args.options = {name: value for name in ("draws", "target_accept") if (value := getattr(args, name))}
    warnings.filterwarnings("ignore", category=UserWarning)  # The same diagnostics are printed.
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
