"""Runs in other units are refused, and training runs are never judged in silence."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import steersman as sm
from steersman.commands.classify import marked_answers

JUDGES = [sm.classify, sm.evidence_over_time, sm.confusion, sm.cross_scores]


@pytest.fixture(scope="module")
def frame():
    rng, person = np.random.default_rng(0), np.repeat([0, 1, 2], 400)
    x = rng.normal(size=1200)
    y = (1 + 0.3 * person) * x + 0.3 * rng.normal(size=1200)
    return pd.DataFrame({"operator": np.array(list("abc"))[person], "run": np.arange(1200) // 100 % 4, "x": x, "y": y})


@pytest.fixture(scope="module")
def fits(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    training = sm.read_runs(frame).select(run=[0, 1]).split()
    sm.save({name: sm.fit(sm.Model(1, [sm.Normal("y", ["x"])]), own) for name, own in training.items()}, folder)
    return sm.load(folder)


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize("column, factor, offset", [("y", 10, 0), ("y", 0.1, 0), ("x", 57.3, 0), ("y", 1, 512)])
def test_other_units_are_refused(fits, frame, judge, column, factor, offset):
    other = frame[frame["run"] > 1].copy()
    other.loc[other["operator"] == "b", column] = other[column] * factor + offset
    with pytest.raises(ValueError, match=f"'{column}' seems to be in other units.*operator b.*check_units=False"):
        judge(fits, sm.read_runs(other))
    assert len(judge(fits, sm.read_runs(other), check_units=False))


def test_a_small_change_of_units_shows_in_the_devices_step(frame):
    runs = sm.read_runs(frame.assign(y=np.round(frame["y"] * 16) / 16))
    fits = {name: sm.fit(sm.Model(1, [sm.Normal("y", ["x"])]), own) for name, own in runs.split().items()}
    with pytest.raises(ValueError, match="other units"):
        sm.classify(fits, sm.read_runs(runs.frame.assign(y=2.54 * runs.frame["y"])))


@pytest.mark.parametrize("judge", JUDGES)
def test_training_runs_are_known_under_any_name(fits, frame, judge, tmp_path):
    frame.assign(operator="who" + frame["operator"], run=9 - frame["run"]).to_csv(tmp_path / "runs.csv", index=False)
    with pytest.warns(UserWarning, match="trained on 6 of these 12 runs"):
        assert judge(fits, sm.read_runs(tmp_path / "runs.csv")).attrs["trained_on"] == 6
    with warnings.catch_warnings(action="error"):
        assert judge(fits, sm.read_runs(frame[frame["run"] > 1])).attrs["trained_on"] == 0


@pytest.mark.filterwarnings("ignore")
def test_a_count_of_right_answers_on_training_runs_is_never_bare(fits, frame):
    runs = sm.read_runs(frame[frame["run"] < 2])
    assert (
        "right operator. But the fits were trained on 6"
        in marked_answers(sm.classify(fits, runs), fits, runs, "operator")[0]
    )
    assert "trained on 6" in sm.plot_confusion(sm.confusion(fits, runs), ax=Figure()).figure.get_suptitle()
    old = {name: replace(fit, training=None) for name, fit in fits.items()}  # as format 1 loads
    assert "do not record their training runs" in marked_answers(sm.classify(old, runs), old, runs, "operator")[0]
    with pytest.raises(ValueError, match="other units"):
        sm.classify(old, sm.read_runs(frame.assign(y=100 * frame["y"])))


def test_strangers_who_made_the_same_choices_were_not_trained_on():
    frame = pd.DataFrame({"operator": np.repeat(["a", "b"], 4), "choice": [0, 1, 1, 0] * 2})
    runs = sm.read_runs(frame)
    fits = {"a": sm.fit(sm.Model(1, [sm.Categorical("choice")]), runs.select(operator="a"))}
    with pytest.warns(UserWarning, match="trained on 1 of these 2"):
        sm.classify(fits, runs)


def test_written_down_candidates_have_no_units_to_check(frame):
    written = {
        gain: sm.specify(sm.Model(1, [sm.Normal("y", ["x"])]), gains=[[gain]], noise=[30]) for gain in (100, 160)
    }
    assert set(sm.classify(written, sm.read_runs(frame.assign(y=100 * frame["y"])))["predicted"]) == {100, 160}
