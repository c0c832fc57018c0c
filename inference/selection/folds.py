"""What to leave out: which rows each fit learns from, and which it is then scored on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steersman.models import checks
from steersman.models.data.runs import Runs

LEAVE_OUT = ("auto", "runs", "operators", "future")
ENOUGH_ALONE = 200  # samples that the median operator needs before people are fitted separately
_FOLDS, _OPERATOR_FOLDS = 5, 10


@dataclass(frozen=True, eq=False)
class Fold:
    """Masks over a group's rows."""

    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Group:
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


def plan_groups(runs: Runs, leave_out: str, pooling: str, folds: int | None, seed: int) -> list[Group]:
    """Split a study into groups and their folds. See `compare` for the options."""
    checks.position(leave_out, LEAVE_OUT, "leave_out")
    checks.position(pooling, ("auto", "none", "complete"), "pooling")
    if folds is not None:
        checks.whole(folds, "folds", 2)
    people, names = pd.factorize(runs.frame["operator"])
    brief = len(names) > 1 and np.median(np.bincount(people)) < ENOUGH_ALONE
    if pooling == "auto":
        pooling = "complete" if brief or leave_out == "operators" else "none"
    if leave_out == "auto" and pooling == "complete" and len(names) > 1:
        leave_out = "operators"
    if leave_out == "operators" and (len(names) < 2 or pooling == "none"):
        raise ValueError("leaving out operators needs at least two of them, and one pooled fit")

    if pooling == "complete":
        members = {"the pooled runs": np.arange(len(people))}
    else:
        members = {f"operator {name}": np.flatnonzero(people == code) for code, name in enumerate(names)}
    groups = []
    for name, rows in members.items():
        own = runs.rows(rows)
        if leave_out == "runs" and len(own) < 2:
            raise ValueError(f"{name} has one run, so none can be left out; leave out its 'future' instead")
        left_out = leave_out if leave_out != "auto" else "runs" if len(own) > 1 else "future"
        if left_out == "future":
            made = _future(own, folds or _FOLDS)
        elif left_out == "runs":
            made = _dealt(run_of_rows(own), folds or _FOLDS, seed)
        else:
            made = _dealt(people, folds or _OPERATOR_FOLDS, seed)
        groups.append(Group(name, own, rows, left_out, made))
    return groups


def run_of_rows(runs: Runs) -> np.ndarray:
    """The position of each row's run."""
    return np.repeat(np.arange(len(runs)), np.diff(runs.bounds))


def _dealt(units: np.ndarray, folds: int, seed: int) -> list[Fold]:
    """Shuffled first, since conditions often alternate and a fold must not take all of one."""
    count = int(units.max()) + 1
    order = np.arange(count) if count <= folds else np.random.default_rng(seed).permutation(count)
    fold = (order % folds)[units]
    return [Fold(fold != each, fold == each) for each in range(min(folds, count))]


def _future(runs: Runs, folds: int) -> list[Fold]:
    """The second half of every run in blocks, each predicted from all that came before it."""
    run = run_of_rows(runs)
    place, length = np.arange(len(run)) - runs.bounds[run], np.diff(runs.bounds)[run]
    block = (2 * place - length) * folds // length
    return [Fold(block < each, block == each) for each in range(folds) if (block == each).any()]
