"""Which mode a person was in, beneath what they did: the paper's Figure 5."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from steersman.inference.decoding.batch import decode
from steersman.inference.results.estimate import DRAWS, Estimate, checked_estimate
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.plots.panels import Drawn, Panels, Target
from steersman.plots.signals import Span, Timeline, one_run, run_heading, shown_signals
from steersman.plots.style import MODE_COLOURS, Units, mode_keys

BELIEFS = ("smoothed", "filtered", "predicted")


def plot_segmentation(
    fit: Estimate,
    runs: Runs,
    *,
    operator: object = None,
    run: object = None,
    signals: Sequence[str] | str | None = None,
    span: Span = None,
    belief: str = "smoothed",
    draws: int = DRAWS,
    units: Units = None,
    ax: Target = None,
) -> Drawn:
    """One run's signals, then the probability of each mode, stacked. Responses are shaded by the likeliest mode.

    `belief` is "smoothed", "filtered" or "predicted", as in `decode`. The rest is as in `plot_recording`.
    """
    checks.position(belief, BELIEFS, "the belief")
    timeline = Timeline(checked_estimate(fit).encoding.conform(one_run(runs, operator, run)), span)
    decoded = decode(fit, timeline.run, only=belief, draws=draws)
    shares = np.full((fit.layout.modes, len(timeline.times)), np.nan)
    shares[:, decoded["sample"]] = decoded[belief].to_numpy().T
    likeliest = np.arange(len(shares))[:, None] == shares.argmax(axis=0)

    columns = shown_signals(timeline.run, signals, fit)
    panels = Panels(ax, len(columns) + 1, size=(7.3, 1.1 if fit.dt is None else 1.35), sharex=True)
    for axes, column in zip(panels.axes, columns, strict=False):
        timeline.draw(axes, column, units)
        if column in fit.model.responses and len(shares) > 1:
            _stack(axes, timeline, np.where(np.isnan(shares), np.nan, likeliest), 0.25)
    _stack(panels.axes[-1], timeline, shares, 1.0)
    panels.axes[-1].set(ylim=(0, 1), ylabel=f"P(mode),\n{belief}")
    timeline.label(panels.axes)
    return panels.finish([*mode_keys(fit.model.mode_names), *timeline.keys(columns)], run_heading(timeline.run.frame))


def _stack(axes: Axes, timeline: Timeline, shares: np.ndarray, opacity: float) -> None:
    """Each sample as a column of the panel's full height, divided among the modes."""
    edges = (timeline.x[:, None] + np.array([-0.5, 0.5]) * (timeline.run.dt or 1.0)).ravel()
    shares = timeline.broken(shares).repeat(2, axis=1)
    style = {"alpha": opacity, "linewidth": 0, "zorder": 0, "rasterized": len(edges) > 10_000}
    for share, top, colour in zip(shares, shares.cumsum(axis=0), MODE_COLOURS, strict=False):
        axes.fill_between(edges, top - share, top, color=colour, transform=axes.get_xaxis_transform(), **style)  # type: ignore[arg-type]
