import numpy as np
import pandas as pd

from steersman.models.data import axes
from steersman.models.data.missing import is_missing


def test_names_on_axes():
    assert [axes.on_axis("control", axis) for axis in ("", "x")] == ["control", "control_x"]
    assert axes.split_axis("control_left_hand") == ("control", "left_hand")
    assert axes.split_axis("trust_before") == ("trust_before", "")
    assert axes.axes_in(["control_x", "time", "control_y", 3]) == ["x", "y"]
    assert axes.axes_in(["control_raw", "control"]) == [""]
    assert axes.axes_in(["controller"]) == []


def test_errors_come_from_the_reference_and_output_of_their_own_axis():
    sample = {"reference_x": 3.0, "output_x": 1.0, "reference_y": 5.0, "output": 0.0}
    assert axes.derivable_errors(sample) == ["error_x"]
    assert axes.error_sources("error_x") == ("reference_x", "output_x")
    assert axes.error_sources("errors") is None
    assert axes.derive_error("error_x", sample) == 2
    assert axes.derive_error("error_x", pd.DataFrame([sample])).tolist() == [2]


def test_missing_values():
    assert all(map(is_missing, [None, np.nan, np.float32("nan"), np.inf, pd.NA, pd.NaT, "", " NA ", "#N/A"]))
    assert not any(map(is_missing, [0, 0.0, False, "None", "win", [1, 2]]))
