"""Hierarchical EM: put every operator at a good optimum under the population, and fit the population to them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from steersman.inference.em.search import RIVALRY, Climb, Climber, distinct, search
from steersman.inference.em.spikes import collapsed
from steersman.inference.hierarchy.approximation import Parabolas, approximate
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.levels import Levels
from steersman.inference.kernels.climbing import FAILED, Ascent
from steersman.inference.kernels.density import Density
from steersman.inference.kernels.records import PLAIN
from steersman.inference.kernels.transform import SparseMap
from steersman.inference.parallel.progress import progress_bar
from steersman.inference.parameters.prior import Prior, StudentTerm
from steersman.inference.problem import Problem

_STEPS, _EM_STEPS, _TOLERANCE = 300, 8, 1e-3  # of an operator's climb
_MOST_ROUNDS = 20
_PATIENCE = 2  # searches in a row that find nothing better
_OTHER_STARTS = 4  # of each kind
_BETTER = 1.0  # nats
_SETTLED = 0.15  # of a spread


@dataclass(frozen=True, eq=False)
class Optima:
    """The population's coordinates and log spreads, and each operator's best optima as (optimum, coordinate)."""

    centre: np.ndarray
    log_spreads: np.ndarray
    operators: list[np.ndarray]


class _Given:
    """Operators' log posteriors, given the population."""

    def __init__(self, hierarchy: Hierarchy, centre: np.ndarray, spreads: np.ndarray) -> None:
        self.hierarchy, self.centre, self.spreads = hierarchy, centre, spreads
        self.directions, basis, layout = (
            hierarchy.tiers[0].directions,
            hierarchy.variation.basis,
            hierarchy.problem.layout,
        )
        self.root, natural = self.directions * spreads, layout.natural(basis @ centre)
        self._back = spreads[:, None] * np.linalg.pinv(self.root)
        self._transform = SparseMap.of((layout.natural((basis @ self.directions).T) - layout.constants).T, natural)
        alone = (self.directions == 1).sum(axis=0) == 1
        self._kinds = np.where(alone, layout.transform.kinds[self.directions.argmax(axis=0)], PLAIN)

    def optima(self, problem: Problem, starts: np.ndarray) -> tuple[np.ndarray, float]:
        """The best optima above these starts, and how far the first lies above that of the operator's own position.

        A spread would widen if the operator moved far out, and holding it fixed would hide such optima. So it follows,
        with only the other operators' share of its square held, which makes the operator's prior a Student-t.
        """
        count = len(self.hierarchy.problems) + 1  # deviations that a spread rests on; its prior is worth about one
        deviations = (starts - self.centre) @ self._back.T
        rest = np.maximum(1 - (deviations[0] / self.spreads) ** 2 / count, 0.15)
        scale, size = self.spreads * np.sqrt(rest * count / (count - 1)), len(self.spreads)
        prior = Prior(size, (StudentTerm("the population", np.arange(size), np.zeros(size), scale, count - 1),))
        ascent = Ascent(Density(problem.likelihood, self._transform, prior.packed), self._kinds)
        found = [ascent.climb(start, _STEPS, _EM_STEPS, _TOLERANCE) for start in deviations]
        climbs = [
            Climb(self.centre + self.directions @ point, trace)
            for point, trace, status in found
            if status != FAILED or len(trace) > 1
        ]
        kept: list[Climb] = []
        for climb in distinct(climbs):
            if kept and climb.value < kept[0].value - RIVALRY:
                break
            # A spike would widen the spread of the noise, which would let it grow taller, without end.
            if not collapsed(problem, self.hierarchy.variation.basis @ climb.point):
                kept.append(climb)
        if not kept:
            return starts[:1], 0.0
        return np.array([climb.point for climb in kept]), kept[0].value - found[0][1][-1]


