"""Bring each run's rows together, in the order of their times or trials, with one row for each."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS, Runs, has_trial_numbers
from steersman.reading.labels import is_person_column
from steersman.reading.names import SIGNAL, tidy_name
from steersman.reading.source_table import run_at
from steersman.reading.sources import natural_key


def group_rows(frame: pd.DataFrame) -> Runs:
    """The rows grouped by run, in order of first appearance, with each run's own order kept."""
    runs = Runs(frame)
    if not runs.keys.duplicated().any():
        return runs
    number = runs.keys.groupby(KEYS, sort=False).ngroup().to_numpy()
    if "time" not in frame and not has_trial_numbers(frame):
        _refuse_pasted_twice(runs, number)
    order = np.argsort(np.repeat(number, np.diff(runs.bounds)), kind="stable")
    return Runs(frame.take(order).reset_index(drop=True))


def _refuse_pasted_twice(runs: Runs, number: np.ndarray) -> None:
    """With nothing to number the rows, a run that comes again whole is all that shows a duplicate."""
    sums = np.add.reduceat(pd.util.hash_pandas_object(runs.frame, index=False).to_numpy(), runs.bounds[:-1])
    parts = pd.DataFrame({"run": number, "sum": sums})
    again = parts.duplicated().to_numpy() & (np.diff(runs.bounds) > 2) & (np.bincount(number)[number] == 2)
    if again.any():
        raise ValueError(
            f"the rows of {run_at(runs.frame, runs.bounds[again.argmax()])} come twice; "
            "remove one copy, or number the rows in a column named trial"
        )


def refuse_unnamed_order(runs: Runs) -> None:
    """Refuse trials that would be taken in the file's order, if a column seems to give another."""
    frame = runs.frame
    for name in frame if "time" not in frame and "trial" not in frame else ():
        counts = re.fullmatch(r"trial_?(n|no|nr|num|number|index|idx|count)|n_?trial", tidy_name(name))
        if frame[name].dtype.kind in "if" and (counts or tidy_name(name) == "timestamp"):
            steps = np.delete(np.diff(frame[name].to_numpy()), runs.bounds[1:-1] - 1)
            if (steps < 0).any():
                raise ValueError(
                    f"the rows are not in the order of {name!r}; number the trials with columns= "
                    f"(--column trial={name if counts else 'NAME'}), or keep the rows' order with "
                    "columns={'trial': None} (--column trial=)"
                )


def order_rows(runs: Runs, *, events: bool = False) -> Runs:
    """Sort each run by time, or else by trial. Of rows with one time the first is kept, or for events the last."""
    frame = runs.frame
    name = "time" if "time" in frame else "trial"
    if name == "trial" and not has_trial_numbers(frame):
        return runs
    values = frame[name].to_numpy()
    stalled = values[1:] <= values[:-1]
    stalled[runs.bounds[1:-1] - 1] = False
    if stalled.any():
        runs = _sorted(runs, name, stalled, events)
    if name == "trial" and len(runs.stretches) - 1 == len(runs.frame) > max(2 * len(runs), 10):
        raise ValueError(
            "no trial's number follows the last, so every trial would stand alone; number them 1, 2, 3, or "
            "set the column aside with columns={'trial': None} (--column trial=) to take the rows as they come"
        )
    return runs


