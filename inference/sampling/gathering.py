"""A hierarchy's states as the results that users get."""

from collections.abc import Callable

import numpy as np

from steersman.inference.decoding.batch import drawn_paths
from steersman.inference.hierarchy.hierarchy import Hierarchy, State
from steersman.inference.problem import Problem
from steersman.inference.results import population_draws
from steersman.inference.results.population_draws import Draws
from steersman.inference.results.variability import Spread, Variability
from steersman.inference.results.watched import watched

_MOST_PATHS, _FEWEST_PATHS, _ALL_PATHS = 200, 40, 20_000  # for each unit, and in all


def draws_of(hierarchy: Hierarchy, state: State) -> Draws:
    """As points. Without a population it has no people."""
    basis, spreads = hierarchy.variation.basis, np.exp(state.log_spreads)
    slots = [slot.directions for tier in hierarchy.tiers for slot in tier.slots]
    parts = np.split(spreads, np.cumsum([each.shape[1] for each in slots])[:-1], axis=1)
    *between, runs = (Spread(basis @ each, own) for each, own in zip(slots, parts, strict=True))
    people = state.positions[0] @ basis.T if hierarchy.people else np.empty((len(spreads), 0, 1, len(basis)))
    return Draws(hierarchy.units, state.top @ basis.T, people, tuple(between), runs)


def one_operator(draws: Draws) -> tuple[np.ndarray, Variability | None]:
    """The typical values of a hierarchy with no population, and what moves a run from them, if anything does."""
    points, variability = draws.typical(None)
    if not (variability.slopes.size or variability.runs.spreads.size):
        return points, None
    every = np.ones_like(variability.required)
    return points, Variability(variability.effects, variability.slopes, variability.at, every, variability.runs)


def labelled_draws(hierarchy: Hierarchy, state: State, chains: int) -> tuple[list[str], np.ndarray]:
    """All that users read of some states, as (chain, draw, label)."""
    draws, parameters = draws_of(hierarchy, state), hierarchy.parameters
    points, variability = draws.typical(None)
    if hierarchy.people:
        labels, values = population_draws.flattened(population_draws.dataset(parameters, draws, chains))
    else:
        labels, values = parameters.labels, parameters.flat(points).reshape(chains, len(points) // chains, -1)
    more_labels, more = watched(parameters, points, variability)
    return [*labels, *more_labels], np.concatenate([values, more.reshape(*values.shape[:2], len(more_labels))], axis=2)


def drawn_counts(hierarchy: Hierarchy, state: State, rng: np.random.Generator, parallel: Callable) -> np.ndarray:
    """Each unit's first samples and moves along modes drawn at some states, as (draw, unit, 1 + from, to)."""
    problems, modes, positions = hierarchy.problems, hierarchy.problem.layout.modes, state.positions[-1][:, :, 0]
    count = min(len(positions), int(np.clip(_ALL_PATHS // len(problems), _FEWEST_PATHS, _MOST_PATHS)))
    points = positions[np.linspace(0, len(positions) - 1, count).astype(int)] @ hierarchy.variation.basis.T

    def counted(problem: Problem, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        paths = drawn_paths(problem, points, count, rng)
        cells = (np.where(problem.restart, 0, 1 + np.roll(path, 1)) * modes + path for path in paths)
        return np.array([np.bincount(each, minlength=(1 + modes) * modes) for each in cells], dtype=float)

    found = list(parallel(counted, problems, points.swapaxes(0, 1), rng.spawn(len(problems))))
    return np.stack(found, axis=1).reshape(count, len(problems), 1 + modes, modes)
