"""What the opening of a report must doubt."""

import numpy as np
from scipy import signal

import steersman as sm


def test_a_report_on_a_filtered_control_shows_no_gains(tmp_path):
    frame = sm.read_runs(sm.simulated_study(count=2), dt=0.1).frame
    frame = frame.assign(control=signal.sosfiltfilt(signal.butter(2, 0.3, output="sos"), frame["control"]))
    report = sm.report(sm.read_runs(frame), tmp_path, model={"mine": sm.paper_controller(modes=2)}, draws=0)
    check = next(check for check in report.checks if check.name == "Modes")
    assert not check.passed and "filtered after recording" in check.text and not report.failures
    assert np.isnan(report.tables["parameters"].filter(like="gains[", axis=0)["estimate"]).all()
    assert "hidden by a filter" in next(tmp_path.glob("*.html")).read_text(encoding="utf-8")
