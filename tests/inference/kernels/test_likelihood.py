import numpy as np
import pandas as pd
import pytest
from scipy import stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from support.oracle import (
    chain_of,
    enumerate_paths,
    forward_backward,
    numerical_gradient,
    random_estimate,
    regression,
    switching_frame,
)


@pytest.mark.parametrize("modes, forbidden", [(1, ()), (2, ()), (3, ()), (3, [(0, 0), (2, 1)]), (4, [(1, 0)])])
def test_decoding_matches_path_enumeration(modes, forbidden):
    frame = switching_frame([6], seed=modes)
    frame.loc[3, "y"] = np.nan
    estimate = random_estimate(regression(modes, forbidden=forbidden), seed=modes)
    chain = chain_of(estimate.params, frame)
    total, smoothed, switches, path = enumerate_paths(*chain)
    decoded = sm.decode(estimate, sm.read_runs(frame))
    assert sm.score(estimate, sm.read_runs(frame)).iloc[0][["samples", "log_likelihood"]].tolist() == [
        5,
        pytest.approx(total),
    ]
    np.testing.assert_allclose(decoded["smoothed"], smoothed, atol=1e-12)
    np.testing.assert_allclose(decoded["switches"], switches, atol=1e-12)
    np.testing.assert_array_equal(decoded["path"], path)
    for t in range(1, 6):
        filtered = enumerate_paths(chain[0], chain[1][:t], chain[2][:t])[1][-1]
        np.testing.assert_allclose(decoded["filtered"][t - 1], filtered, atol=1e-12)
        np.testing.assert_allclose(decoded["predicted"][t], filtered @ np.exp(chain[1][t]), atol=1e-12)


@pytest.mark.parametrize("lengths", [[31], [32, 33], [1, 700, 2, 45], [15_000], [3000, 9000, 40]])
@pytest.mark.parametrize("sticky", [0.0, 25.0, 400.0])
def test_any_lengths_match_a_plain_recursion(lengths, sticky):
    """Sticky, similar modes never forget their start, which is the worst case for cutting the chain into lanes."""
    frame, rng = switching_frame(lengths), np.random.default_rng(1)
    weights = rng.normal(size=(3, 3, 2)) + sticky * np.eye(3)[..., None] * [1, 0]
    estimate = random_estimate(
        regression(3), gains=0.01 * rng.normal(size=(3, 2)), noise=1.2, transition_weights=weights
    )
    expected = [forward_backward(*chain_of(estimate.params, run)) for _, run in frame.groupby("run")]
    decoded = sm.decode(estimate, sm.read_runs(frame))
    np.testing.assert_allclose(
        sm.score(estimate, sm.read_runs(frame))["log_likelihood"], [e[0] for e in expected], rtol=1e-11
    )
    for index, name in enumerate(["filtered", "smoothed", "path"], 1):
        np.testing.assert_allclose(decoded[name], np.concatenate([each[index] for each in expected]), atol=1e-8)


def test_sampled_paths_follow_the_smoother():
    estimate, runs = random_estimate(regression(3)), sm.read_runs(switching_frame([4, 3]))
    decoded = sm.decode(estimate, runs, paths=4000)
    chosen = np.eye(3)[decoded["sampled_paths"].values]
    np.testing.assert_allclose(chosen.mean(axis=0), decoded["smoothed"], atol=0.03)
    np.testing.assert_allclose(
        np.einsum("di,dj->ij", chosen[:, 1], chosen[:, 2]) / 4000, decoded["switches"][2], atol=0.03
    )


def test_likelihood_matches_statsmodels():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    frame = switching_frame([400])
    params = random_estimate(regression(3)).params
    peer = MarkovRegression(
        frame["y"], 3, exog=frame["x"], exog_tvtp=frame.assign(one=1.0)[["one", "z"]], switching_variance=True
    )
    weights, vector = params["transition_weights"].values, np.zeros(peer.k_params)
    for mode in range(3):
        vector[peer.parameters[mode, "regime_transition"]] = (weights[mode, :-1] - weights[mode, -1]).ravel()
        vector[peer.parameters[mode, "exog"]] = params["gains"][mode]
        vector[peer.parameters[mode, "variance"]] = params["noise"][mode] ** 2
    initial = peer.filter(vector).predicted_marginal_probabilities.iloc[0].to_numpy()
    ours = random_estimate(regression(3), initial=initial)
    assert sm.score(ours, sm.read_runs(frame))["log_likelihood"].item() == pytest.approx(
        peer.loglike(vector), rel=1e-11
    )


