"""Where a person falls among the simulated replicates of their model."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from steersman.inference.measures.closed_loop import ClosedLoopCheck
from steersman.inference.measures.signals import axes_of
from steersman.models import checks
from steersman.plots.frequency import decibels, phase_ticks, whole_turns
from steersman.plots.intervals import draw_band
from steersman.plots.panels import Drawn, Panels, Target, frequency_axis, title
from steersman.plots.style import GREY, INK, SIMULATED, Units, band_key, chosen, line_key, literal, tick_labels, unit_of

# Each has its words, and a unit in which `{error}` and `{control}` stand for the user's own.
MEASURES = {
    "rms_error": ("RMS error", "{error}"),
    "control_effort": ("control effort", "{control}"),
    "still_share": ("share of time still", ""),
    "reversal_rate": ("reversals", "per s"),
    "crossover_frequency": ("crossover frequency", "Hz"),
    "phase_margin": ("phase margin", "degrees"),
    "output_vaf": ("output variance accounted for", ""),
    "control_vaf": ("control variance accounted for", ""),
}
_CURVES = {
    "gain": ("Describing function", "gain", "dB"),
    "phase": ("Describing function", "phase", "degrees"),
    "remnant": ("Remnant", "density", "dB re {control}²/Hz"),
    "error_spectrum": ("Error spectrum", "density", "dB re {error}²/Hz"),
    "control_spectrum": ("Control spectrum", "density", "dB re {control}²/Hz"),
    "step_output": ("Step response", "output per unit step", ""),
    "step_control": ("Step response", "control per unit step", ""),
}
_FAR = 20.0  # times the person's value, beyond which a bound runs off its panel


def plot_closed_loop(check: ClosedLoopCheck, *, units: Units = None, ax: Target = None) -> Drawn:
    """A panel for each measure of `check_closed_loop`: the person, the replicates' interval, and McRuer's model.

    The person's mark is hollow where it lies outside the interval.
    """
    names = axes_of(_checked(check).simulated)
    tables = [check.table.loc[name] if name else check.table for name in names]
    measures = list(dict.fromkeys(name for table in tables for name in table.dropna(subset="person").index))
    panels = Panels(ax, len(measures), 2, size=(3.5, 0.72 + 0.25 * len(names)), margin=(0.3, 0.5))
    for axes, measure in zip(panels.axes, measures, strict=True):
        for height, table in enumerate(tables):
            row = table.reindex([measure]).iloc[0]
            reach = _FAR * (abs(row["person"]) or np.inf) if measure in ("rms_error", "control_effort") else np.inf
            lower, median, upper = row[["lower", "simulated", "upper"]].astype(float).clip(upper=reach)
            outside = row["person"] < row["lower"] or row["person"] > row["upper"]
            axes.hlines(height, lower, upper, color=SIMULATED, alpha=0.35, linewidth=9)
            axes.plot(median, height, "|" if median < reach else "", color=SIMULATED, markersize=13, mew=2)
            axes.plot(upper if upper >= reach else np.nan, height, ">", color=SIMULATED)
            axes.plot(row["mcruer"], height, "x", color=GREY, mew=1.5)
            axes.plot(row["person"], height, "o", color=INK, markerfacecolor="white" if outside else INK, mew=1.5)
        words, unit = MEASURES.get(measure, (measure, ""))
        axes.set(xlabel=_label(words, unit, units, names[0]), ylim=(len(names) - 0.4, -0.6), xmargin=0.1)
        axes.set_yticks(range(len(names)), tick_labels(names, 12))
        axes.tick_params(axis="y", length=0)
        axes.locator_params(axis="x", nbins=5)
        axes.spines["left"].set_visible(False)
    keys = [
        line_key("person, inside", INK, marker="o", linestyle=""),
        line_key("person, outside", INK, marker="o", linestyle="", markerfacecolor="white", mew=1.5),
        line_key("simulated median", SIMULATED, marker="|", linestyle="", markersize=10, mew=2),
        band_key(f"{check.probability:.0%} of replicates", SIMULATED),
    ]
    keys += [line_key("McRuer's model", GREY, marker="x", linestyle="", mew=1.5)] * bool(check.baselines)
    return panels.finish(keys, _heading(check))


def plot_closed_loop_curves(
    check: ClosedLoopCheck,
    *,
    curves: Sequence[str] | str | None = None,
    axis: str | None = None,
    units: Units = None,
    ax: Target = None,
) -> Drawn:
    """The person's describing function, remnant, spectra and step response, over the band of the replicates.

    Args:
        curves: Only these: "gain", "phase", "remnant", "error_spectrum", "control_spectrum", "step_output" or
            "step_control". The default is all that the check could measure.
        axis: Only this one, of several.
    """
    names = axes_of(_checked(check).simulated)
    names = names if axis is None else [names[checks.position(axis, names, "the axis")]]
    found = {(kind, name): check.curves.get(f"{kind}_{name}" if name else kind) for name in names for kind in _CURVES}
    cells = {cell: curve for cell, curve in found.items() if curve is not None}
    if curves is not None:
        wanted = chosen(curves, (kind for kind, _ in cells), "curve")
        cells = {cell: curve for cell, curve in cells.items() if cell[0] in wanted}
    columns = math.ceil(len(cells) / math.ceil(len(cells) / 4))
    panels = Panels(ax, len(cells), columns, size=(3.0, 2.6), margin=(0.3, 0.5))
    for axes, ((kind, name), curve) in zip(panels.axes, cells.items(), strict=True):
        (dim,) = curve["person"].dims
        values = curve[["person", "simulated", "lower", "upper"]].to_dataarray().to_numpy()
        _draw_curve(axes, kind, curve[dim].to_numpy(), values)
        heading, words, unit = _CURVES[kind]
        title(axes, literal(heading + f" ({name})" * bool(name), 28))
        axes.set(xlabel="frequency (Hz)" if dim == "frequency" else "time since the step (s)")
        axes.set_ylabel(_label(words, unit, units, name))
    keys = [
        line_key("person", INK),
        line_key("simulated median", SIMULATED),
        band_key(f"{check.probability:.0%} of replicates", SIMULATED),
    ]
    return panels.finish(keys, _heading(check))


def _draw_curve(axes: Axes, kind: str, x: np.ndarray, values: np.ndarray) -> None:
    """From rows of the person, the median, and the lower and upper bounds."""
    over_time = kind.startswith("step")
    keep = np.isfinite(values[0]) & (over_time | (x > 0))
    x, values = x[keep], values[:, keep]
    if kind == "gain":
        values = decibels(values)
    elif kind == "phase":
        values = values + whole_turns(values[0])
    elif not over_time:
        values = decibels(values) / 2  # A density is a power, not an amplitude.
    draw_band(axes, x, values[1:], SIMULATED, linewidth=1.2)
    axes.plot(x, values[0], color=INK, linewidth=1.2, marker="o" if len(x) < 30 else "", markersize=3)
    if kind == "phase":
        phase_ticks(axes)
    if not over_time:
        frequency_axis(axes)


def _label(words: str, unit: str, units: Units, axis: str) -> str:
    own = {name: unit_of(f"{name}_{axis}" if axis else name, units) for name in ("error", "control")}
    if "²" in unit:
        own = {name: each or "unit" for name, each in own.items()}
    unit = unit.format(**own)
    return literal(f"{words} ({unit})" if unit else words)


def _heading(check: ClosedLoopCheck) -> str:
    return f"{check.diverged:.0%} of the simulated runs diverged" if check.diverged else ""


def _checked(check: object) -> ClosedLoopCheck:
    if not isinstance(check, ClosedLoopCheck):
        raise ValueError(f"expected the result of check_closed_loop(...), not {type(check).__name__}")
    return check
