"""Simulation-based calibration of the hierarchy: python benchmarks/population_calibration.py [--studies N]

Each study draws a population, its effects and spreads, four operators and two runs of each from a fixed prior. The true
values' ranks among the posterior draws must be uniform. Other studies have no true effect, and count the false ones.
"""

import argparse
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.levels import Levels
from steersman.inference.parameters.named import Parameters
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.population_draws import Draws
from steersman.inference.sampling.gathering import draws_of

PRIOR = sm.VirtualCounts(
    transitions={0: {"stay": 8}, 1: {"stay": 8}},
    gain_sd=1.0,
    noise_scale=0.5,
    noise_spread=0.5,
    slope_sd=0.7,
    context_scale=1.0,
)
MODEL = sm.Model(2, [sm.Normal("control", ["1", "error"])], ["1", "error"], PRIOR, known="seen")
EFFECTS = {"side": ["gains"], "age": ["noise"]}  # within people, and between them
OPERATORS, RUNS, SAMPLES = 4, 2, 40
DRAWS, THINNING, BINS = 392, 8, 5  # 49 draws, so 50 possible ranks
OPTIONS = {"chains": 1, "draws": DRAWS, "tune": 100, "target_accept": 0.85, "cores": 1, "progress": False}


def study(rng: np.random.Generator, effects: dict, known: float) -> tuple[Parameters, Draws, sm.Runs]:
    """True values, and runs drawn from them, in which this share of the modes is seen."""
    inputs = pd.DataFrame(rng.normal(size=(OPERATORS * RUNS * SAMPLES, 2)), columns=["error", "control"])
    operator, run = np.divmod(inputs.index // SAMPLES, RUNS)
    inputs = inputs.assign(operator=operator, run=run, age=operator, side=np.where(run, "left", "right"))
    like, levels = sm.read_runs(inputs), Levels.of("partial", effects=effects)
    hierarchy = Hierarchy(training_problem(replace(MODEL, known=None), like), levels)
    state = hierarchy.draw(rng)
    drawn = pd.concat(
        sm.simulate(Estimate(each.layout, own @ hierarchy.variation.basis.T), like=like.rows(each.rows), seed=rng).frame
        for own, each in zip(state.positions[-1], hierarchy.problems, strict=True)
    ).reset_index()
    recorded = inputs.assign(control=drawn["control"], seen=drawn["mode"].where(rng.random(len(drawn)) < known))
    return hierarchy.parameters, draws_of(hierarchy, state.apply(lambda array: array[None])), sm.read_runs(recorded)


def sampled(runs: sm.Runs, seed: int) -> pd.DataFrame:
    model = MODEL if runs.frame["seen"].notna().any() else replace(MODEL, known=None)
    population = sm.sample(model, runs, pooling="partial", effects=EFFECTS, seed=seed, **OPTIONS)
    return quantities(population.parameters, population.sampled)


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


def ranks_of(known: float, seed: int) -> pd.Series:
    parameters, truth, runs = study(np.random.default_rng([2, seed]), EFFECTS, known)
    return (sampled(runs, seed)[::THINNING] < quantities(parameters, truth).iloc[0]).sum()


def false_effects(known: float, seed: int) -> pd.Series:
    """For each effect, the share of its 90% intervals that leave out zero."""
    effects = sampled(study(np.random.default_rng([3, seed]), {}, known)[2], seed).filter(like="effect")
    return ((effects.quantile(0.05) > 0) | (effects.quantile(0.95) < 0)).groupby(level=0).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--known", type=float, default=0.0, help="the share of samples whose mode is given")
    studies, known = (args := parser.parse_args()).studies, args.known
    warnings.simplefilter("ignore", UserWarning)  # Every study counts, whatever its diagnostics say.
    with ThreadPoolExecutor(2) as pool:
        ranks, false = (
            pd.DataFrame(pool.map(partial(check, known), range(studies))) for check in (ranks_of, false_effects)
        )
    possible = DRAWS // THINNING + 1
    p = ranks.apply(lambda column: stats.chisquare(np.bincount(column * BINS // possible, minlength=BINS)).pvalue)
    inside = ((ranks >= 2) & (ranks < possible - 2)).mean()
    table = pd.DataFrame({"p": p, "inside": inside}).groupby(level=0, sort=False)
    print(table.agg(quantities=("p", "size"), smallest_p=("p", "min"), in_the_central_92=("inside", "mean")).round(3))
    print(f"{studies} studies. With no true effect, the share found:\n{false.mean().round(3).to_string()}")


if __name__ == "__main__":
    main()
