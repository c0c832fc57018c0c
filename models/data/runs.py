"""Recordings in one tidy form: rows grouped by run, in time order, on one clock."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from steersman.models.data import edits

KEYS = ["operator", "run"]
MAX_SAMPLES = 5 * 10**7
MAX_CELLS = 4 * 10**8


def check_size(rows: float, cells: float, remedy: str = "read fewer at a time") -> None:
    """Refuse a table that is too large, before it is made."""
    for count, limit, what in ((rows, MAX_SAMPLES, "rows"), (cells, MAX_CELLS, "cells")):
        if count > limit:
            raise ValueError(f"at least {count:,.0f} {what} go over the limit of {limit:,}; {remedy}")


class _Structure:
    """What follows from one state of a frame, each part worked out when it is first needed."""

    def __init__(self, frame: pd.DataFrame, dt: float | None) -> None:
        self.watch, self.dt = edits.FrameWatch(frame), dt
        self.frame = self.watch.before

    @cached_property
    def bounds(self) -> np.ndarray:
        changed = np.zeros(len(self.frame) - 1, dtype=bool)
        for key in KEYS:
            values = self.frame[key].array
            values = values.codes if isinstance(values, pd.Categorical) else values
            changed |= np.asarray(values[1:] != values[:-1])
        return np.concatenate([[0], np.flatnonzero(changed) + 1, [len(self.frame)]])

    @cached_property
    def stretches(self) -> np.ndarray:
        if self.dt is None and not has_trial_numbers(self.frame):
            return self.bounds
        order, step = ("trial", 1) if self.dt is None else ("time", self.dt)
        return np.union1d(self.bounds, np.flatnonzero(np.diff(self.frame[order].to_numpy()) > 1.5 * step) + 1)

    @cached_property
    def keys(self) -> pd.DataFrame:
        return self.frame[KEYS].iloc[self.bounds[:-1]].reset_index(drop=True)


class _Resolution:
    """A field of `Runs` that follows edits to the frame."""

    def __get__(self, runs: "Runs | None", owner: type) -> Mapping[str, float]:
        if runs is None:
            return None  # type: ignore[return-value]  # The field's default.
        runs._current()
        return vars(runs)["resolution"]

    def __set__(self, runs: "Runs", steps: Mapping[str, float] | None) -> None:
        vars(runs)["resolution"] = steps or {}


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """Recorded or simulated runs. Make them with `read_runs`.

    Attributes:
        frame: One row a sample: `operator`, `run`, `time` (seconds; absent for trials), then the signals.
            Each run's rows are adjacent and in order. All else follows an edit in place, or refuses it.
        dt: Seconds between samples, or None for trials.
        resolution: The device's step for each signal that lies on a grid.
        notes: What was left out or assumed while reading, one sentence each.
    """

    frame: pd.DataFrame
    dt: float | None = None
    resolution: _Resolution = _Resolution()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        vars(self)["_structure"] = _Structure(self.frame, self.dt)

    def described(self, **fields: Any) -> "Runs":
        """The same rows with another `resolution` or other `notes`, without finding their runs again."""
        other = replace(self, **fields)
        vars(other)["_structure"] = self._current()
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return Runs, (self.frame, self.dt, self.resolution, self.notes)

    def _current(self) -> _Structure:
        known: _Structure = vars(self)["_structure"]
        if not known.watch.sees_change(self.frame):
            return known
        frame = self.frame
        if frame.empty or not all(key in frame and not frame[key].hasnans for key in KEYS):
            raise ValueError(f"runs.frame was edited, and has lost its rows or their labels; {edits.READ_ANEW}")
        edited = _Structure(frame, self.dt)
        if edited.keys.duplicated().any():
            raise ValueError(f"runs.frame was edited, and a run's rows are no longer together; {edits.READ_ANEW}")
        edits.check_order(frame, edited.bounds, self.dt)
        edits.check_errors(known.frame, frame)
        signals = frame.drop(columns=[*KEYS, "time"], errors="ignore")
        steps = edits.steps_after(known.frame, signals, edited.bounds, vars(self)["resolution"])
        vars(self).update(_structure=edited, resolution=steps)
        return edited

    @property
    def bounds(self) -> np.ndarray:
        """The first row of each run, then the number of rows."""
        return self._current().bounds

    @property
    def stretches(self) -> np.ndarray:
        """The first row of each unbroken stretch, then the number of rows. A missing tick or trial number is a gap."""
        return self._current().stretches

    @property
    def keys(self) -> pd.DataFrame:
        """One row a run: `operator`, `run`."""
        return self._current().keys

    @property
    def operators(self) -> list:
        """The operators, in order of first appearance."""
        return self.keys["operator"].drop_duplicates().tolist()

    def digest(self) -> str:
        """A hash of everything that a result could depend on."""
        digest = hashlib.sha256(repr([list(self.frame), self.dt, dict(self.resolution)]).encode())
        digest.update(pd.util.hash_pandas_object(self.frame, index=False).to_numpy().tobytes())
        return digest.hexdigest()

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self, keep: np.ndarray) -> "Runs":
        """The rows picked by a mask or by ascending positions, with the rate and resolution kept.

        Trials with no numbers gain them if some are cut from the middle of a run, so that the gap shows.
        """
        frame = self.frame.iloc[keep].reset_index(drop=True)
        if frame.empty:
            raise ValueError("the selection holds no samples")
        if "time" not in frame and "trial" not in frame:
            rows = np.arange(len(self.frame))[keep]
            starts = self.bounds[self.run_of(rows)]
            if np.any((np.diff(rows) > 1) & (np.diff(starts) == 0)):
                frame["trial"] = rows - starts + 1
        return replace(self, frame=frame)

    def run_of(self, rows: np.ndarray) -> np.ndarray:
        """The position of the run that holds each of these rows of the frame."""
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def select(self, **wanted: object) -> "Runs":
        """The rows whose columns have the given value, or one of a list: `runs.select(split="train", run=[1, 2])`."""
        keep = np.ones(len(self.frame), dtype=bool)
        for column, value in wanted.items():
            if column not in self.frame:
                raise ValueError(f"no column {column!r}; the columns are {', '.join(self.frame.columns)}")
            matches = self.frame[column].isin(value if pd.api.types.is_list_like(value) else [value]).to_numpy()
            if not matches.any():
                values = brief_list(self.frame[column].dropna().unique())
                raise ValueError(f"the selection holds no samples: {column} is never {value!r}, only {values}")
            keep &= matches
        return self.rows(keep)

    def split(self, by: str = "operator") -> dict[object, "Runs"]:
        """The runs of each value of a column, in order of first appearance."""
        if by not in self.frame:
            raise ValueError(f"no column {by!r}; the columns are {', '.join(self.frame.columns)}")
        groups = self.frame.groupby(by, sort=False, observed=True).indices
        return {value: self.rows(groups[value]) for value in self.frame[by].dropna().drop_duplicates().tolist()}

    def describe(self) -> str:
        """What was read, in a few lines: people, runs, rate, columns, resolution, and what was left out."""
        size = f"{_count(len(self.operators), 'operator')}, {_count(len(self), 'run')}, "
        if self.dt is None:
            size += _count(len(self.frame), "trial") + ("" if has_trial_numbers(self.frame) else " in row order")
        else:
            size += f"{_count(len(self.frame), 'sample')} at {1 / self.dt:.4g} Hz (dt = {self.dt:.4g} s)"
        if gaps := len(self.stretches) - len(self.bounds):
            size += f", {_count(gaps, 'gap')}"
        signals = self.frame.drop(columns=[*KEYS, "time"], errors="ignore")
        numbers = signals.select_dtypes(["number", "bool"]).columns
        lists = {
            "Operators": self.operators,
            "Signals": list(numbers),
            "Text": [name for name in signals if name not in numbers],
            "Resolution": [f"{name} {step:.4g}" for name, step in self.resolution.items()],
            "Missing": [f"{name} {count:,}" for name, count in signals.isna().sum().items() if count],
        }
        lines = [size, *(f"{title}: {brief_list(items)}" for title, items in lists.items() if items), *self.notes]
        # Labels come from files, and must not be able to steer a terminal.
        return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)

    def __repr__(self) -> str:
        return "Runs: " + self.describe().replace("\n", "\n  ")

    def _repr_html_(self) -> str:
        size, *details = map(escape, self.describe().split("\n"))
        items = "".join(f"<li>{line}</li>" for line in details)
        return f"<div><strong>Runs: {size}</strong><ul>{items}</ul>{self.frame.head().to_html(escape=True)}</div>"


def has_trial_numbers(frame: pd.DataFrame) -> bool:
    """Whether the rows are trials that a numeric `trial` column puts in order."""
    return "time" not in frame and "trial" in frame and frame["trial"].dtype.kind in "iuf"


def brief_list(items: Iterable[object], most: int = 12) -> str:
    """The first few items, separated by commas, and how many more there are."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
