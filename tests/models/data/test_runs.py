import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import steersman as sm

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")


@pytest.fixture
def runs():
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["a", "b"], np.arange(200) / 10], names=["operator", "time"])
    signals = {name: random.normal(size=400) for name in ("reference", "output")}
    runs = sm.read_runs(pd.DataFrame({**signals, "control": random.integers(-20, 20, 400) / 4}, index=index))
    assert runs.stretches.tolist() == [0, 200, 400] and runs.resolution == {"control": 0.25}
    return runs


def test_resolution_follows_edits_in_place(runs):
    runs.frame["control"] *= 100
    assert runs.resolution == {"control": pytest.approx(25)}
    runs.frame.loc[:, "control"] /= 50
    runs.frame.loc[3, "control"] = np.nan
    assert runs.select(operator="a").resolution == {"control": pytest.approx(0.5)}
    runs.frame["control"] += runs.frame["output"]
    assert runs.resolution == {}


def test_runs_and_gaps_follow_edits_in_place(runs):
    runs.frame.drop(index=50, inplace=True)
    assert runs.stretches.tolist() == [0, 50, 199, 399] and runs.resolution == {"control": 0.25}
    runs.frame.loc[300:, "operator"] = "c"
    assert runs.operators == ["a", "b", "c"] and runs.bounds.tolist() == [0, 199, 299, 399]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda frame: frame.sort_values("time", inplace=True), "no longer together"),
        (lambda frame: frame.sort_index(ascending=False, inplace=True), "time no longer rises"),
        (lambda frame: frame.eval("time = time * 1000", inplace=True), "time no longer rises by 0.1 s"),
        (lambda frame: frame.eval("output = output * 2", inplace=True), "no longer reference - output"),
        (lambda frame: frame.pop("run"), "labels"),
    ],
)
def test_edits_that_break_the_runs_are_refused(runs, edit, message):
    edit(runs.frame)
    with pytest.raises(ValueError, match=f"{message}.*read_runs"):
        len(runs)


def test_copies_follow_their_own_edits(runs):
    for other in (pickle.loads(pickle.dumps(runs)), copy.deepcopy(runs)):
        other.frame["control"] *= 2
        assert other.resolution == {"control": 0.5} and runs.resolution == {"control": 0.25}


@pytest.mark.parametrize("numbered", [True, False])
def test_trials_cut_from_a_run_leave_a_gap(numbered):
    trials = pd.DataFrame({"operator": [*"aaaabbbb"], "trial": [1, 2, 3, 4] * 2, "kept": [1, 1, 0, 1, 0, 1, 1, 1]})
    runs = sm.read_runs(trials if numbered else trials.drop(columns="trial"))
    assert runs.select(kept=1).stretches.tolist() == [0, 2, 3, 6]
    assert list(runs.select(operator="b").frame) == list(runs.frame)
