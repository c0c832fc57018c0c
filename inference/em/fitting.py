"""Point estimates: the maximum of the posterior, or of the likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference import summaries
from steersman.inference.em import curvature
from steersman.inference.em.identification import unidentified
from steersman.inference.em.search import RIVALRY, Climb, Climber, distinct, in_rank, search
from steersman.inference.estimate import Estimate, checked_estimate, checked_runs
from steersman.inference.kernels import climbing
from steersman.inference.labels import Labels
from steersman.inference.layout import Layout
from steersman.inference.parameters import Parameters
from steersman.inference.prior import Prior
from steersman.inference.problem import Problem
from steersman.inference.threads import small_algebra
from steersman.models import checks
from steersman.models.design import Design
from steersman.models.encoding import encode
from steersman.models.model import Model
from steersman.models.runs import Runs

_SEARCHED = 24_000  # samples; on more, starts race on a part and only the best go on to the whole
_PIECES = 24
_DOUBT = 20.0  # nats on the part, within which an optimum may yet win on the whole


@dataclass(frozen=True, eq=False, repr=False)
class Fit(summaries.Summarised, Estimate):
    """The best optimum found.

    Attributes:
        root: `root @ root.T` is the covariance of the point, from the curvature.
        trace: The log posterior after each step of the best start.
        optima: Each distinct optimum's `log_posterior` and how often it was `found`, best first.
        rivals: The points of other optima within a few nats.
        samples, unscored: How many samples were scored, and how many lacked a term or a response.
        switches: The expected number of moves, of shape (from, to); `starts` counts first samples by mode.
        unidentified: Labels of the parameters that this design cannot determine.
    """

    root: np.ndarray
    log_likelihood: float
    converged: bool
    trace: np.ndarray
    optima: pd.DataFrame
    rivals: np.ndarray
    samples: int
    unscored: int
    starts: np.ndarray
    switches: np.ndarray
    unidentified: tuple[str, ...]

    @property
    def point(self) -> np.ndarray:
        return self.points[0]

    @property
    def log_posterior(self) -> float:
        return float(self.trace[-1])

    @property
    def aic(self) -> float:
        return 2 * self.layout.free - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.samples) * self.layout.free - 2 * self.log_likelihood

    @cached_property
    def standard_errors(self) -> xr.Dataset:
        """From the curvature, in the shape of `params`."""
        return self.parameters.unflatten(np.linalg.norm(_slopes(self, self.root), axis=0))

    def normal_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points from the normal approximation to the posterior, in mirrored pairs."""
        half = rng.standard_normal(((count + 1) // 2, self.layout.free)) @ self.root.T
        return self.point + np.vstack([half, -half])[:count]

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        """Estimates, with errors and intervals from the curvature; then static gains, poles and times."""
        return summaries.of_fit(self, probability)

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the numbers, in plain words."""
        return summaries.fit_notes(self)

    @property
    def headline(self) -> str:
        kind = "Maximum-likelihood fit" if self.model.prior is None else "Fit"
        return (
            f"{kind} of {self.layout.modes} mode(s) to {self.samples:,} samples ({self.unscored:,} more unscored): "
            f"log-likelihood {self.log_likelihood:,.2f}. {self.optima['found'].iloc[0]} of "
            f"{self.optima['found'].sum()} finished starts reached this optimum, the best of {len(self.optima)}."
        )


def _slopes(estimate: Estimate, directions: np.ndarray) -> np.ndarray:
    """How each labelled parameter changes along each column of `directions`."""
    lengths = np.maximum(np.abs(directions).max(axis=0, initial=0.0), 1.0)[:, None] * 1e5
    steps = np.vstack([directions.T / lengths, np.zeros((1, len(directions)))])
    ahead, behind = (
        estimate.parameters.flat(estimate.points[0] + steps),
        estimate.parameters.flat(estimate.points[0] - steps),
    )
    return (ahead - behind)[:-1] * lengths / 2


def training_problem(model: Model, runs: Runs) -> tuple[Problem, Design]:
    """The log posterior of a model on its training runs."""
    encoding, design = encode(model, checked_runs(runs))
    layout = Layout(encoding)
    return Problem(layout, design, Prior(layout)), design


def fit(
    model: Model,
    runs: Runs,
    *,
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
        starts: Exactly this many random starts. By default the search goes on until it stops finding better optima.
        start: Instead of searching, climb from the parameters of this fit, and from its rival optima.
        iterations: The most steps for any start.
        method: "auto" finishes with quasi-Newton steps; "em" takes EM steps only.
    """
    with small_algebra():
        problem, design = training_problem(model, runs)
        options: dict[str, Any] = {"starts": starts, "start": start, "iterations": iterations, "method": method}
        return fit_problem(problem, design, seed=seed, cores=cores, progress=progress, **options)


def fit_problem(
    problem: Problem,
    design: Design,
    *,
    seed: int | None = 0,
    starts: int | None = None,
    start: Estimate | np.ndarray | None = None,
    iterations: int = 2000,
    method: str = "auto",
    cores: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """`fit`, on a problem already packed. `start` may be a point."""
    assert problem.prior is not None
    layout, labels = problem.layout, Labels(problem.layout, problem.prior)
    em_only = bool(checks.position(method, ("auto", "em"), "method"))
    climber = Climber(problem, checks.whole(iterations, "iterations"), em_only)
    part = (
        problem
        if problem.samples <= _SEARCHED
        else Problem(layout, design.take(_spread(problem.samples)), problem.prior)
    )
    if start is None:
        starts = starts if starts is None else checks.whole(starts, "starts")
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
