"""A size that is too large is refused before it takes memory or time."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import steersman as sm

HUGE = 10**9


@pytest.fixture(scope="module")
def pilot():
    return sm.simulated_pilots(1)["pilot_1"]


@pytest.fixture(scope="module")
def runs(pilot):
    flown = sm.simulate(pilot, "brick", seconds=20)
    # Whatever loads or compiles does so before memory is watched.
    sm.check_closed_loop(pilot, "brick", flown, replicates=2)
    return flown


def with_a_long_gap(runs):
    times = runs.frame["time"]
    return replace(runs, frame=runs.frame.assign(time=times + 1e8 * (times > 10)))


REQUESTS = {
    "trust modes": lambda *_: sm.trust_model(modes=HUGE),
    "controller modes": lambda *_: sm.controller(modes=HUGE),
    "paper modes": lambda *_: sm.paper_controller(modes=HUGE),
    "operator's delay": lambda _, runs: sm.fit(sm.paper_controller(HUGE), runs),
    "draws": lambda pilot, runs: sm.sample(pilot.model, runs, draws=10**7),
    "chains": lambda pilot, runs: sm.sample(pilot.model, runs, chains=10**6),
    "draws in all": lambda pilot, runs: sm.sample(pilot.model, runs, chains=200, draws=900_000),
    "starts": lambda pilot, runs: sm.fit(pilot.model, runs, starts=HUGE),
    "iterations": lambda pilot, runs: sm.fit(pilot.model, runs, iterations=HUGE),
    "paths": lambda pilot, runs: sm.decode(pilot, runs, paths=10**8),
    "pilots": lambda *_: sm.simulated_pilots(10**6),
    "study": lambda *_: sm.simulated_study(10**6),
    "study seconds": lambda *_: sm.simulated_study(seconds=1e308),
    "study in all": lambda *_: sm.simulated_study(1000, seconds=1000),
    "people": lambda *_: sm.simulated_trust_study(HUGE),
    "trials": lambda *_: sm.simulated_trust_study(1, 10**6),
    "replicates": lambda pilot, _: sm.simulate(pilot, "brick", seconds=0.1, replicates=10**7),
    "replicates like": lambda pilot, runs: sm.simulate(pilot, like=runs, replicates=HUGE),
    "seconds": lambda pilot, _: sm.simulate(pilot, "brick", seconds=1e308),
    "check": lambda pilot, runs: sm.check_closed_loop(pilot, "brick", runs, replicates=HUGE),
    "margins": lambda pilot, _: sm.loop_margins(pilot, "brick", replicates=HUGE),
    "sines": lambda *_: sm.SumOfSines(range(1, HUGE)),
    "samples": lambda *_: sm.SumOfSines().generate(HUGE, 0.1, np.random.default_rng(0)),
    "changes": lambda pilot, _: sm.simulate(pilot, "brick", reference=sm.StepsAndRamps(interval=1e-9)),
    "order": lambda *_: sm.LinearPlant([1], range(1, HUGE)),
    "delay": lambda pilot, _: sm.simulate(pilot, "1/1,0@1e9"),
    "delays in all": lambda pilot, _: sm.simulate(pilot, ["1/1,0@90"] * 3),
    "states": lambda *_: sm.StepFunction(max, states=HUGE),
    "axes": lambda pilot, _: sm.simulate(pilot, ["brick"] * 1000),
    "brick's step": lambda *_: sm.FlyingBrick().discretise(1e12),
    "step response": lambda _, runs: sm.step_response(runs, seconds=1e12),
    "forcing frequencies": lambda _, runs: sm.describing_function(runs, frequencies=range(1, HUGE)),
    "gap": lambda _, runs: sm.describing_function(with_a_long_gap(runs)),
    "held frequencies": lambda pilot, _: sm.frequency_response(pilot, range(1, HUGE)),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_huge_request_is_refused_at_once(name, pilot, runs):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limit"):
            REQUESTS[name](pilot, runs)
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


def test_a_spectrums_segment_is_never_longer_than_the_runs(runs):
    assert sm.spectra(runs, seconds=1e300).sizes["frequency"] == 101
