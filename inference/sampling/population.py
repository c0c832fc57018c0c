"""The population's posterior by NUTS: hierarchical EM, short scouting chains, then the chains that are kept."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steersman.inference.kernels.population import PopulationDensity
from steersman.inference.kernels.whitened import Sampled
from steersman.inference.parallel.threads import mapper
from steersman.inference.population.approximation import Approximation
from steersman.inference.population.geometry import whitened_population
from steersman.inference.population.hierarchy import Hierarchy
from steersman.inference.population.optimum import PopulationSearch
from steersman.inference.results import population_draws
from steersman.inference.results.fit import Fit
from steersman.inference.results.population import Population
from steersman.inference.sampling.driver import converge, run_chains
from steersman.inference.sampling.nuts import ChainSettings

_SCOUTING = 60  # draws, after as many for tuning
_MOST_SCOUTS = 3
_LEARNT_DRAWS, _USAGE_DRAWS = 1000, 20


@dataclass(frozen=True, eq=False)
class PopulationTarget:
    """Placed draws have shape (chain, draw, row, free), with the rows of `PopulationDensity.place`."""

    search: PopulationSearch
    fit: Fit
    near: Approximation

    @cached_property
    def density(self) -> PopulationDensity:
        return whitened_population(self.search.hierarchy, self.near)

    @property
    def sampled(self) -> Sampled:
        return self.density.sampled

    def placed(self, white: np.ndarray) -> np.ndarray:
        return np.stack([self.density.place(chain) for chain in white])

    def labelled(self, draws: np.ndarray) -> tuple[list[str], np.ndarray]:
        members = self.search.hierarchy.members
        return population_draws.flattened(
            population_draws.dataset(self.fit.parameters, members, self.points(draws), len(draws))
        )

    def improved(self, draws: np.ndarray) -> tuple["PopulationTarget", bool]:
        first_member = 1 + len(self.near.centres)
        if better := self.search.from_better_optima(self.near, draws[:, -1, first_member:]):
            return replace(self, near=better), True
        rows = draws.reshape(-1, *draws.shape[2:])
        rows = rows[:: max(len(rows) // _LEARNT_DRAWS, 1)]
        return replace(
            self, near=self.search.from_draws(rows[:, 0], rows[:, 1:first_member], rows[:, first_member:])
        ), False

    def points(self, draws: np.ndarray) -> population_draws.Draws:
        return _labelled(self.search.hierarchy, self.near, draws.reshape(-1, *draws.shape[2:]))


def sample_population(hierarchy: Hierarchy, fit: Fit, settings: ChainSettings, rng: np.random.Generator) -> Population:
    """Sample a hierarchy, given the fit of one model to everyone."""
    with mapper(settings.cores) as parallel:
        search = PopulationSearch(hierarchy, rng, parallel, settings.progress)
        target = PopulationTarget(search, fit, search.from_pooled(fit.point))
        scouts = replace(settings, draws=_SCOUTING, tune=_SCOUTING, target_accept=None)
        for _ in range(_MOST_SCOUTS):
            target, moved = target.improved(run_chains(target, scouts, rng).draws)
            if not moved:
                break
        attempt = converge(target, settings, rng)
    draws = attempt.target.points(attempt.chains.draws)
    some = draws.members[:: max(len(draws.members) // _USAGE_DRAWS, 1)].swapaxes(0, 1)
    usage = [
        np.mean([problem.smooth(point, "smoothed").smoothed.sum(axis=0) for point in points], axis=0)
        for problem, points in zip(hierarchy.problems, some, strict=True)
    ]
    checks = attempt.chains.statistics, attempt.diagnostics
    return Population(fit.layout, draws.newcomers(None), fit, hierarchy.members, draws, *checks, np.array(usage))


def _labelled(hierarchy: Hierarchy, near: Approximation, placed: np.ndarray) -> population_draws.Draws:
    """As points, with the modes of a whole draw renumbered together wherever its centres have changed places."""
    labels, variation, groups = hierarchy.labels, hierarchy.variation, len(near.centres)
    basis = variation.basis
    spreads, points = np.exp(placed[:, 0]), placed[:, 1:] @ basis.T
    covariance = basis @ near.centre_covariance.mean(axis=0) @ basis.T
    orders = labels.orders(points[:, :groups].mean(axis=1), basis @ near.centres.mean(axis=0), covariance)
    for order in np.unique(orders, axis=0):
        chosen = (orders == order).all(axis=1)
        points[chosen] = labels.permute(points[chosen], order)
        spreads[chosen] = np.sqrt(spreads[chosen] ** 2 @ variation.coordinates(labels.permute(basis.T, order)) ** 2)
    return population_draws.Draws(basis, spreads, points[:, :groups], points[:, groups:])
