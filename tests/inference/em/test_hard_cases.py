"""Inputs that have broken other hidden Markov libraries."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from support.oracle import (
    GAINS,
    chain_of,
    enumerate_paths,
    forward_backward,
    numerical_gradient,
    random_estimate,
    regression,
    switching_frame,
)


def check_exact(estimate, frame):
    runs = sm.read_runs(frame)
    total, _, smoothed, path = forward_backward(*chain_of(estimate.params, frame))
    decoded, (_, problem) = sm.decode(estimate, runs), estimate.on(runs)
    assert sm.score(estimate, runs)["log_likelihood"].item() == pytest.approx(total, rel=1e-10)
    np.testing.assert_allclose(decoded["smoothed"], smoothed, atol=1e-7)
    np.testing.assert_array_equal(decoded["path"], path)
    expected = numerical_gradient(problem.log_density, estimate.points[0], 1e-7)
    np.testing.assert_allclose(problem.gradient(estimate.points[0])[1], expected, rtol=1e-4, atol=1e-7 * abs(total))
    return decoded


@pytest.mark.parametrize("noise, gap, outlier", [(0.001, 1.0, 0.0), (1.0, 50.0, 0.0), (1.0, 2.0, 100.0)])
def test_extreme_scales_stay_exact(noise, gap, outlier):
    gains = [[0.0, 1.0], [gap, 1.0]]
    frame = switching_frame([1000], gains=gains, noise=[noise, noise])
    frame.loc[500, "y"] += outlier
    check_exact(random_estimate(regression(), gains=gains, noise=noise), frame)


def test_ten_million_samples_stay_exact():
    """With both modes alike, the likelihood and its gradient have closed forms."""
    y = np.random.default_rng(0).normal(size=10**7)
    estimate = sm.specify(
        sm.Model(2, [sm.Normal("y")]), gains=0.0, noise=1.0, transition=[[0.9, 0.1], [0.3, 0.7]], initial=[0.75, 0.25]
    )
    _, problem = estimate.on(sm.Runs(pd.DataFrame({"operator": 1, "run": 1, "y": y})))
    value, gradient = problem.gradient(estimate.points[0], prior=False)
    assert value.item() == pytest.approx(-0.5 * (y @ y + len(y) * np.log(2 * np.pi)), rel=1e-12)
    np.testing.assert_allclose(gradient[[3, 5]], y.sum() * np.array([0.75, 0.25]), rtol=1e-7)
    assert np.abs(problem.smooth(estimate.points[0], "smoothed").smoothed[:, 0] - 0.75).max() < 1e-9


LEFT_TO_RIGHT = regression(3, forbidden=[(0, 2), (1, 0), (2, 0), (2, 1)])


@pytest.mark.parametrize("y", [[0, 0, 90, 0, 0, 0], [0, 45, 0, 0, 0, 0], [45, 90, 0, 0, 0, 45]])
def test_unreachable_modes_and_paths_that_fall_far_behind(y):
    frame = switching_frame([6]).assign(y=np.array(y, dtype=float))
    estimate = random_estimate(LEFT_TO_RIGHT, gains=[[0, 0], [45, 0], [90, 0]], noise=1.0)
    decoded = check_exact(estimate, frame)
    total, _, switches, _ = enumerate_paths(*chain_of(estimate.params, frame))
    assert decoded["log_likelihood"].sum() == pytest.approx(total, rel=1e-12)
    assert not decoded["switches"].values[:, ~LEFT_TO_RIGHT.allowed].any()
    np.testing.assert_allclose(decoded["switches"], switches, atol=1e-10)


@pytest.mark.parametrize("kind", ["zero", "stop", "eight bits"])
def test_a_still_or_coarse_stick_does_not_collapse(kind):
    frame = switching_frame([500, 500], gains=[[0.0, 0.1], [0.0, -0.3]], noise=[0.02, 0.1])
    still = np.arange(1000) % 100 < 30
    if kind == "eight bits":
        frame["y"] = np.clip(np.round(frame["y"] * 127.5) / 127.5, -1, 1)
    frame["y"] = np.where(
        still, 0.5 if kind == "stop" else 0.0, np.minimum(frame["y"], 0.5) if kind == "stop" else frame["y"]
    )
    posterior = sm.sample(regression(3), sm.read_runs(frame), draws=500)
    assert posterior.params["noise"].min() > 1e-3
    assert posterior.diagnostics.divergences == 0
    blanked = posterior.summary().filter(like="noise[", axis=0)["note"] == "not identified"
    assert blanked.sum() == (kind == "stop")


@pytest.mark.parametrize("last", [0.0, 1e4])
def test_spare_modes_are_reported(last):
    frame = switching_frame([600], gains=[[0, 1], [0, 1]], noise=[0.3, 0.3])
    frame.loc[599, "y"] += last
    fit = sm.fit(sm.Model(5, [sm.Normal("y", ["1", "x"])]), sm.read_runs(frame))
    assert np.isfinite(fit.log_likelihood) and fit.params["noise"].min() > 0.01
    assert any("unused" in note for note in fit.notes)
    busiest = fit.switches.sum(axis=0).argmax()
    assert fit.params["gains"][busiest, 1] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("extra", ["constant", "x", "2 * x + 1"])
def test_redundant_terms_need_the_prior(extra):
    runs = sm.read_runs(switching_frame().assign(constant=3.0))
    model = sm.Model(2, [sm.Normal("y", ["1", "x", extra])], ["1", "z", "constant"])
    fit = sm.fit(model, runs)
    assert fit.converged and fit.log_likelihood == pytest.approx(sm.fit(regression(), runs).log_likelihood, abs=0.05)
    with pytest.raises(ValueError, match="adds nothing to 1, x") as caught:
        sm.fit(replace(model, context=["1"], prior=None), runs)
    assert extra in str(caught.value)


def test_ten_lags_of_an_oversampled_signal():
    frame = switching_frame([1500], gains=[[0.5, 0.0], [-0.5, 0.0]])
    frame["x"] = np.sin(np.arange(1500) / 200) + np.sin(np.arange(1500) / 77)
    frame["y"] += frame["x"]
    fit = sm.fit(sm.Model(2, [sm.Normal("y", ["1"] + [f"lag(x, {n})" for n in range(10)])]), sm.read_runs(frame))
    assert fit.converged and np.abs(fit.params["gains"]).max() < 20
    np.testing.assert_allclose(fit.params["noise"], [0.2, 0.5], rtol=0.1)


def test_the_order_of_runs_changes_nothing_and_em_never_falls():
    frame = switching_frame([50, 400, 130])
    fits = [
        sm.fit(regression(), sm.read_runs(each), method="em")
        for each in (frame, frame.assign(run=-frame["run"]).sort_values("run", kind="stable"))
    ]
    np.testing.assert_allclose(fits[0].params["gains"], fits[1].params["gains"], atol=1e-5)
    assert all((np.diff(fit.trace) >= 0).all() and len(fit.trace) > 3 for fit in fits)


def test_a_capped_fit_is_not_called_converged():
    fit = sm.fit(regression(), sm.read_runs(switching_frame()), iterations=3)
    assert not fit.converged and len(fit.trace) == 4 and "not converged" in fit.notes[0]


def test_a_failed_start_leaves_the_others(monkeypatch):
    from steersman.inference.em.starts import Starts

    runs = sm.read_runs(switching_frame())
    expected, fresh, poison = sm.fit(regression(), runs).log_posterior, Starts.fresh, iter([np.nan])
    monkeypatch.setattr(Starts, "fresh", lambda self: fresh(self) + next(poison, 0.0))
    fit = sm.fit(regression(), runs, starts=6)
    assert fit.log_posterior == pytest.approx(expected) and fit.optima["found"].sum() == 5


def test_a_strong_context_effect_is_recovered():
    weights = sm.fit(regression(), sm.read_runs(switching_frame([4000], slope=6.0))).params["transition_weights"]
    np.testing.assert_allclose(weights.sel(context="z").diff("to_mode").squeeze(), 6.0, rtol=0.15)


def test_one_pulse_switches_everything_on_the_same_sample():
    frame = pd.DataFrame({"x": 0.0, "z": np.arange(12) == 5, "y": 0.0}).astype(float)
    weights = [[[30, -60], [-30, 60]], [[-30, 0], [30, 0]]]
    estimate = sm.specify(regression(), gains=0.0, noise=1.0, transition_weights=weights, initial=[1, 0])
    runs, expected = sm.read_runs(frame), (np.arange(12) >= 5).astype(int)
    decoded = sm.decode(estimate, runs)
    np.testing.assert_array_equal(decoded["path"], expected)
    np.testing.assert_allclose(decoded["filtered"][:, 1], expected, atol=1e-12)
    np.testing.assert_array_equal(sm.simulate(estimate, like=runs).frame["mode"], expected)
    start, moves, _ = chain_of(estimate.params, frame)
    assert sm.hmm_logp(start, moves, np.log(np.eye(2)[expected] + 1e-300), [12]).eval() == pytest.approx(0, abs=1e-12)


LAGGED = sm.Model(2, [sm.Normal("y", ["x", "lag(y, 1)"])], ["1", "lag(z, 1)"])


def test_ragged_runs_and_gaps_add_up():
    frame = switching_frame([1, 2, 7, 5000])
    frame["time"] = 0.1 * frame.groupby("run").cumcount()
    frame = frame.drop(range(2000, 2010))
    estimate = random_estimate(LAGGED)
    scores = sm.score(estimate, sm.read_runs(frame))
    assert scores["samples"].tolist() == [0, 1, 6, 4988] and scores["unscored"].tolist() == [1, 1, 1, 2]
    pieces = [frame.loc[1:2], frame.loc[3:9], frame.loc[10:1999], frame.loc[2010:]]
    alone = [sm.score(estimate, sm.read_runs(piece))["log_likelihood"].item() for piece in pieces]
    np.testing.assert_allclose(scores["log_likelihood"], [0, alone[0], alone[1], alone[2] + alone[3]], rtol=1e-11)


def test_a_huge_value_does_not_reach_the_next_run():
    frame = switching_frame([20, 20]).assign(operator=lambda f: f["run"], run=1)
    estimate = random_estimate(LAGGED)
    before = sm.score(estimate, sm.read_runs(frame))
    frame.loc[19, ["y", "z"]] = 1e12
    after = sm.score(estimate, sm.read_runs(frame))
    assert (
        after["log_likelihood"][1] == pytest.approx(before["log_likelihood"][1], rel=1e-13)
        and after["log_likelihood"][0] < -1e20
    )


def test_other_data_is_scaled_as_the_training_data_was(tmp_path):
    fit = sm.fit(regression(), sm.read_runs(switching_frame()))
    sm.save(fit, tmp_path / "a.nc")
    other = switching_frame([200], seed=5).eval("z = 3 * z + 2")
    found = sm.score(sm.load(tmp_path / "a.nc"), sm.read_runs(other))["log_likelihood"].item()
    assert found == pytest.approx(forward_backward(*chain_of(fit.params, other))[0], rel=1e-10)


def test_the_future_does_not_change_the_filter():
    frame, estimate = switching_frame([300]), random_estimate(LAGGED)
    changed = pd.concat([frame[:150], switching_frame([300], seed=9)[150:]])
    before, after = (sm.decode(estimate, sm.read_runs(each)) for each in (frame, changed))
    np.testing.assert_allclose(
        before["filtered"].sel(sample=slice(149)), after["filtered"].sel(sample=slice(149)), atol=1e-11
    )
    assert abs(before["smoothed"] - after["smoothed"]).sel(sample=149).max() > 1e-4
    np.testing.assert_allclose(
        before["predicted"].sel(sample=slice(150)), after["predicted"].sel(sample=slice(150)), atol=1e-11
    )


def test_modes_that_differ_only_in_their_second_gain_are_relabelled():
    from steersman.inference.parameters.labels import Labels

    runs = sm.read_runs(switching_frame(gains=[[0, 1], [0, -1]], noise=[0.3, 0.3]))
    posterior = sm.sample(regression(), runs, draws=300)
    labels, points = Labels(posterior.layout), posterior.points.copy()
    points[::2] = labels.permute(points[::2], np.array([1, 0]))
    assert np.abs(points - posterior.points).max() > 0.5
    restored = labels.against(points, posterior.fit.point, posterior.fit.root @ posterior.fit.root.T)
    np.testing.assert_allclose(restored, posterior.points, atol=1e-12)


def test_chains_in_different_optima_are_kept_apart():
    """Two modes cannot cover three levels, and by symmetry there are two equally good ways to try."""
    noise = np.random.default_rng(0).normal(size=150) * 0.3
    y = np.concatenate([noise - 3, np.r_[noise[:75], -noise[:75]], 3.003 - noise])
    model = sm.Model(2, [sm.Normal("y")])
    runs = sm.read_runs(pd.DataFrame({"y": y, "run": np.repeat([1, 2, 3], 150)}))
    posterior = sm.sample(model, runs, draws=300, runs_vary=False)
    assert posterior.rival_weights == pytest.approx([0.5], abs=0.15)
    assert len(sm.fit(model, runs, start=posterior.fit).rivals) == len(posterior.fit.rivals)
    levels = [
        sorted(posterior.idata[group]["gains"].mean(("chain", "draw", "term")).values)
        for group in ("posterior", "rival_1")
    ]
    np.testing.assert_allclose(sorted(levels), [[-3, 1.5], [-1.5, 3]], atol=0.1)


@pytest.mark.parametrize("scale, offset", [(180 / np.pi, 0.0), (1e-6, 0.0), (1.0, 1e6)])
def test_units_and_offsets_change_nothing(scale, offset):
    frame = switching_frame()
    changed = frame.assign(**{name: frame[name] * scale + offset for name in "xyz"})
    plain, other = (sm.fit(regression(), sm.read_runs(each)) for each in (frame, changed))
    assert other.log_likelihood == pytest.approx(plain.log_likelihood - 600 * np.log(scale), abs=1e-4)
    np.testing.assert_allclose(other.params["gains"][:, 1], plain.params["gains"][:, 1], rtol=1e-6)
    np.testing.assert_allclose(other.params["noise"], plain.params["noise"] * scale, rtol=1e-6)
    np.testing.assert_allclose(other.params["gains"][:, 1], GAINS[:, 1], atol=0.1)


def test_data_at_another_rate_is_resampled_or_refused():
    fast = switching_frame([1800]).assign(time=np.arange(1800) / 60)
    fit = sm.fit(LAGGED, sm.read_runs(fast, dt=0.1))
    pd.testing.assert_frame_equal(sm.score(fit, sm.read_runs(fast)), sm.score(fit, sm.read_runs(fast, dt=0.1)))
    with pytest.raises(ValueError, match="every 0.1 s, but these runs have one every 0.2 s"):
        sm.score(fit, sm.read_runs(fast, dt=0.2))


@pytest.mark.parametrize("term", ["control", "diff(control)", "error", "2 * output", "lag(error, 0)"])
@pytest.mark.parametrize("place", ["emission", "context"])
def test_the_current_response_is_refused(term, place):
    frame = switching_frame().rename(columns={"x": "reference", "y": "control"}).eval("output = control")
    terms, context = ([term], ["1"]) if place == "emission" else (["1"], [term])
    with pytest.raises(ValueError, match="uses the current 'control'"):
        sm.fit(sm.Model(2, [sm.Normal("control", terms)], context), sm.read_runs(frame))
