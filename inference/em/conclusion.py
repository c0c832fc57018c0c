"""From the optima that a search found to a `Fit`, with what the training data say of it."""

from functools import cache

import numpy as np
import pandas as pd

from steersman.inference.em import curvature
from steersman.inference.em.identification import unidentified
from steersman.inference.em.search import RIVALRY, Climb
from steersman.inference.encoding.design import Design
from steersman.inference.kernels import climbing
from steersman.inference.parameters.labels import Labels
from steersman.inference.problem import Problem
from steersman.inference.results.filtering import filtered_responses
from steersman.inference.results.fit import Fit
from steersman.inference.results.moves import Moves, average_moves, is_constant
from steersman.inference.results.training import Training, column_scales, operator_share, run_digests


def conclude(problem: Problem, optima: list[Climb], labels: Labels, part: Problem) -> Fit:
    """`optima` are best first. `part` is a piece of the problem that is quick to screen on."""
    layout, design = problem.layout, problem.design
    best = optima[0]
    point = labels.by_rule(best.point)
    log_likelihood, first_samples, switches = problem.counts(point)
    scored = int(problem.scored.sum())
    rivals = [labels.by_rule(each.point) for each in optima[1:4] if each.value > best.value - RIVALRY]
    training, moves = _on_the_training_runs(design, part, point)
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
        unidentified=unidentified(problem, point, part),
        filtered=filtered_responses(layout.encoding, design),
        training=training,
        moves=moves.matching(switches) if moves and part is not problem else moves,
    )


def _on_the_training_runs(design: Design, part: Problem, point: np.ndarray) -> tuple[Training | None, Moves | None]:
    layout, runs = part.layout, design.runs
    smoothed = cache(lambda: part.smooth(point, "smoothed").smoothed)
    moves, moving = None, np.flatnonzero(~part.restart)
    if len(moving) and not is_constant(layout):
        moves = average_moves(layout, point, design.terms, part.rows[moving], smoothed()[moving - 1])
    if runs is None:
        return None, moves
    used = np.flatnonzero(np.diff(np.searchsorted(design.rows, runs.bounds)))
    codes = (
        pd.factorize(runs.frame["operator"].array.take(runs.bounds[:-1]))[0]
        if len(used) > 1
        else np.zeros(len(runs), int)
    )
    people, share = len(set(codes[used].tolist())), 0.0
    if people > 1 and layout.modes > 1:
        share = operator_share(np.repeat(codes, np.diff(np.searchsorted(part.rows, runs.bounds))), smoothed())
    digests = run_digests(layout.encoding, runs)
    return Training(people, share, tuple(digests[run] for run in used), column_scales(layout.encoding, runs)), moves
