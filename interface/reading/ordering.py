"""Bring each run's rows together, in time order, with one row for each time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS, Runs

_UNLABELLED = "if these are several runs or people, name their column with columns= (--column run=NAME, operator=NAME)"


def group_rows(frame: pd.DataFrame) -> Runs:
    """The rows grouped by run, in order of first appearance, with each run's own order kept."""
    runs = Runs(frame)
    if runs.keys.duplicated().any():
        number = runs.keys.groupby(KEYS, sort=False).ngroup().to_numpy()
        order = np.argsort(np.repeat(number, np.diff(runs.bounds)), kind="stable")
        return Runs(frame.take(order).reset_index(drop=True))
    return runs


def order_times(runs: Runs, *, events: bool) -> Runs:
    """Sort each run by time. Of rows with one time the first is kept, or for events the last."""
    time = runs.frame["time"].to_numpy()
    stalled = np.diff(time) <= 0
    stalled[runs.bounds[1:-1] - 1] = False
    if not stalled.any():
        return runs

    order = np.arange(len(time))
    keep = np.ones(len(time), dtype=bool)
    unsorted = 0
    for run in np.unique(np.searchsorted(runs.bounds, np.flatnonzero(stalled), side="right") - 1):
        start, end = runs.bounds[run : run + 2]
        operator, label = runs.keys.iloc[run].tolist()
        where = f"operator {operator}, run {label}"
        rows = start + np.argsort(time[start:end], kind="stable")
        repeats = np.flatnonzero(np.diff(time[rows]) == 0)
        earlier, later = (runs.frame.take(rows[repeats + shift]).reset_index(drop=True) for shift in (0, 1))
        differ = ~((earlier == later) | (earlier.isna() & later.isna())).all(axis=1).to_numpy()
        if not events and differ.sum() > max(1, 0.05 * len(rows)):
            raise ValueError(
                f"{where}: {differ.sum():,} rows repeat a time with other values, "
                f"first at {time[rows[repeats[differ][0]]]:g} s; {_UNLABELLED}; "
                "if the clock is too coarse, set rate= (--rate) and set time aside (--column time=)"
            )
        keep[start + repeats + (not events)] = False
        # A clock that restarts falls back once and then overlaps itself at length; shuffled rows fall back often.
        falls = np.flatnonzero(np.diff(time[start:end]) < 0)
        jumps = np.count_nonzero(np.abs(np.diff(rows[keep[start:end]])) > 2)
        if len(falls) and jumps > 10 * len(falls) + 10:
            fall = start + falls[0]
            raise ValueError(f"{where}: time goes back from {time[fall]:g} to {time[fall + 1]:g} s; {_UNLABELLED}")
        order[start:end] = rows
        unsorted += len(falls) > 0

    notes = [f"Sorted the rows of {unsorted:,} run(s) by time."] if unsorted else []
    if not keep.all():
        notes.append(f"Left out {np.count_nonzero(~keep):,} row(s) that repeat a time.")
    return replace(runs, frame=runs.frame.take(order[keep]).reset_index(drop=True), notes=(*runs.notes, *notes))
