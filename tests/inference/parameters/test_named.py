"""Values that users write down go by their labels, and are checked."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import steersman as sm
from support.oracle import switching_frame

MODEL = sm.Model(["calm", "busy"], [sm.Normal("y", ["1", "x"])])
GAINS = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], ["calm", "busy"], ["1", "x"])
REVERSED = GAINS.iloc[::-1, ::-1]


@pytest.mark.parametrize(
    "gains",
    [REVERSED, REVERSED.T, REVERSED.T.to_dict(), REVERSED.stack(), xr.DataArray(REVERSED.T, dims=["term", "mode"])],
)
def test_labels_win_over_order(gains):
    estimate = sm.specify(MODEL, gains=gains, noise=pd.Series({"busy": 2.0, "calm": 1.0}))
    assert_allclose(estimate.params["gains"], GAINS)
    assert_allclose(estimate.params["noise"], [1, 2])


def test_numbered_modes_go_by_label_too():
    estimate = sm.specify(sm.Model(2, [sm.Normal("y")]), gains=0, noise=pd.Series([1.0, 2.0]).iloc[::-1])
    assert_allclose(estimate.params["noise"], [1, 2])


@pytest.mark.parametrize(
    "values, words",
    [
        ({"noise": [-1, 1]}, "noise must be positive"),
        ({"noise": [0, 1]}, "noise must be positive"),
        ({"gains": np.nan}, "gains must be finite"),
        ({"gains": GAINS.rename(columns={"x": "w"})}, "gains must have the labels"),
        ({"transition": [[0.8, 0.5], [0.5, 0.5]]}, "transition must be probabilities that sum to one"),
        ({"initial": [1.2, -0.2]}, "initial must be probabilities"),
        ({"transition": np.eye(2) * 0.8 + 0.1, "transition_weights": 0}, "transition contradicts"),
        ({"gain": 1}, "no parameter 'gain'"),
        ({"dt": 0}, "dt must be"),
    ],
)
def test_impossible_values_are_refused(values, words):
    with pytest.raises(ValueError, match=words):
        sm.specify(MODEL, **{"gains": GAINS, "noise": 1.0} | values)


def test_a_fit_is_rebuilt_from_its_params():
    frame = switching_frame().assign(time=np.arange(600) / 10)
    runs = sm.read_runs(frame.assign(y=frame["y"].round(1) + 5, side=np.where(frame["z"] > 0, "left", "right")))
    fit = sm.fit(sm.Model(2, [sm.Normal("y", ["1", "centred(x)", "lag(y, seconds=0.2)"])], ["1", "side", "x"]), runs)
    again = sm.specify(fit.model, dt=fit.dt, **fit.params)
    pd.testing.assert_frame_equal(sm.score(again, runs), sm.score(fit, runs))
