"""One job of a comparison: fit one candidate to one fold, and score what was left out."""

from dataclasses import dataclass

import numpy as np

from steersman.inference.decoding.batch import predictive_density
from steersman.inference.em.fitting import fit_problem
from steersman.inference.encoding.encoding import encode
from steersman.inference.parameters.default_prior import prior_of
from steersman.inference.parameters.layout import Layout
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import DRAWS
from steersman.inference.results.fit import Fit
from steersman.inference.sampling.nuts import ChainSettings
from steersman.inference.sampling.single import sample_problem, unchecked_draws
from steersman.inference.selection.common_samples import CommonSamples
from steersman.inference.selection.folds import Fold, run_of_rows
from steersman.models.data.runs import Runs
from steersman.models.model import Model

METHODS = ("short", "nuts", "laplace", "point")
# Predictions need only the bulk of the posterior, and the chain starts in it with a good metric.
_SHORT_CHAIN = ChainSettings(chains=1, draws=DRAWS, tune=50, target_accept=0.8, cores=1)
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


def score_fold(model: Model, runs: Runs, common: CommonSamples, fold: Fold, method: str, seed: int) -> FoldScore:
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
    points, sound = _points(problem, fit, method if prior.proper else "point", np.random.default_rng(seed))

    # The filter reads each tested run from its start, so a block of the future inherits the modes before it.
    run = run_of_rows(runs)
    tested = Problem(layout, common.restrict(layout.model, design, np.isin(run, run[fold.test])))
    scores = np.full(len(run), np.nan)
    scores[tested.rows] = predictive_density(tested, points)
    scores = scores[fold.test & common.scored]
    if not np.isfinite(scores).all():
        raise ValueError("a held-out sample is impossible under the fit")
    return FoldScore(scores, fit.log_likelihood, layout.free, prior.proper, fit.converged and sound)


def _points(problem: Problem, fit: Fit, method: str, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """The parameters to average over, and whether they passed such checks as the method has."""
    if method == "point" or not fit.layout.free:
        return fit.points, True
    if method == "laplace":
        return fit.normal_draws(DRAWS, rng), True
    if method == "short":
        return unchecked_draws(problem, fit, _SHORT_CHAIN, rng), True
    posterior = sample_problem(problem, fit, ChainSettings(), rng)
    return posterior.draws(_NUTS_DRAWS), not posterior.diagnostics.problems
