"""Cross-validation against fits made by hand, closed forms and ArviZ."""

import itertools
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import steersman as sm
from steersman.cli import main
from steersman.commands.model_options import named_model
from steersman.inference.selection import cross_validation, ranking
from steersman.inference.selection.model_search import simplest_within_noise


def tracking(operators=1, runs=3, samples=210, seed=0, delay=2, noises=(0.3, 0.3)):
    """Simulated operators with one law on a white error, and a noise that changes every 30 samples."""
    rng, frames = np.random.default_rng(seed), []
    for operator in range(operators):
        for run in range(runs):
            error, time = rng.normal(size=samples), np.arange(samples)
            noise = np.take(noises, time // 30 % 2) * rng.normal(size=samples)
            signals = {"time": time / 10, "error": error, "control": (1 + operator) * np.roll(error, delay) + noise}
            frames.append(pd.DataFrame({"operator": f"p{operator}", "run": run, **signals}))
    return sm.read_runs(pd.concat(frames))


def law(*delays, modes=1, **options):
    return sm.Model(modes, [sm.Normal("control", [f"lag(error, {delay})" for delay in delays])], **options)


def least_squares(train, test):
    """The held-out log density of `law(2)`, by hand."""
    gain = (train.x @ train.control) / (train.x @ train.x)
    return stats.norm.logpdf(test.control, gain * test.x, np.sqrt(np.mean((train.control - gain * train.x) ** 2))).sum()


def lagged(runs, skip):
    by_run = runs.frame.groupby(["operator", "run"], observed=True)
    return runs.frame.assign(x=by_run["error"].shift(2))[by_run.cumcount() >= skip]


def test_each_operator_loses_runs_and_all_candidates_share_samples():
    runs = tracking(operators=2)
    table = sm.compare({"late": law(5, prior=None), "true": law(2, prior=None)}, runs, method="point")
    people = [own for _, own in lagged(runs, 5).groupby("operator", observed=True)]
    expected = sum(least_squares(own[own.run != run], own[own.run == run]) for own in people for run in range(3))
    whole = sum(least_squares(own, own) for own in people)
    assert list(table.index) == ["true", "late"] and (table["samples"] == 6 * 205).all()
    assert table.loc["true", ["elpd", "p", "aic", "bic"]].tolist() == pytest.approx(
        [expected, whole - expected, 8 - 2 * whole, 4 * math.log(615) - 2 * whole], abs=0.01
    )


def test_one_run_is_predicted_from_its_past():
    runs = tracking(runs=1, samples=200)
    frame = lagged(runs, 2)
    expected = sum(least_squares(frame.loc[: at - 1], frame.loc[at : at + 19]) for at in range(100, 200, 20))
    table = sm.compare({"a": law(2, prior=None)}, runs, method="point")
    assert table["elpd"].item() == pytest.approx(expected, abs=0.01)


def test_nothing_later_reaches_a_prediction_and_the_filter_carries_on():
    runs, models = tracking(runs=1, noises=(0.1, 1)), {"a": law(2, modes=2)}
    changed = replace(runs, frame=runs.frame.assign(control=runs.frame.control * (1 + 9 * (runs.frame.index > 115))))
    first, second = (
        sm.cross_validate(models, each, method="point").scores["a"].droplevel([0, 1]) for each in (runs, changed)
    )
    assert first.loc[:115].tolist() == pytest.approx(second.loc[:115].tolist())
    by_hand = sm.decode(sm.fit(models["a"], runs.rows(np.arange(105))), runs)["log_likelihood"]
    assert first.loc[:125].tolist() == pytest.approx(by_hand.loc[105:125].values, abs=1e-3)


def choices(people=6, trials=3):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"operator": np.repeat(range(people), trials), "choice": rng.choice(["a", "b"], people * trials)}
    )
    frame.loc[0, "choice"] = "rare"
    return sm.read_runs(frame.assign(rating=rng.normal(size=len(frame)), asked=frame.index % 3 > 0))


@pytest.mark.parametrize(("method", "tolerance"), [("short", 0.5), ("nuts", 0.3)])
def test_short_trials_leave_out_people_and_match_the_dirichlet_predictive(method, tolerance):
    runs = choices()
    frame = runs.frame
    expected = sum(
        math.log((((frame.operator != person) & (frame.choice == choice)).sum() + 1) / (15 + 3))
        for person, choice in zip(frame.operator, frame.choice, strict=True)
    )
    comparison = sm.cross_validate({"a": sm.Model(1, [sm.Categorical("choice")])}, runs, method=method)
    assert "operators in 6 folds" in comparison.headline
    assert comparison.table["elpd"].item() == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(("method", "tolerance"), [("short", 0.6), ("laplace", 2.0)])
