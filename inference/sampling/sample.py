"""The posterior by NUTS, started at EM's optimum and preconditioned by its curvature."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from steersman.inference.em import curvature
from steersman.inference.em.fitting import fit_problem, training_problem
from steersman.inference.em.identification import parked
from steersman.inference.encoding.design import Design
from steersman.inference.encoding.moments import power
from steersman.inference.kernels.whitened import WHITENED, whitened_density
from steersman.inference.parallel.threads import ALLOWANCE, small_algebra
from steersman.inference.parameters.labels import Labels
from steersman.inference.problem import Problem
from steersman.inference.results.behaviour import drawn_behaviour
from steersman.inference.results.diagnostics import R_HAT_LIMIT, Diagnostics, diagnose
from steersman.inference.results.estimate import DRAWS, Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.posterior import Posterior
from steersman.inference.sampling.nuts import Chains, run_nuts
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.models.model import Model

if TYPE_CHECKING:
    from steersman.inference.results.population import Population

_TARGET_ACCEPT, _ATTEMPTS = 0.8, 3
_COSTLY = 128  # gradients a kept draw, past which more thinning is slow and unlikely to settle a disagreement
_APART = 0.99  # A rival's chain is apart if, in some coordinate, its median lies outside this share of the draws.


@dataclass(frozen=True)
class Settings:
    """How to run the chains; see `sample`."""

    chains: int = 4
    draws: int = 1000
    tune: int = 200
    target_accept: float | None = None
    cores: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name in ("chains", "draws", "tune"):
            checks.whole(getattr(self, name), name)
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must be between 0 and 1, not {self.target_accept}")


@overload
def sample(model: Model, runs: Runs, *, pooling: Literal["complete"] = ..., **options: Any) -> Posterior: ...
@overload
def sample(model: Model, runs: Runs, *, pooling: Literal["partial"], **options: Any) -> "Population": ...
def sample(  # type: ignore[misc]
    model: Model,
    runs: Runs,
    *,
    pooling: str = "complete",
    by: str | None = None,
    seed: int | None = 0,
    chains: int = Settings.chains,
    draws: int = Settings.draws,
    tune: int = Settings.tune,
    target_accept: float | None = None,
    start: Estimate | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> "Posterior | Population":
    """Draw from the posterior of one model on all the runs. Failed checks are warned of, and kept in `notes`.

    Args:
        pooling: "complete" gives everyone the same parameters. With "partial", each operator has their own, which vary
            around a population's.
        by: For partial pooling, a column of groups or conditions. Each gets population values of its own.
        target_accept: By default 0.8; if the chains then diverge or disagree, they are run again, up to twice, with a
            metric learnt from the draws and with smaller steps or thinning. Giving a value runs them once.
        start: A fit to climb from, instead of searching for the optimum.
    """
    settings = Settings(chains, draws, tune, target_accept, cores, progress)
    partial = bool(checks.position(pooling, ("complete", "partial"), "pooling"))
    if by is not None and not partial:
        raise ValueError('by= needs pooling="partial"; for a separate posterior of each group, use sample_each')
    with small_algebra():
        problem, design = training_problem(model, runs)
        assert problem.prior is not None
        problem.prior.require_proper("sampling")
        sampler: Callable[..., Any] = functools.partial(_sample_one, problem, design)
        if partial:  # Imported here, so that other work does not wait for its kernels.
            from steersman.inference.population.hierarchy import Hierarchy
            from steersman.inference.population.sampling import sample_population

            sampler = functools.partial(sample_population, Hierarchy.of(problem, design, runs, by))
        fit = fit_problem(problem, design, seed=seed, start=start, cores=cores, progress=progress)
        posterior = sampler(fit, settings, np.random.default_rng(seed))
    # A job's warning would not say whose it is, or would be lost on a worker; its batch reports the problems instead.
    for problem_found in () if ALLOWANCE.get() else posterior.diagnostics.problems:
        warnings.warn(problem_found, stacklevel=2)
    return posterior


def _sample_one(problem: Problem, design: Design, fit: Fit, settings: Settings, rng: np.random.Generator) -> Posterior:
    # Nothing determines the noise of a mode that is only ever at a stop, and nothing else depends on it. Left free, it
    # shrinks until the stop is a wall that NUTS cannot integrate.
    noises = [block.extras[0] for block in parked(problem, design, fit.point) if len(block.noise_sharers) == 1]
    if noises and problem.prior:
        problem = Problem(problem.layout, design, problem.prior.holding(np.array(noises), fit.point))
    return sample_problem(problem, fit, settings, rng)


def sample_problem(problem: Problem, fit: Fit, settings: Settings, rng: np.random.Generator) -> Posterior:
    """`sample`, on a problem already packed and fitted."""
    assert problem.prior is not None
    labels, covariance = Labels(problem.layout, problem.prior), fit.root @ fit.root.T

    def run(centre: np.ndarray, root: np.ndarray, settings: Settings) -> Chains:
        chains = _run_whitened(problem, centre, root, settings, rng)
        relabelled = labels.against(chains.draws.reshape(-1, len(centre)), fit.point, covariance)
        return replace(chains, draws=relabelled.reshape(chains.draws.shape))

    def check(draws: np.ndarray, divergences: int) -> Diagnostics:
        values = fit.parameters.flat(draws.reshape(-1, draws.shape[-1])).reshape(*draws.shape[:2], -1)
        return diagnose(fit.parameters.labels, values, divergences, settings.cores)

    centre, root, thinning = fit.point, _bounded(problem, fit.point, fit.root), 1
    target_accept = first_target = settings.target_accept or _TARGET_ACCEPT
    for _ in range(1 if settings.target_accept else _ATTEMPTS):
        chains = run(centre, root, replace(settings, target_accept=target_accept, draws=settings.draws * thinning))
        chains = chains.thinned(thinning)
        diagnostics = check(chains.draws, int(chains.statistics["diverging"].sum()))
        points = chains.draws.reshape(-1, len(centre))
        # Short chains disagree by chance, and running them again would not help.
        disagree = diagnostics.r_hat > 1 + (R_HAT_LIMIT - 1) * max(1, Settings.draws / settings.draws)
        costly = chains.statistics["n_steps"].mean() * thinning > _COSTLY
        if not (diagnostics.divergences or (disagree and not costly)):
            break
        root = _refined(problem, points, centre, root)
        target_accept = 1 - (1 - target_accept) / (5 if diagnostics.divergences else 1.5)
        thinning *= 1 if diagnostics.divergences else 2

    rivals, alone = [], replace(settings, chains=1, target_accept=first_target)
    for point in fit.rivals:
        draws = run(point, _bounded(problem, point, curvature.covariance_root(problem, point)), alone).draws
        if _apart(points, draws[0]):
            rivals.append(draws)
    thinned = Estimate(problem.layout, points).draws(DRAWS)
    return Posterior(
        problem.layout, points, fit, chains.statistics, diagnostics, drawn_behaviour(problem, thinned, rng), rivals
    )


def _apart(points: np.ndarray, rival: np.ndarray) -> bool:
    below = (points < np.median(rival, axis=0)).mean(axis=0)
    return bool((np.abs(2 * below - 1) > _APART).any())


def unchecked_draws(problem: Problem, fit: Fit, settings: Settings, rng: np.random.Generator) -> np.ndarray:
    """Points from one attempt, neither relabelled nor diagnosed: enough to average predictions over."""
    root = _bounded(problem, fit.point, fit.root)
    return _run_whitened(problem, fit.point, root, settings, rng).draws.reshape(-1, len(root))


def _run_whitened(
    problem: Problem, centre: np.ndarray, root: np.ndarray, settings: Settings, rng: np.random.Generator
) -> Chains:
    arrays = [np.ascontiguousarray(each) for each in (centre, root.T, root)]
    data = np.array((problem.address, *(each.ctypes.data for each in arrays)), dtype=WHITENED.dtype)
    options: dict[str, Any] = vars(settings)
    chains = run_nuts(whitened_density, data, len(centre), rng=rng, **options)
    return replace(chains, draws=centre + chains.draws @ root.T)


def _bounded(problem: Problem, centre: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Shrink any axis along which the density falls much faster than its curvature at the optimum says."""
    root, top = root.copy(), problem.log_density(centre)
    for _ in range(8):
        fall = top - np.minimum(problem.log_density(centre + root.T), problem.log_density(centre - root.T))
        steep = ~(fall < 2.0)
        if not steep.any():
            break
        root[:, steep] /= 2
    return root


def _refined(problem: Problem, points: np.ndarray, centre: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The metric that best matches both the draws and their gradients: the geometric mean of the two estimates."""

    def spread(rows: np.ndarray) -> np.ndarray:
        rows = rows - rows.mean(axis=0)
        return (rows.T @ rows + 5 * np.eye(rows.shape[1])) / (len(rows) + 5)

    points = points[:: max(1, len(points) // 2000)]
    positions, gradients = (
        spread(np.linalg.solve(root, (points - centre).T).T),
        spread(problem.gradient(points)[1] @ root),
    )
    half, inverse_half = power(gradients, 0.5), power(gradients, -0.5)
    return root @ power(inverse_half @ power(half @ positions @ half, 0.5) @ inverse_half, 0.5)
