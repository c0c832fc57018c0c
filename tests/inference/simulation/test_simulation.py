from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import steersman as sm
from steersman.inference.results.estimate import Estimate
from steersman.inference.simulation.stepping import step

BRICK, LAG = sm.FlyingBrick(), sm.LinearPlant([1], [1, 1, 0])


def law(terms, gains, noise=1e-9, family=sm.Normal, **options):
    return sm.specify(sm.Model(1, [family("control", terms, **options)]), dt=0.1, gains=[gains], noise=noise)


def recording(samples=200, **columns):
    return sm.read_runs(pd.DataFrame({"time": np.arange(samples) * 0.1, **columns}))


@pytest.fixture(scope="module")
def pilot():
    return sm.simulated_pilots(1)["pilot_1"]


@pytest.mark.parametrize(
    ("hold", "method", "lag"), [("constant", "zoh", 0), ("constant", "zoh", 2), ("linear", "foh", 1)]
)
def test_a_quiet_linear_operator_matches_the_closed_loop_transfer_function(hold, method, lag):
    reference = np.sin(np.arange(300) / 9)
    operator = law([f"lag(error, {lag})" if lag else "error", "lag(control, 1)"], [0.5, 0.3])
    flown = sm.simulate(operator, LAG, reference=reference, hold=hold).frame
    (top,), bottom, _ = signal.cont2discrete(([1], [1, 1, 0]), 0.1, method)
    forward = np.convolve(top, [0] * lag + [0.5] + [0])
    loop = np.convolve(bottom, [1, -0.3] + [0] * lag)
    np.testing.assert_allclose(flown["output"], signal.lfilter(forward, loop + forward, reference), atol=1e-7)
    assert list(flown.columns[:4]) == ["operator", "run", "replicate", "time"]
    assert flown["time"].iloc[0] == 0


@pytest.mark.parametrize("hold", ["constant", "linear"])
def test_like_finds_the_hold_and_adds_the_disturbance_at_the_input(hold):
    operator, disturbance = law(["lag(error, 1)"], [0.8]), np.sin(np.arange(200) / 4)
    blank = recording(reference=0.0, output=0.0, control=0.0, disturbance=disturbance)
    person = sm.simulate(operator, LAG, like=blank, hold=hold).rows(np.arange(50, 200))
    frame = person.frame
    outputs = signal.lsim(
        ([1], [1, 1, 0]), (frame["control"] + frame["disturbance"]), np.arange(150) * 0.1, interp=hold == "linear"
    )[1]
    # The two differ by a free response, a constant plus exp(-t).
    free = np.column_stack([np.ones(150), np.exp(-np.arange(150) * 0.1)])
    assert np.linalg.lstsq(free, frame["output"] - outputs)[1] < 1e-12
    again = sm.simulate(operator, LAG, like=person, replicates=2)
    assert hold in again.notes[0]
    np.testing.assert_allclose(again.frame["output"], np.tile(frame["output"], 2), atol=1e-6)
    assert len(again) == 2 and again.frame["mode"].isna().sum() == 6


@pytest.mark.parametrize("hold", ["constant", "linear"])
def test_a_step_function_flies_as_the_built_in_plant_does(pilot, hold):
    operator = law(["lag(error, 1)"], [0.8], noise=0.1)
    own, built_in = (
        sm.simulate(operator, plant, seconds=5, replicates=3, hold=hold).frame
        for plant in (lambda state, control, dt: state + dt * control, "1/1,0")
    )
    pd.testing.assert_frame_equal(own, built_in, atol=1e-12)


def test_the_simulated_study_refits_to_its_pilots(pilot):
    study = sm.simulated_study(1)
    assert (study.dt, len(study.select(split="train")), len(study.select(split="test"))) == (0.05, 2, 3)
    first, discrete = study.select(run=1).frame[:100], BRICK.discretise(0.05)
    state = discrete.rest()
    flown = [step(discrete, state, [[held]], [[held]])[0, 0] for held in first["control"][:-1]]
    np.testing.assert_allclose(first["output"][1:], flown, atol=1e-9)
    levels = study.frame["control"] / 0.002
    assert np.allclose(levels, levels.round()) and levels.between(-128, 127.001).all()

    fit = sm.fit(sm.paper_controller(), sm.read_runs(study.frame, dt=0.1), starts=4)
    for name in ("gains", "noise", "transition_weights"):
        assert (abs(fit.params[name] - pilot.params[name]) < 4 * fit.standard_errors[name]).all()


def test_student_noise_has_its_tails():
    operator = law(["1"], [2.0], noise=0.5, family=sm.StudentT, dof=3)
    drawn = sm.simulate(operator, like=recording(5000, x=0.0)).frame["control"]
    assert stats.kstest(drawn, stats.t(3, 2.0, 0.5).cdf).pvalue > 0.01


def test_a_pulse_switches_the_simulator_and_the_filter_on_the_same_sample():
    model = sm.Model(2, [sm.Normal("control")], ["1", "pulse"])
    weights = [[[0, 0], [-30, 60]], [[-30, 0], [0, 0]]]
    operator = sm.specify(model, dt=0.1, gains=[[0], [1]], noise=1.0, transition_weights=weights, initial=[1, 0])
    runs = sm.simulate(operator, like=recording(20, pulse=1.0 * (np.arange(20) == 7)))
    decoded = sm.decode(operator, runs)
    assert runs.frame["mode"].tolist() == decoded["path"].values.tolist() == [0] * 7 + [1] * 13
    assert decoded["predicted"].argmax("mode").values.tolist() == [0] * 7 + [1] * 13


