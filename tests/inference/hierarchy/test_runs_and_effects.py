"""Runs that vary, and effects, against the linear mixed model and against what was simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steersman as sm
from support.small_study import MODEL, study_frame, study_runs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The chains here are short.

LINE = sm.Model(1, [sm.Normal("y", ["x"])])
QUICK = {"chains": 2, "draws": 300, "tune": 100, "target_accept": 0.85}
GAIN = "gains[0, x]"


def line_runs(labels, gains, samples=200, noise=0.2):
    """A run for each row of labels."""
    rng, frame = np.random.default_rng(0), pd.DataFrame(labels).loc[lambda rows: rows.index.repeat(samples)]
    x = rng.normal(size=len(frame))
    y = np.repeat(gains, samples) * x + np.repeat(np.broadcast_to(noise, len(gains)), samples) * rng.normal(size=len(x))
    return sm.read_runs(frame.assign(x=x, y=y).reset_index(drop=True))


@pytest.fixture(scope="module")
def drifting():
    gains = np.random.default_rng(1).normal(1, 0.15, 12)
    runs = line_runs({"run": range(12)}, gains, noise=0.2 * np.exp(np.random.default_rng(2).normal(0, 0.25, 12)))
    return gains, runs, sm.sample(LINE, runs, **QUICK)


@pytest.fixture(scope="module")
def study():
    """People differ, respond differently to the plant, learn, and gain with age."""
    rng = np.random.default_rng(0)
    labels = pd.DataFrame(
        [(n, run, ("first", "second")[run % 2]) for n in range(10) for run in range(6)],
        columns=["operator", "run", "plant"],
    )
    labels["age"] = 20 + 4 * labels["operator"]
    own, response = rng.normal(0, 0.1, 10), rng.normal(0.5, 0.15, 10)
    gains = 0.02 * labels["age"] + 0.03 * labels["run"] + own[labels["operator"]] + rng.normal(0, 0.02, 60)
    gains += response[labels["operator"]] * (labels["plant"] == "second")
    runs = line_runs(labels, gains.to_numpy())
    return (
        labels.assign(gain=gains),
        runs,
        sm.sample(LINE, runs, pooling="partial", effects=["plant", "centred(run)", "age"], **QUICK),
    )


def test_intervals_are_those_of_a_mean_of_runs(drifting):
    gains, runs, posterior = drifting
    fit, classical = sm.fit(LINE, runs), sm.fit(LINE, runs, runs_vary=False)
    assert np.array_equal(fit.point, classical.point) and classical.summary().at[GAIN, "sd"] < 0.2 * stats.sem(gains)
    for result in (fit, posterior):
        assert result.summary().at[GAIN, "sd"] == pytest.approx(stats.sem(gains), rel=0.2)
        assert result.summary().at[GAIN, "estimate"] == pytest.approx(gains.mean(), abs=0.015)
    row = posterior.run_spreads().loc[GAIN]
    assert row["lower"] < gains.std(ddof=1) < row["upper"]


def test_runs_that_do_not_vary_cost_little_width():
    runs = study_runs(gains={"ann": 1.0}, runs=4, samples=400)
    for make in (sm.fit, lambda *given, **options: sm.sample(*given, **options, **QUICK)):
        wide, narrow = (
            make(MODEL, runs, runs_vary=vary).summary().filter(regex="^gains", axis=0)["sd"] for vary in (True, False)
        )
        assert ((wide / narrow).between(0.85, 1.5)).all()


def test_only_the_chosen_parameters_vary(drifting):
    _, runs, _ = drifting
    posterior = sm.sample(LINE, runs, runs_vary=["noise"], **QUICK)
    assert list(posterior.run_spreads().index) == ["noise[0]"] and posterior.summary().at[GAIN, "sd"] < 0.01


def test_a_new_run_is_learnt_from_its_own_past_alone(drifting):
    _, _, posterior = drifting
    runs = line_runs({"run": [0, 1]}, [1.18, 0.85], samples=150)
    scores = sm.decode(posterior, runs)["log_likelihood"].to_numpy()
    assert scores.sum() == pytest.approx(sm.score(posterior, runs)["log_likelihood"].sum())
    assert_allclose(sm.decode(posterior, runs.rows(np.arange(150, 190)))["log_likelihood"], scores[150:190])
    known = stats.norm.logpdf(runs.frame["y"], np.repeat([1.18, 0.85], 150) * runs.frame["x"], 0.2)
    unlearnt = sm.score(sm.specify(LINE, gains=1.0, noise=0.2), runs)["log_likelihood"].sum()
    assert unlearnt + 50 < scores.sum() and known.sum() - 30 < scores.sum()
    # The next sample's density integrates to one.
    grid, live, densities = np.linspace(-1, 3, 81), sm.LiveDecoder(posterior), []
    for y in grid:
        live.reset()
        for sample in runs.frame[["x", "y"]].head(5).to_dict("records"):
            before = live.update(sample).evidence[None]
        densities.append(np.exp(live.update(x=1.0, y=y).evidence[None] - before))
    assert before == pytest.approx(scores[:5].sum()) and np.trapezoid(densities, grid) == pytest.approx(1, abs=2e-3)


def test_live_and_batch_agree_with_modes_runs_and_effects():
    frame = study_frame(gains={"ann": 1.0}, runs=4, drift=0.2)
    runs = sm.read_runs(frame.assign(hand=np.where(frame["run"] % 2, "left", "right")))
    posterior, one = sm.sample(MODEL, runs, effects=["hand"], **QUICK), runs.select(run=2)
    decoded, live = sm.decode(posterior, one, draws=50), sm.LiveDecoder(posterior, draws=50)
    readings = [live.update(sample) for sample in one.frame.to_dict("records")]
    assert_allclose([list(each.modes.values()) for each in readings[1:]], decoded["filtered"], atol=1e-9)
    assert readings[-1].evidence[None] == pytest.approx(decoded["log_likelihood"].sum().item())
    assert_allclose(decoded["smoothed"][-1], decoded["filtered"][-1], atol=1e-9)
    table = posterior.contrast("left", "right")
    assert {"time_in_mode[0]", "dwell_time[1]", "static_gain[1, error]"} <= set(table.index)
    assert table.at["time_in_mode[0]", "lower"] <= 0 <= table.at["time_in_mode[0]", "upper"]


def test_simulated_runs_vary_as_the_recorded_ones_do(drifting):
    gains, runs, posterior = drifting
    made = sm.simulate(posterior, like=runs.select(run=0), replicates=300).frame.groupby("replicate")
    slopes = made.apply(lambda run: run["x"] @ run["y"] / (run["x"] @ run["x"]))
    assert slopes.std() == pytest.approx(gains.std(ddof=1), rel=0.25)


def test_effects_match_regressions_on_the_true_gains(study):
    labels, _, population = study
    people = labels.groupby("operator").apply(
        lambda own: pd.Series(np.linalg.lstsq(np.c_[np.ones(6), own["plant"] == "second", own["run"]], own["gain"])[0])
    )
    plant = population.contrast("second", "first", by="plant").loc[GAIN]
    assert plant["estimate"] == pytest.approx(people[1].mean(), abs=0.015)
    assert plant["sd"] == pytest.approx(stats.sem(people[1]), rel=0.3)  # It is paired, and people respond differently.
    assert population.effect("run").at[GAIN, "estimate"] == pytest.approx(people[2].mean(), abs=0.003)
    line, age = (
        stats.linregress(*labels.groupby("operator")[["age", "gain"]].mean().to_numpy().T),
        population.effect("age"),
    )
    assert age.at[GAIN, "estimate"] == pytest.approx(line.slope, abs=0.5 * line.stderr)
    assert age.at[GAIN, "sd"] == pytest.approx(line.stderr, rel=0.35)
    assert population.contrast(5, 2, by="run").at[GAIN, "estimate"] == pytest.approx(
        3 * population.effect("run").at[GAIN, "estimate"]
    )
    assert list(population.effects().index.unique("effect")) == ["plant: second - first", "centred(run)", "age"]
    assert_allclose(
        population.params["gains"].mean(("chain", "draw")).squeeze(),
        labels.groupby("operator")["gain"].mean(),
        atol=0.03,
    )


def test_labels_have_their_effects_on_predictions(study, tmp_path):
    labels, runs, population = study
    own, lying = runs.select(operator=3), replace(runs, frame=runs.frame.assign(plant="first")).select(operator=3)
    sm.save(population, tmp_path / "all.nc")
    sm.save(population.operators[3], tmp_path / "one.nc")
    scores = sm.score(population, own)
    assert scores["log_likelihood"].sum() > sm.score(population, lying)["log_likelihood"].sum() + 100
    for result in (population.operators[3], sm.load(tmp_path / "all.nc"), sm.load(tmp_path / "one.nc")):
        pd.testing.assert_frame_equal(sm.score(result, own), scores)
    pd.testing.assert_frame_equal(sm.load(tmp_path / "all.nc").effects(), population.effects())
    made = sm.simulate(population.operators[3], like=own, replicates=20).frame.groupby("recorded_run")
    slopes = made.apply(lambda run: run["x"] @ run["y"] / (run["x"] @ run["x"]))
    assert_allclose(slopes, labels.loc[labels["operator"] == 3, "gain"], atol=0.07)
    assert (sm.classify(population, own)["predicted"] == 3).mean() > 0.5


def test_one_observer_is_enough():
    gains = np.tile([1.0, 1.4], 5) + np.random.default_rng(0).normal(0, 0.08, 10)
    runs = line_runs({"run": range(10), "blur": ["low", "high"] * 5}, gains)
    test = stats.ttest_ind(gains[1::2], gains[::2]).confidence_interval(0.9)
    for pooling in ("complete", "partial"):
        row = sm.sample(LINE, runs, pooling=pooling, effects="blur", **QUICK).contrast("high", "low").loc[GAIN]
        assert (row["lower"], row["upper"]) == pytest.approx(test, abs=0.03)


def test_an_arm_can_move_the_trust_transitions_alone():
    frame = sm.simulated_trust_study(40, 12).frame
    runs = sm.read_runs(frame.assign(arm=np.where(pd.factorize(frame["operator"])[0] % 2, "told", "untold")))
    posterior = sm.sample(
        sm.trust_model(outcome="outcome", rating="rating"), runs, effects={"arm": ["transition"]}, **QUICK
    )
    names = {label.split("[")[0] for label in posterior.contrast("told", "untold").index}
    assert names == {"transition", "transition_weights", "time_in_mode", "dwell_time"}
    intervenes = posterior.params["observation"].isel(category=1)
    assert (intervenes.sel(mode="trust") < intervenes.sel(mode="distrust")).all()


def test_people_who_differ_are_told_from_trust_that_moves():
    rng = np.random.default_rng(0)
    habits = pd.DataFrame(
        {"operator": np.repeat(range(60), 20), "said": rng.random(1200) < np.repeat(rng.beta(1.5, 1.5, 60), 20)}
    )
    models = {
        name: sm.Model(modes, [sm.Categorical("said")]) for name, modes in {"differ": 1, "same": 1, "moves": 2}.items()
    }
    comparison = sm.cross_validate(models, sm.read_runs(habits), pooling={"differ": "partial"}, folds=3)
    assert list(comparison.table.index) == ["differ", "moves", "same"] and np.isnan(
        comparison.table.at["differ", "aic"]
    )
    assert "whole operators" in comparison.headline and "a population for 'differ'" in comparison.headline


def test_each_person_has_their_own_stays():
    frames = [study_frame({name: 1.0}, runs=2, samples=samples) for name, samples in {"ann": 40, "bob": 120}.items()]
    frame = pd.concat([part.assign(run=copy, time=np.arange(len(part)) / 10) for part in frames for copy in (1, 2)])
    population = sm.sample(MODEL, sm.read_runs(frame), pooling="partial", **QUICK)
    for name, seconds in {"ann": 2.0, "bob": 6.0}.items():
        table = population.operators[name].summary()
        assert table.at["dwell_time[0]", "estimate"] == pytest.approx(seconds, rel=0.15)
        assert table.at["time_in_mode[0]", "estimate"] == pytest.approx(0.5, abs=0.05)
    assert population.contrast("bob", "ann").at["dwell_time[0]", "lower"] > 2


@pytest.mark.parametrize(
    "options, words",
    [
        ({"effects": ["height"]}, "needs a column 'height'"),
        ({"effects": ["x"]}, "must label whole runs"),
        ({"effects": ["lag(age)"]}, "cannot have a lag"),
        ({"effects": ["age", "2 * age"]}, "follows from those before"),
        ({"effects": ["site"]}, "several values"),
        ({"effects": ["weight"]}, "no value for operator 1"),
        ({"effects": ["operator"]}, "operators are no effect"),
        ({"effects": {"age": ["gain"]}}, "the parameter 'gain'"),
        ({"runs_vary": 3}, "runs_vary must be"),
        ({"operators_vary": ["noise"]}, 'needs pooling="partial"'),
    ],
)
def test_bad_levels_are_refused(options, words):
    labels = {"operator": [0, 0, 1], "run": [0, 1, 0], "age": [20, 20, 30], "site": "here", "weight": [1, 1, np.nan]}
    with pytest.raises(ValueError, match=words):
        sm.sample(LINE, line_runs(labels, [1, 1, 1], samples=20), **options)


def test_bad_questions_are_refused(study, drifting):
    _, runs, population = study
    for words, question in {
        "sample with effects": lambda: drifting[2].effect("run"),
        "must be one of the effects": lambda: population.effect("height"),
        "the plant 'third'": lambda: population.contrast("third", "first", by="plant"),
        "two numbers": lambda: population.contrast("old", "young", by="age"),
        "give by=": lambda: population.contrast(1, 2),
        "the runs must give it": lambda: sm.score(population, replace(runs, frame=runs.frame.drop(columns="plant"))),
    }.items():
        with pytest.raises(ValueError, match=words):
            question()
