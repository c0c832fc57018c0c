import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steersman as sm
from steersman.models.data.resampling import resample
from steersman.models.data.resolution import grid_step


def read(time, **options):
    """Runs whose control is the number of the recorded row."""
    return sm.read_runs(pd.DataFrame({"time": time, "control": np.arange(len(time))}), **options)


def as_text(values, form=".6g"):
    return np.array([float(format(value, form)) for value in values])


def test_every_third_sample_from_the_first():
    runs = read(as_text(5 + np.arange(1201) / 30), dt=0.1)
    assert_array_equal(runs.frame["control"], np.arange(0, 1201, 3))
    assert_allclose(runs.frame["time"], 5 + np.arange(401) / 10)


@pytest.mark.parametrize("rate", [25, 30, 60, 64, 144, 1 / 0.024])
def test_the_nearest_sample_is_taken(rate):
    time = np.arange(1000) / rate
    frame = read(time, dt=0.1).frame
    assert_allclose(frame["time"], np.arange(len(frame)) / 10)
    assert frame["time"].iloc[-1] > time[-1] - 0.1
    assert np.abs(time[frame["control"].astype(int)] - frame["time"]).max() <= 0.5 / rate + 1e-9


@pytest.mark.parametrize("rate", [30, 60, 100, 120])
@pytest.mark.parametrize("jitter", [0, 0.1, 0.3, 0.4])
def test_jitter_and_rounding_give_a_clean_rate_and_no_gaps(rate, jitter):
    time = (np.arange(3000) + np.random.default_rng(0).uniform(-jitter, jitter, 3000)) / rate
    runs = read(time.round(3))
    assert runs.dt == pytest.approx(1 / rate, rel=1e-12)
    assert_array_equal(runs.frame["control"], np.arange(3000))
    assert len(runs.stretches) == 2


def test_a_drifting_clock_has_no_gaps():
    runs = read(np.arange(5000) / 59.94, dt=1 / 60)
    assert (len(runs.frame), len(runs.stretches)) == (5000, 2)


@pytest.mark.parametrize("seed", range(3))
def test_gaps_are_absent_rows(seed):
    random = np.random.default_rng(seed)
    ticks = np.setdiff1d(np.arange(900), [1, 3, 30, *range(100, 160), 898, *random.integers(1, 898, 60)])
    time = (ticks + random.uniform(-0.1, 0.1, len(ticks)) * (ticks > 0)) / 30
    assert_allclose(read(time).frame["time"], ticks / 30, atol=1e-9)
    assert_allclose(read(time, dt=0.1).frame["time"], ticks[ticks % 3 == 0] / 30, atol=1e-9)


def test_resampling_later_is_the_same():
    time = np.arange(600) / 60
    assert resample(read(time), 0.1).frame.equals(read(time, dt=0.1).frame)
    assert sm.read_runs(read(time), dt=0.1).dt == 0.1


@pytest.mark.parametrize("dt", [0.05, 0, -1, np.nan, np.inf])
def test_a_finer_or_senseless_interval_is_refused(dt):
    with pytest.raises(ValueError, match="dt"):
        resample(read(np.arange(50) / 10), dt)


@pytest.mark.parametrize("fast", [55, 60, 100])
def test_runs_at_two_rates_take_the_slower(fast):
    frames = [pd.DataFrame({"time": np.arange(10 * rate) / rate}).eval("control = time") for rate in (fast, 50)]
    runs = sm.read_runs(frames)
    assert runs.dt == 0.02
    assert_allclose(runs.frame["control"], runs.frame["time"], atol=0.01)


def test_runs_of_any_length():
    frames = [pd.DataFrame({"time": np.arange(length) / 10, "control": 0.0}) for length in (1, 2, 7, 5000)]
    assert np.diff(sm.read_runs(frames).bounds).tolist() == [1, 2, 7, 5000]


def test_events_are_held_only_when_asked():
    assert read([0, 0.01, 0.02, 0.35, 0.4], dt=0.1, hold=True).frame["control"].tolist() == [0, 2, 2, 2, 4]
    events = np.random.default_rng(0).exponential(0.05, 500).cumsum()
    with pytest.raises(ValueError, match="irregular.*hold"):
        read(events)
    frame = read(events, dt=0.1).frame
    assert frame["control"].tolist() == [np.abs(events - time).argmin() for time in frame["time"]]
    assert frame["control"].is_unique
    with pytest.raises(ValueError, match="limit"):
        read(events, dt=1e-9, hold=True)


@pytest.mark.parametrize(
    ("step", "offset", "form"),
    [(0.0015, 0.0003, ".6g"), (1, 900, "g"), (2 / 255, -1, ".6g"), (2 / 255, 0, ".3f"), (np.pi / 1e5, 1e3, ".17g")],
)
def test_the_step_of_a_grid(step, offset, form):
    values = as_text(offset + step * np.random.default_rng(0).normal(0, 60, 2000).round(), form)
    values[::50] = np.nan
    assert grid_step(values) == pytest.approx(step, rel=3e-3)


def test_signals_on_no_grid():
    noise = np.random.default_rng(0).normal(size=50_000)
    for values in (noise, noise[:12], as_text(noise), np.sin(np.arange(900) / 7), np.zeros(9), np.array([np.nan])):
        assert grid_step(values) is None


def test_operators_with_offset_grids_and_the_override():
    random = np.random.default_rng(0)
    frame = pd.concat(
        pd.DataFrame(
            {"operator": name, "time": np.arange(900) / 30, "control": random.normal(0, 30, 900).round() + zero}
        )
        for name, zero in [("a", 0), ("b", 0.5), ("c", 0.27)]
    )
    assert sm.read_runs(frame, dt=0.1).resolution == {"control": pytest.approx(1)}
    assert sm.read_runs(frame, resolution={"control": 2}).resolution == {"control": 2}
    assert sm.read_runs(frame, resolution={"control": None}).resolution == {}
