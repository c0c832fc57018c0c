"""What a run looked like: its error, its effort, its pauses and reversals, and its response to steps."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from steersman.inference.kernels.reversals import mark_reversals
from steersman.inference.measures.signals import OVERFLOWED, AxisSignals, axes_of, quotient
from steersman.models import limits
from steersman.models.data.runs import MAX_SAMPLES, Runs


def tracking_measures(runs: Runs, *, dead_band: float | None = None) -> pd.DataFrame:
    """One row for each run and axis.

    Args:
        runs: Real or simulated runs.
        dead_band: How far the control must come back to count as a reversal. The default is 1.5 of the device's
            steps, so that flicker between two neighbouring values is none, or zero if the step is unknown.

    Returns:
        `operator`, `run`, `axis`; `samples`, of which `missing` lack the error or control; `diverged`; `rms_error`
        (infinite if diverged, where the rest are NaN); `control_effort`, the control's standard deviation, since a
        stick's neutral need not be zero; `still_share`, the share of samples on which the control moved by at most
        half a step; and `reversal_rate`, a second.
    """
    if dead_band is not None and not dead_band >= 0:
        raise ValueError(f"dead_band must be zero or more, not {dead_band!r}")
    tables = []
    for axis in axes_of(runs):
        signals = AxisSignals.of(runs, axis)
        error, control = signals["error"], signals["control"]
        step = runs.resolution.get(signals.column("control"), 0.0)
        moved = np.abs(signals.changes(control))
        reversals = mark_reversals(control, np.isnan(moved), float(1.5 * step if dead_band is None else dead_band))
        table = runs.keys.assign(
            axis=axis,
            samples=np.diff(runs.bounds),
            missing=np.where(signals.diverged, 0, signals.total(np.isnan(error + control))).astype(int),
            diverged=signals.diverged,
            rms_error=np.where(signals.diverged, np.inf, np.sqrt(signals.mean(error**2))),
            control_effort=np.sqrt(signals.mean((control - signals.spread(signals.mean(control))) ** 2)),
            still_share=signals.mean(np.where(np.isnan(moved), np.nan, moved <= step / 2)),
            reversal_rate=quotient(signals.total(reversals), signals.total(~np.isnan(moved)) * signals.dt),
        )
        tables.append(table)
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def step_response(runs: Runs, *, axis: str | None = None, seconds: float = 3.0, smallest: float = 0.0) -> xr.Dataset:
    """Each run's mean response to the steps in its reference, per unit of step, (run, lag), with lag in seconds.

    A step is a change of more than `smallest` that is over ten times the run's median change and the changes on
    either side. It is followed until the reference moves again by a tenth of it, or until a gap. `output` and
    `control` are changes since the sample before the step. Steps are weighted by their size squared, as least squares
    would, so that small ones do not fill the mean with noise. `steps` counts those behind each value.
    """
    signals = AxisSignals.of(runs, axis)
    if not 0 < seconds < np.inf:
        raise ValueError(f"seconds must be positive, not {seconds!r}")
    reference, responses = signals["reference"], np.array([signals["output"], signals["control"]])
    change = signals.changes(reference)
    size = np.nan_to_num(np.abs(change))
    usual = signals.spread(np.array([np.median(part) for part in np.split(size, runs.bounds[1:-1])]))
    around = np.maximum(usual, np.maximum(np.roll(size, 1), np.roll(size, -1)))
    starts = np.flatnonzero((size > 10 * around) & (size > smallest))

    followed = max(len(starts), len(runs)) * (seconds // signals.dt)
    limits.check(f"samples in following each step for seconds={seconds:g}", followed, MAX_SAMPLES)
    lags = np.arange(round(seconds / signals.dt) + 1)
    rows = starts[:, None] + lags
    inside = rows < runs.stretches[np.searchsorted(runs.stretches, starts, side="right"), None]
    rows = np.minimum(rows, len(reference) - 1)
    steady = np.abs(reference[rows] - reference[starts, None]) <= size[starts, None] / 10
    moved = responses[:, rows] - responses[:, starts - 1, None]
    used = np.logical_and.accumulate(inside & steady, axis=1) & np.isfinite(moved).all(axis=0)
    steps = change[starts, None]
    sums = np.zeros((len(runs), 4, len(lags)))
    terms = np.stack([*(np.where(used, moved, 0.0) * steps), used * steps**2, used], axis=1)
    np.add.at(sums, runs.run_of(starts), terms)
    dims = ("run", "lag")
    return xr.Dataset(
        {
            "output": (dims, quotient(sums[:, 0], sums[:, 2])),
            "control": (dims, quotient(sums[:, 1], sums[:, 2])),
            "steps": (dims, sums[:, 3].astype(int)),
        },
        {**signals.coordinates(), "lag": lags * signals.dt},
    )


def variance_accounted_for(observed: ArrayLike, predicted: ArrayLike) -> float:
    """`1 - var(observed - predicted) / var(observed)`: 1 is perfect, and below 0 is worse than a constant.

    Missing observations are left out. A prediction that is not finite for one of the others gives minus infinity.
    """
    observed, predicted = np.asarray(observed, dtype=float), np.asarray(predicted, dtype=float)
    if observed.shape != predicted.shape:
        raise ValueError(f"observed has shape {observed.shape}, but predicted has {predicted.shape}")
    known = np.isfinite(observed)
    observed, predicted = observed[known], predicted[known]
    if not known.any() or np.ptp(observed) == 0:
        return np.nan
    if not (np.abs(predicted) <= OVERFLOWED).all():
        return -np.inf
    return float(1 - np.var(observed - predicted) / np.var(observed))
