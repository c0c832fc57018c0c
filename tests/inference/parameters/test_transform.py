"""Whatever is fixed keeps its value, whatever is shared has one, and the rest is at its optimum."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import steersman as sm
from steersman.inference.em.fitting import training_problem
from support.families import CASES
from support.oracle import numerical_gradient, regression, switching_frame

RUNS = sm.read_runs(switching_frame([150] * 4))
LAW = [sm.Normal("y", ["1", "x"])]


def refitted(name, **options):
    case = CASES[name]
    runs = sm.read_runs(case.simulated())
    plain, tied = (sm.fit(sm.Model(2, [replace(case.emission, **each)]), runs, starts=4) for each in ({}, options))
    return tied.params, plain.layout.free - tied.layout.free


EXTRAS = [(name, extra) for name in CASES for extra in CASES[name].params if extra != "gains"]


@pytest.mark.parametrize("name, extra", [pair for pair in EXTRAS if pair[1] != "cutpoints"])
def test_any_parameter_can_be_shared_or_fixed_in_one_mode(name, extra):
    value = np.asarray(CASES[name].params[extra])[1]
    params, saved = refitted(name, shared=[extra])
    assert saved == value.size
    assert_allclose(params[extra][0], params[extra][1])
    params, saved = refitted(name, fixed={extra: {1: value}})
    assert saved == value.size
    assert_allclose(params[extra][1], value)


def test_any_gain_can_be_shared_or_fixed(family):
    name = next(name for name, case in CASES.items() if case is family)
    params, saved = refitted(name, shared=["x"])
    assert saved == params["gains"][0, ..., 1].size - (name == "categorical")
    assert_allclose(params["gains"][0, ..., 1], params["gains"][1, ..., 1])
    params, _ = refitted(name, fixed={"x": {0: 0.25}})
    assert params["gains"][0, ..., 1].values.ravel()[-1] == pytest.approx(0.25)


def test_cutpoints_and_observations_can_be_fixed():
    assert_allclose(refitted("ordinal", fixed={"cutpoints": [-1, 0.2, 1]})[0]["cutpoints"], [-1, 0.2, 1])
    params, _ = refitted("categorical", fixed={"observation": {0: [0.7, 0.3, 0]}})
    assert_allclose(params["observation"][0], [0.7, 0.3, 0], atol=1e-12)


def test_the_start_and_the_moves_can_be_fixed():
    fit = sm.fit(sm.Model(2, LAW, initial=[0.25, 0.75], transition={0: [0.9, 0.1]}), RUNS)
    assert fit.layout.free == 7
    assert_allclose(fit.params["initial"], [0.25, 0.75])
    assert_allclose(fit.params["transition"][0], [0.9, 0.1])
    assert_allclose(sm.fit(sm.Model(2, LAW, initial="uniform"), RUNS).params["initial"], 0.5)


def test_a_context_term_can_be_fixed_or_shared():
    weights = sm.fit(sm.Model(2, LAW, ["1", "z"], fixed={"z": {0: 0.8}}), RUNS).params["transition_weights"].values
    assert weights[0, 1, 1] - weights[0, 0, 1] == pytest.approx(0.8)
    weights = sm.fit(sm.Model(3, LAW, ["1", "z"], shared=["z"]), RUNS).params["transition_weights"].sel(context="z")
    assert_allclose(weights[1:], weights[[0, 0]], atol=1e-12)
    assert np.abs(weights).max() > 0.1


def test_a_tied_optimum_is_that_of_a_general_optimiser():
    """The general one works on values in the user's units, through `specify` of the model with nothing tied."""
    frame = switching_frame([80, 70], noise=[0.4, 0.4])
    runs, tied = sm.read_runs(frame), sm.Normal("y", ["1", "x"], shared_noise="modes", fixed={"1": {1: -0.5}})
    fit = sm.fit(sm.Model(2, [tied], prior=None, initial=[0.3, 0.7], transition={1: [0.2, 0.8]}), runs)

    def loss(values):
        a, b, c, noise, stay = values
        moves = [[stay, 1 - stay], [0.2, 0.8]]
        free = sm.specify(
            sm.Model(2, LAW), gains=[[a, b], [-0.5, c]], noise=noise, transition=moves, initial=[0.3, 0.7]
        )
        return -sm.score(free, runs)["log_likelihood"].sum()

    best = optimize.minimize(loss, [0.5, 1, -1, 0.4, 0.9], bounds=[(-3, 3)] * 3 + [(0.1, 2), (0.1, 0.999)])
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("forbidden", [(), [(0, 2), (1, 0)]])
def test_a_stationary_start_is_the_long_run_and_has_its_gradient(forbidden):
    problem = training_problem(sm.Model(3, LAW, initial="stationary", forbidden=forbidden), RUNS)
    point = np.random.default_rng(0).normal(size=problem.layout.free)
    assert_allclose(problem.gradient(point)[1], numerical_gradient(problem.log_density, point, 1e-5), 1e-5, 1e-5)
    fit = sm.fit(problem.layout.model, RUNS, starts=2)
    initial = fit.params["initial"].values
    assert_allclose(initial @ fit.params["transition"].values, initial)
    assert_allclose(sm.decode(fit, RUNS)["predicted"][0], initial)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: regression(shared_noise=True), 'shared_noise="modes"'),
        (lambda: regression(fixed={"noise": -1}), "fixed noise must be positive"),
        (lambda: regression(fixed={"nose": 1}), "nose"),
        (lambda: regression(shared=["noise_gains"]), "only with `noise_terms`"),
        (lambda: sm.Model(2, LAW, ["1", "z"], initial="stationary"), "constant transitions"),
        (lambda: sm.Model(2, LAW, initial="stationary", forbidden=[(0, 1)]), "reachable"),
        (lambda: sm.Model(2, LAW, initial=[0.5, 0.8]), "sum to one"),
        (lambda: sm.Model(2, LAW, transition={0: [0.5, 0.5]}, forbidden=[(0, 1)]), "forbidden move"),
    ],
)
def test_what_cannot_hold_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        sm.fit(make(), RUNS)
