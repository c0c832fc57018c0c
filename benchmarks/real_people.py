"""Do the intervals hold on real people? python benchmarks/real_people.py FOLDER [--only PART ...] [--seeds N]

FOLDER holds `slider_{first,second}_order.csv.gz`, `two_axis_reaching.csv.gz` and `advice_cards.csv.gz`, whose sources
docs/population.md gives. Everything runs with default settings, and the recordings are read at `dt=0.1`.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from real_data import DIVERGED, PLANTS, REPLICATES, rms_errors
from scipy import stats

import steersman as sm
from steersman.inference.measures.verdict import outside

Z = stats.norm.ppf(0.95)
ROWS = {"gains": r"^gains\[", "noises": r"^noise\["}


def sliders(args: argparse.Namespace) -> Iterator[tuple[str, sm.Runs]]:
    for plant in args.plants:
        yield plant, sm.read_runs(args.folder / f"slider_{plant}_order.csv.gz", dt=0.1)


def people(args: argparse.Namespace) -> Iterator[tuple[str, sm.Runs]]:
    for plant, runs in sliders(args):
        yield from ((f"{name}, {plant} order", own) for name, own in runs.split().items())


def agreement(args: argparse.Namespace, title: str, estimate: Callable) -> None:
    """How often the 90% interval of the difference between a person's odd and even runs holds zero.

    Modes are compared by their default numbers. An empty interval counts as a miss.
    """
    held, empty = [], 0
    for _, runs in people(args):
        order = pd.factorize(runs.frame["run"], sort=True)[0]
        first, second = (estimate(runs.rows(order % 2 == side)).summary() for side in (0, 1))
        gap = (first["estimate"] - second["estimate"]).abs() / np.hypot(first["sd"], second["sd"])
        held.append(gap <= Z)
        empty += gap.filter(regex="|".join(ROWS.values())).isna().sum()
    print(f"{title}: {shares(pd.concat(held))}; {empty} empty", flush=True)


def shares(held: pd.Series) -> str:
    kinds = {name: held.filter(regex=rows) for name, rows in ROWS.items()}
    return ", ".join(f"{name} {each.mean():.0%} of {len(each)}" for name, each in kinds.items())


def halves_by_fit(args: argparse.Namespace) -> None:
    for vary in (True, False):
        title = f"odd against even runs, fit with runs_vary={vary}"
        agreement(args, title, lambda runs, v=vary: sm.fit(sm.controller(), runs, runs_vary=v))


def halves_by_sample(args: argparse.Namespace) -> None:
    title = "odd against even runs, sample"
    agreement(args, title, lambda runs: sm.sample(sm.controller(), runs))


def early_and_late(args: argparse.Namespace) -> None:
    """How often a person's first and last runs differ, by an effect of `run`."""
    tables = [sm.sample(sm.controller(), runs, effects=["run"]).effect("run") for _, runs in people(args)]
    held = pd.concat((table["lower"] <= 0) & (table["upper"] >= 0) for table in tables)
    print(f"early against late, by an effect of run: {shares(held)}", flush=True)


def steady(args: argparse.Namespace) -> None:
    """What allowing for variation costs simulated pilots who have none."""
    pilots = sm.simulated_pilots(4).values()
    frames = [sm.simulate(pilot, sm.FlyingBrick(), seconds=40, replicates=4).frame for pilot in pilots]
    for estimate in (sm.fit, sm.sample):
        ratios = []
        for runs in map(sm.read_runs, frames):
            wide, narrow = (estimate(sm.controller(), runs, runs_vary=vary).summary() for vary in (True, False))
            ratios += list((wide["sd"] / narrow["sd"]).filter(regex=ROWS["gains"]).dropna())
        median, high = np.quantile(ratios, [0.5, 0.9])
        print(f"steady pilots, {estimate.__name__}: gains' intervals are {median:.2f}× as wide, 90% under {high:.2f}×")


def sampled(args: argparse.Namespace, title: str, model: sm.Model, runs: sm.Runs, **options: Any) -> Any:
    """Print the diagnostics of each seed, and how far apart their means lie. Gives the first result."""
    results = []
    for seed in range(args.seeds):
        began = time.perf_counter()
        results.append(result := sm.sample(model, runs, seed=seed, **options))
        checks = result.diagnostics
        print(
            f"{title}, seed {seed}: R-hat {checks.r_hat:.3f}, ESS {min(checks.ess_bulk, checks.ess_tail):.0f}, "
            f"{checks.divergences} divergences, {len(checks.failed)} of {len(checks.table):,} intervals empty, "
            f"{time.perf_counter() - began:.0f} s",
            flush=True,
        )
    if args.seeds > 1:
        tables = pd.concat([result.summary() for result in results]).groupby(level=0)
        apart = tables["estimate"].agg(np.ptp) / tables["sd"].mean()
        print(f"{title}: the seeds' means lie within {apart.max():.2f} sd", flush=True)
    return results[0]


def posteriors(args: argparse.Namespace) -> None:
    for title, runs in people(args):
        sampled(args, title, sm.controller(), runs.select(split="train"))


def judged(title: str, estimates: Mapping, plant: str, test: sm.Runs) -> None:
    """On the held-out runs."""
    densities, ratios, measures = [], [], []
    for name, own in test.split().items():
        scores = sm.score(estimates[name], own)
        flown = sm.simulate(estimates[name], PLANTS[plant], like=own, replicates=REPLICATES)
        densities.append(scores["log_likelihood"].sum() / scores["samples"].sum())
        ratios.append(rms_errors(flown) / np.median(rms_errors(own)))
        measures.append(~outside(sm.check_closed_loop(estimates[name], PLANTS[plant], own).table))
    found, medians, inside = sm.classify(estimates, test), np.median(ratios, axis=1), pd.concat(measures)
    print(
        f"{title}, {plant} order: density {np.mean(densities):.3f}, "
        f"{(found['predicted'] == found.reset_index()['operator'].to_numpy()).sum()} of {len(found)} identified, "
        f"error ratios {medians.min():.2f}–{medians.max():.2f}, {np.mean(np.array(ratios) > DIVERGED):.1%} diverged, "
        f"{inside.sum()} of {len(inside)} measures in bounds, the reversal rate for {inside['reversal_rate'].sum()}",
        flush=True,
    )


def fits(args: argparse.Namespace) -> None:
    for plant, runs in sliders(args):
        judged("fit_each", sm.fit_each(sm.controller(), runs.select(split="train")), plant, runs.select(split="test"))


def populations(args: argparse.Namespace) -> None:
    for plant, runs in sliders(args):
        title, train = f"population, {plant} order", runs.select(split="train")
        population = sampled(args, title, sm.controller(), train, pooling="partial")
        judged("population", population.operators, plant, runs.select(split="test"))


def cards(args: argparse.Namespace) -> None:
    model = sm.trust_model("followed", outcome="ai_correct", where="agreed_before == 0")
    sampled(args, "advice on cards", model, sm.read_runs(args.folder / "advice_cards.csv.gz"), pooling="partial")


def reaching(args: argparse.Namespace) -> None:
    runs = sm.read_runs(args.folder / "two_axis_reaching.csv.gz", dt=0.1)
    sampled(args, "reaching", sm.controller(), runs, pooling="partial")


def main() -> None:
    every = fits, halves_by_fit, steady, posteriors, halves_by_sample, early_and_late, populations, cards, reaching
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # The same diagnostics are printed.
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
