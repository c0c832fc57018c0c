import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import steersman as sm
from steersman.cli import main
from steersman.inference.measures.verdict import too_many_outside

BRICK = sm.FlyingBrick()


def proportional(gain, noise=0.003):
    return sm.specify(sm.Model(1, [sm.Normal("control", ["lag(error, 2)"])]), dt=0.1, gains=[[gain]], noise=noise)


@pytest.fixture(scope="module")
def pilot():
    return sm.simulated_pilots(1)["pilot_1"]


@pytest.mark.parametrize(("hold", "delay"), [("constant", 0.25), ("linear", 0.2)])
def test_margins_of_a_delayed_gain_on_an_integrator(hold, delay):
    margins = sm.loop_margins(proportional(2.0), "1/1,0", replicates=5, hold=hold)["estimate"]
    assert margins["crossover_frequency"] == pytest.approx(2 / (2 * np.pi), rel=0.03)
    assert margins["phase_margin"] == pytest.approx(90 - np.degrees(2 * delay), abs=1.5)


def test_a_person_falls_among_their_own_simulations(pilot):
    person = sm.simulate(pilot, BRICK, seconds=60, replicates=2, seed=1)
    check = sm.check_closed_loop(pilot, BRICK, person, replicates=40)
    assert check.table["percentile"].between(2, 98).sum() >= 7 and check.diverged == 0
    assert check.table.loc["rms_error", "person"] == pytest.approx(
        person.frame.groupby("run")["error"].apply(lambda error: np.sqrt(np.mean(error**2))).mean()
    )
    assert set(check.curves) == {
        "error_spectrum",
        "control_spectrum",
        "step_output",
        "step_control",
        "gain",
        "phase",
        "remnant",
    }
    inside = [(abs(curve["percentile"] - 50) <= 45).mean() for curve in check.curves.values()]
    assert np.mean(inside) > 0.7
    assert "rms_error" in repr(check) and "<table" in check._repr_html_()


def test_a_wrong_model_is_exposed_and_the_baseline_finds_the_loop():
    person = sm.simulate(proportional(2.0), "1/1,0", reference=sm.SumOfSines(), seconds=60, replicates=2)
    check = sm.check_closed_loop(proportional(1.0), "1/1,0", person, replicates=10)
    assert check.table.loc[["crossover_frequency", "output_vaf"], "percentile"].tolist() == [100, 0]
    assert (check.baselines[""].gain, check.baselines[""].delay) == pytest.approx((2.0, 0.25), rel=0.05)
    assert check.table.loc["output_vaf", "mcruer"] > 0.98 and "crossover_frequency" in check.notes[-1]

    lost = sm.check_closed_loop(proportional(-5000.0), "1/1,0", person, replicates=4)
    assert lost.diverged == 1 and lost.table.loc["rms_error", "simulated"] == np.inf
    assert [doubt.code for doubt in lost.doubts][:2] == ["diverged", "error_size"]


def test_right_models_pass_and_wrong_ones_are_doubted():
    for seed, right in enumerate(sm.simulated_pilots(2).values()):
        person = sm.simulate(right, BRICK, replicates=3, seed=100 + seed)
        # It keeps the error about as small, but never waits.
        wrong = sm.fit(sm.paper_controller(modes=1), person)
        passed, doubted = (sm.check_closed_loop(each, BRICK, person, replicates=40) for each in (right, wrong))
        assert passed.ok and "passes" in repr(passed)
        assert not doubted.ok and doubted.doubts[0].text in repr(doubted)


@pytest.mark.parametrize(
    ("missed", "measures", "replicates", "doubted"),
    [
        (24, 48, 50, True),
        (8, 48, 50, False),
        (5, 8, 100, True),
        (3, 8, 100, False),
        (4, 8, 4, False),
        (0, 0, 50, False),
    ],
)
def test_too_many_measures_outside_their_bounds(missed, measures, replicates, doubted):
    table = pd.DataFrame({"person": 2.0 * (np.arange(measures) < missed), "lower": -1.0, "upper": 1.0})
    assert too_many_outside(table, replicates, 0.9) is doubted