def _sorted(runs: Runs, name: str, stalled: np.ndarray, events: bool) -> Runs:
    frame, values = runs.frame, runs.frame[name].to_numpy()
    order, keep, unsorted = np.arange(len(values)), np.ones(len(values), dtype=bool), 0
    troubled = np.unique(np.searchsorted(runs.bounds, np.flatnonzero(stalled), side="right") - 1)
    for run in troubled:
        start, end = runs.bounds[run : run + 2]
        order[start:end] = rows = start + np.argsort(values[start:end], kind="stable")
        keep[start + np.flatnonzero(np.diff(values[rows]) == 0) + (not events)] = False
    repeats = np.flatnonzero(~keep) + events
    # The row numbers that R and pandas write tell two copies of a row apart, and mean nothing.
    cells = frame.drop(columns=["column_0", "unnamed_0", "Unnamed: 0"] * (frame.shape[1] > 4), errors="ignore")
    earlier, later = (cells.take(order[repeats + shift]).reset_index(drop=True) for shift in (-1, 0))
    clashes = repeats[~((earlier == later) | (earlier.isna() & later.isna())).all(axis=1).to_numpy()]

    for run in troubled:
        start, end = runs.bounds[run : run + 2]
        own = clashes[slice(*np.searchsorted(clashes, [start, end]))]
        if not events and len(own) > (max(1, 0.05 * (end - start)) if name == "time" else 0):
            other = (
                "if the clock is too coarse, set rate= (--rate) and set time aside (--column time=)"
                if name == "time"
                else "if a trial has several rows, set trial aside (--column trial=)"
            )
            raise ValueError(
                f"{run_at(frame, start)}: {len(own):,} row(s) repeat a {name} with other values, first at "
                f"{values[order[own[0]]]:g}; {_unlabelled(frame.iloc[start:end], name)}; {other}"
            )
        falls = np.flatnonzero(np.diff(values[start:end]) < 0)
        if name == "time" and len(falls):
            _refuse_restart(frame, start, end, order[start:end][keep[start:end]], falls)
        unsorted += len(falls) > 0

    notes = [f"Sorted the rows of {unsorted:,} run(s) by {name}."] if unsorted else []
    if not keep.all():
        differing = f" ({len(clashes):,} with other values)" * bool(len(clashes))
        notes.append(f"Left out {np.count_nonzero(~keep):,} row(s) that repeat a {name}{differing}.")
    if unsorted:
        # The file's order means nothing, so the labels order the runs too.
        labels = [[natural_key(label) for label in key] for key in runs.keys.itertuples(index=False)]
        ranked = sorted(range(len(runs)), key=labels.__getitem__)
        places = np.concatenate([np.arange(*runs.bounds[run : run + 2]) for run in ranked])
        order, keep = order[places], keep[places]
    return replace(runs, frame=frame.take(order[keep]).reset_index(drop=True), notes=(*runs.notes, *notes))


def _refuse_restart(frame: pd.DataFrame, start: int, end: int, rows: np.ndarray, falls: np.ndarray) -> None:
    """A clock that restarts falls back once, and then overlaps itself or never catches up. Shuffled rows fall often."""
    time = frame["time"].to_numpy()
    overlaps = np.count_nonzero(np.abs(np.diff(rows)) > 2) > 10 * len(falls) + 10
    apart = len(falls) == 1 and end - start > 3 and time[start] - time[end - 1] > 20 * np.median(np.diff(time[rows]))
    if overlaps or apart:
        fall = start + falls[0]
        raise ValueError(
            f"{run_at(frame, start)}: time goes back from {time[fall]:g} to {time[fall + 1]:g} s; "
            f"{_unlabelled(frame.iloc[start:end], 'time')}; if the clock wrapped around, mend it or use rate= (--rate)"
        )


def _unlabelled(rows: pd.DataFrame, order: str) -> str:
    """Advice for a run that seems to be several, naming the column that best tells them apart."""
    rows = rows.head(200_000)
    counts = {name: rows[name].nunique() for name in rows if name not in (*KEYS, order) and not SIGNAL.fullmatch(name)}
    clashes = rows.duplicated(order).sum()
    left = {
        name: rows.duplicated([name, order]).sum()
        for name, count in counts.items()
        if 1 < count <= len(rows) / 2 and clashes
    }
    likely = [name for name in left if left[name] <= 0.2 * clashes or is_person_column(name)]
    if not likely:
        return "if these are several runs or people, name their column with columns= (--column run=NAME, operator=NAME)"
    name = min(likely, key=lambda name: (not is_person_column(name), left[name], counts[name]))
    return (
        f"{name!r} seems to tell several people or runs apart, so name it with columns= "
        f"(--column operator={name}, or --column run={name})"
    )
