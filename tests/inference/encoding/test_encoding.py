"""Data that would give a model numbers with no meaning."""

import numpy as np
import pandas as pd
import pytest

import steersman as sm


@pytest.mark.parametrize("dt", [0.096, 0.1])
@pytest.mark.parametrize("decimals", [7, 17])
def test_the_rate_of_a_steady_ramp_gets_no_huge_gain(dt, decimals):
    time, rng = np.arange(3000) * 0.024, np.random.default_rng(0)
    frame = pd.DataFrame({"time": time, "reference": (time / 30).round(decimals), "control": rng.normal(size=3000)})
    model = sm.Model(1, [sm.Normal("control", ["1", "lag(rate(reference))", "lag(diff(diff(reference)))"])])
    runs = sm.read_runs(frame, dt=dt)
    assert np.ptp(np.diff(runs.frame["reference"])) < 1e-6
    assert np.abs(sm.fit(model, runs).params["gains"]).max() < 5


def test_a_misnamed_axis_is_refused():
    rng = np.random.default_rng(0)
    names = ["reference_x", "output_x", "control_x", "target_y", "output_y", "control_y"]
    runs = sm.read_runs(pd.DataFrame(rng.normal(size=(200, 6)), columns=names).assign(time=np.arange(200) / 10))
    with pytest.raises(ValueError, match="no 'reference_y'"):
        sm.fit(sm.controller(), runs)


@pytest.mark.parametrize("seed", range(4))
def test_a_spike_on_tied_values_never_wins(seed):
    rng = np.random.default_rng(seed)
    values = np.where(np.arange(300) // 50 % 2, 3.0, 0.0) + rng.normal(size=300)
    values[100:112] = 0.5
    model = sm.Model(3, [sm.Normal("y", resolution=0)], prior=None)
    assert sm.fit(model, sm.read_runs(pd.DataFrame({"y": values})), seed=seed).params["noise"].min() > 1e-4