def test_an_axis_forced_only_by_a_ramp_has_no_margins_and_spares_the_other():
    laws = [sm.Normal(f"control_{axis}", [f"lag(error_{axis}, 2)"]) for axis in "xy"]
    operator = sm.specify(sm.Model(1, laws), dt=0.1, gains=2 * np.eye(2)[None], noise=0.02)
    reference = np.column_stack([sm.SumOfSines().generate(400, 0.1, np.random.default_rng(0)), np.arange(400) / 500])
    person = sm.simulate(operator, "1/1,0", reference=reference, replicates=3, seed=1)
    check, margins = (
        sm.check_closed_loop(operator, "1/1,0", person, replicates=20),
        ["crossover_frequency", "phase_margin"],
    )
    assert check.table.loc["y"].loc[margins].isna().all(axis=None)
    assert check.table.loc["x"].loc[margins].notna().all(axis=None)
    assert list(check.baselines) == ["x"] and "gain_x" in check.curves and "gain_y" not in check.curves
    assert any("on axis y is left empty: the forcing" in note for note in check.notes)
    with pytest.warns(UserWarning, match="on axis y is left empty"):
        table = sm.loop_margins(operator, "1/1,0", like=person, replicates=10)
    assert table["estimate"].isna().tolist() == [False, False, True, True]


def test_diverged_replicates_give_no_margins():
    with pytest.warns(UserWarning, match="diverge"):
        table = sm.loop_margins(proportional(7.0), "1/1,0", replicates=4)
    assert table["estimate"].isna().all() and table["diverged"].tolist() == [4, 4]


def test_held_modes_match_their_difference_equations(pilot):
    fit = sm.fit(sm.paper_controller(), sm.simulate(pilot, BRICK, replicates=2), starts=2)
    hertz = np.array([0.1, 0.5, 2.0])
    measured, true = sm.frequency_response(fit, hertz, probability=0.999), sm.frequency_response(pilot, hertz)
    assert measured.attrs["label"] == "if this mode were held"
    for name in ("gain", "phase"):
        assert ((measured[f"{name}_lower"] < true[name]) & (true[name] < measured[f"{name}_upper"])).all()
    pytest.importorskip("control")
    for (mode, system), gains in zip(sm.transfer_functions(pilot).items(), pilot.params["gains"].values, strict=True):
        expected = signal.freqz([0, 0, *gains[:2]], [1, *-gains[2:]], hertz, fs=10)[1]
        np.testing.assert_allclose(true["response"].sel(mode=mode), expected)
        np.testing.assert_allclose(system(np.exp(2j * np.pi * hertz * system.dt)), expected)


def test_a_nonlinear_law_has_no_transfer_function():
    fit = sm.specify(sm.Model(1, [sm.Normal("control", ["sign(lag(error, 1))"])]), dt=0.1, gains=1.0, noise=1.0)
    with pytest.raises(ValueError, match="linear"):
        sm.frequency_response(fit)


def test_the_commands_simulate_check_and_record(pilot, tmp_path, capsys, monkeypatch):
    def command(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    fit, flown = tmp_path / "ada.nc", tmp_path / "flown.csv"
    sm.save(pilot, fit)
    command("simulate", fit, "--plant", "brick", "--seconds", 30, "--replicates", 2, "--out", flown)
    assert sm.read_runs(flown).keys.values.tolist() == [["ada", 0], ["ada", 1]]
    (checked,) = command("simulate", fit, flown, "--plant", "brick", "--check", "--replicates", 4)["results"]
    assert checked["runs"] == 8 and checked["measures"][0]["measure"] == "rms_error"
    assert main(["simulate", str(fit)]) == 2

    monkeypatch.setenv("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pytest.importorskip("pygame")
    from steersman.task.window import Window

    shown = []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Window, "draw", lambda *_, modes=None, **__: shown.append(modes))
    options = ["--runs", 1, "--seconds", 0.5, "--countdown", 0, "--device", "mouse"]
    assert command("record", "--out", tmp_path, "--fit", fit, *options)["runs"][0]["samples"] == 10
    assert shown[0] is None and list(shown[-1]) == ["mode 0", "mode 1", "mode 2"]
