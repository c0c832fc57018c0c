"""Put runs on one regular clock. Recorded samples are kept where ticks fall on them, and nothing is filtered."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steersman.models.data.held_samples import at_loop_rate
from steersman.models.data.interpolation import WINDOW, control_grids, interpolate, is_later_nearer
from steersman.models.data.intervals import SAME_RATE, device_ticks, is_steady, own_intervals
from steersman.models.data.runs import KEYS, Runs, check_size

ON_SAMPLE = 1e-6  # of an interval
_AT_ONCE = 1 << 14  # ticks, so that their windows stay in the processor's cache


class Ticks(NamedTuple):
    """The ticks of a new clock that a run can serve.

    Attributes:
        numbers: Counted from the run's first sample.
        samples: The sample at each tick, or else the first after it.
        weights: How far each tick lies from the sample before towards that one. None if all are on samples.
    """

    numbers: np.ndarray
    samples: np.ndarray
    weights: np.ndarray | None = None


def resample(runs: Runs, dt: float | None = None) -> Runs:
    """The runs on a clock that starts at each run's first sample. A tick in a gap is left out.

    Args:
        runs: Times must rise within each run. With `runs.dt` of None they are a device's raw time stamps.
        dt: Seconds between ticks, no finer than the recording. None is the recording's own interval.
    """
    _check(runs, dt)
    if runs.dt is not None and (dt is None or np.isclose(dt, runs.dt, rtol=1e-9, atol=0)):
        return runs
    clocks = _clocks(runs)
    own, regular = ([runs.dt] * len(clocks), True) if runs.dt is not None else own_intervals(clocks, dt)
    slowest = max(own)
    if dt is None and not regular:
        raise ValueError(
            f"the times are irregular (typically {slowest:.3g} s apart); set dt= (--dt), and hold=True (--hold) "
            "if each row is an event that lasts until the next"
        )
    if dt is not None and dt < slowest * (1 - SAME_RATE):
        raise ValueError(
            f"dt={dt:g} s is finer than the recording's {slowest:.6g} s, and samples are never invented; "
            f"set dt= (--dt) to {slowest:.6g} or more"
        )
    if runs.dt is not None or not regular:
        return _on_ticks(runs, clocks, own, regular, dt or slowest)
    if dt is None:
        logged = _on_ticks(runs, clocks, own, True, slowest)
        return at_loop_rate(logged, None) or logged
    # The first runs show whether `dt` is the rate of a loop that was logged too fast, at little cost if it is not.
    few = max(1, int(np.searchsorted(runs.bounds, 50_000)) - 1)
    first = replace(runs, frame=runs.frame.iloc[: runs.bounds[few]])
    if dt > 1.1 * slowest and at_loop_rate(_on_ticks(first, clocks[:few], own[:few], True, slowest), dt):
        return at_loop_rate(_on_ticks(runs, clocks, own, True, slowest), dt) or _on_ticks(runs, clocks, own, True, dt)
    return _on_ticks(runs, clocks, own, True, dt)


def hold_events(runs: Runs, dt: float) -> Runs:
    """Turn events into samples: each tick takes the latest row at or before it."""
    _check(runs, dt)
    clocks = _clocks(runs)
    counts = [int((clock[-1] - clock[0]) / dt + 1e-6) + 1 for clock in clocks]
    check_size(sum(counts), sum(counts) * runs.frame.shape[1], "raise dt= (--dt)")
    picks = [
        Ticks(numbers, np.searchsorted((clock - clock[0]) / dt, numbers + 1e-6, side="right") - 1)
        for clock, numbers in zip(clocks, map(np.arange, counts), strict=True)
    ]
    note = f"Held each of {len(runs.frame):,} events until the next."
    return replace(runs, frame=_gather(runs, picks, dt), dt=float(dt), notes=(*runs.notes, note))


def find_ticks(positions: np.ndarray, spacing: float, regular: bool) -> Ticks:
    """The multiples of `spacing` that lie on one of the rising positions, or between two with no gap between them.

    Args:
        positions: In the recording's intervals from the run's first sample. They are whole if it is `regular`.
        spacing: The new clock's interval in the same unit.
    """
    if regular and abs(spacing - 1) <= SAME_RATE:
        return Ticks(positions, np.arange(len(positions)))
    latest = np.floor((positions + ON_SAMPLE) / spacing)
    spans = np.diff(positions, prepend=-np.inf)
    on_sample = positions - latest * spacing <= ON_SAMPLE
    bridged = bridges(spans, spacing, regular)
    counts = np.where(bridged, np.diff(latest, prepend=0), on_sample).astype(np.intp)
    samples = np.repeat(np.arange(len(positions)), counts)
    numbers = latest[samples] - (counts.cumsum()[samples] - 1 - np.arange(len(samples)))
    short = positions[samples] - numbers * spacing
    between = short > ON_SAMPLE
    return Ticks(numbers, samples, np.where(between, 1 - short / spans[samples], 1) if between.any() else None)


def bridges(span: Any, spacing: float, regular: bool) -> Any:
    """Whether two samples, `span` intervals apart, are near enough to serve the ticks between them."""
    return span <= (1 if regular else 1.5 * spacing)


@lru_cache(maxsize=1)
def _unbroken_ticks(length: int, spacing: float) -> Ticks:
    """Runs are usually of one length and have no gaps, so the last answer serves again."""
    return find_ticks(np.arange(length), spacing, True)


def _check(runs: Runs, dt: float | None) -> None:
    if dt is not None and not 0 < dt < np.inf:
        raise ValueError(f"dt must be a positive number of seconds, not {dt!r}")
    if "time" not in runs.frame:
        raise ValueError("these runs have no time column, so they cannot be resampled")


def _clocks(runs: Runs) -> list[np.ndarray]:
    time = runs.frame["time"].to_numpy(dtype=float)
    return [time[start:end] for start, end in pairwise(runs.bounds)]


def _on_ticks(runs: Runs, clocks: list[np.ndarray], own: list[float], regular: bool, dt: float) -> Runs:
    picks, crowded = [], 0
    # For each tick between samples: its row in the result, the rows and positions of its window, and its weight.
    between: list[tuple[np.ndarray, ...]] = []
    filled = 0
    for start, clock, interval in zip(runs.bounds, clocks, own, strict=False):
        kept = None
        if not regular:
            positions = (clock - clock[0]) / interval
            ticks = find_ticks(positions, dt / interval, False)
        elif is_steady(clock, interval):
            positions, ticks = None, _unbroken_ticks(len(clock), dt / interval)
        else:
            kept, positions = device_ticks(clock, interval)
            crowded += len(clock) - len(kept)
            ticks = find_ticks(positions, dt / interval, True)
        nearest = ticks.samples
        if ticks.weights is not None:
            nearest = nearest - ~is_later_nearer(ticks.weights)
            off = np.flatnonzero(ticks.weights < 1)
            window = np.maximum(ticks.samples[off] + np.arange(1 - WINDOW, 1)[:, None], 0)
            rows = start + (window if kept is None else kept[window])
            between.append((filled + off, rows, window if positions is None else positions[window], ticks.weights[off]))
        picks.append(Ticks(ticks.numbers, nearest if kept is None else kept[nearest]))
        filled += len(nearest)

    keep_all = regular and not between and filled == len(runs.frame)
    frame, steps, notes = _gather(runs, picks, dt, keep_all=keep_all), runs.resolution, list(runs.notes)
    if between:
        frame, steps = _interpolated(
            runs, frame, *(np.concatenate(part, axis=-1) for part in zip(*between, strict=True))
        )
    if not regular:
        notes.append("The times are irregular, so ticks far from any row are gaps; hold=True (--hold) fills them.")
    elif dt > min(own) * (1 + SAME_RATE):
        rates = " to ".join(dict.fromkeys(f"{1 / interval:.4g}" for interval in (max(own), min(own))))
        how = "interpolating between samples" if between else "taking the sample at each tick"
        notes.append(f"Resampled from {rates} Hz to {1 / dt:.4g} Hz by {how}.")
    if crowded:
        notes.append(f"Left out {crowded:,} row(s) that came between the recording's regular samples.")
    return Runs(frame, float(dt), steps, tuple(notes))


def _gather(runs: Runs, picks: list[Ticks], dt: float, *, keep_all: bool = False) -> pd.DataFrame:
    """Each run's picked rows, at the times of their ticks."""
    ends = np.cumsum([0, *(len(ticks.numbers) for ticks in picks)])
    stamps, time = runs.frame["time"].to_numpy(), np.empty(ends[-1])
    for start, (first, last), ticks in zip(runs.bounds, pairwise(ends), picks, strict=False):
        # Rounding makes the fourth tick 0.3, not 0.30000000000000004.
        (stamps[start] + ticks.numbers * dt).round(12, out=time[first:last])
    frame = runs.frame.drop(columns="time")
    if not keep_all:
        rows = np.concatenate([start + ticks.samples for start, ticks in zip(runs.bounds, picks, strict=False)])
        frame = frame.take(rows).reset_index(drop=True)
    return frame.assign(time=pd.Series(time, copy=False))[runs.frame.columns]


