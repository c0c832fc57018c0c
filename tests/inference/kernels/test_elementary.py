import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest

PROBE = """
import sys
import numba
import numpy as np
from steersman.inference.kernels.elementary import exp, log, mills_ratio
from steersman.inference.kernels.lanes import WIDTH, rows

@numba.njit
def apply(values):
    for i in range(values.shape[1] // WIDTH):
        a, b, c = rows(values[0].ctypes.data), rows(values[1].ctypes.data), rows(values[2].ctypes.data)
        a[i], b[i], c[i] = exp(a[i]), log(b[i]), mills_ratio(c[i])

values = np.load(sys.argv[1])
apply(values)
np.save(sys.argv[1], values)
"""


@pytest.fixture(scope="module", params=["host", "generic"])
def results(request, tmp_path_factory):
    """Inputs and outputs, on this CPU and on one with no wide registers and no fused multiply-add."""
    rng, count = np.random.default_rng(0), 64_000
    inputs = np.stack([
        np.r_[-np.inf, -1e300, -710.0, 701.0, np.inf, np.nan, 0.0, 1e-20, np.linspace(-708, 700, count - 8)],
        np.r_[1.0, 1 + rng.normal(size=count // 2 - 1) * 0.1, np.geomspace(2.3e-308, 1.7e308, count // 2)],
        np.r_[np.linspace(0, 40, count - 1000), np.geomspace(40, 1e100, 1000)],
    ])  # fmt: skip
    path = tmp_path_factory.mktemp("elementary") / "values.npy"
    np.save(path, inputs)
    target = {} if request.param == "host" else {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", PROBE, path], check=True, env=os.environ | target)
    return inputs, np.load(path)


def ulps(found, exact):
    return np.abs((found - exact) / np.spacing(np.abs(exact).astype(float))).max()


def test_exp_is_within_three_ulp_over_its_range(results):
    inputs, outputs = results
    assert ulps(outputs[0, 6:], np.exp(inputs[0, 6:].astype(np.longdouble))) < 3
    np.testing.assert_array_equal(outputs[0, :7], [0, 0, 0, np.inf, np.inf, np.nan, 1])


def test_log_is_within_two_ulp_over_its_range(results):
    inputs, outputs = results
    assert ulps(outputs[1, 1:], np.log(inputs[1, 1:].astype(np.longdouble))) < 2
    assert outputs[1, 0] == 0


def test_mills_ratio_matches_arbitrary_precision(results):
    inputs, outputs = results
    with mpmath.workdps(40):
        exact = [float(mpmath.ncdf(-x) / mpmath.npdf(x)) if x < 1e8 else 1 / x for x in inputs[2, ::100].tolist()]
    assert ulps(outputs[2, ::100], np.array(exact)) < 6