def test_trials_keep_their_inputs_and_feed_responses_back():
    emissions = [
        sm.Categorical("choice", ["lag(choice, 1)"], categories=["no", "yes"]),
        sm.Ordinal("rating", ["choice == 'yes'"], categories=[1, 2, 3], where="asked"),
    ]
    observation = [[[0.9, 0.1]], [[0.3, 0.7]]]
    person = sm.specify(sm.Model(1, emissions), observation=observation, gains_rating=2.0, cutpoints=[-1, 1])
    like = sm.read_runs(pd.DataFrame({"asked": np.arange(400) % 2}))
    frame = sm.simulate(person, like=like, replicates=50).frame
    assert (frame["rating"].notna() == (frame["asked"] == 1)).all()
    shares = pd.crosstab(frame["choice"].shift(), frame["choice"], normalize="index")
    np.testing.assert_allclose(shares, np.squeeze(observation), atol=0.02)
    expected = np.diff(stats.logistic.cdf(np.array([-np.inf, -1, 1, np.inf]) - [[0], [2]]))
    np.testing.assert_allclose(pd.crosstab(frame["choice"], frame["rating"], normalize="index"), expected, atol=0.03)


def test_each_replicate_keeps_one_draw_across_gaps():
    ends = [law(["1"], [value]) for value in (1.0, 2.0)]
    draws = Estimate(ends[0].layout, np.vstack([each.points for each in ends]))
    like = recording(30, x=0.0).rows(np.r_[:10, 15:30])
    means = sm.simulate(draws, like=like, replicates=4).frame.groupby("replicate")["control"].agg(["min", "max"])
    np.testing.assert_allclose(means, [[1, 1], [2, 2], [1, 1], [2, 2]], atol=1e-6)


def test_axes_have_their_own_plants():
    emissions = [sm.Normal(f"control_{axis}", [f"lag(error_{axis}, 1)"]) for axis in "xy"]
    operator = sm.specify(sm.Model(1, emissions), dt=0.1, gains=[[[0.5, 0], [0, 0.9]]], noise=1e-9)
    reference = np.random.default_rng(0).normal(size=(50, 2))
    both = sm.simulate(operator, [LAG, "2/1,0"], reference=reference).frame
    for axis, gain, plant, column in zip("xy", (0.5, 0.9), (LAG, "2/1,0"), reference.T, strict=True):
        alone = sm.simulate(law(["lag(error, 1)"], [gain]), plant, reference=column).frame
        np.testing.assert_allclose(both[f"output_{axis}"], alone["output"], atol=1e-7)


def test_diverging_replicates_are_kept_and_reported():
    runs = sm.simulate(law(["lag(error, 1)"], [-500.0]), "1/1,0", replicates=3)
    assert len(runs.frame) == 2700 and "3 of 3 runs diverged" in runs.notes[-1]
    assert sm.tracking_measures(runs)["diverged"].all()


def test_the_stick_keeps_its_training_range():
    person = sm.simulate(law(["lag(error, 1)"], [1.0], noise=0.01), "1/1,0")
    fit = sm.fit(sm.Model(1, [sm.Normal("control", ["lag(error, 1)"])]), person)
    kept, free = (
        sm.simulate(fit, "1/1,0", reference=np.full(20, 9.0), keep_range=keep).frame for keep in (True, False)
    )
    assert kept["control"].max() == person.frame["control"].max() < 1 < free["control"].max()


def test_missing_inputs_become_gaps_and_missing_controls_do_not_matter(pilot):
    person = sm.simulate(pilot, BRICK, seconds=10)
    frame = person.frame.copy()
    frame.loc[40, "reference"], frame.loc[[0, 70], "control"] = np.nan, np.nan
    runs = sm.simulate(pilot, BRICK, like=replace(person, frame=frame))
    assert len(runs.frame) == 98 and np.isfinite(runs.frame[["output", "control"]]).all(axis=None)
    assert "Left out 2" in runs.notes[0]


def test_a_seed_fixes_the_result(pilot):
    first, same, other = (sm.simulate(pilot, BRICK, seconds=5, replicates=70, seed=seed).frame for seed in (1, 1, 2))
    assert first.equals(same) and not first.equals(other)


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("lag(error, 1)", {}, "give a plant"),
        ("error", {"plant": LAG, "hold": "linear"}, "current 'error'"),
        ("lag(wind, 1)", {"plant": LAG}, "'wind'"),
        ("lag(error, 1)", {"plant": [LAG, LAG]}, "2 axes"),
        ("lag(error, 1)", {"plant": LAG, "reference": "sines"}, "reference must"),
        ("lag(error, 1)", {"plant": LAG, "replicates": 10**7}, "above the limit"),
        ("lag(error, 1)", {"plant": LAG, "like": recording(error=0.0, control=0.0), "seconds": 5}, "leave out"),
        ("lag(error, 1)", {"plant": LAG, "like": recording(3, error=0.0, control=0.0)}, "to start from"),
        (
            "lag(error, 1)",
            {"plant": LAG, "like": recording(error=1.0, reference=0.0, output=1.0, control=0.0)},
            "minus",
        ),
    ],
)
def test_bad_requests_are_refused(term, options, message):
    with pytest.raises(ValueError, match=message):
        sm.simulate(law([term], [1.0]), **options)
