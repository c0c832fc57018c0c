"""Every family's kernel, cdf, simulator and live filter agree with SciPy, and so with each other."""

import numpy as np
import pytest
from scipy import special, stats

import steersman as sm
from steersman.inference.em.fitting import training_problem, translated
from steersman.inference.simulation.predictive import Predictor
from steersman.models.families.emission import families
from support.families import CASES, CHAIN
from support.oracle import forward_backward, numerical_gradient


def scipy_filter(case, frame):
    """One run's log-likelihood and smoothed modes, the predicted ones, and each mode's law as (3, sample, mode)."""
    laws = np.stack([case.law(frame.fillna({"y": 1}), mode) for mode in range(2)], axis=-1)
    scores = np.where(frame[["y"]].isna(), 0.0, laws[2])
    moves = np.log(np.tile(CHAIN["transition"], (len(frame), 1, 1)))
    total, filtered, smoothed, _ = forward_backward(np.log(CHAIN["initial"]), moves, scores)
    return total, smoothed, np.vstack([CHAIN["initial"], filtered[:-1] @ CHAIN["transition"]]), laws


def with_holes(case, samples=150):
    frame = case.simulated(runs=1, samples=samples)
    return frame.assign(y=frame["y"].mask(frame.index % 17 == 5))


def test_every_family_has_a_case():
    assert {case.emission.FAMILY for case in CASES.values()} == set(families())


def test_the_kernel_matches_scipy(case):
    frame = with_holes(case)
    total, smoothed, predicted, laws = scipy_filter(case, frame)
    decoded, seen = sm.decode(case.truth, sm.read_runs(frame)), frame["y"].notna()
    expected = special.logsumexp(laws[2], b=predicted, axis=1)
    np.testing.assert_allclose(decoded["log_likelihood"][seen.to_numpy()], expected[seen], atol=case.tolerance)
    np.testing.assert_allclose(decoded["smoothed"], smoothed, atol=10 * case.tolerance)
    assert sm.score(case.truth, sm.read_runs(frame))["log_likelihood"].item() == pytest.approx(
        total, rel=case.tolerance
    )


def test_the_gradient_matches_finite_differences(case):
    problem = training_problem(case.model, sm.read_runs(with_holes(case)))
    point = 0.5 * np.random.default_rng(1).normal(size=problem.layout.free)
    expected = numerical_gradient(problem.log_density, point, 1e-5)
    np.testing.assert_allclose(problem.gradient(point)[1], expected, rtol=1e-5, atol=1e-5)


def test_the_information_is_the_curvature_when_the_modes_are_seen(case):
    """With one mode they are. Student-t's is that of its scale mixture, and censoring hides a little, so it is more."""
    frame, model = case.simulated(samples=1500), sm.Model(1, [case.emission], prior=None)
    first = {name: value if name == "cutpoints" else np.asarray(value)[:1] for name, value in case.params.items()}
    truth = sm.specify(model, **first)
    runs = sm.read_runs(sm.simulate(truth, like=sm.read_runs(frame)).frame[list(frame)])
    problem = training_problem(model, runs)
    point = translated(sm.fit(model, runs, start=truth), problem.layout)
    curvature = -numerical_gradient(lambda at: problem.gradient(at)[1], point, 1e-5).reshape(len(point), -1)
    information = problem.information(point)
    assert np.linalg.eigvalsh(information).min() > 0
    if case in (CASES["normal"], CASES["log-normal"], CASES["categorical"], CASES["poisson"]):
        np.testing.assert_allclose(information, curvature, atol=1e-4 * curvature.max())
    ratios = information.diagonal() / curvature.diagonal()
    assert (ratios > 0.8).all() and (ratios < 3).all()


def test_the_cdf_matches_scipy(case):
    frame = case.simulated(runs=1, samples=150)
    _, _, predicted, laws = scipy_filter(case, frame)
    below, mass = (laws[:2] * predicted).sum(axis=-1)
    found = stats.norm.cdf(sm.residuals(case.truth, sm.read_runs(frame)).frame["y"])
    assert (found > below - 10 * case.tolerance).all() and (found < below + mass + 10 * case.tolerance).all()


@pytest.mark.parametrize("simulator", ["in the loop", "given the terms"])
def test_draws_follow_scipy(case, simulator):
    frame, rng = case.simulated(runs=1, samples=6000, seed=2), np.random.default_rng(3)
    if simulator == "given the terms":
        _, problem = case.truth.on(sm.read_runs(frame))
        frame["y"] = Predictor.of(problem.layout, problem.design).draw(case.truth.points[0], problem.restart, rng)[:, 0]
    _, _, predicted, laws = scipy_filter(case, frame)
    below, mass = (laws[:2] * predicted).sum(axis=-1)
    assert stats.kstest(below + rng.random(len(frame)) * mass, "uniform").pvalue > 1e-3


def test_the_live_filter_matches_the_batch(case):
    frame = with_holes(case, 40)
    decoded, live = sm.decode(case.truth, sm.read_runs(frame)), sm.LiveDecoder(case.truth)
    for row, sample in enumerate(frame.to_dict("records")):
        reading = live.update(sample)
        np.testing.assert_allclose(list(reading.modes.values()), decoded["filtered"][row], atol=1e-10)


def test_the_live_prediction_is_the_mean_of_the_draws(family):
    frame = family.simulated(runs=20_000, samples=1).assign(x=0.7, z=0.3)
    drawn = sm.simulate(family.truth, like=sm.read_runs(frame)).frame["y"].astype(float)
    predicted = sm.LiveDecoder(family.truth).predict(x=0.7, z=0.3)["y"]
    mean = sum(value * chance for value, chance in predicted.items()) if isinstance(predicted, dict) else predicted
    assert mean == pytest.approx(drawn.mean(), abs=4 * drawn.sem())


def test_a_fit_recovers_the_truth(case):
    fit = sm.fit(case.model, sm.read_runs(case.simulated(samples=1500)))
    assert fit.converged and not fit.unidentified
    for name, value in {**case.params, "transition": CHAIN["transition"]}.items():
        assert (np.abs(fit.params[name] - np.asarray(value)) <= 4 * fit.standard_errors[name] + 1e-9).all(), name
