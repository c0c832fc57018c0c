"""Simulation-based calibration of the hierarchy: python benchmarks/population_calibration.py [--studies N]

Each study draws a population, its effects and spreads, four operators and two runs of each from a fixed prior. The true
values' ranks among the posterior draws must be uniform. Other studies have no true effect, and count the false ones.
"""

import argparse
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy import stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.levels import Levels
from steersman.inference.parameters.named import Parameters
from steersman.inference.results.population_draws import Draws
from steersman.inference.sampling.gathering import draws_of
from steersman.inference.simulation.predictive import Predictor

PRIOR = sm.VirtualCounts(
    transitions={0: {"stay": 8}, 1: {"stay": 8}},
    gain_sd=1.0,
    noise_scale=0.5,
    noise_spread=0.5,
    slope_sd=0.7,
    context_scale=1.0,
)
MODEL = sm.Model(2, [sm.Normal("control", ["1", "error"])], ["1", "error"], PRIOR)
EFFECTS = {"side": ["gains"], "age": ["noise"]}  # within people, and between them
OPERATORS, RUNS, SAMPLES = 4, 2, 40
DRAWS, THINNING, BINS = 392, 8, 5  # 49 draws, so 50 possible ranks
OPTIONS = {"chains": 1, "draws": DRAWS, "tune": 100, "target_accept": 0.85, "cores": 1, "progress": False}


def study(rng: np.random.Generator, effects: dict) -> tuple[Parameters, Draws, sm.Runs]:
    """True values, and runs drawn from them."""
    inputs = pd.DataFrame(rng.normal(size=(OPERATORS * RUNS * SAMPLES, 2)), columns=["error", "control"])
    operator, run = np.divmod(inputs.index // SAMPLES, RUNS)
    inputs = inputs.assign(operator=operator, run=run, age=operator, side=np.where(run, "left", "right"))
    hierarchy = Hierarchy(training_problem(MODEL, sm.read_runs(inputs)), Levels.of("partial", effects=effects))
    state = hierarchy.draw(rng)
    points = state.positions[-1][:, 0] @ hierarchy.variation.basis.T
    control = [
        Predictor.of(each.layout, each.design).draw(point, each.design.restart, rng)
        for point, each in zip(points, hierarchy.problems, strict=True)
    ]
    truth = draws_of(hierarchy, state.apply(lambda array: array[None]))
    return hierarchy.parameters, truth, sm.read_runs(inputs.assign(control=np.ravel(control)))


def quantities(parameters: Parameters, draws: Draws) -> pd.DataFrame:
    """A row a draw, in the user's units, with the population's quieter mode first."""

    def values(points: np.ndarray) -> np.ndarray:
        """As (point, mode, value). They are linear in the point."""
        arrays = parameters.arrays(points)
        staying = np.diagonal(arrays["transition_weights"], axis1=1, axis2=2).swapaxes(1, 2)
        return np.concatenate([np.log(arrays["noise"])[..., None], arrays["gains"], staying], axis=2)

    origin = values(0 * draws.top[:1, 0])
    found = {"population": values(draws.top[:, 0]), "operator": values(draws.people[:, 0, 0])}
    found |= {"effect of side": (values(draws.top[:, 1]) - origin)[..., 1:3]}
    found |= {"effect of age": (values(draws.top[:, 2]) - origin)[..., :1]}
    for name, spread in {"spread of operators": draws.between[0], "spread of runs": draws.runs}.items():
        found[name] = np.tensordot(spread.spreads**2, (values(spread.directions.T) - origin) ** 2, 1)
    flipped = found["population"][:, :1, :1] > found["population"][:, 1:, :1]
    tables = {name: np.where(flipped, each[:, ::-1], each).reshape(len(each), -1) for name, each in found.items()}
    return pd.concat({name: pd.DataFrame(each) for name, each in tables.items()}, axis=1)


def ranks_of(seed: int) -> pd.Series:
    parameters, truth, runs = study(np.random.default_rng([2, seed]), EFFECTS)
    population = sm.sample(MODEL, runs, pooling="partial", effects=EFFECTS, seed=seed, **OPTIONS)
    draws = quantities(population.parameters, population.sampled)[::THINNING]
    return (draws < quantities(parameters, truth).iloc[0]).sum()


def false_effects(seed: int) -> pd.Series:
    """For each effect, the share of its 90% intervals that leave out zero."""
    runs = study(np.random.default_rng([3, seed]), {})[2]
    population = sm.sample(MODEL, runs, pooling="partial", effects=EFFECTS, seed=seed, **OPTIONS)
    effects = quantities(population.parameters, population.sampled).filter(like="effect")
    return ((effects.quantile(0.05) > 0) | (effects.quantile(0.95) < 0)).groupby(level=0).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    studies = parser.parse_args().studies
    warnings.simplefilter("ignore", UserWarning)  # Every study counts, whatever its diagnostics say.
    with ThreadPoolExecutor(2) as pool:
        ranks, false = (pd.DataFrame(pool.map(check, range(studies))) for check in (ranks_of, false_effects))
    possible = DRAWS // THINNING + 1
    p = ranks.apply(lambda column: stats.chisquare(np.bincount(column * BINS // possible, minlength=BINS)).pvalue)
    inside = ((ranks >= 2) & (ranks < possible - 2)).mean()
    table = pd.DataFrame({"p": p, "inside": inside}).groupby(level=0, sort=False)
    print(table.agg(quantities=("p", "size"), smallest_p=("p", "min"), in_the_central_92=("inside", "mean")).round(3))
    print(f"{studies} studies. With no true effect, the share found:\n{false.mean().round(3).to_string()}")


if __name__ == "__main__":
    main()
