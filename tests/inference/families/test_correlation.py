"""Correlated axes against the multivariate normal."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from support.oracle import numerical_gradient

AXES, NOISE, CORRELATION = list("abc"), np.array([0.5, 1.0, 2.0]), [0.6, -0.3, 0.2]
MATRIX = np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]])
TRUTH = sm.specify(sm.Model(1, [sm.Normal(AXES, correlated=True)]), gains=0, noise=NOISE, correlation=CORRELATION)


def frame_of(samples, holes=0.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.multivariate_normal(np.zeros(3), MATRIX * np.outer(NOISE, NOISE), samples), columns=AXES)
    return frame.mask(rng.random(frame.shape) < holes).assign(z=rng.normal(size=samples))


def test_missing_axes_are_summed_out():
    frame = frame_of(60, holes=0.3).dropna(subset=AXES, how="all")
    found = sm.decode(TRUTH, sm.read_runs(frame))["log_likelihood"]
    for value, row in zip(found, frame[AXES].to_numpy(), strict=True):
        seen = row == row
        covariance = (MATRIX * np.outer(NOISE, NOISE))[np.ix_(seen, seen)]
        assert value == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(row[seen]))


def test_draws_have_the_correlation_and_residuals_do_not():
    runs = sm.simulate(TRUTH, like=sm.read_runs(frame_of(20_000)))
    assert_allclose(runs.frame[AXES].corr(), MATRIX, atol=0.025)
    assert_allclose(runs.frame[AXES].std(), NOISE, rtol=0.025)
    assert_allclose(sm.residuals(TRUTH, runs).frame[AXES].cov(), np.eye(3), atol=0.04)


@pytest.mark.parametrize(
    "emissions",
    [
        [sm.Normal(AXES, ["1", "z"], correlated=True, noise_terms=["z"])],
        [sm.StudentT(AXES, correlated=True, shared_noise="modes")],
        [sm.Normal(AXES, correlated=True, resolution=0.2, limits=(-2, 2), censored=True)],
        [sm.Normal(["a", "b"], correlated=True), sm.LogNormal("size", correlated=True)],
    ],
)
def test_the_gradient_matches_finite_differences(emissions):
    frame = frame_of(80, holes=0.15).clip(-2, 2)
    problem = training_problem(sm.Model(2, emissions), sm.read_runs(frame.assign(size=np.exp(frame["c"]))))
    point = 0.5 * np.random.default_rng(1).normal(size=problem.layout.free)
    assert_allclose(problem.gradient(point)[1], numerical_gradient(problem.log_density, point, 1e-5), 1e-5, 1e-5)


def test_a_duration_can_be_correlated_with_a_movement():
    frame = frame_of(3000)
    emissions = [sm.Normal(["a", "b"], correlated=True), sm.LogNormal("size", correlated=True)]
    fit = sm.fit(sm.Model(1, emissions, prior=None), sm.read_runs(frame.assign(size=np.exp(frame["c"]))))
    assert fit.params["pair"].values.tolist() == ["a & b", "a & size", "b & size"]
    assert_allclose(fit.params["correlation"][0], frame[AXES].corr().to_numpy()[np.triu_indices(3, 1)], atol=1e-4)


def test_what_cannot_be_correlated_is_refused():
    with pytest.raises(ValueError, match="hold together"):
        sm.specify(TRUTH.model, gains=0, noise=1, correlation=[0.9, 0.9, -0.9])
    with pytest.raises(ValueError, match="several axes"):
        sm.fit(sm.Model(1, [sm.Normal("a", correlated=True)]), sm.read_runs(frame_of(20)))
