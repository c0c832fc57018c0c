"""Partial pooling: the posterior against quadrature, and the result in use."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from steersman.inference.hierarchy.variation import Variation
from steersman.inference.parameters.named import Parameters

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The chains here are short.

SWITCHING = sm.Model(2, [sm.Normal("control", ["1", "error"])], ["1", "abs(error)"])
LINE = sm.Model(1, [sm.Normal("control", ["error"])])
QUICK = {"pooling": "partial", "chains": 2, "draws": 150, "tune": 100, "target_accept": 0.85}
GAINS = np.array([0.7, 0.9, 1.0, 1.1, 1.3, 1.5])


def switching_runs(samples=80, seed=0, gains=GAINS):
    """Each operator holds still, or follows the error with a gain of their own."""
    rng, frames = np.random.default_rng(seed), []
    for number, gain in enumerate(gains):
        mode, error = np.cumsum(rng.random(samples) < 0.1) % 2, rng.normal(size=samples)
        control = mode * gain * error + np.where(mode, 0.3, 0.05) * rng.normal(size=samples)
        labels = {"operator": f"P{number}", "skill": "expert" if number % 2 else "novice", "true_mode": mode}
        frames.append(pd.DataFrame({**labels, "error": error, "control": control}))
    return sm.read_runs(pd.concat(frames, ignore_index=True))


def line_runs(gains, samples=200):
    """A run for each (operator, label): gain."""
    rng, frames = np.random.default_rng(1), []
    for run, ((operator, label), gain) in enumerate(gains.items()):
        error = rng.normal(size=samples)
        columns = {"error": error, "control": gain * error + 0.2 * rng.normal(size=samples)}
        frames.append(pd.DataFrame({"operator": operator, "run": run, "label": label, **columns}))
    return sm.read_runs(pd.concat(frames, ignore_index=True))


@pytest.fixture(scope="module")
def population():
    return sm.sample(SWITCHING, switching_runs(), **QUICK)


@pytest.fixture(scope="module")
def conditions():
    """People differ a lot, and fatigue lowers everyone's gain a little. One of them was never tired."""
    rng = np.random.default_rng(0)
    gains = {(n, "rested"): gain for n, gain in enumerate(rng.normal(1, 0.4, 8))}
    gains |= {(n, "tired"): gains[n, "rested"] - 0.1 for n in range(7)}
    return sm.sample(LINE, line_runs(gains), by="label", **QUICK)


def test_posterior_matches_quadrature():
    """With one mode and a yes-or-no response, the model is the hierarchical binomial."""
    trials, yeses = np.array([30, 30, 4, 60, 12]), np.array([3, 15, 4, 40, 6])
    frames = [
        pd.DataFrame({"operator": n, "said": (np.arange(count) < yes).astype(int)})
        for n, (count, yes) in enumerate(zip(trials, yeses, strict=True))
    ]
    runs = sm.read_runs(pd.concat(frames, ignore_index=True))
    sampled = sm.sample(sm.Model(1, [sm.Categorical("said")]), runs, pooling="partial", draws=1500, target_accept=0.9)

    centre, log_spread = np.meshgrid(np.linspace(-5, 5, 101), np.linspace(-4, 2, 61), indexing="ij")
    nodes = np.linspace(-6, 6, 241)
    chance = special.expit(centre[..., None] + np.exp(log_spread)[..., None] * nodes)
    each = [
        stats.binom.pmf(yes, count, chance) * stats.norm.pdf(nodes) for count, yes in zip(trials, yeses, strict=True)
    ]
    weights = stats.logistic.pdf(centre) * stats.norm(np.log(0.5), np.hypot(0.6, 0.4)).pdf(log_spread)
    weights *= np.prod([part.sum(axis=-1) for part in each], axis=0)
    weights /= weights.sum()

    for grid, draws in ((centre, sampled.sampled.top), (log_spread, np.log(sampled.sampled.between[0].spreads))):
        mean = (weights * grid).sum()
        sd = np.sqrt((weights * (grid - mean) ** 2).sum())
        assert draws.mean() == pytest.approx(mean, abs=0.06 * sd)
        assert draws.std() == pytest.approx(sd, rel=0.06)
    expected = [(weights * (part * chance).sum(axis=-1) / part.sum(axis=-1)).sum() for part in each]
    found = sampled.params["observation"].sel(category=1).mean(("chain", "draw", "mode"))
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert sampled.diagnostics.ok


