"""One job of a comparison: fit one candidate to one fold, and score what was left out."""

from dataclasses import dataclass

import numpy as np

from steersman.inference.decoding.batch import scores_of
from steersman.inference.em.fitting import fit_problem
from steersman.inference.encoding.encoding import encode
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.levels import Levels
from steersman.inference.parameters.default_prior import prior_of
from steersman.inference.parameters.layout import Layout
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import DRAWS, Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.selection.common_samples import CommonSamples
from steersman.inference.selection.folds import Fold, run_of_rows
from steersman.models.data.runs import Runs
from steersman.models.model import Model

METHODS = ("short", "nuts", "laplace", "point")
_NUTS_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class FoldScore:
    """What one fit gave.

    Attributes:
        scores: The one-step predictive log density of each tested sample.
        log_likelihood, parameters: Of the optimum, on the training samples.
        proper: Whether the prior is proper. If not, there is no posterior to average over.
        sound: Whether the climb converged and, with full NUTS, the chains passed their checks.
    """

    scores: np.ndarray
    log_likelihood: float
    parameters: int
    proper: bool
    sound: bool


def score_fold(
    model: Model, runs: Runs, common: CommonSamples, fold: Fold, method: str, levels: Levels, seed: int
) -> FoldScore:
    """Scales, prior and the search for the optimum all see the training rows alone.

    A start from the optimum of all the runs would be cheaper, but it carries the held-out runs' choice of optimum.
    """
    if not (fold.train & common.scored).any():
        raise ValueError("no samples are left to learn from")
    encoding, _ = encode(model, runs.rows(fold.train))
    layout, design = Layout(encoding), encoding.designer.design(runs)
    prior, training = prior_of(layout), common.restrict(layout.model, design, fold.train)
    problem = Problem(layout, training, prior)
    fit = fit_problem(problem, seed=seed)
    if levels.needs_chains and method != "point":
        prior.require_proper("partial pooling, or an effect,")
    estimate, sound = _estimate(problem, fit, method if prior.proper else "point", levels, np.random.default_rng(seed))

    # The filter reads each tested run from its start, so a block of the future inherits the modes before it.
    run = run_of_rows(runs)
    tested = common.restrict(layout.model, design, np.isin(run, run[fold.test]))
    draws = _NUTS_DRAWS if method == "nuts" else DRAWS
    scores = scores_of(estimate.parts_of(tested), len(run), draws)[fold.test & common.scored]
    if not np.isfinite(scores).all():
        raise ValueError("a held-out sample is impossible under the fit")
    return FoldScore(scores, fit.log_likelihood, layout.free, prior.proper, fit.converged and sound)


def _estimate(
    problem: Problem, fit: Fit, method: str, levels: Levels, rng: np.random.Generator
) -> tuple[Estimate, bool]:
    """What to average over, and whether it passed such checks as the method has."""
    if method == "point" or not fit.layout.free:
        return fit, True
    if method == "laplace":
        return Estimate(fit.layout, fit.normal_draws(DRAWS, rng)), True
    # Imported here, so that other methods do not wait for the sampler's kernels.
    from steersman.inference.sampling.nuts import ChainSettings
    from steersman.inference.sampling.posteriors import sample_hierarchy, unchecked

    if method == "short":
        return unchecked(Hierarchy(problem, levels), fit, rng), True
    posterior = sample_hierarchy(Hierarchy(problem, levels), fit, ChainSettings(), rng)
    return posterior, not posterior.diagnostics.problems
