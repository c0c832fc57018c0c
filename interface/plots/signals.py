"""One run's columns over time or trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from steersman.inference.results.estimate import Estimate, checked_runs
from steersman.models.data.axes import on_axis, split_axis
from steersman.models.data.runs import KEYS, Runs
from steersman.models.terms.program import codes_of, numbers_of
from steersman.plots.style import GREY, INK, Units, chosen, line_key, literal, tick_labels, with_unit

Span = tuple[float, float] | None
_MOST_SIGNALS = 6
_FEW_LEVELS = 8


def one_run(runs: Runs, operator: object, run: object) -> Runs:
    """The first run that matches."""
    wanted = {key: value for key, value in zip(KEYS, (operator, run), strict=True) if value is not None}
    runs = checked_runs(runs).select(**wanted) if wanted else checked_runs(runs)
    return runs.rows(np.arange(runs.bounds[1]))


def run_heading(frame: pd.DataFrame) -> str:
    operator, run = frame[KEYS].iloc[0]
    return f"Operator {literal(operator, 56, 1)}, run {literal(run, 24, 1)}"


def model_columns(fit: Estimate) -> list[str]:
    """The columns that a model reads, then those that it explains."""
    responses = fit.model.responses
    return [name for name in fit.encoding.designer.program.signals if name not in responses] + responses


def shown_signals(runs: Runs, signals: Sequence[str] | str | None, fit: Estimate | None = None) -> list[str]:
    """A column for each panel: those asked for, or each axis's output and control, or else the model's columns."""
    columns = [name for name in runs.frame if name not in (*KEYS, "time")]
    if signals is not None:
        return chosen(signals, columns, "signal")
    loop = []
    for signal, axis in map(split_axis, columns) if runs.dt is not None else ():
        if signal == "control":
            seen = [name for name in (on_axis("output", axis), on_axis("error", axis)) if name in columns]
            loop += [*seen[:1], on_axis("control", axis)]
    if fit is not None:
        responses = fit.model.responses
        names = list(dict.fromkeys(loop + responses)) if loop else model_columns(fit)
        return [name for name in names if name in columns][-max(_MOST_SIGNALS, len(responses)) :]
    varying = [name for name in columns if name != "trial" and runs.frame[name].nunique() > 1]
    if not loop and not columns:
        raise ValueError("the runs have no column to draw")
    return loop or (varying or columns)[:_MOST_SIGNALS]


@dataclass(frozen=True, eq=False)
class Timeline:
    """One run along a horizontal axis. `span` is the part shown, in seconds or trials."""

    run: Runs
    span: Span = None

    @cached_property
    def times(self) -> np.ndarray:
        frame = self.run.frame
        return np.arange(1.0, len(frame) + 1) if self.run.dt is None else frame["time"].to_numpy()

    @cached_property
    def visible(self) -> np.ndarray:
        """Which rows lie in the span."""
        if self.span is None:
            return np.ones(len(self.times), dtype=bool)
        if np.shape(self.span) != (2,):
            raise ValueError(f"span must be (start, end), not {self.span!r}")
        visible = (self.times >= self.span[0]) & (self.times <= self.span[1])
        if not visible.any():
            raise ValueError(
                f"span {self.span} holds none of the run, which is {self.times[0]:g} to {self.times[-1]:g}"
            )
        return visible

    @cached_property
    def x(self) -> np.ndarray:
        return self.broken(self.times)

    def broken(self, values: np.ndarray) -> np.ndarray:
        """The visible values, along the last axis, with a NaN in each gap so that no line crosses it."""
        gaps = self.run.stretches[1:-1]
        return np.insert(values.astype(float), gaps, np.nan, axis=-1)[..., np.insert(self.visible, gaps, True)]

    def draw(self, axes: Axes, column: str, units: Units, colour: str = INK, among: pd.Series | None = None) -> None:
        """One column; an output is drawn over its reference. A discrete axis shows the values `among` these."""
        values = self.run.frame[column]
        levels = (values if among is None else among).dropna().drop_duplicates().sort_values().tolist()
        if reference := self.reference_of(column):
            axes.plot(self.x, self.broken(numbers_of(self.run.frame[reference])), color=GREY, linewidth=1.0)
        if pd.api.types.is_numeric_dtype(values):
            numbers = numbers_of(values)
            if self.run.dt is None and len(levels) <= _FEW_LEVELS and not any(level % 1 for level in levels):
                axes.set_yticks(levels)
        else:
            numbers = codes_of(values, levels)
            axes.set_yticks(range(len(levels)), tick_labels(levels, 18))
        if self.run.dt is None:
            axes.plot(self.x, self.broken(numbers), "o", color=colour, markersize=4)
            axes.grid(axis="y", alpha=0.25, linewidth=0.6)
            axes.margins(y=0.2)
        else:
            axes.plot(self.x, self.broken(numbers), color=colour, linewidth=0.9)
        axes.set_ylabel(with_unit(column, units))

    def reference_of(self, column: str) -> str | None:
        signal, axis = split_axis(column)
        return (
            on_axis("reference", axis) if signal == "output" and on_axis("reference", axis) in self.run.frame else None
        )

    def keys(self, columns: Sequence[str]) -> list[Line2D]:
        return [line_key("reference", GREY)] if any(map(self.reference_of, columns)) else []

    def label(self, column: Sequence[Axes]) -> None:
        """Limit a column of panels to the span, and name the lowest's axis."""
        shown, half = self.times[self.visible], (self.run.dt or 1.0) / 2
        for axes in column:
            axes.set_xlim(shown[0] - half, shown[-1] + half)
            if self.run.dt is None:
                axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        column[-1].set_xlabel("trial" if self.run.dt is None else "time (s)")
