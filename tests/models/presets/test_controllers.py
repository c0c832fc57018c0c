"""The ready-made pilots: their terms at each rate, their symmetry, and how the default one flies."""

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.inference.encoding.resolving import resolve

PLANT = sm.LinearPlant([1], [1, 0])
BENDS = tuple(f"lag(diff(diff(reference, 1), 1), {lag})" for lag in (1, 2, 3))


def lags(column, *samples):
    return tuple(f"lag({column}, {lag})" for lag in samples)


def noise(columns, dt=0.1, **constants):
    rng = np.random.default_rng(0)
    signals = {name: rng.normal(size=300) for name in columns}
    return sm.read_runs(pd.DataFrame({"time": np.arange(300) * dt, **signals, **constants}))


def terms_on(model, runs):
    return resolve(model, runs).emissions[0].terms


def rms_error(runs):
    return np.sqrt(np.mean((runs.frame["reference"] - runs.frame["output"]) ** 2))


@pytest.fixture(scope="module")
def pilot():
    """Who holds still, corrects gently or corrects hard."""
    return sm.specify(
        sm.Model(3, [sm.Normal("control", ["lag(error, 1)", "lag(control, 1)"])]),
        dt=0.1,
        gains=[[0.0, 1.0], [0.8, 0.6], [2.0, 0.3]],
        noise=[0.005, 0.03, 0.1],
        transition_weights=2.0 * np.eye(3)[:, :, None],
    )


@pytest.fixture(scope="module")
def flown(pilot):
    frame = sm.simulate(pilot, PLANT, reference=sm.SumOfSines(), seconds=60, replicates=3, seed=0).frame
    return sm.read_runs(frame[["operator", "run", "time", "reference", "output", "control"]])


@pytest.fixture(scope="module")
def fitted(flown):
    return sm.fit(sm.controller(), flown, starts=6, cores=1)


def test_paper_controller_is_the_1998_structure():
    model = sm.paper_controller(delay=3)
    assert model.emissions == (sm.Normal("control", lags("error", 3, 4) + lags("control", 1, 2)),)
    assert (model.modes, model.context) == (3, ("1", "lag(rate(error), 3)", "abs(lag(error, 3))"))


@pytest.mark.parametrize(
    ("dt", "delay", "errors", "controls"),
    [
        (0.1, None, (1, 2, 5), (1, 2, 3)),
        (0.05, None, (2, 3, 4, 10), (1, 2, 4, 6)),
        (1 / 60, None, (6, 7, 12, 30), (1, 2, 6, 12, 18)),
        (0.5, None, (1, 2), (1, 2)),
        (0.1, 3, (3, 4, 7), (1, 2, 3)),
        (0.05, 1, (1, 2, 3, 9), (1, 2, 4, 6)),
    ],
)
def test_lags_follow_the_rate_and_the_delay(dt, delay, errors, controls):
    terms = terms_on(sm.controller(delay=delay), noise(["error", "control"], dt))
    assert terms == ("1", *lags("error", *errors), *lags("control", *controls))


def test_the_reference_is_used_only_when_it_moves():
    still = terms_on(sm.controller(), noise(["output", "control"], reference=2.0))
    moving = terms_on(sm.controller(), noise(["reference", "output", "control"]))
    assert moving == still + BENDS


def test_each_axis_gets_its_own_law():
    runs = noise([f"{signal}_{axis}" for signal in ("error", "control") for axis in "xy"])
    model = resolve(sm.controller(["hold", "move"]), runs)
    assert model.mode_names == ("hold", "move")
    assert [(each.response, each.terms[1]) for each in model.emissions] == [
        ("control_x", "lag(error_x, 1)"),
        ("control_y", "lag(error_y, 1)"),
    ]


@pytest.mark.parametrize("make", [sm.controller, sm.paper_controller])
@pytest.mark.parametrize("delay", [0, 0.2, "2"])
def test_a_delay_is_a_whole_number_of_samples(make, delay):
    with pytest.raises(ValueError, match="delay"):
        make(delay=delay)


def test_the_default_finds_the_pilots_laws(fitted):
    np.testing.assert_allclose(fitted.params["noise"], [0.005, 0.03, 0.1], rtol=0.2)
    np.testing.assert_allclose(fitted.params["gains"].sel(term="lag(control, 1)"), [1.0, 0.6, 0.3], atol=0.1)


def test_the_default_flies_like_the_pilot(fitted, flown, pilot):
    """The fit has seen three runs, which show the pilot's error only to about a fifth."""
    ours, true = (rms_error(sm.simulate(each, PLANT, like=flown, replicates=50)) for each in (fitted, pilot))
    assert ours == pytest.approx(true, rel=0.15)


def test_direction_units_and_neutral_do_not_change_the_fit(fitted, flown):
    frame = flown.frame.drop(columns="error", errors="ignore")
    frame[["reference", "output"]] = 950 - 3 * frame[["reference", "output"]]
    frame["control"] = 512 - 100 * frame["control"]
    other = sm.fit(sm.controller(), sm.read_runs(frame), starts=6, cores=1)
    assert other.log_likelihood + other.samples * np.log(100) == pytest.approx(fitted.log_likelihood, abs=0.5)
