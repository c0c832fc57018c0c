"""The lower bound on the log-likelihood that EM climbs."""

import numpy as np

from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.models.data.runs import Runs


def lower_bound(fit: Estimate, runs: Runs, *, beliefs: Estimate | None = None) -> float:
    """`E_Q[log P(samples, modes | fit)] + H(Q)`, where Q is the posterior over sequences of modes under `beliefs`.

    By default Q is the fit's own, as after an E-step, and the bound equals the log-likelihood. No prior is included.
    """
    from scipy.special import rel_entr

    passes = []
    for estimate in (fit, fit if beliefs is None else beliefs):
        if len(checked_estimate(estimate).points) > 1:
            raise ValueError("the bound is for one set of parameters; give a fit, such as posterior.fit")
        problem = estimate.on(runs)[1]
        passes.append((problem, problem.smooth(estimate.points[0], "evidence", "smoothed", "switches")))
    (problem, own), (other, held) = passes
    if own.smoothed.shape != held.smoothed.shape or not np.array_equal(problem.restart, other.restart):
        raise ValueError("the fit and the beliefs must have the same number of modes and score the same samples")

    # The bound falls short by KL(Q, posterior). Both are Markov chains, so that is a sum over first samples and moves.
    origins = [np.maximum(each.switches.sum(axis=2, keepdims=True), 1e-300) for each in (held, own)]
    moves = origins[0] * rel_entr(held.switches / origins[0], own.switches / origins[1])
    starts = rel_entr(held.smoothed[problem.restart], own.smoothed[problem.restart])
    return float(own.evidence.sum() - starts.sum() - moves.sum())