def test_fixed_scales_make_the_prior_independent_of_the_data():
    prior = sm.VirtualCounts(gain_sd=1.0, noise_scale=0.3, context_scale=1.0)
    emission = sm.Normal("control", ["1", "error", "lag(error, 1)"], shared=["lag(error, 1)"])
    drawn = []
    for runs in (switching_runs(), switching_runs(seed=1, gains=5 * GAINS)):
        layout = training_problem(replace(SWITCHING, emissions=[emission], prior=prior), runs).layout
        parameters = Parameters(layout)
        centre = parameters.point({"gains": 0.5, "noise": 0.3})
        drawn.append(parameters.flat(centre + Variation(layout).basis.T))
    np.testing.assert_allclose(*drawn, atol=1e-6)


def test_operators_and_their_spread_are_recovered(population):
    draws = population.idata["posterior"].to_dataset().sel(mode=1, term="error")
    assert population.params["gains"].dims == ("chain", "draw", "operator", "mode", "term")
    np.testing.assert_allclose(draws["gains"].mean(("chain", "draw")), GAINS, atol=0.15)
    for name, truth in {"population_gains": GAINS.mean(), "spread_gains": GAINS.std(ddof=1)}.items():
        assert draws[name].quantile(0.05) < truth < draws[name].quantile(0.95)
    stranger, typical = (
        each.params["gains"].sel(mode=1, term="error").std()
        for each in (population.new_operator(), population.typical_operator())
    )
    assert stranger > 1.5 * typical
    assert {"population_noise[0]", "spread_gains[1, error]"} <= set(population.summary().index)
    assert population.summary()["r_hat"].max() < 1.1
    assert repr(population).startswith("Population of 6 operators") and "spread" in population._repr_html_()


def test_each_run_meets_its_own_operator_and_a_stranger_a_new_one(population):
    runs = switching_runs(seed=5, gains=[*GAINS, 1.0])
    scores, decoded = sm.score(population, runs, draws=20), sm.decode(population, runs, draws=20, paths=2)
    for name, estimate in {"P0": population.operators["P0"], "P6": population.new_operator()}.items():
        own = runs.select(operator=name)
        expected = sm.score(estimate, own, draws=20)["log_likelihood"].item()
        assert scores.set_index("operator").loc[name, "log_likelihood"] == pytest.approx(expected)
        found = decoded["smoothed"][decoded["operator"] == name]
        np.testing.assert_allclose(found, sm.decode(estimate, own, draws=20)["smoothed"])
    assert (decoded["path"] == runs.frame["true_mode"].to_numpy()).mean() > 0.9
    assert sm.residuals(population, runs, draws=3).frame["control"].std() == pytest.approx(1, abs=0.2)


def test_operators_go_wherever_a_fit_goes(population):
    runs = switching_runs(300, seed=6).select(operator=["P0", "P5"])
    assert sm.classify(population.operators, runs)["predicted"].tolist() == ["P0", "P5"]
    assert len(sm.simulate(population.operators["P0"], like=runs, replicates=2)) == 4
    assert "operator 'P0'" in repr(population.operators["P0"])


def test_short_runs_predict_better_pooled_than_alone():
    train, test = switching_runs(25), switching_runs(300, seed=2)
    pooled = sm.score(sm.sample(SWITCHING, train, **QUICK), test, draws=50)["log_likelihood"].sum()
    alone = [sm.score(sm.fit(SWITCHING, own), test.select(operator=name)) for name, own in train.split().items()]
    assert pooled > pd.concat(alone)["log_likelihood"].sum() + 50


def test_contrast_between_operators(population):
    row = population.contrast("P5", "P0").loc["gains[1, error]"]
    assert row["lower"] < 0.8 < row["upper"] + 0.05 and row["positive"] > 0.99


