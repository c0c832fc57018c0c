"""Simulation-based calibration of partial pooling: python benchmarks/population_calibration.py [--studies N]

Each study draws a population, its spreads and four operators from a fixed prior, then 50 samples from each operator.
The true values' ranks among the posterior draws must be uniform.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from steersman.inference.parameters.named import Parameters
from steersman.inference.population.variation import Variation
from steersman.inference.results import population_draws as variables
from steersman.inference.results.members import Members
from steersman.inference.simulation.predictive import Predictor
from steersman.models.data.runs import Runs

PRIOR = sm.VirtualCounts(
    transitions={0: {"stay": 8}, 1: {"stay": 8}},
    gain_sd=1.0,
    noise_scale=0.5,
    noise_spread=0.5,
    slope_sd=0.7,
    context_scale=1.0,
)
MODEL = sm.Model(2, [sm.Normal("control", ["1", "error"])], ["1", "error"], PRIOR)
OPERATORS, SAMPLES = 4, 50
CHAINS, DRAWS, THINNING, BINS = 1, 392, 8, 5  # 49 draws, so 50 possible ranks


def study(rng: np.random.Generator) -> tuple[xr.Dataset, Runs]:
    """True values in the user's units, and runs drawn from them."""
    inputs = pd.DataFrame(rng.normal(size=(OPERATORS * SAMPLES, 2)), columns=["error", "control"])
    inputs["operator"] = np.repeat(range(OPERATORS), SAMPLES)
    problem = training_problem(MODEL, sm.read_runs(inputs))
    layout, variation = problem.layout, Variation(problem.layout)
    centre, spreads, points = variation.draw(problem.prior, OPERATORS, rng)
    own = np.arange(len(inputs)).reshape(OPERATORS, SAMPLES)
    designs = [problem.design.take(rows) for rows in own]
    control = [
        Predictor.of(layout, each).draw(point, each.restart, rng) for point, each in zip(points, designs, strict=True)
    ]
    draws = variables.Draws(variation.basis, spreads[None], centre[None, None], points[None])
    members = Members(tuple((operator, None) for operator in range(OPERATORS)))
    truth = variables.dataset(Parameters(layout), members, draws, 1)
    return truth, sm.read_runs(inputs.assign(control=np.ravel(control)))


def quantities(params: xr.Dataset) -> pd.DataFrame:
    """A row a draw: the population, its spreads and the first operator, with the population's quieter mode first."""
    params = params.isel(operator=0).drop_vars(["mode", "from_mode", "to_mode"])
    flipped = params.isel({dim: [1, 0] for dim in ("mode", "from_mode", "to_mode")})
    params = params.where(params["population_noise"].diff("mode").isel(mode=0) > 0, flipped)
    names = [
        kind + name for kind in ("population_", "spread_", "") for name in ("gains", "noise", "transition_weights")
    ]
    labels, values = variables.flattened(params[names].isel(to_mode=0))
    return pd.DataFrame(values.reshape(-1, len(labels)), columns=labels)


def main() -> None:
    """Print a test of uniformity for each quantity."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    studies = parser.parse_args().studies
    warnings.simplefilter("ignore", UserWarning)  # Every study counts, whatever its diagnostics say.
    rows, divergences = [], 0
    for seed in range(studies):
        truth, runs = study(np.random.default_rng([2, seed]))
        options = {"chains": CHAINS, "draws": DRAWS, "tune": 100, "target_accept": 0.85, "cores": 1}
        population = sm.sample(MODEL, runs, pooling="partial", seed=seed, **options)
        draws = quantities(population.params.isel(draw=slice(None, None, THINNING)))
        rows.append((draws < quantities(truth).iloc[0]).sum())
        divergences += population.diagnostics.divergences
    ranks, possible = pd.DataFrame(rows), CHAINS * DRAWS // THINNING + 1
    counts = ranks.apply(lambda column: np.bincount(column * BINS // possible, minlength=BINS)).T
    p_values = pd.Series(stats.chisquare(counts, axis=1).pvalue, counts.index)
    print(counts.assign(p=p_values.round(3)).to_string())
    inside = ((ranks >= 2) & (ranks < possible - 2)).to_numpy().mean()
    print(
        f"{studies} studies, {len(p_values)} quantities, smallest p {p_values.min():.3f}; {inside:.1%} of true values "
        f"in the central {1 - 4 / possible:.0%}; {divergences} of {studies * CHAINS * DRAWS:,} draws diverged"
    )


if __name__ == "__main__":
    main()