def _interpolated(
    runs: Runs, nearest: pd.DataFrame, places: np.ndarray, rows: np.ndarray, positions: np.ndarray, weights: np.ndarray
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The frame with values for its ticks between samples, and the steps of the signals that are still on a grid."""
    source = runs.frame.drop(columns=[*KEYS, "time"])
    recorded = {name: source[name].to_numpy(dtype=float) for name in source if source[name].dtype.kind in "iuf"}
    grids = {
        name: step
        for name, step in control_grids(runs.resolution).items()
        if name in recorded and not _is_ramp(recorded[name])
    }
    columns = {name: nearest[name].to_numpy(dtype=float, copy=True) for name in recorded}
    for first in range(0, len(places), _AT_ONCE):
        part = slice(first, first + _AT_ONCE)
        windows = {name: values[rows[:, part]] for name, values in recorded.items()}
        for name, values in interpolate(windows, positions[:, part], weights[part], grids).items():
            columns[name][places[part]] = values
    moved = {
        name: values
        for name, values in columns.items()
        if not np.array_equal(values, nearest[name].to_numpy(dtype=float), equal_nan=True)
    }
    steps = {name: step for name, step in runs.resolution.items() if name in grids or name not in moved}
    return nearest.assign(**moved), steps


def _is_ramp(values: np.ndarray) -> bool:
    """Whether a signal moves at steady speeds. Its values are then evenly spaced, with no device behind them."""
    changes = np.diff(values[:100_000])
    steady = np.abs(np.diff(changes)) < 0.1 * np.abs(changes[1:])
    return bool(steady.sum() > 0.8 * np.count_nonzero(np.abs(changes[1:]) > 0))
