"""Bode plots: of each mode's law, and of the whole operator as measured in the loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator
from numpy.typing import ArrayLike

from steersman.inference.measures.crossover import open_loop
from steersman.inference.measures.describing_function import describing_function, pool_runs
from steersman.inference.measures.held_modes import LABEL, frequency_response
from steersman.inference.measures.signals import axes_of
from steersman.inference.results.estimate import Estimate, checked_estimate, checked_runs
from steersman.models.data.runs import Runs
from steersman.plots.intervals import draw_band
from steersman.plots.panels import Drawn, Panels, Target, frequency_axis, title
from steersman.plots.style import GREY, INK, MODE_COLOURS, band_key, line_key, literal, mode_keys


def plot_frequency_response(
    fit: Estimate,
    frequencies: ArrayLike | None = None,
    *,
    source: str | None = None,
    response: str | None = None,
    probability: float = 0.9,
    ax: Target = None,
) -> Drawn:
    """Each mode's gain and phase if that mode were held, with bands. A law that would be unstable is dashed.

    Each response has a column of two panels. The arguments are those of `frequency_response`.
    """
    # With no continuous response, `frequency_response` says why it cannot be drawn.
    responses = [response] if response or not checked_estimate(fit).encoding.linear else [*fit.encoding.linear]
    for name in set(responses) & set(checked_estimate(fit).filtered):
        raise ValueError(f"{name!r} was low-pass filtered after recording, which hides its law; fit it unfiltered")
    results = [
        frequency_response(fit, frequencies, source=source, response=each, probability=probability)
        for each in responses
    ]
    panels = Panels(ax, 2 * len(results), len(results), size=(5.3 if len(results) == 1 else 4, 2.1), sharex=True)
    for (gain, phase), result in zip(panels.grid.T, results, strict=True):
        hertz = result["frequency"].to_numpy()
        gains, phases = (
            np.array([result[name + end] for end in ("", "_lower", "_upper")]) for name in ("gain", "phase")
        )
        for mode, stable in enumerate(result["stable"].to_numpy()):
            style, angles = "--" if stable < 0.5 else "-", phases[:, mode]
            draw_band(gain, hertz, decibels(gains[:, mode]), MODE_COLOURS[mode], linestyle=style)
            draw_band(phase, hertz, angles + whole_turns(angles[0]), MODE_COLOURS[mode], linestyle=style)
        title(gain, literal(f"{result.attrs['source']} to {result.attrs['output']}, {LABEL}", 48))
        _label((gain, phase))
    keys: list = [*mode_keys(fit.model.mode_names), band_key(f"{probability:.0%} interval")]
    if any((result["stable"] < 0.5).any() for result in results):
        keys.append(line_key("unstable if held", GREY, linestyle="--"))
    return panels.finish(keys)


def plot_describing_function(
    runs: Runs, plant: Any = None, *, axis: str | None = None, frequencies: ArrayLike | None = None, ax: Target = None
) -> Drawn:
    """The gain and phase from error to control, of each run and of all together. With a plant, of the open loop.

    Each axis has a column of two panels. The options are those of `describing_function`.
    """
    names = axes_of(checked_runs(runs)) if axis is None else [axis]
    measured = [describing_function(runs, axis=name, frequencies=frequencies) for name in names]
    panels = Panels(ax, 2 * len(names), len(names), size=(5.3 if len(names) == 1 else 4, 2.1), sharex=True)
    for (gain, phase), name, describing in zip(panels.grid.T, names, measured, strict=True):
        each, pooled = (
            (part["response"] if plant is None else open_loop(part, plant)).to_numpy()
            for part in (describing, pool_runs(describing))
        )
        known = np.isfinite(pooled)
        if not known.any():
            raise ValueError("no run is long enough to measure a describing function")
        hertz, each, pooled = describing["frequency"].to_numpy()[known], each[:, known], pooled[known]
        angles = np.degrees(np.unwrap(np.angle(pooled)))
        angles += whole_turns(angles)
        curves = (decibels(each), decibels(pooled)), (angles + np.angle(each * pooled.conj(), deg=True), angles)
        for axes, (points, line) in zip((gain, phase), curves, strict=True):
            axes.plot(np.tile(hertz, len(points)), points.ravel(), ".", color=GREY, alpha=0.5, markersize=4)
            axes.plot(hertz, line, "o-", color=INK, markersize=4, linewidth=1.2)
        if plant is not None:
            gain.axhline(0, color=GREY, linewidth=0.8)
            phase.axhline(-180, color=GREY, linewidth=0.8)
        subject = "Describing function, error to control" if plant is None else "Open loop, error to output"
        title(gain, literal(subject + f" ({name})" * bool(name), 48))
        _label((gain, phase))
    keys = [line_key("each run", GREY, marker=".", linestyle=""), line_key("all runs", INK, marker="o", markersize=4)]
    return panels.finish(keys)


def decibels(ratio: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 20 * np.log10(np.abs(ratio))


def whole_turns(degrees: np.ndarray) -> float:
    """What to add to a phase so that it starts between -225° and 135°, and negative gains all start near -180°."""
    known = degrees[np.isfinite(degrees)]
    return -360.0 * np.floor((known[0] + 225) / 360) if len(known) else 0.0


def phase_ticks(axes: Axes) -> None:
    """At round parts of a turn, after drawing."""
    span = np.ptp(axes.get_ylim())
    step = next((step for step in (5, 15, 30, 45, 90, 180) if span <= 6 * step), 360 * np.ceil(span / (6 * 360)))
    axes.yaxis.set_major_locator(MultipleLocator(step))


def _label(column: Sequence[Axes]) -> None:
    gain, phase = column
    gain.set_ylabel("gain (dB)")
    phase.set(xlabel="frequency (Hz)", ylabel="phase (degrees)")
    phase_ticks(phase)
    for axes in column:
        frequency_axis(axes)
