"""The population's posterior by NUTS: hierarchical EM, short scouting chains, then the chains that are kept."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from steersman.inference.diagnostics import R_HAT_LIMIT, diagnose
from steersman.inference.fitting import Fit
from steersman.inference.nuts import Chains, run_nuts
from steersman.inference.population import variables
from steersman.inference.population.approximation import Approximation
from steersman.inference.population.density import population_density
from steersman.inference.population.geometry import Geometry
from steersman.inference.population.hierarchy import Hierarchy
from steersman.inference.population.optimum import Optimiser
from steersman.inference.population.result import Population
from steersman.inference.threads import mapper

if TYPE_CHECKING:
    from steersman.inference.sampling import Settings

_SCOUTING = 60  # draws, after as many for tuning
_MOST_SCOUTS = 3
_TARGETS = (0.8, 0.95, 0.99)  # acceptance rates
_THINNING = 3
_CHECKED_DRAWS = 1000  # Shorter chains disagree by chance, and running them again would not help.
_USAGE_DRAWS = 20


def sample_population(hierarchy: Hierarchy, fit: Fit, settings: "Settings", rng: np.random.Generator) -> Population:
    """Sample a hierarchy, given the fit of one model to everyone."""
    groups = len(hierarchy.members.groups)
    with mapper(settings.cores) as parallel:
        optimiser = Optimiser(hierarchy, rng, parallel, settings.progress)

        def learn(near: Approximation, placed: np.ndarray) -> tuple[Approximation, bool]:
            """The next approximation, and whether the chains had found a better optimum."""
            better = optimiser.from_better_optima(near, placed[:, -1, 1 + groups :])
            rows = placed.reshape(-1, *placed.shape[2:])
            rows = rows[:: max(len(rows) // 1000, 1)]
            return better or optimiser.from_draws(rows[:, 0], rows[:, 1 : 1 + groups], rows[:, 1 + groups :]), bool(
                better
            )

        near = optimiser.from_pooled(fit.point)
        for _ in range(_MOST_SCOUTS):
            scouts = replace(settings, draws=_SCOUTING, tune=_SCOUTING, target_accept=_TARGETS[0])
            near, moved = learn(near, _run(hierarchy, near, scouts, 1, rng).draws)
            if not moved:
                break

        careful, thinning = 0, 1
        for left in reversed(range(len(_TARGETS) if settings.target_accept is None else 1)):
            target_accept = settings.target_accept or _TARGETS[careful]
            chains = _run(hierarchy, near, replace(settings, target_accept=target_accept), thinning, rng)
            population = _population(hierarchy, fit, near, chains, settings.cores)
            diverged = population.diagnostics.divergences > 0
            disagree = population.diagnostics.r_hat > 1 + (R_HAT_LIMIT - 1) * max(1, _CHECKED_DRAWS / settings.draws)
            # Chains that were thinned and still disagree are in different optima, and need far more than another try.
            if not left or not (diverged or (disagree and thinning == 1)):
                break
            near, careful, thinning = (
                learn(near, chains.draws)[0],
                careful + diverged,
                _THINNING if disagree else thinning,
            )
    return population


def _run(
    hierarchy: Hierarchy, near: Approximation, settings: "Settings", thinning: int, rng: np.random.Generator
) -> Chains:
    """Draws of shape (chain, draw, row, free). A kept draw answers for the steps and divergences of those dropped."""
    geometry, kept = Geometry(hierarchy, near), slice(thinning - 1, None, thinning)
    options: dict[str, Any] = vars(replace(settings, draws=settings.draws * thinning))
    chains = run_nuts(population_density, geometry.data, geometry.size, rng=rng, **options)
    statistics = {name: each[:, kept] for name, each in chains.statistics.items()}
    for name, total in {"n_steps": np.sum, "diverging": np.any, "reached_max_treedepth": np.any}.items():
        statistics[name] = total(chains.statistics[name].reshape(settings.chains, -1, thinning), axis=2)  # type: ignore[operator]
    return Chains(np.stack([geometry.place(chain[kept]) for chain in chains.draws]), statistics)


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
