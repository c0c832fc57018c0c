import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from steersman.inference.parameters.labels import Labels
from support.oracle import GAINS, NOISE, chain_of, forward_backward, regression, switching_frame


@pytest.fixture(scope="module")
def runs():
    return sm.read_runs(switching_frame([700, 500]))


@pytest.fixture(scope="module")
def fit(runs):
    return sm.fit(regression(), runs)


def test_the_truth_is_recovered_within_its_errors(fit):
    assert fit.converged and not fit.notes and (np.diff(fit.trace) >= 0).all()
    assert (abs(fit.params["gains"] - GAINS) < 3 * fit.standard_errors["gains"]).all()
    assert (abs(fit.params["noise"] - NOISE) < 3 * fit.standard_errors["noise"]).all()
    np.testing.assert_allclose(fit.params["transition_weights"].sum("to_mode"), 0, atol=1e-12)
    assert fit.params["gains"].dims == ("mode", "term") and list(fit.params["term"]) == ["1", "x"]


def test_one_mode_without_a_prior_is_least_squares(runs):
    fit = sm.fit(regression(1, prior=None), runs, runs_vary=False)
    line = stats.linregress(runs.frame["x"], runs.frame["y"])
    np.testing.assert_allclose(fit.params["gains"][0], [line.intercept, line.slope], rtol=1e-6)
    errors = np.array([line.intercept_stderr, line.stderr]) * np.sqrt(1198 / 1200)
    np.testing.assert_allclose(fit.standard_errors["gains"][0], errors, rtol=1e-4)


def test_without_a_prior_no_nearby_parameters_are_likelier():
    frame = switching_frame([60, 50, 40, 50], seed=3)
    fit = sm.fit(regression(prior=None), sm.read_runs(frame))

    def loss(change):
        params = fit.params.copy(deep=True)
        params["gains"] += change[:4].reshape(2, 2)
        params["noise"] *= np.exp(change[4:6])
        params["transition_weights"][:, 0] += change[6:10].reshape(2, 2)
        params["initial"][:] = np.clip(params["initial"] + change[10] * np.array([1, -1]), 0, 1)
        return -sum(forward_backward(*chain_of(params, run))[0] for _, run in frame.groupby("run"))

    assert loss(np.zeros(11)) == pytest.approx(-fit.log_likelihood, rel=1e-10)
    assert optimize.minimize(loss, np.zeros(11), options={"maxiter": 3}).fun > -fit.log_likelihood - 1e-5


def test_a_single_run_puts_all_initial_mass_on_one_mode():
    fit = sm.fit(regression(prior=None), sm.read_runs(switching_frame([300])))
    assert fit.converged and fit.params["initial"].max() > 1 - 1e-6


def test_student_t_finds_its_degrees_of_freedom():
    runs = sm.read_runs(switching_frame([6000], dof=4))
    np.testing.assert_allclose(sm.fit(regression(2, sm.StudentT), runs).params["dof"], 4, rtol=0.25)
    fixed = sm.fit(regression(2, sm.StudentT, dof=4), runs)
    assert (fixed.params["dof"] == 4).all()
    np.testing.assert_allclose(fixed.params["noise"], NOISE, rtol=0.05)


def test_fixed_shared_and_named():
    emission = sm.Normal("y", ["1", "x", "z"], fixed={"x": {"calm": -1.0}}, shared=["z"])
    fit = sm.fit(sm.Model(["calm", "busy"], [emission]), sm.read_runs(switching_frame().eval("y = y + 0.3 * z")))
    gains = fit.params["gains"]
    assert gains.sel(mode="calm", term="x") == pytest.approx(-1) and gains.sel(mode="busy", term="x") == pytest.approx(
        1, abs=0.05
    )
    assert gains.sel(mode="calm", term="z") == gains.sel(mode="busy", term="z") == pytest.approx(0.3, abs=0.04)


def test_each_origin_has_its_own_context_and_forbidden_moves_never_happen(runs):
    model = sm.Model(3, [sm.Normal("y", ["1", "x"])], {0: ["1", "z"], 1: ["1", "abs(x)"]}, forbidden=[(0, 2)])
    fit = sm.fit(model, runs, starts=4)
    weights = fit.params["transition_weights"]
    assert fit.switches[0, 2] == 0 and weights.sel(from_mode=0, to_mode=2).isnull().all()
    assert (weights.sel(from_mode=1, context="z") == 0).all() and (
        weights.sel(from_mode=1, context="abs(x)") != 0
    ).all()


@pytest.mark.parametrize("shared", [False, True])
def test_two_axes(shared):
    frame = switching_frame([2000])
    frame["w"] = 2 * frame["x"] + 0.4 * np.random.default_rng(7).normal(size=2000)
    fit = sm.fit(sm.Model(2, [sm.Normal(["y", "w"], ["1", "x"], shared_noise=shared)]), sm.read_runs(frame))
    expected = np.column_stack([NOISE, [0.4, 0.4]])
    expected = np.sqrt((expected**2).mean(axis=1, keepdims=True)).repeat(2, axis=1) if shared else expected
    np.testing.assert_allclose(fit.params["noise"], expected, rtol=0.07)
    np.testing.assert_allclose(fit.params["gains"].sel(response="w", term="x"), 2, atol=0.05)


