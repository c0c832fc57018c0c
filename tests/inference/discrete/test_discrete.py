"""Categorical and ordinal responses against hmmlearn, statsmodels and finite differences."""

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose

import steersman as sm
from steersman.inference.em.fitting import training_problem
from support.trials import hidden_chain, table

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")

PLAIN = sm.Model(2, [sm.Categorical("choice", categories=[0, 1, 2])], prior=None)
GUESS = {
    "initial": [0.6, 0.4],
    "transition": [[0.6, 0.4], [0.3, 0.7]],
    "observation": [[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]],
}


def baum_welch(frame, iterations, start=GUESS, virtual=0.0):
    priors = dict.fromkeys(["startprob_prior", "transmat_prior", "emissionprob_prior"], 1 + virtual)
    peer = CategoricalHMM(2, n_iter=iterations, tol=1e-10, init_params="", implementation="scaling", **priors)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (np.array(start[name]) for name in GUESS)
    data = frame[["choice"]].to_numpy(), frame.groupby("operator").size().to_numpy()
    peer.fit(*data)
    return dict(zip(GUESS, (peer.startprob_, peer.transmat_, peer.emissionprob_), strict=True)), peer.score(*data)


@pytest.mark.parametrize(("people", "trials"), [(60, 5), (1, 3000)])
@pytest.mark.parametrize("virtual", [0.0, 0.5])
@pytest.mark.parametrize("iterations", [1, 4])
def test_em_steps_are_hmmlearns(people, trials, virtual, iterations):
    frame = hidden_chain(people, trials)
    prior = sm.VirtualCounts(transitions=virtual, initial=virtual, observations=virtual) if virtual else None
    model = sm.Model(2, PLAIN.emissions, prior=prior)
    fit = sm.fit(model, sm.read_runs(frame), method="em", start=sm.specify(model, **GUESS), iterations=iterations)
    expected, score = baum_welch(frame, iterations, virtual=virtual)
    for name, values in expected.items():
        assert_allclose(fit.params[name], values, atol=1e-10)
    assert fit.log_likelihood == pytest.approx(score, abs=1e-8)
    assert not fit.converged


@pytest.mark.parametrize("method", ["auto", "em"])
@pytest.mark.parametrize(
    "truth",
    [{}, {"initial": [1, 0], "transition": [[0.8, 0.2], [0, 1]], "observation": [[0.8, 0.2, 0], [0, 0.3, 0.7]]}],
    ids=["interior", "zeros"],
)
def test_maximum_likelihood_is_hmmlearns(truth, method):
    frame = hidden_chain(20, 40, **truth)
    fit = sm.fit(PLAIN, sm.read_runs(frame), method=method)
    expected, score = baum_welch(frame, 2000)
    assert fit.log_likelihood == pytest.approx(score, abs=1e-5)
    for name, values in expected.items():
        assert_allclose(fit.params[name], values, atol=1e-3)
    assert fit.converged and not fit.unidentified
    assert (np.diff(fit.trace) >= 0).all()


def regression_frame(count=500):
    rng = np.random.default_rng(1)
    x, mode = 40 + 10 * rng.standard_normal(count), rng.integers(2, size=count)
    drive = (x - 40) / 10 * (2 * mode - 0.7)
    return pd.DataFrame({
        "x": x, "mode": mode, "kind": rng.choice(["a", "b", "c"], count), "time_taken": rng.normal(1 + mode, 0.4),
        "choice": (np.outer(drive, [0, 1, -1]) + rng.gumbel(size=(count, 3))).argmax(axis=1),
        "rating": 1 + np.searchsorted([-2, -0.5, 0.3, 1.5], drive + rng.logistic(size=count)),
    })  # fmt: skip


def test_softmax_regressions_are_statsmodels():
    from statsmodels.discrete.discrete_model import MNLogit

    frame = regression_frame()
    model = sm.Model(2, [sm.Categorical("choice", ["1", "x", "kind"])], prior=None, known="mode")
    gains = sm.fit(model, sm.read_runs(frame)).params["gains"].to_numpy()
    for mode, part in frame.groupby("mode"):
        terms = np.column_stack([np.ones(len(part)), part["x"], part["kind"] == "b", part["kind"] == "c"])
        peer = MNLogit(part["choice"].to_numpy(), terms).fit(disp=False)
        assert_allclose(gains[mode, 1:] - gains[mode, 0], peer.params.T, atol=1e-3)


def test_ordered_logit_is_statsmodels():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    frame = regression_frame().query("mode == 1")
    fit = sm.fit(sm.Model(1, [sm.Ordinal("rating", ["1", "x"])], prior=None), sm.read_runs(frame))
    peer = OrderedModel(frame["rating"].to_numpy(), (frame[["x"]].to_numpy() - 40) / 10, distr="logit")
    found = peer.fit(method="bfgs", gtol=1e-8, disp=False)
    intercept, slope = fit.params["gains"].to_numpy()[0]
    assert fit.log_likelihood == pytest.approx(found.llf, abs=1e-6)
    assert 10 * slope == pytest.approx(found.params[0], abs=1e-4)
    assert 10 * fit.standard_errors["gains"][0, 1] == pytest.approx(found.bse[0], rel=1e-3)
    cuts = peer.transform_threshold_params(found.params)[1:-1]
    assert_allclose(fit.params["cutpoints"] - intercept - 40 * slope, cuts, atol=1e-4)


