"""Put runs on one regular clock by picking recorded samples. Nothing is filtered or interpolated."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd

from steersman.models.data.runs import MAX_SAMPLES, Runs

# Some rows of a run, counted from its first, and the tick of the new clock that each serves.
type _Pick = tuple[np.ndarray, np.ndarray]

_SAME_RATE = 0.01
_FEWEST_INTERVALS = 8
_NEIGHBOURS = np.arange(31)


def resample(runs: Runs, dt: float | None = None) -> Runs:
    """Keep the recorded sample nearest to each tick of a clock that starts at each run's first sample.

    A tick with no sample near it is left out, and no sample serves twice.

    Args:
        runs: Times must rise within each run. With `runs.dt` of None they are a device's raw time stamps.
        dt: Seconds between ticks, no finer than the recording. None is the recording's own interval.
    """
    _check(runs, dt)
    if runs.dt is not None and (dt is None or np.isclose(dt, runs.dt, rtol=1e-9, atol=0)):
        return runs
    clocks = _clocks(runs)
    own, regular = ([runs.dt] * len(clocks), True) if runs.dt is not None else _own_intervals(clocks, dt)
    fastest, slowest = min(own), max(own)
    notes = list(runs.notes)
    if dt is None:
        if not regular:
            raise ValueError(
                f"the times are irregular (typically {slowest:.3g} s apart); set dt= (--dt), and hold=True (--hold) "
                "if each row is an event that lasts until the next"
            )
        dt = slowest
    if dt < slowest * (1 - _SAME_RATE):
        raise ValueError(
            f"dt={dt:g} s is finer than the recording's {slowest:.6g} s, and samples are never invented; "
            f"set dt= (--dt) to {slowest:.6g} or more"
        )
    if not regular:
        notes.append("The times are irregular, so ticks with no row near them are gaps; hold=True (--hold) fills them.")
    elif dt > fastest * (1 + _SAME_RATE):
        rates = " to ".join(dict.fromkeys(f"{1 / interval:.4g}" for interval in (slowest, fastest)))
        notes.append(f"Resampled from {rates} Hz to {1 / dt:.4g} Hz by taking the nearest sample.")

    picks, crowded = [], 0
    for clock, interval in zip(clocks, own, strict=True):
        if not regular:
            picks.append(_nearest((clock - clock[0]) / dt))
        elif _is_steady(clock, interval):
            picks.append(_thin_unbroken(len(clock), dt / interval))
        else:
            kept, slots = _slots(clock, interval)
            crowded += len(clock) - len(kept)
            picked, ticks = _thin(slots, dt / interval)
            picks.append((kept[picked], ticks))
    if crowded:
        notes.append(f"Left out {crowded:,} row(s) that came between the recording's regular samples.")
    return _gather(runs, picks, dt, notes, keep_all=sum(len(rows) for rows, _ in picks) == len(runs.frame))


def hold_events(runs: Runs, dt: float) -> Runs:
    """Turn events into samples: each tick takes the latest row at or before it."""
    _check(runs, dt)
    clocks = _clocks(runs)
    counts = [int((clock[-1] - clock[0]) / dt + 1e-6) + 1 for clock in clocks]
    if sum(counts) > MAX_SAMPLES:
        raise ValueError(f"holding gives {sum(counts):,} samples, over the limit of {MAX_SAMPLES:,}; raise dt= (--dt)")
    picks = [
        (np.searchsorted((clock - clock[0]) / dt, ticks + 1e-6, side="right") - 1, ticks)
        for clock, ticks in zip(clocks, map(np.arange, counts), strict=True)
    ]
    return _gather(runs, picks, dt, [*runs.notes, f"Held each of {len(runs.frame):,} events until the next."])


def _check(runs: Runs, dt: float | None) -> None:
    if dt is not None and not 0 < dt < np.inf:
        raise ValueError(f"dt must be a positive number of seconds, not {dt!r}")
    if "time" not in runs.frame:
        raise ValueError("these runs have no time column, so they cannot be resampled")


def _clocks(runs: Runs) -> list[np.ndarray]:
    time = runs.frame["time"].to_numpy(dtype=float)
    return [time[start:end] for start, end in pairwise(runs.bounds)]


def _gather(runs: Runs, picks: list[_Pick], dt: float, notes: list[str], *, keep_all: bool = False) -> Runs:
    """The runs with each one's picked rows, at the times of their ticks."""
    ends = np.cumsum([0, *(len(rows) for rows, _ in picks)])
    stamps, time = runs.frame["time"].to_numpy(), np.empty(ends[-1])
    for start, (first, last), (_, ticks) in zip(runs.bounds, pairwise(ends), picks, strict=False):
        # Rounding makes the fourth tick 0.3, not 0.30000000000000004.
        (stamps[start] + ticks * dt).round(12, out=time[first:last])
    frame = runs.frame.drop(columns="time")
    if not keep_all:
        rows = np.concatenate([start + rows for start, (rows, _) in zip(runs.bounds, picks, strict=False)])
        frame = frame.take(rows).reset_index(drop=True)
    frame = frame.assign(time=pd.Series(time, copy=False))[runs.frame.columns]
    return replace(runs, frame=frame, dt=float(dt), notes=tuple(notes))


