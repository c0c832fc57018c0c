"""A run as it was recorded: the paper's Figure 4."""

from collections.abc import Sequence

from steersman.models.data.runs import Runs
from steersman.plots.panels import Drawn, Panels, Target
from steersman.plots.signals import Span, Timeline, one_run, run_heading, shown_signals
from steersman.plots.style import Units


def plot_recording(
    runs: Runs,
    *,
    operator: object = None,
    run: object = None,
    signals: Sequence[str] | str | None = None,
    span: Span = None,
    units: Units = None,
    ax: Target = None,
) -> Drawn:
    """One run's signals, a panel each. Lines stop at gaps.

    Args:
        operator, run: Which run; the default is the first.
        signals: Columns. The default is each axis's output, over its reference, and control.
        span: (start, end), in seconds or trials.
        units: Such as `{"output": "rad", "control": "cm"}`.
        ax: A figure to fill, or one Axes for each panel. The default is a new pyplot figure.
    """
    timeline = Timeline(one_run(runs, operator, run), span)
    columns = shown_signals(timeline.run, signals)
    panels = Panels(ax, len(columns), size=(7.3, 1.1 if runs.dt is None else 1.5), sharex=True)
    for axes, column in zip(panels.axes, columns, strict=True):
        timeline.draw(axes, column, units)
    timeline.label(panels.axes)
    return panels.finish(timeline.keys(columns), run_heading(timeline.run.frame))