def mixed_problem():
    frame, rng = regression_frame(150), np.random.default_rng(2)
    for name, share in {"choice": 0.2, "rating": 0.2, "time_taken": 0.2, "mode": 0.8}.items():
        frame[name] = frame[name].mask(rng.random(len(frame)) < share)
    emissions = [
        sm.Categorical("choice", ["kind", "x"], where="x > 30"),
        sm.Ordinal("rating", ["1", "x"], shared=["x"]),
        sm.Normal("time_taken"),
    ]
    return sm.Model(3, emissions, ["lag(kind, 1)", "x"], known="mode"), frame


def test_mixed_gradient_matches_finite_differences():
    model, frame = mixed_problem()
    problem = training_problem(model, sm.read_runs(frame))
    point = 0.5 * np.random.default_rng(0).standard_normal(problem.layout.free)
    nudges = 1e-5 * np.eye(len(point))
    numeric = (problem.log_density(point + nudges) - problem.log_density(point - nudges)) / 2e-5
    assert_allclose(problem.gradient(point)[1], numeric, atol=1e-6)


def test_mixed_likelihood_follows_from_the_reported_parameters():
    from scipy.special import expit, softmax
    from scipy.stats import norm

    model, frame = mixed_problem()
    fit = sm.fit(model, sm.read_runs(frame), starts=3)
    p = {name: values.to_numpy() for name, values in fit.params.items()}
    kinds, cuts = pd.get_dummies(frame["kind"]).to_numpy(float), np.r_[-np.inf, p["cutpoints"], np.inf]
    belief, total = p["initial"], 0.0
    for t, row in enumerate(frame.itertuples()):
        if t:
            belief = belief @ softmax(p["transition_weights"] @ [*kinds[t - 1], row.x], axis=1)
        if row.choice == row.choice and row.x > 30:
            belief = belief * softmax(p["gains_choice"] @ [*kinds[t], row.x], axis=1)[:, int(row.choice)]
        if row.rating == row.rating:
            mean = p["gains_rating"] @ [1, row.x]
            belief = belief * (expit(cuts[int(row.rating)] - mean) - expit(cuts[int(row.rating) - 1] - mean))
        if row.time_taken == row.time_taken:
            belief = belief * norm.pdf(row.time_taken, p["gains"][:, 0], p["noise"])
        if row.mode == row.mode:
            belief = belief * (np.arange(3) == row.mode)
        total, belief = total + np.log(belief.sum()), belief / belief.sum()
    assert fit.log_likelihood == pytest.approx(total, abs=1e-8)
    assert (np.diff(fit.trace) >= 0).all()


@pytest.mark.parametrize("names", [[-1, 0, 1], ["ask", "stop", "wait"], [0.5, 1.5, 10], [False, True, True]])
def test_categories_are_labels_and_survive_saving(names, tmp_path):
    frame = hidden_chain(30, 20)
    codes = frame.assign(choice=pd.factorize(np.take(names, frame["choice"]), sort=True)[0])
    named = sm.read_runs(frame.assign(choice=np.take(names, frame["choice"])))
    model = sm.Model(2, [sm.Categorical("choice")])
    sm.save(fit := sm.fit(model, named), tmp_path / "fit.nc")
    assert fit.params["category"].to_numpy().tolist() == sorted(set(names))
    expected = sm.fit(model, sm.read_runs(codes)).log_likelihood
    assert sm.score(sm.load(tmp_path / "fit.nc"), named)["log_likelihood"].sum() == pytest.approx(expected)


def test_an_unseen_category_is_named_unless_declared():
    seen, later = table(choice=["go", "go", "stop"]), table(choice=["wait"])
    with pytest.raises(ValueError, match="'wait'.*declare"):
        sm.score(sm.fit(sm.Model(1, [sm.Categorical("choice")]), seen), later)
    declared = sm.fit(sm.Model(1, [sm.Categorical("choice", categories=["stop", "wait", "go", "ask"])]), seen)
    assert sm.score(declared, later)["log_likelihood"].item() == pytest.approx(np.log(1 / 7))
    assert not declared.unidentified


def test_text_ratings_need_their_order():
    runs = table(rating=["low", "high", "high", "some", "high"])
    with pytest.raises(ValueError, match="give their order"):
        sm.fit(sm.Model(1, [sm.Ordinal("rating")]), runs)
    fit = sm.fit(sm.Model(1, [sm.Ordinal("rating", categories=["low", "some", "high"])], prior=None), runs)
    assert fit.log_likelihood == pytest.approx(np.log(0.2 * 0.2 * 0.6**3))


def test_a_missing_response_is_summed_out():
    given = sm.specify(PLAIN, **GUESS)
    scores = [sm.score(given, table(choice=[0, middle, 2], n=[1, 2, 3])) for middle in (0, 1, 2, np.nan)]
    *whole, missing = (np.exp(score["log_likelihood"].item()) for score in scores)
    assert missing == pytest.approx(sum(whole))
