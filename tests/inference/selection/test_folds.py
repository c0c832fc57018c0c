"""Whatever is held out, each row is tested once, whole units stay together, and nothing tested is trained on."""

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.inference.selection.folds import folds_of_classes, last_runs_fold, plan_groups, run_of_rows


def ragged(seed):
    rng = np.random.default_rng(seed)
    sizes = [(f"p{person}", run, rng.integers(2, 9)) for person in range(6) for run in range(rng.integers(2, 8))]
    frame = pd.DataFrame([(name, run) for name, run, size in sizes for _ in range(size)], columns=["operator", "run"])
    return sm.read_runs(frame.assign(y=rng.normal(size=len(frame))))


def assert_partition(folds, units):
    assert (sum(fold.test for fold in folds) == 1).all()
    for fold in folds:
        assert (fold.train == ~fold.test).all()
        assert not set(units[fold.train]) & set(units[fold.test])


@pytest.mark.parametrize("seed", range(5))
def test_folds_part_the_rows_by_whole_units(seed):
    runs = ragged(seed)
    for group in plan_groups(runs, "runs", "none", 3, seed):
        assert_partition(group.folds, run_of_rows(group.runs))
    (group,) = plan_groups(runs, "operators", "complete", 4, seed)
    assert_partition(group.folds, runs.frame["operator"].to_numpy())

    people = pd.factorize(runs.keys["operator"])[0]
    for classes, units in ((people, run_of_rows(runs)), (people % 2, people[run_of_rows(runs)])):
        folds = folds_of_classes(runs, classes, 2, seed)
        assert_partition(folds, units)
        assert all(set(classes[fold.train[runs.bounds[:-1]]]) == set(classes) for fold in folds)


def test_the_last_third_of_each_operators_runs_is_held_out():
    frame = pd.DataFrame({"operator": [*"a" * 7, "b", "c", "c"], "run": [*range(7), 0, 0, 1], "y": 1.0})
    assert np.flatnonzero(last_runs_fold(sm.read_runs(frame)).test).tolist() == [5, 6, 9]
    assert last_runs_fold(sm.read_runs(frame[frame["run"] == 0])) is None


def test_masks_too_large_are_refused_before_they_are_made():
    runs = sm.read_runs(pd.DataFrame({"y": np.arange(200_000.0)}))
    with pytest.raises(ValueError, match="fewer folds"):
        plan_groups(runs, "future", "none", 10_000, 0)
