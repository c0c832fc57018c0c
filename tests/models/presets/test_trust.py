"""The ready-made trust model, its tables and its forecasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steersman as sm
from steersman.models.presets import trust_study as truth
from support.trials import table

COLUMNS = {"action": "object", "outcome": "outcome"}
STUDY = sm.simulated_trust_study(300)


@pytest.fixture(scope="module")
def fit():
    return sm.fit(sm.trust_model(**COLUMNS, rating="rating"), STUDY)


@pytest.fixture(scope="module")
def posterior():
    return sm.sample(sm.trust_model(**COLUMNS, rating="rating"), STUDY)


@pytest.mark.parametrize("kind", ["fit", "posterior"])
def test_a_simulated_study_is_recovered(kind, request):
    result = request.getfixturevalue(kind)
    tables = sm.trust_tables(result, probability=0.995)
    found = pd.concat([
        tables.initial.loc[["trust"]].reset_index(),
        tables.transition.xs("trust", level="to_mode").reset_index(),
        tables.observation.xs(1, level="response").reset_index(),
    ])  # fmt: skip
    true = np.r_[truth.INITIAL_TRUST, *truth.TRUSTS_NEXT.values(), *truth.INTERVENES.values()]
    assert ((found["lower"] < true) & (true < found["upper"])).all()
    assert np.abs(found["estimate"] - true).mean() < 0.03
    assert (
        np.take(truth.MODES, sm.decode(result, STUDY, only="path")["path"]) == STUDY.frame["true_mode"]
    ).mean() > 0.88


def test_the_forecast_is_what_a_planner_gets_from_the_tables(fit):
    person = sm.read_runs(STUDY.frame.head(3).assign(rating=np.nan))
    arrays = sm.trust_tables(fit).arrays()
    belief = arrays["initial"]
    for row in person.frame.itertuples():
        belief = belief * arrays["observation"][list(truth.INTERVENES).index(row.object), :, row.intervened]
        belief = belief / belief.sum() @ arrays["transition"][list(truth.TRUSTS_NEXT).index(row.outcome)]
    forecast = sm.trust_forecast(fit, person)
    assert forecast["action"].tolist() == list(truth.INTERVENES)
    assert_allclose(forecast["estimate"], arrays["observation"][:, :, 1] @ belief)
    assert_allclose(forecast["belief_trust"], belief[0])


def test_forecasts_of_a_fit_and_a_posterior_agree(fit, posterior):
    point, sampled = (sm.trust_forecast(each, STUDY) for each in (fit, posterior))
    assert len(point) == 900 and ((point["lower"] < point["estimate"]) & (point["estimate"] < point["upper"])).all()
    assert_allclose(point[["estimate", "lower", "upper"]], sampled[["estimate", "lower", "upper"]], atol=0.04)


@pytest.mark.filterwarnings("ignore::UserWarning")  # The chains are short.
def test_a_population_forecasts_each_person_with_their_own_tables():
    runs = sm.simulated_trust_study(6)
    population = sm.sample(sm.trust_model(rating="rating"), runs, pooling="partial", chains=1, draws=30, tune=30)
    own = sm.trust_forecast(population.operators["sim3"], runs.select(operator="sim3"))
    assert sm.trust_forecast(population, runs)["estimate"][2] == pytest.approx(own["estimate"].item())
    assert sm.expected_counts(population, runs)["observation"].sum() == pytest.approx(72)
    assert set(population.notes) <= set(sm.trust_tables(population).notes)


def test_no_forecast_without_the_last_outcome(fit):
    frame = STUDY.frame.head(24).copy()
    frame.loc[11, "outcome"] = None
    forecast = sm.trust_forecast(fit, sm.read_runs(frame))
    assert forecast["estimate"].isna().tolist() == (forecast["note"] != "").tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("response", "values", "trusting"),
    [("intervened", [0, 1], None), ("followed", [True, False], None), ("did", ["wait", "grab"], "wait")],
)
def test_trust_is_the_mode_that_relies_most(response, values, trusting):
    runs = sm.read_runs(STUDY.frame.head(1200).assign(**{response: lambda frame: np.take(values, frame["intervened"])}))
    for seed in range(3):
        fit = sm.fit(sm.trust_model(response, trusting=trusting, **COLUMNS), runs, seed=seed, starts=2)
        relies = fit.params["observation"].sel(category=1 * values[0])
        assert (relies.sel(mode="trust") > relies.sel(mode="distrust") + 0.3).all()


def test_a_prior_that_favours_the_reverse_names_does_not_swap_them():
    prior = sm.VirtualCounts(transitions={"distrust": {"stay": {"failure": 1, "intervened": 9, "success": 19}}})
    fit = sm.fit(sm.trust_model(**COLUMNS, prior=prior), sm.simulated_trust_study())
    assert (fit.params["observation"].sel(category=1).diff("mode") > 0).all()


def test_known_modes_that_belie_their_names_are_reported():
    runs = table(mode=["trust", "distrust"] * 3, intervened=[1, 0] * 3)
    assert any("belie" in note for note in sm.fit(sm.trust_model(known="mode"), runs).notes)


@pytest.mark.parametrize("codes", [[-1, 0, 1], ["failure", None, "success"], [0, np.nan, 1]])
def test_outcomes_may_be_codes_or_empty(codes, fit, tmp_path):
    outcome = STUDY.frame["outcome"].map(dict(zip(truth.TRUSTS_NEXT, codes, strict=True)))
    runs = sm.read_runs(STUDY.frame.assign(outcome=outcome))
    sm.save(sm.fit(sm.trust_model(**COLUMNS, rating="rating"), runs, starts=2), tmp_path / "fit.nc")
    recoded = sm.load(tmp_path / "fit.nc")
    assert recoded.unscored == 0 and recoded.log_likelihood == pytest.approx(fit.log_likelihood)
    assert_allclose(sm.trust_forecast(recoded, runs)["estimate"], sm.trust_forecast(fit, STUDY)["estimate"], atol=1e-4)


@pytest.mark.parametrize("modes", [1, 2, 3])
def test_tables_keep_their_axes_without_actions_or_outcomes(modes):
    result = sm.fit(sm.trust_model(rating="rating", modes=modes, where="trial > 1"), STUDY, starts=3)
    shapes = [array.shape for array in sm.trust_tables(result).arrays().values()]
    assert shapes == [(modes,), (1, modes, modes), (1, modes, 2)]
    assert sm.trust_forecast(result, STUDY)["estimate"].between(0, 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "object"}, "which value of 'object' shows trust"),
        ({"trusting": "no"}, "trusting .* 'no' is not one of"),
        ({"action": "item"}, "needs a column 'item'"),
        ({"action": ["object"]}, "action must be a column's name"),
        ({"categories": {"item": [1, 2]}}, "'item' is not one of"),
        ({"modes": 0}, "modes must be a whole number"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        sm.fit(sm.trust_model(**options), STUDY, starts=1)
