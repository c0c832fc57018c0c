import math

import numba
import numpy as np
import pytest
from scipy import signal
from scipy.integrate import solve_ivp

import steersman as sm
from steersman.inference.kernels.plants import advance
from steersman.inference.simulation.stepping import state_after, step
from steersman.models.plants.dynamics import as_plant, plant_from_text

DT = 0.1
TIMES = np.arange(30) * DT
INPUTS = np.random.default_rng(0).normal(0, 0.05, (30, 2)) * (TIMES > 0)[:, None]
LINEAR = [([1], [1, 0]), ([1], [1, 1, 0]), ([2, 1], [3, 4]), ([1, -2], [1, 0.4, 9, 1])]


def fly(plant, inputs, hold="constant", state=None):
    discrete = as_plant(plant).discretise(DT, hold)
    inputs = inputs.reshape(len(inputs), -1, 1)
    state = discrete.rest() if state is None else state[:, None]
    outputs = [step(discrete, state, *ends)[:, 0] for ends in zip(inputs[:-1], inputs[1:], strict=True)]
    return np.squeeze([np.zeros(discrete.axes), *outputs])


def double_integrator(state, control, dt):
    return state[0] + dt * state[1] - dt**2 / 2 * control, state[1] - dt * control


@pytest.mark.parametrize("hold", ["constant", "linear"])
@pytest.mark.parametrize("system", LINEAR)
@pytest.mark.parametrize("delay", [0.0, 0.025, 0.1, 0.275])
def test_linear_plants_match_scipy(system, hold, delay):
    fine = np.arange(4 * 29 + 1) * DT / 4
    driven = np.interp(fine, TIMES, INPUTS[:, 0]) if hold == "linear" else np.repeat(INPUTS[:, 0], 4)[: len(fine)]
    driven = np.pad(driven, (round(4 * delay / DT), 0))[: len(fine)]
    expected = signal.lsim(system, driven, fine, interp=hold == "linear")[1][::4]
    np.testing.assert_allclose(fly(sm.LinearPlant(*system, delay=delay), INPUTS[:, 0], hold), expected, atol=1e-12)


def test_a_pure_gain_has_no_state_and_no_lag():
    plant = sm.LinearPlant([3], [2])
    np.testing.assert_allclose(fly(plant, INPUTS[:, 0]), 1.5 * INPUTS[:, 0])
    assert plant.discretise(DT).immediate
    assert state_after(plant.discretise(DT), [1.5], [1.0]).shape == (0,)
    assert plant.frequency_response([1.0]) == 1.5
    assert not sm.FlyingBrick().discretise(DT).immediate


@pytest.mark.parametrize("hold", ["constant", "linear"])
@pytest.mark.parametrize("order", [1, 2])
def test_the_brick_matches_an_ode_solver(order, hold):
    def slope(time, state, start, end):
        control = start + (end - start) * time / DT * (hold == "linear")
        return [*state[1:], -1.454 * 4313 * 9.81 * (1 + state[0]) * np.sin(control) / 2767]

    states = [np.zeros(order)]
    for ends in zip(INPUTS[:-1, 0], INPUTS[1:, 0], strict=True):
        states.append(solve_ivp(slope, (0, DT), states[-1], args=ends, rtol=1e-10, atol=1e-12).y[:, -1])
    np.testing.assert_allclose(fly(sm.FlyingBrick(order), INPUTS[:, 0], hold), np.array(states)[:, 0], atol=1e-4)


def test_a_diverging_axis_is_not_clipped_and_spares_the_other():
    outputs = fly([sm.LinearPlant([1], [1, -400]), sm.LinearPlant([1], [1, 0])], np.ones((30, 2)))
    assert outputs[-1].tolist() == [np.inf, pytest.approx(2.9)]


def test_every_built_in_plant_runs_in_one_compiled_loop():
    @numba.njit
    def loop(transition, readout, bricks, state, inputs, outputs, scratch):
        for t in range(1, len(inputs)):
            advance(transition, readout, bricks, state, inputs[t - 1], inputs[t], outputs[t], scratch)

    for parts in (["1/1,1,0@0.15", "brick"], ["brick:1", "2/1"]):
        discrete = as_plant(parts).discretise(DT, "linear")
        inputs = INPUTS[..., None] * [1.0, -2.0, 0.5]
        outputs = np.zeros_like(inputs)
        loop(*discrete.arrays, discrete.rest(3), inputs, outputs, discrete.rest(3))
        for axis, replicate in np.ndindex(2, 3):
            alone = fly(parts[axis], inputs[:, axis, replicate], "linear")
            np.testing.assert_allclose(outputs[:, axis, replicate], alone, atol=1e-14)
    assert len(loop.signatures) == 1


