import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import steersman as sm
from steersman.inference.decoding.live_clock import LiveClock


def recording(time):
    random, count = np.random.default_rng(0), len(time)
    return pd.DataFrame(
        {
            "time": time,
            "reference": random.normal(size=count // 30 + 1).repeat(30)[:count],
            "output": np.where(np.arange(count) % 97 == 50, np.nan, np.sin(time)),
            "control": random.normal(0, 3, count).cumsum().round() / 64,
            "code": random.choice([10, 20, 40], count),
            "phase": random.choice(["a", "b"], count),
        }
    )


def assert_live_is_batch(frame, dt, skipped=0):
    runs = sm.read_runs(frame, dt=dt)
    clock = LiveClock(dt, runs.resolution)
    samples, gaps = zip(*(tick for sample in frame.to_dict("records") for tick in clock.take(sample)), strict=True)
    live = pd.DataFrame(samples).drop(columns="time")
    assert_frame_equal(live[skipped:], runs.frame[live.columns][skipped:], atol=1e-9)
    assert np.flatnonzero(gaps).tolist() == runs.stretches[1:-1].tolist()


@pytest.mark.parametrize("rate", [10, 12, 25, 30, 1 / 0.024, 64, 144])
def test_live_samples_are_those_of_resampling(rate):
    assert_live_is_batch(recording(3 + np.delete(np.arange(1200), [9, 41, 60, *range(100, 130)]) / rate), 0.1)


@pytest.mark.parametrize(("rate", "skipped"), [(10, 0), (30, 0), (60, 0), (25, 30), (64, 30)])
def test_through_jitter_once_the_rate_has_shown_itself(rate, skipped):
    time = (np.arange(1500) + np.random.default_rng(1).uniform(-0.06, 0.06, 1500)) / rate
    assert_live_is_batch(recording(time.round(4)), 0.1, skipped)


def test_a_missing_trial_is_a_gap():
    clock = LiveClock(None, {})
    assert [clock.take({"trial": trial})[0][1] for trial in (3, 4, 6, 7)] == [False, False, True, False]