def _own_intervals(clocks: list[np.ndarray], fallback: float | None) -> tuple[list[float], bool]:
    """Each run's sampling interval, and whether the rows came from a clock at all."""
    medians = np.full(len(clocks), np.nan)
    for run, clock in enumerate(clocks):
        if len(clock) > _FEWEST_INTERVALS:
            medians[run] = _middle(np.diff(clock[:2000]))
    if np.isnan(medians).all():
        steps = np.concatenate([np.diff(clock) for clock in clocks])
        if len(steps):
            medians[:] = _middle(steps)
        elif fallback is not None:
            return [fallback] * len(clocks), True
        else:
            raise ValueError("every run has one sample, so the rate is unknown; set dt= (--dt)")
    medians[np.isnan(medians)] = _middle(medians[~np.isnan(medians)])

    # Runs at one rate are measured together. Rounded stamps (16, 17, 17 ms) move a median by several percent.
    order = np.argsort(medians)
    own = np.empty(len(clocks))
    regular = True
    for group in np.split(order, np.flatnonzero(np.diff(np.log(medians[order])) > 0.15) + 1):
        own[group], steady = _interval([clocks[run] for run in group[:: len(group) // 50 + 1]], _middle(medians[group]))
        regular &= steady
    # One clean rate must not relabel a run that was recorded at a slightly different one.
    for run, clock in enumerate(clocks):
        if regular and len(clock) > 100 and abs((clock[-1] - clock[0]) / (len(clock) - 1) / own[run] - 1) > 0.03:
            alone, _ = _interval([clock], medians[run])
            if abs(alone / own[run] - 1) > 0.03:
                own[run] = alone
    return own.tolist(), regular


def _middle(values: np.ndarray) -> float:
    """The lower median, which is always one of the values."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _interval(clocks: list[np.ndarray], guess: float) -> tuple[float, bool]:
    """The clean interval near a guess, and whether most steps agree with it."""
    clocks = [clock[:100_000] for clock in clocks]
    steps = np.concatenate([np.diff(clock) for clock in clocks])
    if not len(steps):
        return guess, True
    ratios = steps / guess
    single = np.abs(ratios - 1) < 0.51
    skipped = (ratios > 1.5) & (np.abs(ratios - np.rint(ratios)) < 0.2)
    if np.mean(single | skipped) < 0.75 and len(steps) >= _FEWEST_INTERVALS:
        return guess, False
    # Jitter cancels along an unbroken stretch, so only the ends of stretches add error.
    guess = steps[single].mean() if single.any() else guess
    unbroken = np.concatenate([_advances(clock, guess) for clock in clocks]) == 1
    if not unbroken.any():
        return guess, True
    mean = float(steps[unbroken].mean())
    stretches = len(clocks) + np.count_nonzero(~unbroken)
    slack = 5e-4 * mean + min(3 * steps[unbroken].std() * np.sqrt(stretches) / unbroken.sum(), 0.03 * mean)
    for digits in (1, 2, 3, 4):
        clean = min(1 / float(f"{1 / mean:.{digits}g}"), float(f"{mean:.{digits}g}"), key=lambda x: abs(x - mean))
        if abs(clean - mean) <= slack:
            break
    return clean, True


def _is_steady(clock: np.ndarray, interval: float) -> bool:
    steps = clock[1:] - clock[:-1]
    return not len(steps) or (steps.min() > 0.5 * interval and steps.max() < 1.5 * interval)


def _advances(clock: np.ndarray, interval: float) -> np.ndarray:
    """How many of the device's ticks passed between each row and the next."""
    steps = np.diff(clock) / interval
    if steps.sum() > 2**52:
        raise ValueError(f"time jumps to {clock[-1]:g} s, too far to count in samples; mend or remove that row")
    advances = np.ones(len(steps), dtype=np.int64)
    odd = np.flatnonzero(np.abs(steps - 1) >= 0.5)
    if len(odd):
        # A late stamp is made up by the next ones, whereas a lost or extra sample shifts all that follow.
        lateness = (clock - clock[0]) / interval - np.arange(len(clock))
        before = lateness[np.maximum(odd[:, None] - _NEIGHBOURS, 0)]
        after = lateness[np.minimum(odd[:, None] + 1 + _NEIGHBOURS, len(steps))]
        # The wide view sees through jitter, and the narrow one past other gaps nearby.
        shifts = [np.median(after[:, :span], axis=1) - np.median(before[:, :span], axis=1) for span in (7, None)]
        lasting = odd[np.all(np.sign(steps[odd] - 1) * shifts > 0.6, axis=0) | (steps[odd] > 4)]
        advances[lasting] = np.rint(steps[lasting])
    return advances


def _slots(clock: np.ndarray, interval: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a tick of the device to themselves, and those ticks."""
    advances = _advances(clock, interval)
    kept = np.flatnonzero(np.concatenate([[1], advances]))
    return kept, np.concatenate([[0], advances.cumsum()])[kept]


def _thin(slots: np.ndarray, ratio: float) -> _Pick:
    """Which slots are nearest to the ticks of a clock `ratio` times slower (the earlier on a tie), and those ticks."""
    if abs(ratio - 1) <= _SAME_RATE:
        return np.arange(len(slots)), slots
    ticks = np.floor((slots + 0.500001) / ratio)
    picked = np.flatnonzero(ticks * ratio > slots - 0.499999)
    return picked, ticks[picked]


@lru_cache(maxsize=1)
def _thin_unbroken(length: int, ratio: float) -> _Pick:
    """Runs are usually of one length and have no gaps, so the last answer serves again."""
    return _thin(np.arange(length), ratio)


def _nearest(positions: np.ndarray) -> _Pick:
    """Which of the rising positions is nearest to each whole number that has one within a half, and those numbers."""
    ticks = np.rint(positions)
    order = np.lexsort((np.abs(positions - ticks), ticks))
    picked = order[np.diff(ticks[order], prepend=-1) > 0]
    return picked, ticks[picked]
