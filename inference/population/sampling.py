"""The population's posterior by NUTS: hierarchical EM, short scouting chains, then the chains that are kept."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.inference.kernels.population import population_density
from steersman.inference.parallel.threads import mapper
from steersman.inference.population.approximation import Approximation
from steersman.inference.population.geometry import Geometry
from steersman.inference.population.hierarchy import Hierarchy
from steersman.inference.population.optimum import Optimiser
from steersman.inference.results import population_draws as variables
from steersman.inference.results.diagnostics import R_HAT_LIMIT, diagnose
from steersman.inference.results.fit import Fit
from steersman.inference.results.population import Population
from steersman.inference.sampling.nuts import Chains, run_nuts
from steersman.inference.sampling.sample import Settings

_SCOUTING = 60  # draws, after as many for tuning
_MOST_SCOUTS, _ATTEMPTS = 3, 3
_TARGET_ACCEPT = 0.8
_MOST_THINNING = 6
_APART = 20  # times the R-hat allowed above one; such chains are in different optima, and no thinning would join them
_LEARNT_DRAWS, _USAGE_DRAWS = 1000, 20


def sample_population(hierarchy: Hierarchy, fit: Fit, settings: Settings, rng: np.random.Generator) -> Population:
    """Sample a hierarchy, given the fit of one model to everyone."""
    with mapper(settings.cores) as parallel:
        optimiser = Optimiser(hierarchy, rng, parallel, settings.progress)
        near, target_accept = optimiser.from_pooled(fit.point), settings.target_accept or _TARGET_ACCEPT
        scouts = replace(settings, draws=_SCOUTING, tune=_SCOUTING, target_accept=_TARGET_ACCEPT)
        for _ in range(_MOST_SCOUTS):
            near, moved = _learn(optimiser, near, _run(hierarchy, near, scouts, 1, rng).draws)
            if not moved:
                break

        # Short chains disagree by chance, and running them again would not help.
        allowed, thinning = (R_HAT_LIMIT - 1) * max(1, Settings.draws / settings.draws), 1
        for left in reversed(range(1 if settings.target_accept else _ATTEMPTS)):
            chains = _run(hierarchy, near, replace(settings, target_accept=target_accept), thinning, rng)
            population = _population(hierarchy, fit, near, chains, settings.cores)
            diverged, excess = population.diagnostics.divergences > 0, (population.diagnostics.r_hat - 1) / allowed
            if not left or not (diverged or excess > 1):
                break
            near, moved = _learn(optimiser, near, chains.draws)
            before = thinning
            if not moved and 1 < excess < _APART:  # R-hat's excess falls in proportion to the chains' length.
                thinning = min(math.ceil(1.5 * excess * thinning), _MOST_THINNING)
            if diverged:
                target_accept = 1 - (1 - target_accept) / 4
            elif not moved and thinning == before:
                break
    return population


def _learn(optimiser: Optimiser, near: Approximation, placed: np.ndarray) -> tuple[Approximation, bool]:
    """The next approximation from what `_run` drew, and whether the chains had found a better optimum."""
    first_member = 1 + len(near.centres)
    if better := optimiser.from_better_optima(near, placed[:, -1, first_member:]):
        return better, True
    rows = placed.reshape(-1, *placed.shape[2:])
    rows = rows[:: max(len(rows) // _LEARNT_DRAWS, 1)]
    return optimiser.from_draws(rows[:, 0], rows[:, 1:first_member], rows[:, first_member:]), False


def _run(
    hierarchy: Hierarchy, near: Approximation, settings: Settings, thinning: int, rng: np.random.Generator
) -> Chains:
    """Draws of shape (chain, draw, row, free), with the rows of `Geometry.place`."""
    geometry = Geometry(hierarchy, near)
    options: dict[str, Any] = vars(replace(settings, draws=settings.draws * thinning))
    chains = run_nuts(population_density, geometry.data, geometry.size, rng=rng, **options).thinned(thinning)
    return replace(chains, draws=np.stack([geometry.place(chain) for chain in chains.draws]))


def _population(hierarchy: Hierarchy, fit: Fit, near: Approximation, chains: Chains, cores: int | None) -> Population:
    draws = _labelled(hierarchy, near, chains.draws.reshape(-1, *chains.draws.shape[2:]))
    labels, values = variables.flattened(variables.dataset(fit.parameters, hierarchy.members, draws, len(chains.draws)))
    diagnostics = diagnose(labels, values, int(chains.statistics["diverging"].sum()), cores)
    some = draws.members[:: max(len(draws.members) // _USAGE_DRAWS, 1)].swapaxes(0, 1)
    usage = [
        np.mean([problem.smooth(point, "smoothed").smoothed.sum(axis=0) for point in points], axis=0)
        for problem, points in zip(hierarchy.problems, some, strict=True)
    ]
    members, statistics = hierarchy.members, chains.statistics
    return Population(fit.layout, draws.newcomers(None), fit, members, draws, statistics, diagnostics, np.array(usage))


def _labelled(hierarchy: Hierarchy, near: Approximation, placed: np.ndarray) -> variables.Draws:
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
    return variables.Draws(basis, spreads, points[:, :groups], points[:, groups:])
