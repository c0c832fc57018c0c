"""A case for each family and each of its options: a model, its parameters, and its distribution written with SciPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import steersman as sm

TERMS = ["1", "x"]
GAINS = np.array([[-0.6, 0.5], [0.9, -0.4]])
NOISE = np.array([0.3, 0.6])
NOISE_GAINS = np.array([[0.3], [0.1]])
CHAIN = {"transition": np.array([[0.9, 0.1], [0.2, 0.8]]), "initial": np.array([0.6, 0.4])}
COARSE = {"resolution": 0.25, "limits": (-1.5, 1.5), "censored": True}


@dataclass(frozen=True)
class Case:
    """`law(frame, mode)` gives, for each `y`: the chance below it, the chance at it, and its log score."""

    emission: object
    params: dict
    law: Callable
    tolerance: float = 1e-9

    @property
    def model(self):
        return sm.Model(2, [self.emission])

    @property
    def truth(self):
        return sm.specify(self.model, **self.params, **CHAIN)

    def simulated(self, runs=2, samples=200, seed=0, people=1):
        rng, count = np.random.default_rng(seed), people * runs * samples
        labels = {"operator": np.arange(count) // (runs * samples), "run": np.arange(count) // samples % runs}
        frame = pd.DataFrame({**labels, "x": rng.normal(size=count), "z": rng.normal(size=count), "y": 1})
        made = sm.simulate(self.truth, like=sm.read_runs(frame), seed=seed).frame
        return frame.assign(y=made["y"].to_numpy())


def predictor(frame, mode):
    return GAINS[mode, 0] + GAINS[mode, 1] * frame["x"].to_numpy()


def with_noise(dof=None, grows=False, step=0.0, stops=(-np.inf, np.inf), logs=False):
    def law(frame, mode):
        y, scaled = frame["y"].to_numpy(), (lambda v: np.log(np.maximum(v, 1e-300))) if logs else (lambda v: v)
        # The noise that users read holds the rounding, and a censored mode keeps 0.15 steps before it.
        fine = step / stops[1] if logs else step
        excess = np.sqrt(NOISE[mode] ** 2 - fine**2 / 12 - (0.15 * fine) ** 2)
        scale = np.hypot(0.15 * fine, excess + grows * NOISE_GAINS[mode, 0] * frame["z"].abs().to_numpy())
        shape = stats.t(dof[mode], predictor(frame, mode), scale) if dof else stats.norm(predictor(frame, mode), scale)
        if not step:
            return shape.cdf(scaled(y)), 0 * y, shape.logpdf(scaled(y)) - (np.log(y) if logs else 0)
        below = shape.cdf(np.where(y <= stops[0], -np.inf, scaled(y - step / 2)))
        mass = shape.cdf(np.where(y >= stops[1], np.inf, scaled(y + step / 2))) - below
        return below, mass, np.log(np.maximum(mass, 1e-300) / step)

    return law


def of_chances(chances):
    def law(frame, mode):
        each, y = chances(frame, mode), frame["y"].to_numpy().astype(int)
        mass = each[np.arange(len(y)), y]
        return each.cumsum(axis=1)[np.arange(len(y)), y] - mass, mass, np.log(mass)

    return law


CHOICE_GAINS = np.array([[[0, 0], [-1.5, 0.5], [-2, -0.5]], [[0, 0], [0.5, -0.4], [2, 0.6]]])
CUTS = np.array([-1.0, 0.2, 1.0])


def choice(frame, mode):
    return special.softmax(CHOICE_GAINS[mode, :, 0] + np.outer(frame["x"], CHOICE_GAINS[mode, :, 1]), axis=1)


def rating(frame, mode):
    return np.diff(special.expit(CUTS - 3 * predictor(frame, mode)[:, None]), prepend=0, append=1)


def count(frame, mode):
    shape, y = stats.poisson(np.exp(1.5 * predictor(frame, mode))), frame["y"].to_numpy()
    return shape.cdf(y - 1), shape.pmf(y), shape.logpmf(y)


LAW = {"gains": GAINS, "noise": NOISE}
GROWING = {**LAW, "noise_gains": NOISE_GAINS}
STOPPED = {"step": 0.25, "stops": (-1.5, 1.5)}
CASES = {
    "normal": Case(sm.Normal("y", TERMS), LAW, with_noise()),
    "normal, censored": Case(sm.Normal("y", TERMS, **COARSE), LAW, with_noise(**STOPPED)),
    "normal, growing": Case(sm.Normal("y", TERMS, noise_terms=["z"]), GROWING, with_noise(grows=True)),
    "normal, growing and censored": Case(
        sm.Normal("y", TERMS, noise_terms=["abs(z)"], **COARSE), GROWING, with_noise(grows=True, **STOPPED)
    ),
    "student": Case(sm.StudentT("y", TERMS), {**LAW, "dof": [4, 7]}, with_noise((4, 7))),
    "student, censored": Case(sm.StudentT("y", TERMS, dof=4, **COARSE), LAW, with_noise((4, 4), **STOPPED), 2e-5),
    "student, growing": Case(
        sm.StudentT("y", TERMS, noise_terms=["z"]), {**GROWING, "dof": [4, 7]}, with_noise((4, 7), grows=True)
    ),
    "categorical": Case(sm.Categorical("y", TERMS, categories=[0, 1, 2]), {"gains": CHOICE_GAINS}, of_chances(choice)),
    "ordinal": Case(
        sm.Ordinal("y", TERMS, categories=[0, 1, 2, 3]), {"gains": 3 * GAINS, "cutpoints": CUTS}, of_chances(rating)
    ),
    "log-normal": Case(sm.LogNormal("y", TERMS), LAW, with_noise(logs=True)),
    "log-normal, growing": Case(
        sm.LogNormal("y", TERMS, noise_terms=["z"]), GROWING, with_noise(grows=True, logs=True)
    ),
    "log-normal, with a deadline": Case(
        sm.LogNormal("y", TERMS, resolution=0.02, limits=(0, 4), censored=True),
        LAW,
        with_noise(step=0.02, stops=(0, 4), logs=True),
    ),
    "poisson": Case(sm.Poisson("y", TERMS), {"gains": 1.5 * GAINS}, count),
}

PRECISION, END_ODDS = np.array([12.0, 6.0]), np.array([[0.05, 0.02], [0.03, 0.1]])


def slider(frame, mode):
    logit, place = 1.5 * predictor(frame, mode), (frame["y"].to_numpy() + 2) / 12
    low, inside, high = special.softmax(
        np.outer([-1, 0, 1], logit) + np.log(np.insert(END_ODDS[mode], 1, 1))[:, None], 0
    )
    shape = stats.beta(PRECISION[mode] * special.expit(logit), PRECISION[mode] * special.expit(-logit))
    mass = np.select([place == 0, place == 1], [low, high])
    score = np.log(np.where(mass > 0, mass, inside * shape.pdf(place) / 12))
    return np.where(place == 0, 0, low + inside * shape.cdf(place)), mass, score


CASES["beta"] = Case(
    sm.Beta("y", TERMS, limits=(-2, 10), resolution=0),
    {"gains": 1.5 * GAINS, "precision": PRECISION, "end_odds": END_ODDS},
    slider,
)
