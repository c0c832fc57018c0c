"""Maximum-likelihood fits, each from its own starts, reach the optima that other libraries reach."""

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose
from scipy import stats

import steersman as sm
from support.oracle import switching_frame
from support.trials import hidden_chain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def best_of(make, values, lengths):
    return max((make(seed).fit(values, lengths) for seed in range(4)), key=lambda peer: peer.score(values, lengths))


def assert_same_chain(fit, peer, order):
    assert_allclose(fit.params["transition"], peer.transmat_[np.ix_(order, order)], atol=1e-4)
    assert_allclose(fit.params["initial"], peer.startprob_[order], atol=1e-4)


def test_one_variance_and_a_stationary_start_match_statsmodels():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    frame = switching_frame([500], noise=[0.4, 0.4], slope=0)
    model = sm.Model(2, [sm.Normal("y", ["1", "x"], shared_noise="modes")], prior=None, initial="stationary")
    fit = sm.fit(model, sm.read_runs(frame))
    peer = MarkovRegression(frame["y"], 2, exog=frame["x"]).fit(gtol=1e-9, maxiter=500)
    order = np.argsort(peer.params[["const[0]", "const[1]"]].to_numpy())

    def in_our_order(values):
        return [[values[f"const[{mode}]"], values[f"x1[{mode}]"]] for mode in order]

    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-6)
    assert (fit.aic, fit.bic) == pytest.approx((peer.aic, peer.bic), abs=1e-5)
    assert_allclose(fit.params["gains"], in_our_order(peer.params), atol=1e-4)
    assert_allclose(fit.standard_errors["gains"], in_our_order(peer.bse), rtol=1e-3)
    assert_allclose(fit.params["noise"] ** 2, peer.params["sigma2"], rtol=1e-4)
    assert_allclose(fit.params["transition"], peer.regime_transition[..., 0].T[np.ix_(order, order)], atol=1e-4)
    assert_allclose(fit.params["initial"], peer.model.initial_probabilities(peer.params)[order], atol=1e-4)


def test_counts_match_hmmlearn():
    frame = hidden_chain(20, 60)
    frame["count"] = np.random.default_rng(0).poisson(np.array([0.7, 5.0])[frame["mode"]])
    fit = sm.fit(sm.Model(2, [sm.Poisson("count")], prior=None), sm.read_runs(frame))
    values, lengths = frame[["count"]].to_numpy(), [60] * 20
    peer = best_of(lambda seed: hmm.PoissonHMM(2, n_iter=2000, tol=1e-11, random_state=seed), values, lengths)
    order = np.argsort(peer.lambdas_[:, 0])
    assert fit.log_likelihood == pytest.approx(peer.score(values, lengths), abs=1e-6)
    assert_allclose(fit.params["rate"], peer.lambdas_[order, 0], rtol=1e-4)
    assert_same_chain(fit, peer, order)


@pytest.mark.parametrize("axes", [2, 3])
def test_correlated_axes_match_hmmlearn(axes):
    frame, rng, names = hidden_chain(15, 80), np.random.default_rng(axes), list("abc")[:axes]
    mixing = np.eye(axes) + 0.5 * rng.normal(size=(2, axes, axes))
    shocks = np.einsum("sij,sj->si", mixing[frame["mode"]], rng.normal(size=(len(frame), axes)))
    frame[names] = values = shocks + 2 * frame[["mode"]].to_numpy()
    fit, lengths = sm.fit(sm.Model(2, [sm.Normal(names, correlated=True)], prior=None), sm.read_runs(frame)), [80] * 15
    options = {"n_iter": 2000, "tol": 1e-11, "covars_prior": 0, "min_covar": 0}
    peer = best_of(lambda seed: hmm.GaussianHMM(2, "full", random_state=seed, **options), values, lengths)
    order = np.argsort(peer.covars_[:, 0, 0])
    noise, (rows, columns) = np.sqrt(np.einsum("mii->mi", peer.covars_[order])), np.triu_indices(axes, 1)
    assert fit.log_likelihood == pytest.approx(peer.score(values, lengths), abs=1e-6)
    assert_allclose(fit.params["gains"][..., 0], peer.means_[order], atol=1e-4)
    assert_allclose(fit.params["noise"], noise, rtol=1e-4)
    correlation = peer.covars_[order][:, rows, columns] / noise[:, rows] / noise[:, columns]
    assert_allclose(fit.params["correlation"], correlation, atol=1e-4)
    assert_same_chain(fit, peer, order)


def test_a_choice_has_the_log_odds_of_logistic_regression():
    import statsmodels.api as api

    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    frame = pd.DataFrame({"x": x, "y": (rng.logistic(size=2000) < 2 * x).astype(int)})
    fit = sm.fit(sm.Model(1, [sm.Categorical("y", ["1", "x"])], prior=None), sm.read_runs(frame))
    peer = api.Logit(frame["y"], api.add_constant(x)).fit(disp=0)
    assert_allclose(fit.params["gains"][0], [[0, 0], peer.params], atol=1e-4)
    assert_allclose(fit.standard_errors["gains"][0, 1], peer.bse, rtol=1e-3)


def test_counts_with_an_exposure_match_a_poisson_regression():
    import statsmodels.api as api

    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(3, 2, 500), "duration": rng.uniform(1, 20, 500)})
    frame["y"] = rng.poisson(frame["duration"] * np.exp(0.3 * frame["x"] - 2))
    emission = sm.Poisson("y", ["1", "x", "log(duration)"], fixed={"log(duration)": 1})
    fit = sm.fit(sm.Model(1, [emission], prior=None), sm.read_runs(frame))
    peer = api.Poisson(frame["y"], api.add_constant(frame["x"]), exposure=frame["duration"]).fit(disp=0)
    assert_allclose(fit.params["gains"][0], [*peer.params, 1], atol=1e-5)
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-6)


def test_durations_match_scipy():
    values = np.random.default_rng(0).lognormal(-1, 0.4, 500)
    fit = sm.fit(sm.Model(1, [sm.LogNormal("y")], prior=None), sm.read_runs(pd.DataFrame({"y": values})))
    shape, _, median = stats.lognorm.fit(values, floc=0)
    assert (fit.params["noise"].item(), fit.params["median"].item()) == pytest.approx((shape, median), rel=1e-5)
    assert fit.log_likelihood == pytest.approx(stats.lognorm.logpdf(values, shape, scale=median).sum())
