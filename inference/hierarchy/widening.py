"""A fit's standard errors, widened for the variation between runs."""

import numpy as np

from steersman.inference.em.curvature import whitening
from steersman.inference.hierarchy.approximation import settled
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.levels import Choice, Levels
from steersman.inference.problem import Problem

_MOST_RUNS, _MOST_NUMBERS = 100, 10**7  # that the spreads are measured on, and in those runs' curvatures


def widened(problem: Problem, point: np.ndarray, root: np.ndarray, runs_vary: Choice) -> np.ndarray:
    """The root of the optimum's covariance around the operator's typical values.

    The optimum is an average of the runs' own values, weighted by their curvatures, and so carries their spread.
    """
    design = problem.design
    assert design.runs is not None
    most = min(_MOST_RUNS, max(_MOST_NUMBERS // len(point) ** 2, 8))
    run, share = design.runs.run_of(design.rows), 1.0
    if len(runs := np.unique(run)) > most:
        # In pairs of neighbours, so that some operator keeps several.
        firsts = np.linspace(0, len(runs) - 2, most // 2).astype(int)
        part = design.take(np.flatnonzero(np.isin(run, runs[np.r_[firsts, firsts + 1]])))
        share, problem = len(part.rows) / problem.samples, Problem(problem.layout, part, problem.prior)
    hierarchy = Hierarchy(problem, Levels(runs_vary))
    optimum = hierarchy.variation.coordinates(point)
    positions, basis = np.tile(optimum, (len(hierarchy.problems), 1)), hierarchy.variation.basis
    parabolas, near = settled(hierarchy, positions, optimum[None], hierarchy.usual_spreads(optimum))
    # Few runs leave the spreads in doubt, and their mean squares lie above their medians'.
    spreads = np.exp(near.mean.log_spreads + 0.5 * np.linalg.inv(near.information).diagonal())
    whole = whitening(parabolas.curvature.sum(axis=0) + basis.T @ problem.prior.density.information(point) @ basis)
    carried = basis @ whole @ whole.T @ parabolas.curvature @ (hierarchy.tiers[0].directions * spreads)
    return np.linalg.qr(np.hstack([root, *(carried * np.sqrt(share))]).T, mode="r").T
