"""From a hierarchy and the optimum of its pooled runs to a posterior or a population."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steersman.inference.em.identification import at_a_stop
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.optimum import operators_optima
from steersman.inference.parallel.threads import mapper
from steersman.inference.parameters.prior import NormalTerm
from steersman.inference.problem import Problem
from steersman.inference.results import stays
from steersman.inference.results.estimate import DRAWS, Conditioned, Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.population import People, Population
from steersman.inference.results.posterior import Posterior
from steersman.inference.sampling.driver import converge
from steersman.inference.sampling.gathering import drawn_counts, draws_of, one_operator
from steersman.inference.sampling.nuts import ChainSettings
from steersman.inference.sampling.readings import rivals_of
from steersman.inference.sampling.target import Target

_SHORT_CHAIN = ChainSettings(chains=1, draws=DRAWS, tune=50, target_accept=0.8, cores=1)
_HELD = 0.1  # the standard deviation of a log noise that is held


def sample_hierarchy(
    hierarchy: Hierarchy, fit: Fit, settings: ChainSettings, rng: np.random.Generator
) -> Posterior | Population:
    """`sample`, on a hierarchy already packed and fitted."""
    with mapper(settings.cores) as parallel:
        attempt = converge(_first_target(hierarchy, fit, settings, rng, parallel), settings, rng)
        target, chains = attempt.target, attempt.chains
        draws = draws_of(hierarchy, target.state(chains.heads))
        counts = drawn_counts(hierarchy, target.state(chains.whole), rng, parallel)
        shared = fit, chains.statistics, attempt.diagnostics, counts
        if hierarchy.people:
            return Population(fit.layout, draws.newcomers(None)[0], *shared, draws, counts.mean(axis=0).sum(axis=1))
        found = rivals_of(target, chains, attempt.others, settings, rng)
    rivals = [draws_of(hierarchy, target.in_order(own.state(chain.heads))).top[None, :, 0] for own, chain, _ in found]
    points, variability = one_operator(draws)
    behaviour = {"time_in_mode": stays.of_counts(counts.sum(axis=1), fit.dt)[0]}
    weights, units = np.array([weight for _, _, weight in found]), hierarchy.units if variability else None
    return Posterior(fit.layout, points, *shared, behaviour, rivals, weights, variability, units)


def unchecked(hierarchy: Hierarchy, fit: Fit, rng: np.random.Generator) -> Estimate:
    """From one short chain, never diagnosed. Predictions need only the bulk of the posterior."""
    target, settings = _first_target(hierarchy, fit, _SHORT_CHAIN, rng, map), _SHORT_CHAIN
    if target.uncertain:
        target = target.improved(target.run(replace(settings, draws=20, tune=30), rng, depth=5))
        settings = replace(settings, draws=DRAWS // 2, tune=40)
    draws = draws_of(hierarchy, target.state(target.run(settings, rng, depth=7).heads))
    if hierarchy.people:
        return People(fit.layout, draws.newcomers(None)[0], draws)
    return Conditioned(fit.layout, *one_operator(draws))


def _first_target(
    hierarchy: Hierarchy, fit: Fit, settings: ChainSettings, rng: np.random.Generator, parallel: Callable
) -> Target:
    hierarchy = hierarchy.under(_holding_loose_noises(hierarchy.problem, fit.point))
    if hierarchy.people:
        optima = operators_optima(hierarchy, fit.point, rng, parallel, settings.progress)
        return Target.at_operators(hierarchy, optima, settings.chains, rng, parallel)
    rivals = hierarchy.labels.against(fit.rivals, fit.point, fit.root @ fit.root.T)
    return Target.at_optima(hierarchy, [fit.point, *rivals], settings.chains, rng, parallel)


def _holding_loose_noises(problem: Problem, point: np.ndarray) -> Problem:
    """Nothing determines the noise of a mode that is only ever at a stop, and nothing else depends on it.

    Left free, it shrinks until the stop is a wall that NUTS cannot integrate.
    """
    index, terms = problem.layout.index, []
    for block in at_a_stop(problem, point):
        own = index[np.r_[block.extra("noise"), block.extra("noise_gains")]]
        own = own[own >= 0]
        if len(own) and np.isin(index, own).sum() == len(own):
            terms.append(NormalTerm(f"held noise of {block.title}", own, point[own], np.eye(len(own)) / _HELD**2))
    return problem.under(problem.prior.replacing(terms)) if terms else problem
