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


@pytest.mark.parametrize("rate", [25, 30, 64, 144, 1 / 0.024])
@pytest.mark.parametrize("dt", [0.096, 0.1, 0.043])
def test_a_steady_ramp_stays_steady_through_gaps(rate, dt):
    time = np.delete(np.arange(1000), [50, *range(300, 320)]) / rate
    ramps = dict.fromkeys(["reference", "control", "speed"], 0.0325 * time + 0.01)
    frame = sm.read_runs(pd.DataFrame({"time": time, **ramps}), dt=dt).frame
    assert frame["time"].iloc[-1] > time[-1] - dt and not frame["time"].between(300 / rate, 319 / rate).any()
    for name in ramps:
        assert_allclose(frame[name], 0.0325 * frame["time"] + 0.01, atol=1e-12)


def test_only_motion_is_interpolated():
    random, time = np.random.default_rng(0), np.arange(2000) * 0.024
    recorded = pd.DataFrame(
        {
            "time": time,
            "reference": random.normal(size=40).repeat(50),
            "output": np.sin(time),
            "control": (40 * np.sin(2 * time) + random.normal(size=2000)).round() / 128 + 0.003,
            "heading": (50 * time + 0.1) % 360,
            "code": random.choice([10, 20, 40], 2000),
            "pulse": 2.5 * (np.arange(2000) % 17 == 9),
            "rating": np.where(np.arange(2000) % 7, np.nan, 3.5),
            "phase": random.choice(["a", "b"], 2000),
        }
    )
    runs = sm.read_runs(recorded, dt=0.1)
    frame = runs.frame
    nearest = recorded.iloc[np.ceil(frame["time"] / 0.024 - 0.500001).astype(int)].reset_index(drop=True)
    for name in ("reference", "code", "pulse", "rating", "phase"):
        assert frame[name].equals(nearest[name]), name
    assert_allclose(frame["output"], np.interp(frame["time"], time, recorded["output"]), atol=1e-12)
    assert_array_equal(frame["error"], frame["reference"] - frame["output"])
    assert np.abs((frame["heading"] - 50 * frame["time"] + 180) % 360 - 180).max() < 0.8
    assert runs.resolution["control"] == pytest.approx(1 / 128) and "heading" not in runs.resolution
    levels = (frame["control"] - 0.003) * 128
    assert_allclose(levels, levels.round(), atol=1e-9)
    assert np.mean(np.abs(frame["control"] - np.interp(frame["time"], time, recorded["control"])) < 0.51 / 128) > 0.95


def loop(rate, seconds=10):
    walks = np.random.default_rng(0).normal(size=(rate * seconds, 3)).cumsum(axis=0)
    return pd.DataFrame(walks, columns=["reference", "output", "control"])


def logged(samples, loop_rate, log_rate, phase=0.0):
    time = np.arange(int((len(samples) - 1) / loop_rate * log_rate) + 1) / log_rate
    return samples.iloc[np.floor(time * loop_rate + phase + 1e-9).astype(int)].assign(time=time)


@pytest.mark.parametrize("log_rate", [75, 100, 120, 250, 1000])
@pytest.mark.parametrize("phase", [0, 0.6])
def test_a_loop_logged_too_fast_is_read_at_its_own_rate(log_rate, phase):
    samples = loop(60)
    samples.iloc[200:212] = samples.iloc[200]
    log = logged(samples, 60, log_rate, phase)
    for dt in (None, 1 / 60):
        runs = sm.read_runs(log, dt=dt)
        assert runs.dt == 1 / 60 and len(runs.stretches) == 2 and "repeated rows" in runs.describe()
        assert_array_equal(runs.frame["control"][:598], samples["control"][:598])
    assert len(sm.read_runs(log, dt=1 / log_rate).frame) == len(log)


@pytest.mark.parametrize(("loop_rate", "log_rate", "seconds"), [(10, 1000, 20), (20, 100, 3), (60, 100, 1)])
def test_slow_loops_and_short_logs(loop_rate, log_rate, seconds):
    assert sm.read_runs(logged(loop(loop_rate, seconds), loop_rate, log_rate)).dt == pytest.approx(1 / loop_rate)


def test_a_control_alone_that_is_held_is_refused():
    log = logged(loop(60), 60, 100).assign(reference=lambda frame: np.sin(frame["time"]))
    with pytest.raises(ValueError, match="only at 60 Hz.*dt="):
        sm.read_runs(log)
    assert sm.read_runs(log, dt=0.1).dt == 0.1


@pytest.mark.parametrize("still", [0.1, 0.2, 0.4, 0.75])
def test_a_hand_that_merely_holds_still_keeps_every_row(still):
    for seed in range(10):
        random = np.random.default_rng(seed)
        control = (random.normal(0, 5, 600) * (random.random(600) > still)).round().cumsum()
        assert len(sm.read_runs(pd.DataFrame({"control": control}), rate=60).frame) == 600
    assert len(sm.read_runs(pd.DataFrame({"control": np.arange(900) // 3}), rate=60).frame) == 900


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
    assert_allclose(runs.frame["control"], runs.frame["time"], atol=1e-9)


def test_runs_of_any_length():
    frames = [pd.DataFrame({"time": np.arange(length) / 10, "control": 0.0}) for length in (1, 2, 7, 5000)]
    assert np.diff(sm.read_runs(frames).bounds).tolist() == [1, 2, 7, 5000]


def test_events_are_held_only_when_asked():
    assert read([0, 0.01, 0.02, 0.35, 0.4], dt=0.1, hold=True).frame["control"].tolist() == [0, 2, 2, 2, 4]
    events = np.random.default_rng(0).exponential(0.05, 500).cumsum()
    with pytest.raises(ValueError, match="irregular.*hold"):
        read(events)
    frame = read(events, dt=0.1).frame
    after = np.searchsorted(events, frame["time"][1:])
    assert len(frame) > 150 and (events[after] - events[after - 1]).max() <= 0.15
    ramp = sm.read_runs(pd.DataFrame({"time": events, "reference": 3 * events}), dt=0.1).frame
    assert_allclose(ramp["reference"], 3 * ramp["time"])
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