def test_the_default_prior_leaves_a_quiet_mode_quiet():
    fit = sm.fit(regression(), sm.read_runs(switching_frame(noise=[0.002, 0.5])))
    assert fit.params["noise"][0] == pytest.approx(0.002, rel=0.1)


def test_one_core_or_two_give_the_same_fit(runs):
    one, two = (sm.fit(regression(3), runs, seed=4, cores=cores) for cores in (1, 2))
    np.testing.assert_array_equal(one.point, two.point)
    pd.testing.assert_frame_equal(one.optima, two.optima)


@pytest.mark.parametrize("seed", range(4))
def test_the_numbering_of_modes_changes_nothing(runs, seed):
    problem = training_problem(regression(4, sm.StudentT), runs)
    rng, labels = np.random.default_rng(seed), Labels(problem.layout)
    point = problem.prior.draw(rng)
    permuted = labels.permute(point, rng.permutation(4))
    assert problem.log_density(permuted) == pytest.approx(problem.log_density(point), rel=1e-11)
    np.testing.assert_allclose(labels.by_rule(permuted), labels.by_rule(point), atol=1e-11)


def test_starting_from_a_fit_of_other_data(fit):
    other = sm.read_runs(switching_frame(seed=8).eval("z = z + 1"))
    assert sm.fit(regression(), other, start=fit).log_posterior == pytest.approx(
        sm.fit(regression(), other).log_posterior
    )


def test_long_data_is_searched_in_part_and_fitted_whole():
    fit = sm.fit(regression(), sm.read_runs(switching_frame([60_000])))
    assert fit.converged and fit.samples == 60_000
    np.testing.assert_allclose(fit.params["gains"], GAINS, atol=0.012)


def test_static_gains_and_poles_follow_from_the_law():
    rng = np.random.default_rng(0)
    x, shocks, y, summed = rng.normal(size=3000), rng.normal(size=3000) * 0.05, np.zeros(3000), np.zeros(3000)
    for t in range(2, 3000):
        y[t] = 1.2 * y[t - 1] - 0.52 * y[t - 2] + 0.64 * x[t - 1] + shocks[t]
        summed[t] = summed[t - 1] + x[t - 1] + shocks[t]
    model = sm.Model(1, [sm.Normal("y", ["lag(x, 1)", "lag(y, 1)", "lag(diff(y), 1)"])])
    table = sm.fit(model, sm.read_runs(pd.DataFrame({"x": x, "y": y}))).summary()
    found = table.loc[["static_gain[0, x]", "pole_radius[0, 1]", "pole_angle[0, 1]"], "estimate"]
    np.testing.assert_allclose(found, [2.0, np.sqrt(0.52), np.arctan2(0.4, 0.6)], rtol=0.02)
    table = sm.fit(model, sm.read_runs(pd.DataFrame({"x": x, "y": summed}))).summary(0.999)
    assert table.loc["static_gain[0, x]", "note"] == "integrates"


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: sm.Model(0, [sm.Normal("y")]), "modes must be a whole number"),
        (lambda: sm.Model(13, [sm.Normal("y")]), "above the limit of 12"),
        (lambda: sm.Model(["a", "a"], [sm.Normal("y")]), "distinct"),
        (lambda: sm.Model(2, []), "responses"),
        (lambda: sm.Model(2, [sm.Normal("y")], forbidden=[(0, 0), (0, 1)]), "every move out of mode 0"),
        (lambda: sm.Model(2, [sm.Normal("y")], forbidden=[(0, 5)]), "mode 5 is not one of"),
        (lambda: sm.Normal("y", ["x"], fixed={"z": 1}), "'z' is not one of"),
        (lambda: sm.Normal("y", [f"lag(x, {n})" for n in range(65)]), "above the limit of 64"),
        (lambda: sm.VirtualCounts(transitions=-1), "from zero"),
        (lambda: sm.paper_controller(delay=0), "delay must be a whole number from 1"),
        (lambda: sm.fit(regression(), switching_frame()), "expected runs from read_runs"),
        (
            lambda: sm.fit(sm.paper_controller(), sm.read_runs(switching_frame().assign(time=np.arange(600) / 10))),
            "needs a column 'error'",
        ),
        (
            lambda: sm.fit(sm.Model(1, [sm.Normal("y", ["lag(y, 900)"])]), sm.read_runs(switching_frame())),
            "look back 900",
        ),
        (
            lambda: sm.fit(sm.Model(1, [sm.Normal("y", ["1 / true"])]), sm.read_runs(switching_frame())),
            "1 / true is infinite at row 0",
        ),
        (lambda: sm.specify(regression(), gains=GAINS), "needs values for noise"),
        (lambda: sm.specify(regression(), gains=np.ones((3, 2)), noise=1), r"shape \(2, 2\)"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
