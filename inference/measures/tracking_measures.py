"""What a run looked like: its error, its effort, its pauses and reversals, its spectra and its response to steps.

Every run keeps its place in every result. Missing samples are counted and left out, and nothing is measured across a
gap. A run has diverged if its output or control is infinite or beyond 1e100, or is NaN in a simulation.
"""

from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from steersman.models.data.runs import Runs

_DIVERGED = 1e100


def axes_of(runs: Runs) -> list[str]:
    """The axes' names: `["x", "y"]` for the columns `control_x` and `control_y`, or `[""]` for `control`."""
    if "control" in runs.frame:
        return [""]
    names = [column.removeprefix("control_") for column in runs.frame.columns if column.startswith("control_")]
    if not names:
        raise ValueError(f"the runs have no control column; the columns are {', '.join(runs.frame.columns)}")
    return names


@dataclass(frozen=True, eq=False)
class AxisSignals:
    """One axis of some runs. `signals[name]` is a column as floats, all NaN in the runs that diverged."""

    runs: Runs
    axis: str
    index: int
    dt: float
    diverged: np.ndarray

    @classmethod
    def of(cls, runs: Runs, axis: str | None = None) -> "AxisSignals":
        """Pick an axis by name, which one axis does not need."""
        if runs.dt is None:
            raise ValueError("tracking measures need runs with a time column, not trials")
        names = axes_of(runs)
        if axis is None and len(names) == 1:
            axis = names[0]
        if axis is None or axis not in names:
            raise ValueError(f"axis must be one of {names}, not {axis!r}")
        signals = cls(runs, axis, names.index(axis), runs.dt, np.zeros(len(runs), dtype=bool))
        wild = np.zeros(len(runs.frame), dtype=bool)
        for name in filter(signals.has, ("output", "error", "control")):
            values = signals[name]
            wild |= np.abs(values) > _DIVERGED
            if "replicate" in runs.frame and name != "error":
                wild |= np.isnan(values)
        signals.diverged[:] = signals.total(wild) > 0
        return signals

    def column(self, name: str) -> str:
        """The column that holds a signal on this axis."""
        return f"{name}_{self.axis}" if self.axis else name

    def has(self, name: str) -> bool:
        """Whether the runs have a column for the signal."""
        return self.column(name) in self.runs.frame

    def __getitem__(self, name: str) -> np.ndarray:
        if name == "error" and not self.has(name):
            return self["reference"] - self["output"]
        if not self.has(name):
            raise ValueError(f"no column {self.column(name)!r}; the columns are {', '.join(self.runs.frame.columns)}")
        values = self.runs.frame[self.column(name)].to_numpy(dtype=float, na_value=np.nan)
        return np.where(self.spread(self.diverged), np.nan, values)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each run's sum."""
        return np.add.reduceat(values.astype(float), self.runs.bounds[:-1])

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each run's mean over its known samples, or NaN if it has none."""
        known = ~np.isnan(values)
        return quotient(self.total(np.where(known, values, 0.0)), self.total(known))

    def spread(self, per_run: np.ndarray) -> np.ndarray:
        """Each run's value, repeated for its samples."""
        return np.repeat(per_run, np.diff(self.runs.bounds))

    def changes(self, values: np.ndarray) -> np.ndarray:
        """The change into each sample: NaN at a run's start and after a gap."""
        changes = np.diff(values, prepend=np.nan)
        changes[self.runs.stretches[:-1]] = np.nan
        return changes

    def pieces(self, *signals: np.ndarray) -> list[tuple[int, slice]]:
        """The run and rows of each longest stretch with no gap and no missing value."""
        known = np.isfinite(signals).all(axis=0)
        edges = np.union1d(self.runs.stretches, np.flatnonzero(np.diff(known)) + 1)
        owners = np.searchsorted(self.runs.bounds, edges[:-1], side="right") - 1
        return [(run, slice(a, b)) for run, a, b in zip(owners, edges[:-1], edges[1:], strict=True) if known[a]]

    def coordinates(self) -> dict[str, tuple[str, np.ndarray]]:
        """The labels of a result's `run` dimension: `operator`, `run` and `diverged`."""
        keys = {key: ("run", values.to_numpy()) for key, values in self.runs.keys.items()}
        return {**keys, "diverged": ("run", self.diverged)}


def quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    with np.errstate(invalid="ignore"):
        return top / np.where(bottom == 0, np.nan, bottom)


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
        reversals = _reversals(control, np.isnan(moved), float(1.5 * step if dead_band is None else dead_band))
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


@numba.njit(cache=True)
def _reversals(control: np.ndarray, restart: np.ndarray, dead_band: float) -> np.ndarray:
    """Mark each sample at which the control has come back from its last extreme by more than the dead band."""
    marks = np.zeros(len(control), dtype=np.bool_)
    direction, low, high = 0, 0.0, 0.0
    for row, value in enumerate(control):
        if restart[row]:
            direction, low, high = 0, value, value
        low, high = min(low, value), max(high, value)
        turn = 1 if value - low > dead_band and direction <= 0 else 0
        if high - value > dead_band and direction >= 0:
            turn = -1
        if turn:
            marks[row] = direction != 0
            direction, low, high = turn, value, value
    return marks


def cross_spectra(signals: AxisSignals, columns: list[np.ndarray], seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Welch's one-sided densities of conj(column i) × column j: frequencies in Hz, and (run, i, j, frequency).

    Segments last `seconds`, or as long as the median run allows. A run with no room for one is NaN.
    """
    if not 4 * signals.dt <= seconds < np.inf:
        raise ValueError(f"seconds must cover at least four samples, not {seconds!r}")
    pieces = signals.pieces(*columns)
    longest = np.zeros(len(signals.runs), dtype=int)
    for run, rows in pieces:
        longest[run] = max(longest[run], rows.stop - rows.start)
    length = round(seconds / signals.dt)
    if pieces:
        length = max(4, min(length, int(np.median(longest[longest > 0]))))
    window = np.hanning(length + 1)[:-1]
    frequencies = np.fft.rfftfreq(length, signals.dt)
    sums = np.zeros((len(longest), len(columns), len(columns), len(frequencies)), dtype=complex)
    counts, values = np.zeros(len(longest)), np.array(columns)
    for run, rows in pieces:
        starts = np.arange(rows.start, rows.stop - length + 1, length - length // 2)
        if len(starts):
            segments = values[:, starts[:, None] + np.arange(length)]
            transforms = np.fft.rfft((segments - segments.mean(axis=2, keepdims=True)) * window)
            sums[run] += np.einsum("isf,jsf->ijf", transforms.conj(), transforms)
            counts[run] += len(starts)
    sums[..., 1 : (length + 1) // 2] *= 2
    return frequencies, quotient(sums * signals.dt / np.sum(window**2), counts[:, None, None, None])


def spectra(runs: Runs, *, axis: str | None = None, seconds: float = 20.0) -> xr.Dataset:
    """The power spectral densities of `error` and `control`, (run, frequency), in units² per Hz, by Welch's method."""
    signals = AxisSignals.of(runs, axis)
    frequencies, density = cross_spectra(signals, [signals["error"], signals["control"]], seconds)
    dims = ("run", "frequency")
    return xr.Dataset(
        {"error": (dims, density[:, 0, 0].real), "control": (dims, density[:, 1, 1].real)},
        {**signals.coordinates(), "frequency": frequencies},
    )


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
    np.add.at(sums, np.searchsorted(runs.bounds, starts, side="right") - 1, terms)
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
    if not (np.abs(predicted) <= _DIVERGED).all():
        return -np.inf
    return float(1 - np.var(observed - predicted) / np.var(observed))