@pytest.mark.parametrize("dof", [None, 1.0, 2.5, 30.0])
@pytest.mark.parametrize("noise", [0.035, 0.08, 0.5, 3.0])
@pytest.mark.parametrize("censored", [False, True])
def test_densities_and_cell_masses_match_scipy(dof, noise, censored):
    options = {"resolution": 0.1, "limits": (-1, 1), "censored": censored}
    emission = sm.StudentT("y", ["x"], dof=dof, **options) if dof else sm.Normal("y", ["x"], **options)
    rng = np.random.default_rng(0)
    x = np.linspace(-1.3, 1.3, 200)
    y = np.clip(np.round(x + noise * rng.normal(size=200), 1), -1, 1)
    found = sm.decode(
        sm.specify(sm.Model(1, [emission]), gains=1.0, noise=noise), sm.read_runs(pd.DataFrame({"x": x, "y": y}))
    )
    scale = np.sqrt(noise**2 - 0.01 / 12) if censored else noise
    law = stats.t(dof, x, scale) if dof else stats.norm(x, scale)
    mass = law.cdf(np.where(y == 1, np.inf, y + 0.05)) - law.cdf(np.where(y == -1, -np.inf, y - 0.05))
    expected = np.log(mass / 0.1) if censored else law.logpdf(y)
    np.testing.assert_allclose(found["log_likelihood"], expected, atol=2e-5 if dof and censored else 1e-9)


def test_a_censored_outlier_keeps_its_exact_tail():
    estimate = sm.specify(
        sm.Model(1, [sm.Normal("y", resolution=1.0, censored=True)]), gains=0.0, noise=np.hypot(0.5, 12**-0.5)
    )
    found = sm.decode(estimate, sm.read_runs(pd.DataFrame({"y": [500.0, -500.0]})))["log_likelihood"]
    np.testing.assert_allclose(found, stats.norm.logsf(499.5 / 0.5), rtol=1e-12)


COARSE = {"resolution": 0.25, "limits": (-1.5, 1.5)}
MODELS = {
    "normal": regression(3),
    "student": regression(2, sm.StudentT),
    "fixed dof": regression(2, sm.StudentT, dof=4),
    "no prior": regression(2, prior=None),
    "forbidden": regression(3, forbidden=[(0, 0), (1, 0), (2, 0)]),
    "fixed and shared": regression(3, fixed={"x": {0: 0.7}}, shared=["1"]),
    "censored normal": sm.Model(2, [sm.Normal("coarse", ["1", "x"], **COARSE)]),
    "censored student": sm.Model(2, [sm.StudentT("coarse", ["1", "x"], **COARSE)], ["z"]),
    "axes": sm.Model(
        2, [sm.Normal(["y", "other"], ["x", "lag(y, 1)"], shared_noise=True)], {0: ["1", "z"], 1: ["1", "abs(x)"]}
    ),
    "mixed": sm.Model(
        2, [sm.Categorical("side", ["1", "z"]), sm.Ordinal("rating", ["1", "x"], where="z > -1")], ["lag(side, 1)", "x"]
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("lengths", [[40, 25], [11_000]])
def test_gradient_matches_finite_differences(name, lengths):
    frame = switching_frame(lengths)
    frame = frame.assign(
        coarse=np.clip(np.round(frame["y"] * 4) / 4, -1.5, 1.5),
        other=frame["y"] ** 2,
        side=np.array(["left", "middle", "right"])[np.digitize(frame["y"], [-0.5, 0.5])],
        rating=np.digitize(frame["y"], [-1, 0, 0.5, 1]),
    )
    frame.loc[7, ["y", "coarse", "side", "rating"]] = np.nan
    problem = training_problem(MODELS[name], sm.read_runs(frame))
    point = 0.5 * np.random.default_rng(2).normal(size=problem.layout.free)
    expected = numerical_gradient(problem.log_density, point, 1e-5)
    np.testing.assert_allclose(problem.gradient(point)[1], expected, rtol=1e-5, atol=1e-7 * sum(lengths))
