import numpy as np
import pandas as pd
import pytest
from numba.core import event
from scipy import stats
from scipy.special import logsumexp

import steersman as sm
from support.oracle import GAINS, regression, switching_frame


@pytest.fixture(scope="module")
def runs():
    return sm.read_runs(switching_frame())


@pytest.fixture(scope="module")
def posterior(runs):
    return sm.sample(regression(), runs, runs_vary=False)


def test_the_posterior_is_an_arviz_tree_in_the_users_names(posterior):
    import arviz as az

    draws = posterior.idata["posterior"]
    assert draws["gains"].dims == ("chain", "draw", "mode", "term") and draws["gains"].shape == (4, 1000, 2, 2)
    assert posterior.diagnostics.ok and not posterior.notes and "chains agree" in repr(posterior)
    assert (abs(draws["gains"].mean(("chain", "draw")) - GAINS) < 3.5 * draws["gains"].std(("chain", "draw"))).all()
    theirs = az.summary(posterior.idata, var_names=["gains", "noise", "transition_weights"], round_to="none")
    ours = posterior.summary().loc[theirs.index]
    np.testing.assert_allclose(
        ours[["estimate", "r_hat", "ess_bulk"]], theirs[["mean", "r_hat", "ess_bulk"]], rtol=1e-6
    )
    with pytest.raises((TypeError, ValueError), match="log.likelihood"):
        az.loo(posterior.idata)


def test_time_in_mode_and_dwell_times_match_the_true_modes(posterior, runs):
    true, table = runs.frame["true"], posterior.summary()
    visits = ((true != true.shift()) & (true == 1)).sum()
    assert table.loc["time_in_mode[1]", "estimate"] == pytest.approx(true.mean(), abs=0.02)
    assert table.loc["dwell_time[1]", "estimate"] == pytest.approx(true.sum() / visits, rel=0.15)


def test_one_mode_matches_the_posterior_on_a_grid():
    y = np.random.default_rng(0).normal(1.0, 2.0, 8)
    prior = sm.VirtualCounts(gain_sd=1.5, noise_scale=1.0, noise_spread=0.7)
    draws = sm.sample(
        sm.Model(1, [sm.Normal("y")], prior=prior), sm.read_runs(pd.DataFrame({"y": y})), draws=4000
    ).params
    mean, log_noise = np.meshgrid(np.linspace(-5, 6, 300), np.linspace(-2, 3, 300))
    log_density = stats.norm.logpdf(y, mean[..., None], np.exp(log_noise)[..., None]).sum(axis=-1)
    log_density += stats.norm.logpdf(mean, 0, 1.5) + stats.norm.logpdf(log_noise, 0, 0.7)
    weights = np.exp(log_density - logsumexp(log_density))
    for found, grid in [(draws["gains"], mean), (draws["noise"], np.exp(log_noise))]:
        expected = (weights * grid).sum()
        assert float(found.mean()) == pytest.approx(expected, abs=0.025)
        assert float(found.std()) == pytest.approx(np.sqrt((weights * (grid - expected) ** 2).sum()), rel=0.06)


def test_a_posterior_score_averages_each_samples_density(posterior):
    from steersman.inference.results.estimate import Estimate

    other = sm.read_runs(switching_frame([80], seed=3))
    each = [sm.decode(Estimate(posterior.layout, point[None]), other) for point in posterior.draws(20)]
    expected = (logsumexp([one["log_likelihood"] for one in each], axis=0) - np.log(20)).sum()
    assert sm.score(posterior, other, draws=20)["log_likelihood"].item() == pytest.approx(expected)
    np.testing.assert_allclose(
        sm.decode(posterior, other, draws=20)["smoothed"], np.mean([one["smoothed"] for one in each], axis=0)
    )


def test_decoding_a_posterior_does_not_hold_every_draw(posterior):
    import tracemalloc

    long = sm.read_runs(switching_frame([50_000]))
    tracemalloc.start()
    sm.decode(posterior, long, draws=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 50_000 * 8 / 2


def test_one_core_or_two_give_the_same_draws(runs):
    one, two = (sm.sample(regression(), runs, seed=3, draws=400, cores=cores) for cores in (1, 2))
    np.testing.assert_array_equal(one.points, two.points)


def test_new_data_and_new_models_compile_nothing(posterior, runs):
    sm.decode(posterior, runs, paths=1)
    many = sm.read_runs(switching_frame([7] * 200, seed=1))
    with event.install_recorder("numba:compile") as compiled:
        for model in (regression(), sm.Model(1, [sm.StudentT("y", ["lag(y)"])])):
            sm.decode(sm.sample(model, many, draws=400, runs_vary=False), many, paths=1)
    assert not compiled.buffer


def test_short_chains_are_warned_of(runs):
    with pytest.warns(UserWarning) as caught:
        posterior = sm.sample(regression(), runs, draws=20, tune=20, target_accept=0.8)
    assert not posterior.diagnostics.ok and any("effective draws" in str(each.message) for each in caught)


def test_sampling_needs_a_proper_prior(runs):
    with pytest.raises(ValueError, match="proper prior"):
        sm.sample(regression(prior=None), runs)
