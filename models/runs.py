"""Recordings in one tidy form: rows grouped by run, in time order, on one clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

KEYS = ["operator", "run"]


@dataclass(frozen=True, eq=False)
class Runs:
    """Recorded or simulated runs. Make them with `read_runs`.

    Attributes:
        frame: One row a sample: `operator`, `run`, `time` (seconds; absent for trials), then the signals.
            Each run's rows are adjacent and in order, and the index counts rows from 0.
        dt: Seconds between samples, or None for trials.
        resolution: The device's step for each signal that lies on a grid, found before any resampling.
        notes: What was left out or assumed while reading, one sentence each.
    """

    frame: pd.DataFrame
    dt: float | None = None
    resolution: Mapping[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def bounds(self) -> np.ndarray:
        """The first row of each run, then the number of rows."""
        changed = np.zeros(len(self.frame) - 1, dtype=bool)
        for key in KEYS:
            values = self.frame[key].array
            changed |= np.asarray(values[1:] != values[:-1])
        return np.concatenate([[0], np.flatnonzero(changed) + 1, [len(self.frame)]])

    @cached_property
    def stretches(self) -> np.ndarray:
        """The first row of each unbroken stretch (a run's start, or the row after a gap), then the number of rows."""
        if self.dt is None:
            return self.bounds
        return np.union1d(self.bounds, np.flatnonzero(np.diff(self.frame["time"].to_numpy()) > 1.5 * self.dt) + 1)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """One row a run: `operator`, `run`."""
        return self.frame[KEYS].iloc[self.bounds[:-1]].reset_index(drop=True)

    @property
    def operators(self) -> list:
        """The operators, in order of first appearance."""
        return self.keys["operator"].drop_duplicates().tolist()

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self, keep: np.ndarray) -> "Runs":
        """The rows picked by a mask or by ascending positions, with the rate and resolution kept."""
        frame = self.frame.iloc[keep].reset_index(drop=True)
        if frame.empty:
            raise ValueError("the selection holds no samples")
        return replace(self, frame=frame)

    def select(self, **wanted: object) -> "Runs":
        """The rows whose columns have the given value, or one of a list: `runs.select(split="train", run=[1, 2])`."""
        keep = np.ones(len(self.frame), dtype=bool)
        for column, value in wanted.items():
            if column not in self.frame:
                raise ValueError(f"no column {column!r}; the columns are {', '.join(self.frame.columns)}")
            keep &= self.frame[column].isin(value if pd.api.types.is_list_like(value) else [value]).to_numpy()
        return self.rows(keep)

    def split(self, by: str = "operator") -> dict[object, "Runs"]:
        """The runs of each value of a column, in order of first appearance."""
        if by not in self.frame:
            raise ValueError(f"no column {by!r}; the columns are {', '.join(self.frame.columns)}")
        groups = self.frame.groupby(by, sort=False, observed=True).indices
        return {value: self.rows(groups[value]) for value in self.frame[by].dropna().drop_duplicates().tolist()}
