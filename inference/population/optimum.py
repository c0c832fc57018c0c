"""Hierarchical EM: put every member at a good optimum under the population, and fit the population to them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from steersman.inference.em.curvature import whitening
from steersman.inference.em.search import Climber, search
from steersman.inference.em.spikes import collapsed
from steersman.inference.encoding.moments import power
from steersman.inference.kernels.climbing import FAILED, Ascent
from steersman.inference.kernels.density import Density
from steersman.inference.parallel.progress import progress_bar
from steersman.inference.parameters.prior import Prior, StudentTerm
from steersman.inference.population.approximation import Approximation, Parabolas
from steersman.inference.population.hierarchy import Hierarchy
from steersman.inference.problem import Problem

_STEPS, _EM_STEPS, _TOLERANCE = 300, 8, 1e-3  # of a member's climb
_MOST_ROUNDS = 30
_PATIENCE = 2  # searches in a row that find nothing better
_OTHER_STARTS = 4  # of each kind
_BETTER = 1.0  # nats
_SETTLED = 0.1  # of a spread
_SEEN = 0.05  # This share of the modes-seen curvature keeps a step finite where the true curvature is flat.
_CURVATURES = 16  # draws at which a member's curvature is averaged


@dataclass(frozen=True, eq=False)
class _Member:
    """One member's log posterior, given the population."""

    hierarchy: Hierarchy
    number: int
    centre: np.ndarray
    spreads: np.ndarray

    def best_of(self, starts: np.ndarray) -> tuple[np.ndarray, float]:
        """The highest optimum above any start, and how far it lies above the first, which is the member's position.

        A spread would widen if the member moved far out, and holding it fixed would hide such optima. So it follows,
        with only the rest of the members' share of its square held, which makes the member's prior a Student-t.
        """
        count = len(self.hierarchy.problems) + 1  # deviations that a spread rests on; its prior is worth about one
        rest = np.maximum(1 - ((starts[0] - self.centre) / self.spreads) ** 2 / count, 0.15)
        scale, size = self.spreads * np.sqrt(rest * count / (count - 1)), len(self.centre)
        prior = Prior(size, (StudentTerm("the population", np.arange(size), self.centre, scale, count - 1),))
        density = Density(self.hierarchy.problems[self.number].likelihood, self.hierarchy.transform, prior.packed)
        ascent = Ascent(density, self.hierarchy.labels.layout.transform.kinds)
        found = [ascent.climb(start, _STEPS, _EM_STEPS, _TOLERANCE) for start in starts]
        climbs = [
            (-np.inf if status == FAILED and len(trace) == 1 else trace[-1], point) for point, trace, status in found
        ]
        problem, basis = self.hierarchy.problems[self.number], self.hierarchy.variation.basis
        for value, position in sorted(climbs, key=lambda climb: -climb[0]):
            # A spike would widen the spread of the noise, which would let it grow taller, without end.
            if not collapsed(problem, basis @ position):
                return position, value - climbs[0][0]
        return starts[0], 0.0

    def expansion(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean of the positions, and of the log-likelihood's gradient and curvature there, never bending upward."""
        likelihood, mean = self.hierarchy.likelihoods[self.number], positions.mean(axis=0)
        gradients, information = likelihood.gradients(positions)[1], likelihood.information(mean)
        steps = self.spreads[:, None] * whitening(
            information * np.outer(self.spreads, self.spreads) + np.eye(len(mean))
        )
        chosen = range(0, len(positions), max(len(positions) // _CURVATURES, 1))
        changes = sum(gradients[i] - likelihood.gradients(positions[i] + 1e-4 * steps.T)[1] for i in chosen)
        white, back = changes @ steps / (1e-4 * len(chosen)), np.linalg.inv(steps)
        curvature = back.T @ power((white + white.T) / 2, 1) @ back
        return mean, gradients.mean(axis=0), (1 - _SEEN) * curvature + _SEEN * information


class PopulationSearch:
    """Finds normal approximations to a hierarchy's posterior. `parallel` is a `map` over threads."""

    def __init__(
        self, hierarchy: Hierarchy, rng: np.random.Generator, parallel: Callable, progress: bool | None
    ) -> None:
        self.hierarchy, self.rng, self.parallel, self.progress = hierarchy, rng, parallel, progress

        def alone(problem: Problem, rng: np.random.Generator) -> np.ndarray:
            optima = search(Climber(problem), rng, starts=None, cores=1, progress=False)
            return np.reshape([each.point for each in optima[:_OTHER_STARTS]], (-1, problem.layout.free))

        self._alone = list(parallel(alone, hierarchy.problems, rng.spawn(len(hierarchy.problems))))

    def from_pooled(self, point: np.ndarray) -> Approximation:
        """Everyone starts at the pooled optimum, so that a mode begins by meaning the same for all."""
        variation, members = self.hierarchy.variation, self.hierarchy.members
        centres = np.tile(variation.coordinates(point), (len(members.groups), 1))
        return self._settle(centres[members.group_of], centres, variation.mean)

    def from_better_optima(self, near: Approximation, ends: np.ndarray) -> Approximation | None:
        """Go on from where chains ended, as (chain, member, free), if any has found a member a better optimum."""
        starts = np.concatenate([near.members[None], ends]).swapaxes(0, 1)
        positions, gain = self._best(self._members(near.centres, near.log_spreads), starts)
        return self._settle(positions, near.centres, near.log_spreads) if gain > _BETTER else None

    def from_draws(self, log_spreads: np.ndarray, centres: np.ndarray, positions: np.ndarray) -> Approximation:
        """Average the parabolas over draws (the first axis), which suits a skewed posterior better than its peak."""
        centres, log_spreads = centres.mean(axis=0), log_spreads.mean(axis=0)
        likelihoods = self._parabolas(self._members(centres, log_spreads), positions.swapaxes(0, 1))
        return self.hierarchy.approximation(likelihoods, centres, log_spreads)

    def _settle(self, positions: np.ndarray, centres: np.ndarray, log_spreads: np.ndarray) -> Approximation:
        idle = 0 if self.hierarchy.labels.layout.modes > 1 else _PATIENCE
        reach, last = np.full(centres.shape, 2.0), np.zeros(centres.shape)
        with progress_bar("pooling", None, self.progress, " rounds") as bar:
            for number in range(_MOST_ROUNDS):
                members, searching = self._members(centres, log_spreads), idle < _PATIENCE and number % 2 == 1
                starts = [self._starts(member, positions) for member in members] if searching else positions[:, None]
                positions, gain = self._best(members, starts)
                found = self.hierarchy.approximation(self._parabolas(members, positions[:, None]), centres, log_spreads)
                spreads, change = np.exp(log_spreads), found.centres - centres
                moved = max(np.abs(change / spreads).max(), np.abs(found.log_spreads - log_spreads).max())
                # The parabolas hold only nearby, and a centre that swings back and forth shows how near.
                reach, last = np.where(change * last < 0, np.maximum(reach / 2, 0.25), reach), change
                centres = centres + np.clip(change, -reach * spreads, reach * spreads)
                log_spreads = found.log_spreads
                idle = 0 if gain > _BETTER else idle + searching
                bar.update()
                if moved < _SETTLED and idle >= _PATIENCE:
                    break
        return found

    def _members(self, centres: np.ndarray, log_spreads: np.ndarray) -> list[_Member]:
        groups, spreads = self.hierarchy.members.group_of, np.exp(log_spreads)
        return [_Member(self.hierarchy, number, centres[group], spreads) for number, group in enumerate(groups)]

    def _best(self, members: list[_Member], starts: np.ndarray | list[np.ndarray]) -> tuple[np.ndarray, float]:
        positions, gains = zip(*self.parallel(_Member.best_of, members, starts), strict=True)
        return np.array(positions), max(gains)

    def _parabolas(self, members: list[_Member], positions: np.ndarray) -> Parabolas:
        return Parabolas.through(
            *map(np.array, zip(*self.parallel(_Member.expansion, members, positions), strict=True))
        )

    def _starts(self, member: _Member, positions: np.ndarray) -> np.ndarray:
        """The member's position, the centre, other members, new ones, its own fit's optima, and relabellings."""
        labels, variation, rng = self.hierarchy.labels, self.hierarchy.variation, self.rng
        own = positions[member.number]
        others = rng.permutation(np.delete(np.arange(len(positions)), member.number))[:_OTHER_STARTS]
        strangers = member.centre + 1.5 * member.spreads * rng.standard_normal((_OTHER_STARTS, len(own)))
        root = variation.basis * member.spreads
        alone = labels.against(self._alone[member.number], variation.basis @ member.centre, root @ root.T)
        starts = [own, member.centre, *positions[others], *strangers, *variation.coordinates(alone)]
        swaps = [pair for group in labels.groups for pair in combinations(group, 2)]
        for first, second in rng.permutation(swaps)[:_OTHER_STARTS]:
            order = np.arange(labels.layout.modes)
            order[[first, second]] = second, first
            starts.append(variation.coordinates(labels.permute(variation.basis @ own, order)))
        return np.array(starts)
