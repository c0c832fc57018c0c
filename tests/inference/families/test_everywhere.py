"""Each family works wherever a model goes."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.cli import main
from steersman.inference.parameters.default_prior import prior_of
from support.families import CASES

pytestmark = pytest.mark.filterwarnings("ignore:.*(chains|effective draws|diverged)")
SHORT = {"chains": 2, "draws": 100, "target_accept": 0.8}


def test_it_is_sampled_saved_and_written_down_again(family, tmp_path):
    runs = sm.read_runs(family.simulated(samples=400))
    posterior = sm.sample(family.model, runs, **SHORT)
    fit, table = posterior.fit, posterior.summary()
    assert np.abs(posterior.params["gains"].mean(["chain", "draw"]) - fit.params["gains"]).max() < 0.5
    assert table["estimate"].notna().all() and "gains" in repr(posterior)
    sm.save(posterior, tmp_path / "a.nc")
    pd.testing.assert_frame_equal(sm.load(tmp_path / "a.nc").summary(), table)
    for again in (sm.specify(fit.model, dt=fit.dt, **fit.params), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(sm.score(again, runs), sm.score(fit, runs))
    assert sm.Model.from_dict(json.loads(json.dumps(family.model.to_dict()))) == family.model


def test_it_is_compared_and_checked(family):
    runs = sm.read_runs(family.simulated(runs=3, samples=300))
    table = sm.compare({"one": replace(family.model, modes=1), "two": family.model}, runs, method="laplace")
    assert table.index[0] == "two"
    fit = sm.fit(family.model, runs)
    assert sm.residuals(fit, runs).summary().loc["y", "sd"] == pytest.approx(1, abs=0.1)
    assert len(sm.prior_sensitivity(family.model, runs))
    assert len(np.ravel(sm.plot_gains(fit))) >= 2
    for plot in (sm.plot_segmentation, sm.plot_transitions):
        assert np.size(plot(fit, runs))


def test_it_tells_people_apart_and_pools_them(family):
    frame = family.simulated(runs=3, samples=200, people=3)
    runs = sm.read_runs(frame.assign(x=frame["x"] * np.array([1, -1, 3])[frame["operator"]]))
    training, test = runs.select(run=[0, 1]), runs.select(run=2)
    assert sm.classify(sm.fit_each(family.model, training), test, check_units=False)["predicted"].tolist() == [0, 1, 2]
    population = sm.sample(family.model, training, pooling="partial", **SHORT)
    assert sm.classify(population.operators, test, check_units=False)["predicted"].tolist() == [0, 1, 2]


def test_it_is_a_pymc_model(family):
    import pymc as pm

    runs = sm.read_runs(family.simulated())
    fit, built = sm.fit(family.model, runs), sm.build_model(family.model, runs)
    assert prior_of(fit.layout).proper
    found = built.compile_logp(mode="FAST_COMPILE")(built.initial_point())
    assert found == pytest.approx(fit.log_posterior, abs=1e-4)
    drawn = pm.sample_prior_predictive(3, model=built, random_seed=0, compile_kwargs={"mode": "FAST_COMPILE"})
    assert np.isfinite(drawn["prior"]["gains"]).all()


def test_it_is_fitted_and_reported_by_the_commands(family, in_a_new_folder, capsys):
    family.simulated(runs=3, samples=150).to_csv("runs.csv", index=False)
    lines = [f"{key} = {json.dumps(value)}" for key, value in family.model.to_dict()["emissions"][0].items() if value]
    with open("model.toml", "w") as file:
        file.write("\n".join(["modes = 2", "[[emissions]]", *lines]))
    assert main(["fit", "runs.csv", "--model", "model.toml", "--out", "fits"]) == 0
    assert "gains[1" in capsys.readouterr().out
    assert main(["decode", "fits", "runs.csv"]) == 0
    report = sm.report(sm.read_runs("runs.csv"), "report", model={"mine": family.model}, draws=0)
    assert not report.failures and report.tables["parameters"]["estimate"].notna().all()


def test_all_of_them_share_one_model(tmp_path):
    plainest = dict(reversed([(case.emission.FAMILY.lower(), case) for case in CASES.values()]))
    frame = CASES["normal"].simulated().drop(columns="y").assign(**{n: c.simulated()["y"] for n, c in plainest.items()})
    model = sm.Model(2, [replace(case.emission, response=name) for name, case in plainest.items()])
    runs = sm.read_runs(frame)
    fit = sm.fit(model, runs, starts=3)
    assert {"gains", "noise", "gains_poisson", "gains_lognormal", "noise_lognormal"} <= set(fit.params)
    for name in plainest:
        assert len(np.ravel(sm.plot_gains(fit, response=name))) >= 2
    assert list(sm.residuals(fit, runs).summary().index) == list(plainest)
    again = sm.specify(fit.model, **fit.params)
    assert sm.score(again, runs)["log_likelihood"].sum() == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(
    "emission, value, words",
    [(sm.Poisson("y"), 1.5, "whole numbers"), (sm.Poisson("y"), -2, "from zero"), (sm.LogNormal("y"), 0, "positive")],
)
def test_an_impossible_response_is_refused_with_its_place(emission, value, words):
    runs = sm.read_runs(pd.DataFrame({"y": [1, 1, value, 1]}))
    with pytest.raises(ValueError, match=f"'y' is {value} at row 2.*{words}"):
        sm.fit(sm.Model(1, [emission]), runs)
