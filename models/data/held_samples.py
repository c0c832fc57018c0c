"""Notice a log that is faster than the loop it records, and so holds each of the loop's samples for several rows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steersman.models.data import axes
from steersman.models.data.intervals import SAME_RATE, clean_interval
from steersman.models.data.runs import KEYS, Runs

_MOST_STRETCHES = 24
_FEWEST_CHANGES = 36
_MOST_CHANGES = 1000
_MOST_ROWS = 50_000
_WINDOW = 30  # changes, over which a loop keeps time and a hand that pauses does not


def at_loop_rate(runs: Runs, dt: float | None) -> Runs | None:
    """One row for each of the loop's own samples, or None if the log holds none or `dt` is another rate."""
    assert runs.dt is not None
    numbers = [name for name in runs.frame if runs.frame[name].dtype.kind == "f" and name not in (*KEYS, "time")]
    signals = [name for name in numbers if axes.split_axis(name)[0] in axes.SIGNALS] or numbers
    columns = {name: runs.frame[name].to_numpy() for name in signals}
    period = _shared_period(list(columns.values()), runs.stretches)
    if period is None:
        if dt is None:
            _refuse_held_control(columns, runs.stretches, runs.dt)
        return None
    interval = clean_interval(period * runs.dt, 0.003 * period * runs.dt)
    if dt is not None and abs(dt / interval - 1) > SAME_RATE:
        return None
    dt = dt or interval

    time, rows = runs.frame["time"].to_numpy(), []
    times: list[np.ndarray] = []
    origins = time[runs.bounds[np.searchsorted(runs.bounds, runs.stretches[:-1], side="right") - 1]]
    for origin, (start, end) in zip(origins, pairwise(runs.stretches), strict=True):
        picked = _loop_rows(_changes([values[start:end] for values in columns.values()]), end - start, period)
        if abs(len(picked) - (end - start) / period) > 2 + 0.03 * len(picked):
            operator, run = runs.frame[KEYS].iloc[start]
            raise ValueError(
                f"most runs change only at {1 / interval:.4g} Hz, but operator {operator}, run {run} does not; "
                f"set dt= (--dt) to {2 * interval:.3g} or more, or read them apart"
            )
        ticks = round((time[start] - origin) / dt) + np.arange(len(picked))
        # The logger may lose a few rows and yet miss none of the loop's samples.
        fresh = origin + ticks * dt > (times[-1][-1] + dt / 2 if start not in runs.bounds else -np.inf)
        if fresh.any():
            rows.append(start + picked[fresh])
            times.append(origin + ticks[fresh] * dt)
    frame = runs.frame.take(np.concatenate(rows)).reset_index(drop=True).assign(time=np.concatenate(times).round(12))
    note = (
        f"The log is at {1 / runs.dt:.4g} Hz but its signals change at {1 / interval:.4g} Hz, so "
        f"{len(runs.frame) - len(frame):,} repeated rows were left out; dt={runs.dt:.6g} (--dt) keeps them."
    )
    return replace(runs, frame=frame, dt=dt, notes=(*runs.notes, note))


def _refuse_held_control(columns: dict[str, np.ndarray], stretches: np.ndarray, dt: float) -> None:
    period = _shared_period([columns[name] for name in columns if axes.split_axis(name)[0] == "control"], stretches)
    # Recording a plant twice for each action is a design, and the one of the 1998 experiment as it is simulated here.
    if period is not None and abs(period - 2) > 0.02:
        raise ValueError(
            f"the control changes only at {1 / (period * dt):.3g} Hz in a log at {1 / dt:.4g} Hz, and its held samples "
            f"would pass for a mode; set dt= (--dt) to {period * dt:.3g} or more, or to {dt:.6g} to keep them"
        )


def _shared_period(columns: list[np.ndarray], stretches: np.ndarray) -> float | None:
    """The rows for each of the loop's samples, if at least a third of the stretches that can tell agree on it."""
    if not columns:
        return None
    long = np.flatnonzero(np.diff(stretches) > _FEWEST_CHANGES)
    periods = []
    for index in long[:: len(long) // _MOST_STRETCHES + 1]:
        start, end = stretches[index : index + 2]
        heads = [values[start : min(end, start + _MOST_ROWS)] for values in columns]
        if len(changes := _changes(heads)[:_MOST_CHANGES]) > _FEWEST_CHANGES:
            periods.append(_period(heads, changes))
    held = np.array([period for period in periods if period])
    if len(held):
        held = held[np.abs(held / np.sort(held)[len(held) // 2] - 1) < 0.03]
    return float(held.mean()) if len(held) and 3 * len(held) >= len(periods) else None


def _changes(columns: list[np.ndarray]) -> np.ndarray:
    """The first row, and each at which any column takes a new value."""
    moved = np.logical_or.reduce([np.abs(np.diff(values)) > 0 for values in columns])
    return np.flatnonzero(np.concatenate([[True], moved]))


def _period(columns: list[np.ndarray], changes: np.ndarray) -> float | None:
    """The rows between changes, if they keep a clock's time whenever the signals are moving."""
    holds = np.diff(changes[1:])
    if holds.mean() < 1.1:
        return None
    single = holds <= 1.4 * np.quantile(holds, 0.1) + 0.7
    moving = sliding_window_view(single, _WINDOW).all(axis=1)
    if moving.sum() < 4:
        return None
    windows = sliding_window_view(changes[1:], _WINDOW + 1)[moving]
    period = float((windows[:, -1] - windows[:, 0]).mean() / _WINDOW)
    # Rare repeats can keep time by chance for a while, so a short record must be exact and repeat often.
    slack = max(1.5, 0.6 * period) if len(windows) >= 2 * _WINDOW or period > 2.5 else 1.05 * (period > 1.4)
    on_time = np.ptp(windows - period * np.arange(_WINDOW + 1), axis=1) < slack
    # A slow ramp on a coarse grid also changes on time, but always by one level.
    sizes = [np.abs(np.diff(values[changes])) for values in columns]
    varied = any(np.nanmax(size, initial=0) > 1.5 * size[size > 0].min(initial=np.inf) for size in sizes)
    return period if period > 1.1 and on_time.mean() > 0.8 and varied else None


def _loop_rows(changes: np.ndarray, length: int, period: float) -> np.ndarray:
    """The row of each of the loop's samples, including those at which everything stood still."""
    holds = np.diff(changes, append=length)
    counts = np.where(holds <= np.ceil(period - 0.01), 1, np.maximum(np.rint(holds / period), 1)).astype(np.intp)
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(changes, counts) + within * np.repeat(holds, counts) // np.repeat(counts, counts)
