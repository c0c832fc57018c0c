"""Modes with two readings are given apart, each with its share of the posterior."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import steersman as sm
from steersman.inference.em.curvature import covariance_root
from steersman.inference.em.fitting import training_problem

MODEL = sm.Model(2, [sm.Normal("y", fixed={"noise": 1.0})])


def three_levels(tilt):
    """Two modes must share three levels, so the middle one goes with the lowest or with the highest."""
    noise = np.tile(special.ndtri((np.arange(40) + 0.5) / 40), 3)
    return sm.read_runs(
        pd.DataFrame(
            {
                "y": np.repeat([-6, tilt, 6], 40)
                + np.random.default_rng(0).permutation(noise.reshape(3, -1), axis=1).ravel()
            }
        )
    )


def mass(problem, point):
    """By importance sampling from a wide normal."""
    root, white = 1.3 * covariance_root(problem, point), np.random.default_rng(0).normal(size=(20_000, len(point)))
    return (
        special.logsumexp(problem.log_density(point + white @ root.T) + (white**2).sum(axis=1) / 2)
        + np.linalg.slogdet(root)[1]
    )


@pytest.mark.parametrize("tilt", [0.002, 0.006])
def test_each_reading_has_its_weight(tilt, tmp_path):
    runs = three_levels(tilt)
    posterior, problem = sm.sample(MODEL, runs), training_problem(MODEL, runs)
    assert len(posterior.rivals) == 1 and posterior.diagnostics.ok
    assert any(note.code == "rival_optima" for note in posterior.notes)
    table = posterior.readings()
    lowest = table.xs("gains[0, 1]", level="parameter")
    assert sorted(lowest["estimate"].round()) == [-6, -3] and (lowest["upper"] - lowest["lower"]).max() < 0.7
    masses = [
        mass(problem, points.reshape(-1, problem.layout.free).mean(axis=0))
        for points in (posterior.points, *posterior.rivals)
    ]
    np.testing.assert_allclose(lowest["weight"], special.softmax(masses), atol=0.06)
    sm.save(posterior, tmp_path / "a.nc")
    pd.testing.assert_frame_equal(sm.load(tmp_path / "a.nc").readings(), table)


def test_chains_that_disagree_leave_their_intervals_empty():
    with pytest.warns(UserWarning):
        posterior = sm.sample(
            sm.paper_controller(), sm.read_runs(sm.simulated_study(1), dt=0.1), draws=6, tune=5, target_accept=0.8
        )
    table = posterior.summary()
    failed = table[table["r_hat"] > 1.2]
    assert len(failed) and (failed["note"] == "chains disagree").all()
    assert failed[["sd", "lower", "upper"]].isna().all(axis=None) and failed["estimate"].notna().all()
    assert table.loc[table["r_hat"] < 1.05, "lower"].notna().all()
