"""What to leave out, for comparisons, calibrations and reports: the rows that a fit learns from and is scored on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steersman.models import checks, limits
from steersman.models.data.runs import Runs

LEAVE_OUT = ("auto", "runs", "operators", "future")
_ENOUGH_ALONE = 200  # samples that the median operator needs before people are fitted separately
_FOLDS, _OPERATOR_FOLDS = 5, 10
_MOST_FOLDS, _MOST_MASKED = 10_000, 10**9  # The second is folds times rows.


@dataclass(frozen=True, eq=False)
class Fold:
    """Masks over the rows of some runs."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class FitGroup:
    """Runs that share their parameters.

    Attributes:
        name: For messages.
        rows: Where its rows are in the whole study's frame.
        left_out: "runs", "operators" or "future".
    """

    name: str
    runs: Runs
    rows: np.ndarray
    left_out: str
    folds: list[Fold]


def plan_groups(runs: Runs, leave_out: str, pooling: str, folds: int | None, seed: int) -> list[FitGroup]:
    """Split a study into groups and their folds. See `compare` for the options."""
    checks.position(leave_out, LEAVE_OUT, "leave_out")
    checks.position(pooling, ("auto", "none", "complete", "partial"), "pooling")
    folds = None if folds is None else checked_folds(folds)
    people, names = pd.factorize(runs.frame["operator"])
    if pooling == "auto":
        pooling = "complete" if too_brief_alone(runs) or leave_out == "operators" else "none"
    if leave_out == "auto" and pooling == "complete" and len(names) > 1:
        leave_out = "operators"
    if pooling == "partial" and len(names) < 2:
        raise ValueError("partial pooling needs at least two operators")
    if leave_out == "auto" and pooling == "partial":
        leave_out = "runs" if len(runs) >= 2 * len(names) else "operators"
    if leave_out == "operators" and (len(names) < 2 or pooling == "none"):
        raise ValueError("leaving out operators needs at least two of them, and one pooled fit")

    if pooling != "none":
        members = {"the pooled runs": np.arange(len(people))}
    else:
        members = {f"operator {name}": np.flatnonzero(people == code) for code, name in enumerate(names)}
    groups = []
    for name, rows in members.items():
        own = runs.rows(rows)
        if leave_out == "runs" and len(own) < 2:
            raise ValueError(f"{name} has one run, so none can be left out; leave out its 'future' instead")
        left_out = leave_out if leave_out != "auto" else "runs" if len(own) > 1 else "future"
        count = folds or (_OPERATOR_FOLDS if left_out == "operators" else _FOLDS)
        if left_out == "future":
            made = _future(own, count, len(people))
        else:
            units = people if left_out == "operators" else run_of_rows(own)
            # In a population, each fold takes a few runs from everyone.
            classes = people if (pooling, left_out) == ("partial", "runs") else np.zeros_like(units)
            made = _dealt(units, classes, count, seed, len(people))
        groups.append(FitGroup(name, own, rows, left_out, made))
    return groups


def folds_of_classes(runs: Runs, classes: np.ndarray, folds: int, seed: int | None) -> list[Fold]:
    """Folds that each take about as much from every class, given each run's.

    People are left out whole if each is in one class and every class has several. Otherwise runs are.
    """
    people, run = pd.factorize(runs.keys["operator"])[0], run_of_rows(runs)
    one_class_each = pd.Series(classes).groupby(people).nunique().max() == 1
    between = one_class_each and pd.Series(people).groupby(classes).nunique().min() > 1
    return _dealt(people[run] if between else run, classes[run], checked_folds(folds), seed, len(run))


def marked_fold(runs: Runs) -> Fold | None:
    """The training and test rows that a `split` column names, if it names both."""
    if "split" not in runs.frame:
        return None
    labels = runs.frame["split"].astype(str).str.lower()
    train, test = labels.isin(["train", "training"]).to_numpy(), labels.isin(["test", "testing"]).to_numpy()
    return Fold(train, test) if train.any() and test.any() else None


def last_runs_fold(runs: Runs) -> Fold | None:
    """The last third of each operator's runs held out, if anyone has several. An only run is kept for training."""
    people = runs.keys.groupby("operator", sort=False, observed=True)
    count = people["run"].transform("size")
    late = ((people.cumcount(ascending=False) < np.maximum(count // 3, 1)) & (count > 1)).to_numpy()[run_of_rows(runs)]
    return Fold(~late, late) if late.any() else None


def too_brief_alone(runs: Runs) -> bool:
    """Whether there are several operators, with too few samples for a fit each."""
    samples = np.bincount(pd.factorize(runs.keys["operator"])[0], np.diff(runs.bounds))
    return bool(len(samples) > 1 and np.median(samples) < _ENOUGH_ALONE)


def checked_folds(folds: object) -> int:
    count = checks.whole(folds, "folds", 2)
    limits.check("folds", count, _MOST_FOLDS)
    return count


def run_of_rows(runs: Runs) -> np.ndarray:
    """The position of each row's run."""
    return np.repeat(np.arange(len(runs)), np.diff(runs.bounds))


def _dealt(units: np.ndarray, classes: np.ndarray, folds: int, seed: int | None, study_rows: int) -> list[Fold]:
    """Each class's units are shuffled first, since conditions often alternate and a fold must not take all of one."""
    rng, fold = np.random.default_rng(seed), np.empty(len(units), dtype=int)
    for rows in pd.Series(classes).groupby(classes).indices.values():
        codes, distinct = pd.factorize(units[rows])
        fold[rows] = rng.permutation(len(distinct))[codes] % folds
    return [Fold(fold != each, fold == each) for each in _numbers(fold, study_rows)]


def _future(runs: Runs, folds: int, study_rows: int) -> list[Fold]:
    """The second half of every run in blocks, each predicted from all that came before it."""
    run = run_of_rows(runs)
    place, length = np.arange(len(run)) - runs.bounds[run], np.diff(runs.bounds)[run]
    block = (2 * place - length) * folds // length
    return [Fold(block < each, block == each) for each in _numbers(block[block >= 0], study_rows)]


def _numbers(fold: np.ndarray, study_rows: int) -> np.ndarray:
    """The folds that hold a row, if there is room for masks of that many over the whole study."""
    numbers = np.flatnonzero(np.bincount(fold))
    limits.check("folds times samples (ask for fewer folds)", len(numbers) * study_rows, _MOST_MASKED)
    return numbers
