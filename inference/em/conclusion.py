"""From the optima that a search found to a `Fit`, with what the training data say of it."""

import numpy as np
import pandas as pd

from steersman.inference.em import curvature
from steersman.inference.em.identification import unidentified
from steersman.inference.em.search import RIVALRY, Climb
from steersman.inference.encoding.design import Design
from steersman.inference.kernels import climbing
from steersman.inference.parameters.labels import Labels
from steersman.inference.problem import Problem
from steersman.inference.results.fit import Fit


def conclude(problem: Problem, design: Design, optima: list[Climb], labels: Labels, part: Problem) -> Fit:
    """`optima` are best first. `part` is a piece of the problem that is quick to screen on."""
    layout = problem.layout
    best = optima[0]
    point = labels.by_rule(best.point)
    log_likelihood, first_samples, switches = problem.counts(point)
    scored = int(problem.scored.sum())
    rivals = [labels.by_rule(each.point) for each in optima[1:4] if each.value > best.value - RIVALRY]
    return Fit(
        layout,
        point[None],
        root=curvature.covariance_root(problem, point),
        log_likelihood=log_likelihood,
        converged=best.status == climbing.CONVERGED,
        trace=best.trace,
        optima=pd.DataFrame(
            {"log_posterior": [each.value for each in optima], "found": [each.found for each in optima]}
        ),
        rivals=np.reshape(rivals, (len(rivals), layout.free)),
        samples=scored,
        unscored=design.terms.shape[1] - scored,
        starts=first_samples,
        switches=switches,
        unidentified=unidentified(problem, design, point, part),
    )
