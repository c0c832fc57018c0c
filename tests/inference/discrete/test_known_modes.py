"""Supervised learning: the lecture's closed forms, virtual counts, and exact posteriors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steersman as sm
from support.trials import hidden_chain, table

MODES = ["trust", "distrust"]


def counts(alpha):
    return sm.VirtualCounts(transitions=alpha, initial=alpha, observations=alpha)


def test_the_lectures_closed_forms():
    runs = table(operator=range(20), mode=["trust"] * 12 + ["distrust"] * 8, intervened=[1] * 3 + [0] * 11 + [1] * 6)
    fit = sm.fit(sm.trust_model(known="mode", prior=None), runs)
    assert fit.params["initial"].sel(mode="trust") == pytest.approx(12 / 20)
    assert_allclose(fit.params["observation"].sel(category=1), [3 / 12, 6 / 8])
    assert {label.split("[")[0] for label in fit.unidentified} == {"transition", "transition_weights"}


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_virtual_counts_on_a_transition_never_seen(alpha):
    fit = sm.fit(sm.Model(["a", "b", "c"], [], prior=counts(alpha), known="mode"), table(mode=list("aaaabbccca")))
    seen = np.array([[3, 1, 0], [0, 1, 1], [1, 0, 2]]) + alpha
    assert_allclose(fit.params["transition"], seen / seen.sum(axis=1, keepdims=True), atol=1e-9)
    assert not fit.unidentified


def test_one_trusting_person_does_not_give_one():
    model, runs = sm.Model(MODES, [], known="mode"), table(mode=["trust"])
    assert sm.fit(model, runs).summary().loc["initial[trust]", "estimate"] == pytest.approx(2 / 3)
    exact = sm.conjugate_posterior(model, runs).loc["initial[trust]"]
    assert_allclose(exact[["alpha", "beta", "lower", "upper"]], [2, 1, 0.05**0.5, 0.95**0.5])


def test_counts_by_name_and_by_input():
    prior = sm.VirtualCounts(
        transitions={"trust": {"stay": 8, "leave": {"bad": 6, "good": 2}}},
        initial={"distrust": 3},
        observations={"distrust": {1: 5}},
    )
    runs = table(mode=["trust"] * 3 + ["distrust"], result=["good", "good", "bad", "bad"], intervened=[0, 0, 1, 1])
    params = sm.fit(sm.trust_model(outcome="result", known="mode", prior=prior), runs).params
    assert_allclose(params["transition"].sel(from_mode="trust", to_mode="trust"), [8 / 15, 10 / 12])
    assert_allclose(params["initial"], [2 / 5, 3 / 5])
    assert_allclose(params["observation"].sel(category=1), [2 / 5, 6 / 7])


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"transitions": {"trsut": 2}}, "'trsut' is not one of"),
        ({"observations": {"trust": {2: 1}}}, "category 2 is not one of"),
        ({"transitions": {"trust": {"stay": {"good": 2}}}}, "'good' is not one of"),
        ({"initial": -1}, "from zero"),
    ],
)
def test_wrong_counts_are_named(prior, message):
    with pytest.raises(ValueError, match=message):
        sm.fit(sm.trust_model(prior=sm.VirtualCounts(**prior)), table(intervened=[0, 1]))


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_nuts_matches_the_exact_posterior(alpha):
    frame = hidden_chain(5, 4)
    model = sm.Model(2, [sm.Categorical("choice", categories=[0, 1, 2])], prior=counts(alpha), known="mode")
    runs = sm.read_runs(frame)
    exact, posterior = sm.conjugate_posterior(model, runs), sm.sample(model, runs, seed=0)
    cell = exact.loc["observation[0, 2]"]
    assert cell["alpha"] == len(frame.query("mode == 0 and choice == 2")) + alpha
    assert cell["alpha"] + cell["beta"] == (frame["mode"] == 0).sum() + 3 * alpha
    assert len(exact) == 12
    draws = dict(zip(posterior.parameters.labels, posterior.parameters.flat(posterior.points).T, strict=True))
    for label, cell in exact.iterrows():
        assert stats.kstest(draws[label], stats.beta(cell["alpha"], cell["beta"]).cdf).statistic < 0.04
    assert_allclose(posterior.fit.summary().loc[exact.index, "estimate"], exact["estimate"], atol=1e-8)


def test_no_exact_posterior_with_a_hidden_mode():
    with pytest.raises(ValueError, match="mode of every sample"):
        sm.conjugate_posterior(sm.trust_model(known="mode"), table(mode=["trust", None], intervened=[0, 1]))


def test_a_few_known_modes_name_the_laws_of_a_continuous_model():
    frame, rng = hidden_chain(4, 200), np.random.default_rng(0)
    truth = frame["mode"].to_numpy()
    frame["control"] = rng.normal(2.0 * truth, np.where(truth, 0.3, 1.0))  # Unaided, the quiet mode would come first.
    told = rng.random(len(frame)) < 0.05
    frame["label"] = np.where(told, np.take(["loud", "quiet"], truth), None)
    runs = sm.read_runs(frame)
    fit = sm.fit(sm.Model(["loud", "quiet"], [sm.Normal("control")], known="label"), runs)
    assert_allclose(fit.params["noise"], [1.0, 0.3], rtol=0.15)
    decoded = sm.decode(fit, runs)
    assert_allclose(decoded["smoothed"][told, 1], truth[told], atol=1e-12)
    assert (decoded["path"][told] == truth[told]).all()
    assert (sm.decode(fit, sm.read_runs(frame.drop(columns="label")))["path"] == truth).mean() > 0.9


def test_wrong_and_impossible_known_modes():
    with pytest.raises(ValueError, match="'unsure' is not one of"):
        sm.fit(sm.Model(MODES, [], known="mode"), table(mode=["trust", "unsure"]))
    with pytest.raises(ValueError, match="impossible"):
        sm.fit(sm.Model(MODES, [], known="mode", forbidden=[MODES]), table(mode=MODES))