def test_predictions_average_over_the_posterior(method, tolerance):
    runs = tracking(runs=2, samples=8, seed=3)
    prior, frame = sm.VirtualCounts(gain_sd=2.0, noise_scale=0.5, noise_spread=0.5), lagged(runs, 2)
    gain, log_noise = (each.reshape(-1, 1) for each in np.meshgrid(np.linspace(-3, 5, 400), np.linspace(-4, 2, 200)))
    each = stats.norm.logpdf(frame.control, gain * frame.x.to_numpy(), np.exp(log_noise))
    log_prior, expected = stats.norm.logpdf(gain, 0, 2) + stats.norm.logpdf(log_noise, math.log(0.5), 0.5), 0.0
    for held in (frame.run.to_numpy() == run for run in range(2)):
        posterior = special.log_softmax(log_prior + each[:, ~held].sum(axis=1, keepdims=True))
        expected += special.logsumexp(posterior + each[:, held], axis=0).sum()
    table = sm.compare({"a": law(2, prior=prior)}, runs, method=method)
    assert table["elpd"].item() == pytest.approx(expected, abs=tolerance)


def test_mixed_models_share_each_response_whatever_its_order_or_condition():
    choice, rating = sm.Categorical("choice"), sm.Normal("rating")
    models = {"a": sm.Model(1, [choice, rating]), "b": sm.Model(1, [replace(rating, where="asked"), choice])}
    comparison = sm.cross_validate(models, choices(people=40), method="point")
    assert comparison.folds == 10
    assert comparison.table["elpd_diff"].tolist() == pytest.approx([0, 0], abs=0.1)


def test_standard_errors_are_over_runs_and_ignore_their_lengths():
    values, units = np.random.default_rng(0).normal(size=(12, 50)), np.repeat(range(12), 50)
    assert ranking.standard_error(values.ravel(), units) == pytest.approx((12 * stats.sem(values.sum(axis=1)), 11))
    assert ranking.standard_error(np.ones(78), np.repeat(range(12), range(1, 13)))[0] == 0


def test_blocks_keep_the_error_honest_under_autocorrelation():
    noise = np.random.default_rng(0).normal(size=(200, 1010))
    series = sum(noise[:, shift : shift + 1000] for shift in range(10))
    errors = [ranking.standard_error(each, np.repeat([0, 1], 500))[0] for each in series]
    assert np.mean(errors) == pytest.approx(10 * math.sqrt(1000), rel=0.1)


def test_stacking_survives_huge_scores():
    assert ranking.stacking_weights(np.array([[5000.0, 4885.0]] * 4)) == pytest.approx([1, 0])
    assert ranking.stacking_weights(np.array([[0.0, -900.0]] * 3 + [[-900.0, 0.0]])) == pytest.approx([0.75, 0.25])


def test_arviz_agrees_and_draws_the_table():
    import arviz as az

    models = {"a": law(2), "b": law(2, 3, 4), "c": law(1)}
    comparison = sm.cross_validate(models, tracking(runs=12, samples=20), method="point")
    theirs, ours = az.compare(comparison.to_arviz(), round_to="none"), comparison.table
    assert list(ours.columns[:10]) == list(theirs.columns) and list(ours.index) == list(theirs.index)
    for column in ("elpd", "se", "p", "elpd_diff"):
        assert ours[column].tolist() == pytest.approx(theirs[column].tolist())
    assert [each.elpd_i.sum() for each in comparison.to_arviz().values()] == pytest.approx(ours["elpd"].tolist())
    assert ours["dse"].tolist() == pytest.approx((theirs["dse"] * math.sqrt(12 / 11)).tolist())
    assert ours["weight"].tolist() == pytest.approx(theirs["weight"].tolist(), abs=0.01)
    az.plot_compare(ours, backend="none")


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_arviz_gets_the_same_figures_from_runs_of_thousands_of_nats(scale):
    import arviz as az

    runs = tracking(runs=10)
    runs = sm.read_runs(runs.frame.assign(control=scale * runs.frame.control))
    comparison = sm.cross_validate({"a": law(2), "b": law(2, 3), "c": law(1)}, runs, method="point")
    assert comparison.by("operator", "run").abs().min(axis=None) > 1000
    theirs = az.compare(comparison.to_arviz(), round_to="none")
    for column in ("elpd", "elpd_diff", "weight"):
        assert theirs[column].tolist() == pytest.approx(comparison.table[column].tolist(), abs=0.02)


def test_any_executor_gives_the_same_table_and_a_rerun_resumes(tmp_path, monkeypatch):
    runs, models = tracking(runs=2, samples=60), {"a": law(2), "b": law(2, modes=2)}
    first = sm.compare(models, runs, folder=tmp_path, cores=1)
    next(tmp_path.rglob("*.npz")).write_bytes(b"cut short")
    with ThreadPoolExecutor(3) as pool:
        pd.testing.assert_frame_equal(sm.compare(dict(reversed(models.items())), runs, executor=pool), first)
    done, original = [], cross_validation.score_fold

    def score_fold(*job):
        done.append(job)
        return original(*job)

    monkeypatch.setattr(cross_validation, "score_fold", score_fold)
    pd.testing.assert_frame_equal(sm.compare(models, runs, folder=tmp_path), first)
    assert len(done) == 1
    sm.compare(models, tracking(runs=2, samples=60, seed=1), folder=tmp_path)
    assert len(done) == 7