def operators_optima(
    hierarchy: Hierarchy, point: np.ndarray, rng: np.random.Generator, parallel: Callable, progress: bool | None
) -> Optima:
    """Everyone starts at the pooled optimum, so that a mode begins by meaning the same for all.

    Each operator's runs count as one here, whatever their labels. `parallel` is a `map` over threads.
    """
    if (plain := Levels(operators_vary=hierarchy.levels.operators_vary)) != hierarchy.levels:
        hierarchy = Hierarchy(hierarchy.problem, plain)
    problems, switching = hierarchy.problems, hierarchy.problem.layout.modes > 1
    centre, log_spreads = hierarchy.variation.coordinates(point), hierarchy.spreads.mean
    optima, idle = [centre[None]] * len(problems), 0 if switching else _PATIENCE
    reach, last = np.full(centre.shape, 2.0), np.zeros(centre.shape)

    def alone(problem: Problem, rng: np.random.Generator) -> np.ndarray:
        found = search(Climber(problem.under(hierarchy.problem.prior)), rng, starts=None, cores=1, progress=False)
        bar.update()
        return np.reshape([each.point for each in found[:_OTHER_STARTS]], (-1, problem.layout.free))

    with progress_bar("fitting operators", len(problems), progress) as bar:
        separate = list(parallel(alone, problems, rng.spawn(len(problems)))) if switching else []
    with progress_bar("pooling", None, progress, " rounds") as bar:
        for number in range(_MOST_ROUNDS):
            given, starts = _Given(hierarchy, centre, np.exp(log_spreads)), [own[:_OTHER_STARTS] for own in optima]
            if searching := idle < _PATIENCE and number % 2 == 1:
                positions = np.array([own[0] for own in optima])
                starts = [
                    np.vstack([own, _other_starts(given, positions, n, separate[n], rng)])
                    for n, own in enumerate(starts)
                ]
            optima, gains = zip(*parallel(given.optima, problems, starts), strict=True)  # type: ignore[assignment]
            parabolas = Parabolas.around(hierarchy, np.array([[own[0] for own in optima]]), parallel)
            found = approximate(hierarchy, parabolas, centre[None], log_spreads, steps=3).mean
            spreads, change = np.linalg.norm(given.root, axis=1), found.top[0] - centre
            spreads = np.where(spreads > 0, spreads, 0.25)
            moved = max(np.abs(change / spreads).max(), np.abs(found.log_spreads - log_spreads).max())
            # The parabolas hold only nearby, and a centre that swings back and forth shows how near.
            reach, last = np.where(change * last < 0, np.maximum(reach / 2, 0.25), reach), change
            centre, log_spreads = centre + np.clip(change, -reach * spreads, reach * spreads), found.log_spreads
            idle = 0 if max(gains) > _BETTER else idle + searching
            bar.update()
            if moved < _SETTLED and idle >= _PATIENCE:
                break
    return Optima(centre, log_spreads, list(optima))


def _other_starts(
    given: _Given, positions: np.ndarray, number: int, separate: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The centre, other operators, new ones, the optima of this one's separate fit, and relabellings."""
    labels, variation = given.hierarchy.labels, given.hierarchy.variation
    others = rng.permutation(np.delete(np.arange(len(positions)), number))[:_OTHER_STARTS]
    strangers = given.centre + 1.5 * rng.standard_normal((_OTHER_STARTS, len(given.spreads))) @ given.root.T
    root = variation.basis @ given.root
    separate = labels.against(separate, variation.basis @ given.centre, root @ root.T)
    starts = [given.centre, *positions[others], *strangers, *variation.coordinates(separate)]
    swaps = [pair for group in labels.groups for pair in combinations(group, 2)]
    for first, second in rng.permutation(swaps)[:_OTHER_STARTS]:
        order = np.arange(labels.layout.modes)
        order[[first, second]] = second, first
        starts.append(variation.coordinates(labels.permute(variation.basis @ positions[number], order)))
    return np.array(starts)