def test_contrast_between_groups_carries_the_sampling_of_people():
    gains = np.random.default_rng(3).normal([[1.0], [1.5]], 0.3, (2, 8))
    runs = line_runs(
        {(f"{label}{n}", label): gain for label, row in zip("ab", gains, strict=True) for n, gain in enumerate(row)}
    )
    groups = sm.sample(LINE, runs, by="label", **QUICK)
    row = groups.contrast("b", "a").loc["gains[0, error]"]
    assert row["estimate"] == pytest.approx(np.diff(gains.mean(axis=1)).item(), abs=0.05)
    assert row["sd"] == pytest.approx(np.sqrt(gains.var(axis=1, ddof=1).sum() / 8), rel=0.25)
    assert groups.params["operator_group"].sel(operator="b3") == "b"
    unlabelled = replace(runs, frame=runs.frame.drop(columns="label"))
    pd.testing.assert_frame_equal(sm.score(groups, unlabelled, draws=5), sm.score(groups, runs, draws=5))


def test_contrast_between_conditions_is_paired(conditions):
    row = conditions.contrast("tired", "rested").loc["gains[0, error]"]
    assert -0.14 < row["lower"] < -0.1 < row["upper"] < -0.06
    assert conditions.params["gains"].sel(operator=7, group="tired").isnull().all()
    assert (0, "tired") in conditions.operators and conditions.contrast(0, 7).loc["gains[0, error]", "sd"] < 0.05


def test_saving_keeps_everything(population, conditions, tmp_path):
    for number, saved in enumerate([population, conditions]):
        sm.save(saved, tmp_path / f"{number}.nc")
        loaded = sm.load(tmp_path / f"{number}.nc")
        assert (
            loaded.idata.identical(saved.idata)
            and repr(loaded) == repr(saved)
            and list(loaded.operators) == list(saved.operators)
        )
        pd.testing.assert_frame_equal(loaded.summary(), saved.summary())
        np.testing.assert_array_equal(loaded.new_operator().points, saved.points)
    sm.save(population.operators["P1"], tmp_path / "one.nc")
    assert repr(sm.load(tmp_path / "one.nc")) == repr(population.operators["P1"])


def test_a_mode_with_few_samples_does_not_collapse():
    """Each of these operators is in the second mode for two samples, which its law can pass through."""
    frame = switching_runs(30, gains=[0.0] * 3).frame
    rng = np.random.default_rng(0)
    frame["control"] = rng.normal(size=90) + np.tile([0] * 28 + [1, 1], 3) * rng.normal(0, 30, 90)
    sampled = sm.sample(SWITCHING, sm.read_runs(frame), **{**QUICK, "draws": 30, "tune": 50})
    assert sampled.params["noise"].median(("chain", "draw")).min() > 0.01


def test_trust_models_pool_too():
    model = sm.trust_model(action="object", outcome="outcome", rating="rating")
    trusting = sm.sample(model, sm.simulated_trust_study(8, 30), **{**QUICK, "draws": 50})
    assert trusting.params["observation"].sizes["operator"] == 8
    intervenes = trusting.params["population_observation"].isel(category=1).mean(("chain", "draw", "given"))
    assert intervenes.sel(mode="trust") < intervenes.sel(mode="distrust")


def test_the_same_seed_gives_the_same_draws_on_any_cores():
    runs, options = switching_runs(30, gains=GAINS[:2]), {**QUICK, "draws": 10, "tune": 20}
    np.testing.assert_array_equal(*(sm.sample(SWITCHING, runs, cores=n, **options).points for n in (1, 2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooling": "some"}, "pooling 'some' is not one of"),
        ({"by": "skill"}, 'needs pooling="partial"'),
        ({"pooling": "partial", "by": "age"}, "must name a column"),
        ({"pooling": "partial", "by": "operator"}, "groups that operators share"),
        ({"pooling": "partial", "by": "error"}, "groups that operators share"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sm.sample(SWITCHING, switching_runs(20), **options)


def test_bad_questions_are_refused(population, conditions):
    runs = line_runs({(0, "rested"): 1.0})
    for message, question in {
        "at least two operators": lambda: sm.sample(LINE, runs, pooling="partial"),
        "sample with by='skill'": lambda: population.contrast("novice", "expert", by="skill"),
        "the operator 'P9'": lambda: population.contrast("P0", "P9"),
        "no groups": lambda: population.new_operator("novice"),
        "name one of": conditions.typical_operator,
        "the runs must give it": lambda: sm.score(conditions, replace(runs, frame=runs.frame.drop(columns="label"))),
    }.items():
        with pytest.raises(ValueError, match=message):
            question()
