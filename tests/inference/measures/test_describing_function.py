"""A known linear loop: the plant is 1/s, and the operator is GAIN × exp(-DELAY × s) plus white remnant."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import steersman as sm
from steersman.inference.measures.crossover import CrossoverModel, crossover, fit_crossover_model
from steersman.inference.measures.describing_function import describing_function, forcing_frequencies, pool_runs
from steersman.inference.simulation.stepping import step

GAIN, DELAY, DT = 2.5, 0.25, 0.05
PLANT = sm.LinearPlant([1], [1, 0])
SINES = sm.SumOfSines([0.113, 0.19, 0.31, 0.47, 0.74, 1.27])


def loop(forcing=SINES, *, through="disturbance", noise=0.0, runs=2, samples=1000):
    rng = np.random.default_rng(0)
    signals = {name: np.zeros((samples, runs)) for name in ("reference", "disturbance", "output", "control")}
    signals[through][:] = np.transpose([forcing.generate(samples, DT, rng) for _ in range(runs)])
    reference, disturbance, output, control = signals.values()
    discrete, lag = PLANT.discretise(DT, "linear"), round(DELAY / DT)
    state = discrete.rest(runs)
    for t in range(lag, samples):
        control[t] = GAIN * (reference[t - lag] - output[t - lag]) + rng.normal(0, noise, runs)
        output[t] = step(discrete, state, *(control[t - 1 : t + 1] + disturbance[t - 1 : t + 1])[:, None])[0]
    frame = pd.DataFrame({name: values[200:].T.ravel() for name, values in signals.items()})
    run, sample = np.divmod(frame.index, samples - 200)
    return sm.Runs(frame.assign(operator="a", run=run, time=sample * DT), DT)


def truth(describing):
    return GAIN * np.exp(-2j * np.pi * DELAY * describing["frequency"].to_numpy())


@pytest.mark.parametrize("through", ["disturbance", "reference"])
def test_a_clean_loop_gives_the_closed_forms(through):
    runs = loop(through=through)
    np.testing.assert_allclose(forcing_frequencies(runs), SINES.frequencies, rtol=1e-5)
    describing = describing_function(runs)
    np.testing.assert_allclose(describing["response"], [truth(describing)] * 2, rtol=1e-4)
    margins = crossover(describing, PLANT)
    np.testing.assert_allclose(margins["crossover_frequency"], GAIN / (2 * np.pi), rtol=1e-4)
    np.testing.assert_allclose(margins["phase_margin"], 90 - np.degrees(GAIN * DELAY), atol=0.01)
    model = fit_crossover_model(describing, PLANT)
    assert (model.gain, model.delay) == pytest.approx((GAIN, DELAY), rel=1e-4)
    assert model.phase_margin == pytest.approx(54.19, abs=0.01)
    assert (model.variance_accounted_for(runs, PLANT)[["output", "control"]] > 0.995).all(axis=None)
    assert (CrossoverModel(1.0, 0.5).variance_accounted_for(runs, PLANT)["control"] < 0.8).all()


def test_remnant_does_not_bias_the_response_and_has_its_closed_loop_density():
    pooled = pool_runs(describing_function(loop(noise=0.01, runs=60)))
    np.testing.assert_allclose(pooled["response"], truth(pooled), rtol=0.06)
    sensitivity = 1 / (1 + truth(pooled) * PLANT.frequency_response(pooled["frequency"])[0])
    np.testing.assert_allclose(pooled["remnant"], 2 * DT * 0.01**2 * np.abs(sensitivity) ** 2, rtol=0.35)


def test_steps_and_ramps_are_measured_in_bands():
    runs = loop(sm.StepsAndRamps(), through="reference", noise=0.02, runs=6, samples=2000)
    assert not len(forcing_frequencies(runs))
    pooled = pool_runs(describing_function(runs))
    model = fit_crossover_model(pooled, PLANT)
    assert (model.gain, model.delay) == pytest.approx((GAIN, DELAY), rel=0.06)
    assert float(crossover(pooled, PLANT)["phase_margin"]) == pytest.approx(54.2, abs=3)


def test_gaps_are_bridged_and_diverged_runs_keep_their_place():
    runs = loop()
    runs.frame.loc[300:310, "control"] = np.nan
    runs.frame.loc[1500:, "output"] = np.inf
    runs = runs.rows(np.r_[:100, 160:1600])
    describing = describing_function(runs)
    np.testing.assert_allclose(describing["response"][0], truth(describing), rtol=1e-4)
    assert crossover(describing, PLANT)["phase_margin"].isnull().to_numpy().tolist() == [False, True]
    assert (pool_runs(describing)["runs_used"] == 1).all()
    assert describing_function(runs.select(run=1))["response"].isnull().all()


def test_an_axis_is_paired_with_its_own_plant():
    runs = loop()
    names = ["reference", "disturbance", "output", "control"]
    both = runs.frame.drop(columns=names).join([runs.frame[names].add_suffix(suffix) for suffix in ("_x", "_y")])
    describing = pool_runs(describing_function(replace(runs, frame=both), axis="y"))
    assert float(crossover(describing, ["1/1,0", "2/1,0"])["crossover_frequency"]) == pytest.approx(GAIN / np.pi, 1e-3)
    assert crossover(describing, "100/1,0")["crossover_frequency"].isnull()


def test_runs_without_forcing_are_refused():
    runs = loop()
    with pytest.raises(ValueError, match="neither the reference nor a disturbance varies"):
        describing_function(replace(runs, frame=runs.frame.assign(disturbance=0.0)))


def sampled_loop(references, noise, seed=0):
    """u[t] = 2 e[t - 2] + white noise, on an integrator at 10 Hz, from its transfer functions."""
    remnant, poles = np.random.default_rng(seed).normal(0, noise, references.shape), [1, -1, 0, 0.2]
    control = lfilter([0, 0, 2, -2], poles, references) + lfilter([1, -1], poles, remnant)
    signals = {"reference": references, "output": lfilter([0, 0.1], [1, -1], control), "control": control}
    frame = pd.DataFrame({name: values[:, 100:].ravel() for name, values in signals.items()})
    run, sample = np.divmod(frame.index, references.shape[1] - 100)
    return sm.Runs(frame.assign(operator="a", run=run, time=sample / 10), 0.1)


def remnant_over_truth(kind, seconds, noise, runs=300):
    rng, samples = np.random.default_rng(1), 100 + 10 * seconds
    if kind == "steps":
        references = np.array([sm.StepsAndRamps().generate(samples, 0.1, rng) for _ in range(runs)])
    else:
        references = lfilter([0.03], [1, -0.9], rng.normal(size=(runs, samples)))
    describing = describing_function(sampled_loop(references, noise), frequencies=[])
    delay = np.exp(-0.2j * np.pi * describing["frequency"])
    return describing["remnant"] / (0.2 * noise**2 * abs((1 - delay) / (1 - delay + 0.2 * delay**3)) ** 2)


@pytest.mark.parametrize("kind", ["steps", "noise"])
@pytest.mark.parametrize(("seconds", "noise"), [(30, 1.0), (40, 0.3), (60, 0.3), (90, 0.3), (90, 0.03)])
def test_the_remnant_in_bands_is_right_for_any_number_of_averages(kind, seconds, noise):
    ratio = remnant_over_truth(kind, seconds, noise).mean("run")
    np.testing.assert_allclose(ratio, 1, atol=0.25)
    assert float(ratio.mean()) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(("seconds", "noise"), [(20, 1.0), (20, 0.03), (30, 0.03)])
def test_a_remnant_that_cannot_be_told_from_the_response_is_empty(seconds, noise):
    ratio = remnant_over_truth("noise", seconds, noise)
    assert ratio[:, :4].isnull().all() and ratio[:, -4:].notnull().all()
    np.testing.assert_allclose(ratio.mean("run").dropna("frequency"), 1, atol=0.25)


@pytest.mark.parametrize("runs", [1, 3])
def test_the_remnant_of_a_few_runs_is_right_on_the_whole(runs):
    assert float(remnant_over_truth("noise", 200, 0.3, runs).mean()) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", ["ramp", "rounded ramp", "parabola", "tiny step", "tiny sines"])
def test_forcing_that_cannot_show_the_loop_gives_no_margins(shape, seed):
    times = np.arange(500) / 10
    reference = {
        "ramp": 0.02 * times,
        "rounded ramp": (0.0123 * times).round(4),
        "parabola": 1e-4 * times**2,
        "tiny step": 1e-5 * (times > 30),
        "tiny sines": sm.SumOfSines(rms=1e-5).generate(500, 0.1, np.random.default_rng(0)),
    }[shape]
    describing = describing_function(sampled_loop(np.tile(reference, (3, 1)), 0.02, seed))
    margins = crossover(pool_runs(describing), PLANT)
    assert margins["crossover_frequency"].isnull() and margins["phase_margin"].isnull()
    assert "forcing" in margins["reason"].item()
    with pytest.raises(ValueError, match="forcing"):
        fit_crossover_model(describing, PLANT)
    if shape == "ramp":
        assert describing["response"].isnull().all() and "not forced" in describing.attrs["notes"][0]


def test_no_crossover_is_given_outside_the_forced_band_or_for_an_unstable_loop():
    pooled = pool_runs(describing_function(loop()))
    for plant, reason in [("100/1,0", "between 0.11 and 1.3 Hz"), ("0.1/1,0", "between"), ("-1/1,0", "unstable")]:
        margins = crossover(pooled, plant)
        assert margins["phase_margin"].isnull() and reason in margins["reason"].item()
    with pytest.raises(ValueError, match="not between"):
        fit_crossover_model(pooled, "0.1/1,0")
