"""The posterior by NUTS, for one set of parameters or for a population."""

import warnings
from typing import Any, Literal, overload

import numpy as np

from steersman.inference.em.fitting import fit_problem, training_problem
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.levels import Choice, EffectTerms, Levels
from steersman.inference.parallel.threads import ALLOWANCE, small_algebra
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.population import Population
from steersman.inference.results.posterior import Posterior
from steersman.inference.sampling.nuts import ChainSettings
from steersman.inference.sampling.posteriors import sample_hierarchy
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
    runs_vary: Choice = True,
    operators_vary: Choice | None = None,
    effects: EffectTerms | None = None,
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
        runs_vary: Each run's parameters vary around its operator's, wherever an operator has several. False turns that
            off, and names such as `["gains", "noise"]` limit it.
        operators_vary: For partial pooling, the names of the parameters in which operators differ. By default, all.
        effects: Terms in the labels of runs or people, such as `["plant", "centred(run)", "age"]`, that move the
            parameters. `{"arm": ["transition"]}` limits what each moves. See `contrast` and `effect` on the result.
        by: For partial pooling, a column of groups or conditions. It is an effect, with results for each value.
        target_accept: By default, chains that disagree run longer, and those that diverge take smaller steps. Giving a
            value runs them once.
        start: A fit to climb from, instead of searching for the optimum.
    """
    settings = ChainSettings(chains, draws, tune, target_accept, cores, progress)
    levels = Levels.of(pooling, runs_vary, operators_vary, effects, by)
    with small_algebra():
        problem = training_problem(model, runs)
        problem.prior.require_proper("sampling")
        if not problem.layout.free:
            raise ValueError("every parameter of this model is fixed, so there is nothing to sample")
        hierarchy = Hierarchy(problem, levels)
        settings.check_room(hierarchy.kept_size)
        options: dict[str, Any] = {"seed": seed, "start": start, "cores": cores, "progress": progress}
        fit = fit_problem(problem, runs_vary=not hierarchy.people and levels.runs_vary, **options)
        posterior = sample_hierarchy(hierarchy, fit, settings, np.random.default_rng(seed))
    # A job's warning would not say whose it is, or would be lost on a worker; its batch reports the problems instead.
    for problem_found in () if ALLOWANCE.get() else posterior.diagnostics.problems:
        warnings.warn(problem_found, stacklevel=2)
    return posterior
