"""The posterior by NUTS, for one set of parameters or for a population."""

import warnings
from typing import Any, Literal, overload

import numpy as np

from steersman.inference.em.fitting import fit_problem, training_problem
from steersman.inference.parallel.threads import ALLOWANCE, small_algebra
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.population import Population
from steersman.inference.results.posterior import Posterior
from steersman.inference.sampling.nuts import ChainSettings
from steersman.inference.sampling.single import sample_problem
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.models.model import Model


@overload
def sample(model: Model, runs: Runs, *, pooling: Literal["complete"] = ..., **options: Any) -> Posterior: ...
@overload
def sample(model: Model, runs: Runs, *, pooling: Literal["partial"], **options: Any) -> Population: ...
def sample(  # type: ignore[misc]
    model: Model,
    runs: Runs,
    *,
    pooling: str = "complete",
    by: str | None = None,
    seed: int | None = 0,
    chains: int = ChainSettings.chains,
    draws: int = ChainSettings.draws,
    tune: int = ChainSettings.tune,
    target_accept: float | None = None,
    start: Estimate | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Posterior | Population:
    """Draw from the posterior of one model on all the runs. Failed checks are warned of, and kept in `notes`.

    Args:
        pooling: "complete" gives everyone the same parameters. With "partial", each operator has their own, which vary
            around a population's.
        by: For partial pooling, a column of groups or conditions. Each gets population values of its own.
        target_accept: By default 0.8; if the chains then diverge or disagree, they are run again, up to twice, with a
            metric learnt from the draws and with smaller steps or thinning. Giving a value runs them once.
        start: A fit to climb from, instead of searching for the optimum.
    """
    settings = ChainSettings(chains, draws, tune, target_accept, cores, progress)
    partial = bool(checks.position(pooling, ("complete", "partial"), "pooling"))
    if by is not None and not partial:
        raise ValueError('by= needs pooling="partial"; for a separate posterior of each group, use sample_each')
    with small_algebra():
        problem = training_problem(model, runs)
        problem.prior.require_proper("sampling")
        if not problem.layout.free:
            raise ValueError("every parameter of this model is fixed, so there is nothing to sample")
        if partial:  # Imported here, so that other work does not wait for its kernels.
            from steersman.inference.population.hierarchy import Hierarchy
            from steersman.inference.sampling.population import sample_population

            hierarchy = Hierarchy.of(problem, runs, by)
        settings.check_room(hierarchy.size if partial else problem.layout.free)
        fit, rng = (
            fit_problem(problem, seed=seed, start=start, cores=cores, progress=progress),
            np.random.default_rng(seed),
        )
        posterior = (
            sample_population(hierarchy, fit, settings, rng) if partial else sample_problem(problem, fit, settings, rng)
        )
    # A job's warning would not say whose it is, or would be lost on a worker; its batch reports the problems instead.
    for problem_found in () if ALLOWANCE.get() else posterior.diagnostics.problems:
        warnings.warn(problem_found, stacklevel=2)
    return posterior
