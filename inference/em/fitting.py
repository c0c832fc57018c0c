"""Point estimates: the maximum of the posterior, or of the likelihood."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.inference.em.conclusion import conclude
from steersman.inference.em.search import RIVALRY, Climb, Climber, distinct, in_rank, search
from steersman.inference.encoding.encoding import encode
from steersman.inference.hierarchy.levels import Choice, Levels
from steersman.inference.hierarchy.units import has_several_runs
from steersman.inference.hierarchy.widening import widened
from steersman.inference.parallel.threads import small_algebra
from steersman.inference.parameters.default_prior import prior_of
from steersman.inference.parameters.labels import Labels
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.named import Parameters
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import Estimate, checked_estimate, checked_runs
from steersman.inference.results.fit import Fit
from steersman.models import checks, limits
from steersman.models.data.runs import Runs
from steersman.models.model import Model

_SEARCHED = 24_000  # samples; on more, starts race on a part and only the best go on to the whole
_PIECES = 24
_DOUBT = 20.0  # nats on the part, within which an optimum may yet win on the whole


def training_problem(model: Model, runs: Runs) -> Problem:
    """The log posterior of a model on its training runs."""
    encoding, design = encode(model, checked_runs(runs))
    layout = Layout(encoding)
    return Problem(layout, design, prior_of(layout))


def fit(
    model: Model,
    runs: Runs,
    *,
    runs_vary: Choice = True,
    seed: int | None = 0,
    starts: int | None = None,
    start: Estimate | None = None,
    iterations: int = 2000,
    method: str = "auto",
    cores: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit one model to all the runs, by generalised EM from many starts.

    Args:
        runs_vary: Widen the standard errors for how an operator's runs differ, if they have several. The optimum stays
            the same. Names such as `["noise"]` say which parameters differ.
        starts: Exactly this many random starts. By default the search goes on until it stops finding better optima.
        start: Instead of searching, climb from the parameters of this fit, and from its rival optima.
        iterations: The most steps for any start.
        method: "auto" finishes with quasi-Newton steps; "em" takes EM steps only.
    """
    with small_algebra():
        problem = training_problem(model, runs)
        options: dict[str, Any] = {"starts": starts, "start": start, "iterations": iterations, "method": method}
        runs_vary = Levels.of(runs_vary=runs_vary).runs_vary
        return fit_problem(problem, runs_vary=runs_vary, seed=seed, cores=cores, progress=progress, **options)


def fit_problem(
    problem: Problem,
    *,
    runs_vary: Choice = False,
    seed: int | None = 0,
    starts: int | None = None,
    start: Estimate | np.ndarray | None = None,
    iterations: int = 2000,
    method: str = "auto",
    cores: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """`fit`, on a problem already packed. `start` may be a point."""
    layout, design, labels = problem.layout, problem.design, Labels(problem.layout)
    em_only = bool(checks.position(method, ("auto", "em"), "method"))
    climber = Climber(problem, checks.whole(iterations, "iterations", most=limits.ITERATIONS), em_only)
    part = (
        problem
        if problem.samples <= _SEARCHED
        else Problem(layout, design.take(_spread(problem.samples)), problem.prior)
    )
    if start is None:
        starts = starts if starts is None else checks.whole(starts, "starts", most=limits.STARTS)
        rng = np.random.default_rng(seed)
        optima = search(Climber(part, iterations, em_only), rng, starts=starts, cores=cores, progress=progress)
        optima = in_rank(optima, Climber(part, iterations, em_only), labels)
    elif starts is not None:
        raise ValueError("give start or starts, not both")
    else:
        optima = _climbs_from(start, layout)
    close = [
        each for each in optima[:4] if each.value >= optima[0].value - (RIVALRY + 1 if part is problem else _DOUBT)
    ]
    polished = climber.finish(close, afresh=part is not problem, cores=cores)
    optima = distinct(polished + (optima[len(close) :] if part is problem else []))
    if not optima:
        raise ValueError(
            "no start reached an optimum: either the data is impossible under the model (see `forbidden` and `known`), "
            "or a mode's noise shrinks to nothing (use fewer modes, or set the emission's `resolution`)"
        )

    found = conclude(problem, optima, labels, part)
    if not (runs_vary and layout.free and has_several_runs(design)):
        return found
    return replace(found, root=widened(problem, found.point, found.root, runs_vary), runs_vary=True)


def _spread(samples: int) -> np.ndarray:
    """Evenly spaced pieces of a long design."""
    length = _SEARCHED // _PIECES
    return (np.linspace(0, samples - length, _PIECES).astype(int)[:, None] + np.arange(length)).ravel()


def _climbs_from(start: Estimate | np.ndarray, layout: Layout) -> list[Climb]:
    """A fit brings its rival optima along, and how often its search found each."""
    if isinstance(start, np.ndarray):
        return [Climb(start, np.zeros(1))]
    if not isinstance(start, Fit):
        return [Climb(translated(checked_estimate(start), layout), np.zeros(1))]
    points = [translated(Estimate(start.layout, point[None]), layout) for point in (start.point, *start.rivals)]
    return [Climb(point, np.zeros(1), found=found) for point, found in zip(points, start.optima["found"], strict=False)]


def translated(start: Estimate, layout: Layout) -> np.ndarray:
    """Another estimate's parameters as a point of this layout, whose scales may differ."""
    values: Mapping[str, np.ndarray] = start.parameters.arrays(start.points.mean(axis=0)[None])
    return Parameters(layout).point(
        {name: value[0] for name, value in values.items() if not start.parameters.named[name].derived}
    )