def test_python_control_systems():
    control = pytest.importorskip("control")
    coupled = control.ss([[0, 1], [-2, -1]], [[0.3, 0], [1, 2]], [[1, 0], [1, 1]], [[0, 0], [0, 0.5]])
    for system, hold in ((coupled, "linear"), (control.c2d(coupled, DT), "constant")):
        expected = control.forced_response(system, TIMES, INPUTS.T).outputs.T
        np.testing.assert_allclose(fly(system, INPUTS, hold), expected, atol=1e-12)
        at = np.exp(1j * np.pi * DT) if system.dt else 1j * np.pi
        np.testing.assert_allclose(as_plant(system).frequency_response([0.5])[:, 0], np.diag(system(at)))
    np.testing.assert_allclose(fly(control.ss2tf(coupled), INPUTS), fly(coupled, INPUTS), atol=1e-12)
    summing = control.tf([DT], [1, -1], True)
    np.testing.assert_allclose(fly(summing, INPUTS[:, 0]), fly("1/1,0", INPUTS[:, 0]), atol=1e-14)
    with pytest.raises(ValueError, match="steps every 0.05 s"):
        as_plant(control.c2d(coupled, 0.05)).discretise(DT)


def test_step_functions_alone_and_beside_other_plants():
    mine = [sm.StepFunction(double_integrator, states=2), "brick"]
    np.testing.assert_allclose(fly(mine, INPUTS), fly(["-1/1,0,0", "brick"], INPUTS), atol=1e-14)
    ramped = fly(lambda state, control, dt: state + dt * control, INPUTS[:, 0], "linear")
    np.testing.assert_allclose(ramped, fly("1/1,0", INPUTS[:, 0], "linear"), atol=1e-14)
    assert fly(lambda state, control, dt: math.exp(state[0]), INPUTS[:, 0])[-1] == np.inf


@pytest.mark.parametrize("hold", ["constant", "linear"])
@pytest.mark.parametrize(
    "plant", ["brick", "brick:1", "2,1/3,4", "1/1,1,0@0.25", sm.StepFunction(double_integrator, states=2)]
)
def test_a_start_from_history_continues_the_run(plant, hold):
    inputs = INPUTS[:, 0]
    outputs = fly(plant, inputs, hold)
    state = state_after(as_plant(plant).discretise(DT, hold), outputs[:15], inputs[:15])
    np.testing.assert_allclose(fly(plant, inputs[14:], hold, state)[1:], outputs[15:], atol=1e-8)


def test_a_start_from_one_sample_is_at_rest():
    np.testing.assert_allclose(state_after(sm.FlyingBrick().discretise(DT), [0.2], [0.0]), [0.2, 0.0])


def test_frequency_responses_and_signs():
    s = 2j * np.pi * np.array([0.1, 1.0])
    response = as_plant("brick;1/1,1,0@0.2").frequency_response([0.1, 1.0])
    np.testing.assert_allclose(response, [-22.2333 / s**2, np.exp(-0.2 * s) / (s**2 + s)], rtol=1e-5)
    mine = sm.StepFunction(double_integrator, states=2)
    np.testing.assert_allclose(mine.frequency_response([0.1, 1.0])[0], -np.exp(-0.005 * s) / s**2, rtol=1e-3)
    plants = ["brick", "1/1,1,0", "1/1,-1", "-1,2/1,3,0", "-2/1", mine]
    assert as_plant(plants).signs().tolist() == [-1, 1, 1, 1, -1, -1]


def test_plants_from_text():
    assert plant_from_text("brick") == sm.FlyingBrick()
    assert plant_from_text("brick:1") == sm.FlyingBrick(order=1)
    assert plant_from_text("1 / 1, 1, 0") == sm.LinearPlant([1], [1, 1, 0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: plant_from_text("brick:3"), "cannot read the plant"),
        (lambda: plant_from_text("1,0/1"), "degree"),
        (lambda: plant_from_text("1/0"), "not all zero"),
        (lambda: plant_from_text("1/1@-1"), "delay"),
        (lambda: as_plant(3), "a plant must be"),
        (lambda: sm.FlyingBrick(order=3), "1 or 2"),
        (lambda: sm.FlyingBrick().discretise(0), "positive dt"),
        (lambda: sm.FlyingBrick().discretise(DT, "cubic"), "hold"),
        (lambda: state_after(sm.FlyingBrick().discretise(DT), [np.nan], [0]), "missing"),
        (lambda: fly(sm.FlyingBrick(), INPUTS), "shape"),
        (lambda: fly(double_integrator, INPUTS[:, 0]), r"StepFunction\(states"),
    ],
)
def test_bad_plants_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
