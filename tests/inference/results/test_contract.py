"""Every kind of result answers the same questions."""

import pickle
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.models.notes import Note
from support.oracle import regression, switching_frame

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format_1"


@pytest.mark.parametrize(
    "kind, optimum, chains",
    [
        ("estimate", False, False),
        ("fit", True, False),
        ("posterior", True, True),
        ("population", True, True),
        ("operator_posterior", False, False),
    ],
)
def test_one_contract(kind, optimum, chains):
    result = sm.load(FIXTURES / f"{kind}.nc")
    assert isinstance(result.optimum, sm.Fit) == optimum and (result.diagnostics is not None) == chains
    assert all(isinstance(note, Note) and note.code for note in pickle.loads(pickle.dumps(result.notes)))
    assert repr(result).startswith(result.headline)
    table = result.table()
    assert [entry.label for entry in table["entry"]] == list(result.summary().index)
    assert [entry.label for entry in result.entries] == result.parameters.labels
    one = result.individual
    band = one.band(one.parameters.arrays(one.plausible_points(2000))["noise"])
    shown = one.summary().filter(like="noise[", axis=0)[["estimate", "lower", "upper"]]
    assert pytest.approx(shown.to_numpy()) == band.T
    table.iloc[0, 0] = -99.0
    assert result.summary().iloc[0, 0] != -99


def test_names_that_look_like_labels_keep_their_rows():
    runs = sm.read_runs(switching_frame([200, 200]))
    plain, odd = (
        sm.fit(sm.Model(names, [sm.Normal("y", ["x", "lag(y)"])]), runs) for names in (["a", "b"], ["a", "a, 1]"])
    )
    assert np.array_equal(odd._brief().to_numpy(), plain._brief().to_numpy()) and "static_gain[x]" in odd._brief().index


@pytest.mark.filterwarnings("ignore")
def test_the_diagnostics_are_those_of_arviz():
    posterior = sm.sample(regression(2), sm.read_runs(switching_frame([300])), draws=200, target_accept=0.8)
    theirs, columns = az.summary(posterior.idata, round_to="none"), ["ess_tail", "ess_bulk", "r_hat"]
    pd.testing.assert_frame_equal(posterior.summary().loc[theirs.index, columns], theirs[columns], rtol=1e-6)


@pytest.fixture(scope="module")
def steady_people():
    rng, person = np.random.default_rng(0), np.repeat([0, 1, 2], 200)
    x = rng.normal(size=600)
    return sm.read_runs(pd.DataFrame({"operator": person, "x": x, "y": (person + 1) * x + 0.2 * rng.normal(size=600)}))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("modes", [2, 3, 4])
def test_modes_that_are_people_are_called_so(steady_people, modes, tmp_path):
    posterior = sm.sample(sm.Model(modes, [sm.Normal("y", ["x"])]), steady_people, draws=20, target_accept=0.8)
    sm.save(posterior.fit, tmp_path / "a.nc")
    for result in (posterior, sm.load(tmp_path / "a.nc")):
        assert "pooled from 3 operators" in repr(result).splitlines()[0]
        assert any(note.code == "modes_are_people" and "modes are people" in note for note in result.notes)


def test_people_who_switch_are_pooled_without_that_note(steady_people):
    frame = switching_frame([200] * 3)
    fit = sm.fit(regression(2), sm.read_runs(frame.assign(operator=frame["run"])))
    assert "pooled from 3" in fit.headline and not fit.notes
    assert "pooled" not in sm.fit(sm.Model(1, [sm.Normal("y", ["x"])]), steady_people.select(operator=1)).headline


@pytest.mark.parametrize("dt", [0, -0.1, np.nan, np.inf, "0.1"])
def test_a_sample_interval_is_a_positive_number(dt):
    with pytest.raises(ValueError, match="dt must be"):
        sm.specify(sm.controller(), dt=dt)


@pytest.mark.parametrize("name", ["fit", "fit_of_axes", "fit_of_trust", "controller"])
def test_a_fits_own_parameters_can_be_specified(name):
    if name == "controller":
        runs = sm.read_runs(sm.simulated_study(count=1), dt=0.1)
        fit = sm.fit(sm.controller(2), runs, starts=2)
    else:
        runs, fit = sm.read_runs(FIXTURES / "runs.csv"), sm.load(FIXTURES / f"{name}.nc")
    written = sm.specify(fit.model, dt=fit.dt, **fit.params)
    pd.testing.assert_frame_equal(sm.score(written, runs), sm.score(fit, runs), rtol=1e-6)


def test_probabilities_that_contradict_their_weights_are_refused():
    model, given = sm.Model(2, [sm.Normal("y")]), {"gains": [[0], [1]], "noise": [1, 1], "transition_weights": 0}
    assert sm.specify(model, transition=0.5, **given).params["transition"][0, 0] == pytest.approx(0.5)
    with pytest.raises(ValueError, match="contradict"):
        sm.specify(model, transition=[[0.9, 0.1], [0.5, 0.5]], **given)


def test_too_many_draws_are_refused_at_once():
    fit, runs = sm.load(FIXTURES / "fit_of_trust.nc"), sm.read_runs(FIXTURES / "runs.csv")
    for call in (lambda: sm.trust_forecast(fit, runs, draws=10**9), lambda: fit.normal_draws(10**9, None)):
        with pytest.raises(ValueError, match="draws.*above the limit"):
            call()
