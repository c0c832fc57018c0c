"""Trust, or any hidden mode, over the trials of a study."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from steersman.inference.operators.evidence import run_labels
from steersman.inference.results.estimate import Estimate, checked_estimate, checked_runs
from steersman.models import checks, limits
from steersman.models.data.runs import Runs
from steersman.plots.intervals import caveat, draw_band
from steersman.plots.panels import Drawn, Panels, Target, title
from steersman.plots.segmentation import BELIEFS
from steersman.plots.style import INK, MODE_COLOURS, MODE_MARKERS, band_key, line_key, literal, mode_keys

_MOST_GROUPS = 24
_MOST_VALUES = 10**8


def plot_trust(
    fit: Estimate,
    runs: Runs,
    *,
    operator: object = None,
    by: str | None = None,
    belief: str = "smoothed",
    probability: float = 0.9,
    draws: int = 100,
    ax: Target = None,
) -> Drawn:
    """The probability of each mode at each trial, averaged over runs, with the share of trusting responses.

    The bands hold the uncertainty of the parameters, for these people. `plot_segmentation` shows one person's trials
    with everything that happened in them.

    Args:
        operator: Only this person, or these.
        by: A column such as a condition, with a panel for each value.
        belief: "smoothed", "filtered" or "predicted", as in `decode`.
    """
    checks.position(belief, BELIEFS, "the belief")
    if checked_estimate(fit).dt is not None:
        raise ValueError("this fit is of a recording in time, not of trials; use plot_segmentation")
    runs, parts = fit.parts(runs if operator is None else checked_runs(runs).select(operator=operator))
    groups, names = pd.factorize(pd.Series("", range(len(runs))) if by is None else run_labels(runs, by), sort=True)
    if not 0 < len(names) <= _MOST_GROUPS:
        raise ValueError(f"by={by!r} must have from 1 to {_MOST_GROUPS} values, not {len(names)}")
    rows = np.concatenate([problem.rows for _, problem in parts])
    run = np.searchsorted(runs.bounds, rows, side="right") - 1
    trial, longest = rows - runs.bounds[run], int(np.diff(runs.bounds).max())
    grouped = np.flatnonzero(groups[run] >= 0)
    cells = (groups[run] * longest + trial)[grouped]
    members = sparse.csr_array((np.ones(len(cells)), (cells, grouped)), (len(names) * longest, len(run)))

    def means(values: np.ndarray) -> np.ndarray:
        """Of the known (sample, column) values, as (group, trial, column)."""
        with np.errstate(invalid="ignore"):
            return ((members @ np.nan_to_num(values)) / (members @ ~np.isnan(values))).reshape(len(names), longest, -1)

    def beliefs(points: list[np.ndarray]) -> np.ndarray:
        """With a point for each part: only a population has several."""
        passes = (problem.smooth(point, belief) for (_, problem), point in zip(parts, points, strict=True))
        return means(np.concatenate([getattr(passed, belief) for passed in passes]))

    drawn = list(zip(*(own.plausible_points(draws) for own, _ in parts), strict=True))
    limits.check("draws times groups times trials", len(drawn) * len(names) * longest, _MOST_VALUES // fit.layout.modes)
    band, x = (
        fit.band(np.array([beliefs(list(points)) for points in drawn]), probability),
        np.arange(1, longest + 1),
    )
    keys: list = [*mode_keys(fit.model.mode_names, points=True), band_key(f"{probability:.0%} interval")]
    size = (5.6, 2.8) if len(names) == 1 else (3.2, 2.3)
    panels = Panels(ax, len(names), 2 if len(names) == 4 else 3, size=size, sharey=True)
    for group, (axes, name) in enumerate(zip(panels.axes, names, strict=True)):
        for mode in range(fit.layout.modes):
            draw_band(axes, x, band[:, group, :, mode], MODE_COLOURS[mode], marker=MODE_MARKERS[mode], markersize=3)
        people = runs.keys["operator"][groups == group].unique()
        who = f"Operator {literal(people[0], 24, 1)}" if len(people) == 1 else f"{len(people):,} people"
        title(axes, who if by is None else f"{literal(f'{by} = {name}', 30)} ({who})")
        axes.set(xlabel="trial", ylim=(-0.04, 1.04), ylabel=f"P(mode), {belief}" * (group % panels.columns == 0))
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    if fit.model.ranked_by:
        response, trusting = fit.model.ranked_by
        for axes, shares in zip(panels.axes, means(_trusting(fit, runs)[rows, None]), strict=True):
            axes.plot(x, shares, "x", color=INK, markersize=4)
        keys.append(line_key(literal(f"share with {response} = {trusting}"), INK, marker="x", linestyle=""))
    return panels.finish(keys, caveat(fit))


def _trusting(fit: Estimate, runs: Runs) -> np.ndarray:
    """Whether each row's response shows trust; NaN where the model does not count it."""
    assert fit.model.ranked_by
    response, trusting = fit.model.ranked_by
    design, codes = fit.encoding.designer.design(runs), np.full(len(runs.frame), np.nan)
    codes[design.rows] = design.responses[:, fit.model.responses.index(response)]
    category = checks.position(trusting, fit.encoding.categories[response], "the trusting response")
    return np.where(np.isnan(codes), np.nan, codes == category)
