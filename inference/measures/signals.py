"""One axis of some runs, as the measures read it.

Every run keeps its place in every result. Missing samples are counted and left out, and nothing is measured across a
gap. A run has diverged if its output or control is infinite or beyond 1e100, or is NaN in a simulation.
"""

from dataclasses import dataclass

import numpy as np

from steersman.inference.results.estimate import checked_runs
from steersman.models.data.axes import axes_in, on_axis
from steersman.models.data.runs import Runs

OVERFLOWED = 1e100


def axes_of(runs: Runs) -> list[str]:
    """The axes' names: `["x", "y"]` for the columns `control_x` and `control_y`, or `[""]` for `control`."""
    names = axes_in(checked_runs(runs).frame.columns)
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
        if checked_runs(runs).dt is None:
            raise ValueError("tracking measures need runs with a time column, not trials")
        names = axes_of(runs)
        if axis is None and len(names) == 1:
            axis = names[0]
        if axis is None or axis not in names:
            raise ValueError(f"axis must be one of {names}, not {axis!r}")
        signals = cls(runs, axis, names.index(axis), runs.dt or np.nan, np.zeros(len(runs), dtype=bool))
        wild = np.zeros(len(runs.frame), dtype=bool)
        for name in filter(signals.has, ("output", "error", "control")):
            values = signals[name]
            wild |= np.abs(values) > OVERFLOWED
            if "replicate" in runs.frame and name != "error":
                wild |= np.isnan(values)
        signals.diverged[:] = signals.total(wild) > 0
        return signals

    def column(self, name: str) -> str:
        """The column that holds a signal on this axis."""
        return on_axis(name, self.axis)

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
        owners = self.runs.run_of(edges[:-1])
        return [(run, slice(a, b)) for run, a, b in zip(owners, edges[:-1], edges[1:], strict=True) if known[a]]

    def coordinates(self) -> dict[str, tuple[str, np.ndarray]]:
        """The labels of a result's `run` dimension: `operator`, `run` and `diverged`."""
        keys = {key: ("run", values.to_numpy()) for key, values in self.runs.keys.items()}
        return {**keys, "diverged": ("run", self.diverged)}


def quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    with np.errstate(invalid="ignore"):
        return top / np.where(bottom == 0, np.nan, bottom)
