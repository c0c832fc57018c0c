"""A control that was filtered after recording has no gains to show, and a smooth hand keeps them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import ndimage, signal

import steersman as sm

RATE = 30
MODEL = sm.Model(1, [sm.Normal("control", ["lag(error, 2)", "lag(control, 1)", "lag(control, 2)"])])
FILTERS = {
    "forwards": lambda x: signal.sosfilt(signal.butter(2, 3, fs=RATE, output="sos"), x),
    "zero phase": lambda x: signal.sosfiltfilt(signal.butter(4, 6, fs=RATE, output="sos"), x),
    "rounded": lambda x: signal.sosfiltfilt(signal.butter(2, 3, fs=RATE, output="sos"), x).round(4),
    "moving average": lambda x: ndimage.uniform_filter1d(x, 5),
    "Savitzky-Golay": lambda x: signal.savgol_filter(x, 11, 3),
}


def hand(seed=0, poles=(0.8, 0.6), remnant=0.02, samples=2400):
    """A simulated second-order hand that follows a few sines."""
    rng, time = np.random.default_rng(seed), np.arange(samples) / RATE
    error = sum(np.sin(2 * np.pi * (hertz * time + rng.random())) for hertz in (0.11, 0.37, 0.83, 1.7, 2.6))
    control = signal.lfilter([1], np.poly(poles).real, 0.1 * np.roll(error, 2) + remnant * rng.normal(size=samples))
    return pd.DataFrame({"time": time, "error": error, "control": control})


@pytest.mark.parametrize("name", FILTERS)
def test_gains_that_a_filter_hides_are_left_empty(name):
    frame = hand()
    fit = sm.fit(MODEL, sm.read_runs(frame.assign(control=FILTERS[name](frame["control"].to_numpy()))))
    rows = fit.summary().filter(regex="^(gains|noise|static_gain|pole)", axis=0)
    assert len(rows) == 9 and rows.iloc[:, :4].isna().all(axis=None) and set(rows["note"]) == {"hidden by a filter"}
    assert fit.params["gains"].isnull().all() and fit.standard_errors["gains"].isnull().all()
    assert [note.code for note in fit.notes] == ["filtered"] and "±" not in repr(fit).rpartition("\n\n")[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("poles, remnant", [((0.97, 0.95), 0.02), ((0.9 + 0.3j, 0.9 - 0.3j), 0.02), ((0.8, 0.6), 1e-5)])
def test_a_smooth_hand_keeps_its_gains(seed, poles, remnant):
    fit = sm.fit(MODEL, sm.read_runs(hand(seed, poles, remnant)))
    assert not fit.filtered and fit.params["gains"][0, 0] == pytest.approx(0.1, rel=0.05)


@pytest.mark.filterwarnings("ignore")
def test_only_the_filtered_axis_is_emptied_in_every_kind_of_result_and_figure(tmp_path):
    first, second = hand(0, samples=900), hand(1, samples=900)
    frame = first.assign(other=FILTERS["zero phase"](second["control"].to_numpy()), operator=np.arange(900) // 450)
    runs, model = sm.read_runs(frame), sm.Model(1, [*MODEL.emissions, sm.Normal("other", ["error", "lag(other, 1)"])])
    short = {"chains": 2, "draws": 10, "target_accept": 0.8}
    population = sm.sample(model, runs, pooling="partial", **short)
    sm.save({"all": population, "one": population.operators[0], "pooled": sm.sample(model, runs, **short)}, tmp_path)
    for result in sm.load(tmp_path).values():
        noise = result.summary().filter(like="noise[", axis=0)
        assert (noise["estimate"].isna() == noise.index.str.contains("other")).all()
        assert result.params["noise"].sel(response="other").isnull().all()
        assert result.params["noise"].sel(response="control").notnull().all()
        panel = sm.plot_gains(result, terms="lag(other, 1)", ax=Figure())
        assert {text.get_text() for text in panel.texts} == {"hidden by a filter"}
        with pytest.raises(ValueError, match="filtered after recording"):
            sm.plot_frequency_response(result, ax=Figure())