def test_failures_cost_no_one_else():
    frame = tracking(operators=4, runs=2).frame
    frame = frame[(frame.operator != "p3") | (frame.time < 0.15)]
    runs = sm.read_runs(frame.assign(extra=np.where(frame.operator == "p2", 0.0, frame.error.shift(7, fill_value=0))))
    fragile = sm.Model(1, [sm.Normal("control", ["lag(error, 2)", "extra"])], prior=None)
    comparison = sm.cross_validate({"fragile": fragile, "a": law(2)}, runs, method="point")
    assert comparison.table["elpd"].notna().to_dict() == {"a": True, "fragile": False} and not comparison.complete
    assert comparison.by("operator")["fragile"].notna().to_dict() == {"p0": True, "p1": True, "p2": False}
    assert "operator p3" in comparison.notes[0] and "failed on operator p2" in comparison.notes[1]


def test_different_devices_and_missing_priors_are_warned_of():
    coarse = sm.Model(1, [sm.Normal("control", ["lag(error, 2)"], resolution=0.5)])
    with pytest.warns(UserWarning) as caught:
        sm.compare({"a": law(2, prior=None), "b": coarse}, tracking(samples=30))
    assert ["different devices" in str(caught[0].message), "proper prior: a" in str(caught[1].message)] == [True] * 2


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        ([law(2)], {}, "by name"),
        ({"a": law(2), "b": sm.Model(1, [sm.Normal("error")])}, {}, "same responses"),
        ({"a": law(2), "b": law(500)}, {}, "candidate 'b'"),
        ({"a": law(2)}, {"leave_out": "samples"}, "leave_out"),
        ({"a": law(2)}, {"leave_out": "operators"}, "at least two"),
        ({"a": law(2)}, {"leave_out": "runs"}, "one run"),
        ({"a": law(2)}, {"method": "psis"}, "method"),
        ({"a": law(2)}, {"folds": 1}, "folds"),
        ({"a": law(2)}, {"folds": 10**9}, "folds.*limit"),
        ({"a": law(2)}, {"cores": 10**6}, "cores.*limit"),
        (dict.fromkeys(map(str, range(2000)), law(2)), {}, "models.*limit"),
    ],
)
def test_bad_input(models, options, words):
    with pytest.raises(ValueError, match=words):
        sm.compare(models, tracking(runs=1), **options)


@pytest.mark.parametrize(("delay", "noises", "modes"), [(1, (0.3, 0.3), 1), (4, (0.1, 1.0), 2)])
def test_the_search_finds_the_delay_and_modes(delay, noises, modes):
    search = sm.search_models(tracking(delay=delay, noises=noises), modes=[1, 2, 3], contexts=["none", "sizes"])
    assert (search.structure.modes, search.structure.delay, search.structure.lags) == (modes, delay, 1)
    assert search.model.mode_count == modes and search.name in search.table.index


@pytest.mark.parametrize("option", ["modes", "delays", "lags"])
@pytest.mark.parametrize("values", [range(1, 10**12), itertools.count(1), 10**9])
def test_a_search_too_large_is_refused_at_once(option, values):
    with pytest.raises(ValueError, match=f"{option}.*limit"):
        sm.search_models(tracking(runs=1), **{option: values})


def test_too_many_prior_scales_are_refused_at_once():
    with pytest.raises(ValueError, match="scales.*limit"):
        sm.prior_sensitivity(law(2), tracking(runs=1), scales=range(1, 10**12))


def test_a_simpler_model_wins_within_noise_but_is_not_excused_by_its_own_failure():
    columns = {"elpd_diff": [0, -8, -20, -600], "dse": [0, 5, 5, 400], "parameters": [60, 40, 30, 10]}
    assert simplest_within_noise(pd.DataFrame(columns, ["leader", "close", "worse", "erratic"])) == "close"


def test_the_command_compares_and_searches(tmp_path, capsys):
    tracking(runs=2).frame.to_csv(data := tmp_path / "runs.csv", index=False)
    assert main(["compare", str(data), "--model", "paper", "--modes", "1", "--delay", "2", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["table"][0]["model"] == "paper modes=1 delay=2"
    search = ["compare", str(data), "--modes", "1", "--out", str(tmp_path / "out")]
    assert main(search) == 0 and "Chose modes=1 delay=2 lags=1" in capsys.readouterr().out
    assert named_model(str(tmp_path / "out/model.toml")).emissions[0].terms == ("lag(error, 2)", "lag(control, 1)", "1")
    assert main(search) == 2 and "--overwrite" in capsys.readouterr().err
