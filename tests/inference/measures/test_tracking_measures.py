import numpy as np
import pandas as pd
import pytest
from scipy import signal

from steersman.inference.measures.spectra import spectra
from steersman.inference.measures.tracking_measures import (
    step_response,
    tracking_measures,
    variance_accounted_for,
)
from steersman.models.data.runs import Runs


def make(*runs, resolution=None):
    frames = [pd.DataFrame(columns) for columns in runs]
    frames = [
        frame.assign(operator="a", run=run, time=frame.get("time", frame.index * 0.1))
        for run, frame in enumerate(frames)
    ]
    return Runs(pd.concat(frames, ignore_index=True), 0.1, resolution or {})


def test_measures_of_a_sine():
    wave = np.sin(2 * np.pi * 0.5 * np.arange(400) * 0.1)
    row = tracking_measures(make({"reference": 0.0, "output": 2 * wave, "control": 5 + wave})).iloc[0]
    assert row[["rms_error", "control_effort", "still_share", "reversal_rate"]].tolist() == pytest.approx(
        [2**0.5, 0.5**0.5, 0, 40 / 39.9]
    )


def test_flicker_of_one_step_is_no_reversal():
    runs = make({"error": 0.0, "control": [0, 3, 2, 3, 3, 5, 3, 3, 4, 1, 4]}, resolution={"control": 1.0})
    assert tracking_measures(runs).loc[0, ["reversal_rate", "still_share"]].tolist() == pytest.approx([2, 0.2])
    assert tracking_measures(runs, dead_band=0).loc[0, "reversal_rate"] == pytest.approx(6)


def test_gaps_missing_samples_and_divergence_are_reported():
    table = tracking_measures(
        make(
            {"time": [0, 0.1, 5, 5.1], "error": [3, np.nan, 3, 3], "control": [0, 1, 0, 1]},
            {"error": [0, 1e200, np.inf, np.nan], "control": [0, 1, -np.inf, np.nan]},
        )
    )
    assert table["rms_error"].tolist() == [3, np.inf]
    assert table["diverged"].tolist() == [False, True]
    assert table.loc[0, ["missing", "reversal_rate"]].tolist() == [1, 0]
    assert tracking_measures(make({"replicate": 0, "error": 0, "control": [0, np.nan]}))["diverged"].all()


def test_each_axis_gets_its_row():
    runs = make({"error_x": [1.0, 1], "error_y": 2.0, "control_x": 0.0, "control_y": 0.0})
    assert tracking_measures(runs)[["axis", "rms_error"]].to_numpy().tolist() == [["x", 1], ["y", 2]]
    with pytest.raises(ValueError, match="axis must be one of"):
        spectra(runs)


def test_spectra_match_scipy_and_keep_diverged_runs():
    error, control = np.random.default_rng(0).normal(size=(2, 500))
    result = spectra(make({"error": error, "control": control}, {"error": np.inf, "control": control}), seconds=10)
    frequencies, density = signal.welch(control, 10, nperseg=100)
    np.testing.assert_allclose(result["frequency"], frequencies)
    np.testing.assert_allclose(result["control"][0], density)
    assert result["control"][1].isnull().all()
    assert result["diverged"].to_numpy().tolist() == [False, True]


def test_step_response_of_a_first_order_lag_ignores_ramps_and_stops_at_the_next_step():
    reference = np.concatenate([np.repeat([0, 1, -2, -1.5], [10, 60, 60, 15]), np.full(60, 1), np.linspace(1, 3, 40)])
    output = signal.lfilter([0, 0.7], [1, -0.3], reference)
    result = step_response(make({"reference": reference, "output": output, "control": 2 * reference}), seconds=2)
    np.testing.assert_allclose(result["output"][0], 1 - 0.3 ** np.arange(21), atol=1e-6)
    np.testing.assert_allclose(result["control"][0], 2)
    assert result["steps"][0].to_numpy().tolist() == [4] * 15 + [3] * 6


def test_variance_accounted_for():
    assert variance_accounted_for([1, -1, np.nan], [0.5, -0.5, 9]) == 0.75
    assert variance_accounted_for([1, -1], [0, np.nan]) == -np.inf
