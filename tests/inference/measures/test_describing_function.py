"""A known linear loop: the plant is 1/s, and the operator is GAIN × exp(-DELAY × s) plus white remnant."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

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
