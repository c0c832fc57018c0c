import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import steersman as sm
from support.oracle import enumerate_paths, numerical_gradient, regression, switching_frame


@pytest.fixture(scope="module")
def value_and_gradients():
    inputs = [pt.dvector(), pt.dtensor3(), pt.dmatrix(), pt.lvector(), pt.dvector()]
    values = sm.hmm_logp(*inputs[:4])
    with warnings.catch_warnings(action="error"):  # PyTensor warns when it falls back on object mode.
        return pytensor.function(inputs, [values, *pt.grad(values @ inputs[4], inputs[:3])])


@pytest.mark.parametrize("spread", [1.0, 1000.0])
@pytest.mark.parametrize("zeros", [False, True])
def test_hmm_logp_and_its_gradient_match_enumeration(value_and_gradients, spread, zeros):
    rng, lengths, weights = np.random.default_rng(0), np.array([5, 1, 4]), np.array([1.0, -2.0, 0.5])
    initial, transition, emission = (
        rng.normal(size=3),
        rng.normal(size=(10, 3, 3)) + 5,
        spread * rng.normal(size=(10, 3)),
    )
    if zeros:
        initial[1:], transition[:, np.tril(np.ones((3, 3), bool), -1)] = -np.inf, -np.inf
    transition[[0, 5, 6]] = np.nan
    expected = [enumerate_paths(initial, transition[run], emission[run]) for run in np.split(np.arange(10), [5, 6])]
    values, by_initial, by_transition, by_emission = value_and_gradients(
        initial, transition, emission, lengths, weights
    )
    np.testing.assert_allclose(values, [each[0] for each in expected], rtol=1e-12)
    np.testing.assert_allclose(by_initial, weights @ [each[1][0] for each in expected], atol=1e-10)
    for found, index in [(by_emission, 1), (by_transition, 2)]:
        np.testing.assert_allclose(
            found, np.concatenate([w * e[index] for w, e in zip(weights, expected, strict=True)]), atol=1e-10
        )


def test_an_impossible_run_leaves_the_others(value_and_gradients):
    emission = np.full((6, 2), -1.0)
    emission[1] = -np.inf
    values = value_and_gradients(
        np.log([0.5, 0.5]), np.log(np.full((6, 2, 2), 0.5)), emission, np.array([3, 3]), np.ones(2)
    )[0]
    assert values.tolist() == [-np.inf, pytest.approx(-3)]


def test_hmm_logp_checks_its_shapes(value_and_gradients):
    with pytest.raises(ValueError, match="add up"):
        value_and_gradients(np.zeros(2), np.zeros((6, 2, 2)), np.zeros((6, 2)), np.array([3, 4]), np.ones(2))
    with pytest.raises(ValueError, match="dimensions"):
        sm.hmm_logp(np.zeros(2), np.zeros((2, 2)), np.zeros((6, 2)), [6])


@pytest.fixture(scope="module")
def runs():
    frame = switching_frame([150, 100])
    frame.loc[20, "y"] = np.nan
    return sm.read_runs(frame)


@pytest.fixture(scope="module")
def fit(runs):
    return sm.fit(regression(), runs)


@pytest.fixture(scope="module")
def built(runs, fit):
    return sm.build_model(regression(), runs, start=fit)


def test_the_model_has_the_fits_density_natively(built, fit):
    with warnings.catch_warnings(action="error"):
        function = built.logp_dlogp_function(ravel_inputs=True, initial_point={"point": fit.point})
    function.set_extra_values({})
    assert function(fit.point)[0] == pytest.approx(fit.log_posterior)
    away = fit.point + 0.1
    np.testing.assert_allclose(
        function(away)[1].copy(), numerical_gradient(lambda p: float(function(p)[0]), away), rtol=1e-5, atol=1e-5
    )


@pytest.mark.filterwarnings("ignore")
def test_find_map_stays_at_the_fit(built, fit):
    found = pm.find_MAP(model=built, progressbar=False)
    for name in fit.params:
        np.testing.assert_allclose(found[name], fit.params[name], atol=1e-4)


def test_the_graph_does_not_grow_with_the_runs(built):
    from pytensor.graph.traversal import ancestors

    many = sm.build_model(regression(), sm.read_runs(switching_frame([5] * 200)))
    assert len(list(ancestors([many.logp()]))) == len(list(ancestors([built.logp()])))


@pytest.mark.filterwarnings("ignore")
def test_prior_and_posterior_predictive_draws(built, runs):
    prior = pm.sample_prior_predictive(300, model=built, random_seed=0)
    assert stats.kstest(prior["prior"]["initial"].values[0, :, 0], "uniform").pvalue > 0.01
    posterior = pm.sample(300, tune=300, chains=1, model=built, random_seed=0, progressbar=False, nuts_sampler="pymc")
    drawn = pm.sample_posterior_predictive(posterior, model=built, random_seed=0, progressbar=False)
    responses = drawn["posterior_predictive"]["responses"].values[0, :, :, 0]
    assert np.isnan(responses[:, 20]).all() and np.nanstd(responses) == pytest.approx(runs.frame["y"].std(), rel=0.1)
    assert np.corrcoef(np.nan_to_num(responses**2).mean(axis=0), runs.frame["y"].fillna(0) ** 2)[0, 1] > 0.6
