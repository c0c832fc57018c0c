"""Telling operators apart, and how sure that may be."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm

import steersman as sm
from steersman.inference.operators import evidence
from support.small_study import GAINS, MODEL, study_frame, study_runs

NAMES = list(GAINS)


@pytest.fixture(scope="module")
def fits():
    return sm.fit_each(MODEL, study_runs(), starts=3)


@pytest.fixture(scope="module")
def runs():
    return study_runs(seed=1)


def law(lag, gain, dt=0.1, response="control"):
    model = sm.Model(1, [sm.Normal(response, [f"lag(error, {lag})"])])
    return sm.specify(model, dt=dt, gains=[[gain]], noise=[0.5])


def test_evidence_is_each_candidates_score_and_the_best_wins(fits, runs, monkeypatch):
    table = sm.classify(fits, runs)
    assert list(table) == ["operator", "run", "predicted", *NAMES]
    assert table["predicted"].tolist() == table["operator"].tolist()
    for name, fit in fits.items():
        assert_allclose(table[name], sm.score(fit, runs)["log_likelihood"])
    monkeypatch.setattr(evidence, "_BATCH", 1000)
    pd.testing.assert_frame_equal(sm.classify(fits, runs), table)


def test_candidates_with_other_lags_are_scored_on_the_same_samples(runs):
    one = runs.select(operator="ann", run=1)
    error, control = (one.frame[name].to_numpy() for name in ("error", "control"))
    table = sm.classify({"short": law(1, 0.5), "long": law(9, 0.1)}, one)
    assert table["short"].item() == pytest.approx(norm.logpdf(control[9:], 0.5 * error[8:-1], 0.5).sum())
    assert table["long"].item() == pytest.approx(norm.logpdf(control[9:], 0.1 * error[:-9], 0.5).sum())


def test_a_run_too_short_to_score_gets_no_answer(fits):
    runs = sm.read_runs(study_frame().iloc[:121])
    assert sm.classify(fits, runs)["predicted"].isna().tolist() == [False, True]
    assert sm.confusion(fits, runs).to_numpy().tolist() == [[1, 0, 0]]


def test_candidates_may_have_any_names(fits, runs):
    table = sm.classify(dict(zip(["run", "predicted", "run (candidate)"], fits.values(), strict=True)), runs)
    assert table.columns.is_unique
    assert table["run"].tolist() == [1, 2, 3] * 3
    assert table["predicted"].tolist()[::3] == ["run", "predicted", "run (candidate)"]
    assert_allclose(table["run (candidate)"], sm.classify(fits, runs)["cy"])
    assert sm.classify(dict(enumerate(fits.values())), runs)["predicted"].tolist()[::3] == [0, 1, 2]


def test_densities_that_cannot_be_compared_are_refused(fits, runs):
    for candidates, cause in [
        ({"a": law(1, 1), "b": law(1, 1, dt=0.2)}, "sample rate"),
        ({"a": law(1, 1), "b": law(1, 1, response="error")}, "same columns"),
        ({}, "fit_each"),
        (fits["ann"], "fit_each"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sm.classify(candidates, runs)


def test_the_matrices_and_the_growth_of_evidence_agree_with_classify(fits, runs):
    table = sm.classify(fits, runs)
    means = table.groupby("operator", observed=True)[NAMES].sum() / (3 * 119)
    assert_allclose(sm.cross_scores(fits, runs).loc[NAMES, NAMES], means.loc[NAMES])
    swapped = {"bob": fits["ann"], "ann": fits["bob"], "cy": fits["cy"]}
    assert sm.confusion(swapped, runs).to_numpy().tolist() == [[0, 3, 0], [3, 0, 0], [0, 0, 3]]
    growth = sm.evidence_over_time(fits, runs)
    assert_allclose(growth[NAMES].iloc[119::120], table[NAMES])
    assert_allclose(growth[NAMES].iloc[79::120], sm.classify(fits, runs.rows(np.arange(1080) % 120 < 80))[NAMES])


def test_classes_come_from_any_label_and_calibration_leaves_out_whole_people():
    frame = study_frame({"a": 0.5, "b": 0.55, "c": 1.5, "d": 1.45})
    runs = sm.read_runs(frame.assign(skill=np.where(frame["operator"] < "c", "novice", "expert")))
    fits = sm.fit_each(MODEL, runs, by="skill", starts=3)
    assert sm.confusion(fits, runs, by="skill").to_numpy().tolist() == [[6, 0], [0, 6]]
    held = sm.calibrate(fits, runs, by="skill").held_out.query("operator == 'a'")
    scores = sm.score(sm.fit(MODEL, runs.select(operator="b"), start=fits["novice"]), runs.select(operator="a"))
    assert_allclose(held["score"], scores["log_likelihood"] / scores["samples"])
    with pytest.raises(ValueError, match="whole runs"):
        sm.confusion(fits, runs, by="error")


def test_probabilities_match_how_often_answers_are_right_when_people_drift():
    training, test = (study_runs(runs=count, drift=0.3, seed=count) for count in (15, 100))
    fits = sm.fit_each(MODEL, training, starts=3)
    table = sm.classify(fits, test, calibration=sm.calibrate(fits, training, false_alarms=0))
    right = (table["predicted"] == table["operator"].astype(str)).mean()
    chances = table[[f"P({name})" for name in NAMES]]
    assert_allclose(chances.sum(axis=1), 1)
    assert chances.max(axis=1).mean() == pytest.approx(right, abs=0.08)
    assert softmax(table[NAMES].to_numpy(), axis=1).max(axis=1).mean() > right + 0.15


def test_a_stranger_is_none_of_these(fits):
    calibration = sm.calibrate(fits, study_runs())
    runs = study_runs(gains={**GAINS, "zed": -1.0}, runs=20, seed=2)
    refused = sm.confusion(fits, runs, calibration=calibration)["none of these"]
    assert refused["zed"] == 20
    assert refused[NAMES].sum() <= 8
    # Nine faultless runs cannot vouch for more than about ten in eleven.
    assert sm.classify(fits, runs, calibration=calibration)["P(ann)"].max() < 0.95
    with pytest.raises(ValueError, match="other fits"):
        sm.classify({"ann": fits["ann"]}, runs, calibration=calibration)
    with pytest.raises(ValueError, match="two runs"):
        sm.calibrate(fits, runs.select(run=1))
