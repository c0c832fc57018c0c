"""Check that posterior intervals mean what they say: python benchmarks/calibration.py [ranks|coverage] [--studies N]

`ranks` is simulation-based calibration: parameters are drawn from a fixed prior, written out here from its formulas,
and their ranks among the posterior draws must be uniform. `coverage` flies simulated pilots in closed loop, fits them
with default priors, and counts how often 90% intervals hold the true gains.
"""

import argparse
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import steersman as sm

PRIOR = sm.VirtualCounts(
    transitions={0: {"stay": 8}, 1: {"stay": 8}},
    gain_sd=0.4,
    noise_scale=0.2,
    noise_spread=0.6,
    slope_sd=0.7,
    context_scale=1.0,
)
STAY = np.array([[8.0, 1.0], [1.0, 8.0]])
RANKED_DRAWS, BINS = 99, 10


def controller_study(family: type, rng: np.random.Generator) -> tuple[xr.Dataset, sm.Model, sm.Runs]:
    """Two modes, with the control fed back through its own lag; three runs of 100 samples."""
    emission = family("control", ["lag(error, 1)", "lag(error, 2)", "lag(control, 1)"])
    model = sm.Model(2, [emission], ["1", "lag(error, 1)"], PRIOR)
    weights = np.stack([np.log([rng.dirichlet(row) for row in STAY]), rng.normal(0, 0.7, (2, 2))], axis=-1)
    params = {"gains": rng.normal(0, 0.4, (2, 3)), "noise": rng.lognormal(np.log(0.2), 0.6, 2)}
    if family is sm.StudentT:
        params["dof"] = 2 + rng.lognormal(np.log(8), 1.25, 2)
    truth = sm.specify(model, transition_weights=weights, initial=rng.dirichlet([1, 1]), **params)
    inputs = pd.DataFrame({"run": np.repeat([1, 2, 3], 100), "error": rng.normal(size=300)})
    like = sm.read_runs(inputs.assign(control=rng.normal(size=300)))
    return truth.params, model, sm.read_runs(sm.simulate(truth, like=like, seed=rng).frame)


def trust_study(rng: np.random.Generator) -> tuple[xr.Dataset, sm.Model, sm.Runs]:
    """Forty people with ten trials each. Trust moves with the robot's success, and shows in interventions."""
    counts = np.array([[8.0, 1.0], [2.0, 5.0]])
    prior = replace(PRIOR, observations={mode: dict(enumerate(row)) for mode, row in enumerate(counts.tolist())})
    emission = sm.Categorical("intervened", categories=[0, 1])
    model = sm.Model(2, [emission], ["1", "lag(success, 1)"], prior, categories={"success": [0, 1]})
    truth = sm.specify(
        model,
        observation=[rng.dirichlet(row) for row in counts],
        transition=[[rng.dirichlet(row) for row in STAY] for _ in range(2)],
        initial=rng.dirichlet([1, 1]),
    )
    trials = pd.DataFrame({"operator": np.repeat(range(40), 10), "success": rng.integers(2, size=400), "intervened": 0})
    return truth.params, model, sm.read_runs(sm.simulate(truth, like=sm.read_runs(trials), seed=rng).frame)


def quantities(params: xr.Dataset, draws: int) -> pd.DataFrame:
    """Every free quantity, a row a draw. Where modes can change places, the quieter one comes first."""
    arrays = {name: array.to_numpy().reshape(draws, -1) for name, array in params.items()}
    if "noise" in params:
        flipped = params.isel({dim: [1, 0] for dim in ("mode", "from_mode", "to_mode")})
        swap = np.diff(arrays["noise"]) < 0
        arrays = {name: np.where(swap, flipped[name].to_numpy().reshape(draws, -1), a) for name, a in arrays.items()}
    kept = {
        name: array[:, ::2] if name in ("initial", "transition", "observation") else array
        for name, array in arrays.items()
    }
    weights = kept.pop("transition_weights")
    if "noise" in params:
        kept["slope"] = weights[:, 1::4]
    return pd.concat({name: pd.DataFrame(array) for name, array in kept.items()}, axis=1)


