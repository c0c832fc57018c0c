"""Designs that cannot determine a model, and terms that give a response away."""

import numpy as np
import pytest

import steersman as sm
from support.trials import hidden_chain, table

BINARY = [[0.9, 0.1], [0.2, 0.8]]


def groups(fit):
    return {label.split("[")[0] for label in fit.unidentified} - {"transition_weights"}


@pytest.mark.parametrize("prior", [sm.VirtualCounts(), None])
@pytest.mark.parametrize(("trials", "loose"), [(1, True), (2, True), (3, False), (10, False)])
def test_a_binary_response_needs_three_trials(trials, loose, prior):
    runs = sm.read_runs(hidden_chain(2000, trials, observation=BINARY))
    fit = sm.fit(sm.trust_model("choice", trusting=0, prior=prior), runs)
    assert groups(fit) == ({"initial", "transition", "observation"} if loose else set())


@pytest.mark.parametrize("estimate", [sm.fit, sm.sample])
def test_one_trial_each_gives_no_numbers(estimate):
    runs = table(operator=range(100), intervened=[0] * 70 + [1] * 30)
    result = estimate(sm.trust_model(), runs)
    assert result.summary()["estimate"].isna().all()
    assert "cannot identify" in repr(result) and "cannot identify" in repr(tables := sm.trust_tables(result))
    assert all(each[["estimate", "lower", "upper"]].isna().all(axis=None) for each in tables.named.values())
    assert (sm.trust_forecast(result, runs)["note"] == "not identified").all()
    with pytest.raises(ValueError, match="cannot identify"):
        tables.arrays()


def test_an_outcome_that_holds_the_response_needs_an_action_or_a_rating():
    runs = sm.simulated_trust_study(200)
    assert "transition" in groups(sm.fit(sm.trust_model(outcome="outcome"), runs))
    assert not groups(sm.fit(sm.trust_model(outcome="outcome", action="object"), runs))
    assert not groups(sm.fit(sm.trust_model(outcome="outcome", rating="rating"), runs))


def test_only_the_matrix_of_an_unseen_outcome_is_flagged():
    outcomes = {"outcome": ["failure", "intervened", "success", "crash"]}
    model = sm.trust_model(action="object", outcome="outcome", categories=outcomes)
    notes = sm.trust_tables(sm.fit(model, sm.simulated_trust_study())).transition["note"]
    assert ((notes != "") == (notes.index.get_level_values("outcome") == "crash")).all()


def test_an_action_seen_once_in_a_long_table_is_not_flagged():
    frame = hidden_chain(300, 100, observation=BINARY).assign(action="usual")
    frame.loc[1100, "action"] = "rare"
    assert not sm.fit(sm.trust_model("choice", trusting=0, action="action", modes=1), sm.read_runs(frame)).unidentified


@pytest.mark.parametrize("blank", [False, True])
def test_a_response_in_disguise_is_refused(blank):
    frame = sm.simulated_trust_study(20).frame
    runs = sm.read_runs(frame.assign(outcome=frame["outcome"].mask(blank & (frame["intervened"] == 1))))
    for model in (
        sm.trust_model(action="outcome"),
        sm.trust_model(where="outcome == 'success'"),
        sm.Model(2, [sm.Categorical("intervened")], ["outcome"]),
    ):
        with pytest.raises(ValueError, match="'intervened' in disguise"):
            sm.fit(model, runs)


def test_legitimate_designs_are_not_refused():
    runs = sm.simulated_trust_study(20)
    sm.fit(sm.Model(1, [sm.Categorical("intervened", ["lag(outcome, 1)"]), sm.Ordinal("rating", ["outcome"])]), runs)
    sm.fit(sm.Model(1, [sm.Categorical("outcome"), sm.Categorical("intervened", ["outcome"])]), runs)
    steady = table(operator=np.repeat(range(4), 6), group=np.repeat(list("ab"), 12), intervened=np.repeat([0, 1], 12))
    sm.fit(sm.trust_model(action="group"), steady)


def test_an_action_that_predicts_every_response_can_be_declared():
    runs = table(object=["can", "glass"] * 10, intervened=[0, 1] * 10)
    with pytest.raises(ValueError, match="exogenous"):
        sm.fit(sm.trust_model(action="object"), runs)
    sm.fit(sm.trust_model(action="object", exogenous=True), runs)
