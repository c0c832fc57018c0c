"""The posterior of one set of parameters, started at EM's optimum and whitened by its curvature."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steersman.inference.em import curvature
from steersman.inference.em.identification import at_a_stop
from steersman.inference.encoding.moments import power
from steersman.inference.kernels.whitened import Sampled, whitened
from steersman.inference.parameters.labels import Labels
from steersman.inference.parameters.prior import NormalTerm
from steersman.inference.problem import Problem
from steersman.inference.results.behaviour import drawn_behaviour
from steersman.inference.results.estimate import DRAWS, Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.posterior import Posterior
from steersman.inference.sampling.driver import converge, run_chains
from steersman.inference.sampling.nuts import ChainSettings

_APART = 0.99  # A rival's chain is apart if, in some coordinate, its median lies outside this share of the draws.
_HELD = 0.1  # the standard deviation of a log noise that is held


@dataclass(frozen=True, eq=False)
class SingleTarget:
    """`point = centre + root @ white`. Modes are numbered as in `fit`, if there are `labels` to renumber them with."""

    problem: Problem
    fit: Fit
    centre: np.ndarray
    root: np.ndarray
    labels: Labels | None

    @classmethod
    def around(
        cls, problem: Problem, fit: Fit, centre: np.ndarray, root: np.ndarray, labels: Labels | None
    ) -> "SingleTarget":
        """Any axis along which the density falls much faster than its curvature says is shrunk first."""
        root, top = root.copy(), problem.log_density(centre)
        for _ in range(8):
            fall = top - np.minimum(problem.log_density(centre + root.T), problem.log_density(centre - root.T))
            steep = ~(fall < 2.0)
            if not steep.any():
                break
            root[:, steep] /= 2
        return cls(problem, fit, centre, root, labels)

    @cached_property
    def sampled(self) -> Sampled:
        return whitened(self.problem.density, self.centre, self.root)

    def placed(self, white: np.ndarray) -> np.ndarray:
        points = self.centre + white.reshape(-1, len(self.centre)) @ self.root.T
        if self.labels:
            points = self.labels.against(points, self.fit.point, self.fit.root @ self.fit.root.T)
        return points.reshape(white.shape)

    def labelled(self, draws: np.ndarray) -> tuple[list[str], np.ndarray]:
        parameters = self.fit.parameters
        return parameters.labels, parameters.flat(draws.reshape(-1, draws.shape[-1])).reshape(*draws.shape[:2], -1)

    def improved(self, draws: np.ndarray) -> tuple["SingleTarget", bool]:
        """The metric that best matches both the draws and their gradients: the geometric mean of the two estimates."""

        def spread(rows: np.ndarray) -> np.ndarray:
            rows = rows - rows.mean(axis=0)
            return (rows.T @ rows + 5 * np.eye(rows.shape[1])) / (len(rows) + 5)

        points = draws.reshape(-1, len(self.centre))
        points = points[:: max(1, len(points) // 2000)]
        positions = spread(np.linalg.solve(self.root, (points - self.centre).T).T)
        gradients = spread(self.problem.gradient(points)[1] @ self.root)
        half, inverse_half = power(gradients, 0.5), power(gradients, -0.5)
        root = self.root @ power(inverse_half @ power(half @ positions @ half, 0.5) @ inverse_half, 0.5)
        return replace(self, root=root), False


def sample_problem(problem: Problem, fit: Fit, settings: ChainSettings, rng: np.random.Generator) -> Posterior:
    """`sample`, on a problem already packed and fitted."""
    problem, labels = _holding_loose_noises(problem, fit.point), Labels(problem.layout)
    attempt = converge(SingleTarget.around(problem, fit, fit.point, fit.root, labels), settings, rng)
    points, rivals = attempt.chains.draws.reshape(-1, problem.layout.free), []
    for point in fit.rivals:
        target = SingleTarget.around(problem, fit, point, curvature.covariance_root(problem, point), labels)
        draws = run_chains(target, replace(settings, chains=1), rng).draws
        if _apart(points, draws[0]):
            rivals.append(draws)
    behaviour = drawn_behaviour(problem, Estimate(problem.layout, points).draws(DRAWS), rng)
    return Posterior(problem.layout, points, fit, attempt.chains.statistics, attempt.diagnostics, behaviour, rivals)


def unchecked_draws(problem: Problem, fit: Fit, settings: ChainSettings, rng: np.random.Generator) -> np.ndarray:
    """Points from one attempt, neither relabelled nor diagnosed: enough to average predictions over."""
    target = SingleTarget.around(problem, fit, fit.point, fit.root, None)
    return run_chains(target, settings, rng).draws.reshape(-1, problem.layout.free)


def _holding_loose_noises(problem: Problem, point: np.ndarray) -> Problem:
    """Nothing determines the noise of a mode that is only ever at a stop, and nothing else depends on it.

    Left free, it shrinks until the stop is a wall that NUTS cannot integrate.
    """
    index, terms = problem.layout.index, []
    for block in at_a_stop(problem, point):
        own = index[block.extra("noise")]
        if len(own) and own[0] >= 0 and (index == own[0]).sum() == 1:
            terms.append(NormalTerm(f"held noise of {block.title}", own, point[own], np.eye(1) / _HELD**2))
    return problem.under(problem.prior.replacing(terms)) if terms else problem


def _apart(points: np.ndarray, rival: np.ndarray) -> bool:
    below = (points < np.median(rival, axis=0)).mean(axis=0)
    return bool((np.abs(2 * below - 1) > _APART).any())