def ranks_of(study: Callable, seed: int) -> pd.Series:
    truth, model, runs = study(np.random.default_rng([1, seed]))
    posterior = sm.sample(model, runs, seed=seed, chains=3, draws=330, cores=1, runs_vary=False)
    draws = quantities(posterior.params.isel(draw=slice(None, None, 10)), RANKED_DRAWS)
    return (draws < quantities(truth, 1).iloc[0]).sum()


def check_ranks(studies: int, parallel: Callable) -> None:
    for name, study in {
        "Normal": partial(controller_study, sm.Normal),
        "Student-t": partial(controller_study, sm.StudentT),
        "trust": trust_study,
    }.items():
        ranks = pd.DataFrame(parallel(partial(ranks_of, study), range(studies)))
        p_values = ranks.apply(lambda column: stats.chisquare(np.bincount(column // BINS, minlength=BINS)).pvalue)
        inside = ((ranks >= 5) & (ranks < 95)).to_numpy().mean()
        print(
            f"{name}: {studies} data sets, {len(p_values)} quantities, smallest p {p_values.min():.3f} "
            f"(times their number: {min(1, p_values.min() * len(p_values)):.2f}); {inside:.1%} in the central 90%",
            flush=True,
        )


STEP = 0.002
# The stick, and the quiet mode's noise before rounding where it is not the pilot's own.
STICKS: dict[str, tuple[dict, float | None]] = {
    "continuous": ({}, None),
    "8 bits": ({"resolution": STEP, "limits": (-0.256, 0.254)}, None),
    "8 bits, quiet noise a quarter step": ({"resolution": STEP, "limits": (-0.256, 0.254)}, STEP / 4),
    "8 bits, hitting its stops": ({"resolution": STEP / 20, "limits": (-0.0128, 0.0127)}, None),
}


def covered(stick: dict, quiet: float | None, seed: int) -> np.ndarray:
    """For each mode, the share of true gains inside their intervals; then the share of samples at a stop."""
    (pilot,) = sm.simulated_pilots(1, seed=1000 + seed).values()
    model = sm.paper_controller()
    params = {name: pilot.params[name].to_numpy().copy() for name in ("gains", "noise", "transition_weights")}
    if quiet:
        params["noise"][0] = np.hypot(quiet, STEP / np.sqrt(12))
    flier = replace(model, emissions=[replace(model.emissions[0], **stick)])
    frame = sm.simulate(sm.specify(flier, dt=0.1, **params), sm.FlyingBrick(), replicates=2, seed=seed).frame
    posterior = sm.sample(model, sm.read_runs(frame), seed=seed, chains=1, draws=600, cores=1, runs_vary=False)
    low, high = posterior.params["gains"].quantile([0.05, 0.95], ("chain", "draw")).to_numpy()
    truth = params["gains"][np.argsort(params["noise"])]
    stopped = np.isclose(frame["control"].to_numpy()[:, None], stick.get("limits", [np.inf])).any(axis=1).mean()
    return np.r_[((low <= truth) & (truth <= high)).mean(axis=1), stopped]


def check_coverage(studies: int, parallel: Callable) -> None:
    for name, (stick, quiet) in STICKS.items():
        shares = np.array(list(parallel(partial(covered, stick, quiet), range(studies))))
        errors = shares.std(axis=0) / np.sqrt(studies)
        modes = ", ".join(
            f"{mean:.1%} ± {error:.1%}" for mean, error in zip(shares.mean(axis=0)[:3], errors, strict=False)
        )
        print(
            f"{name}: {studies} pilots; by mode, quietest first: {modes}; at a stop {shares[:, 3].mean():.1%}",
            flush=True,
        )


def main() -> None:
    checks = {"ranks": check_ranks, "coverage": check_coverage}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", nargs="?", choices=checks)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # Chains this short are warned of; every data set counts all the same.
    with ThreadPoolExecutor(args.cores) as pool:
        for name in [args.check] if args.check else checks:
            checks[name](args.studies, pool.map)


if __name__ == "__main__":
    main()
