"""Pseudo-residuals and prior sensitivity, against closed forms and data drawn from the model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import steersman as sm
from steersman.inference.results.estimate import Estimate


def table(**columns):
    return sm.read_runs(pd.DataFrame(columns))


def test_one_normal_law_gives_standardised_errors_far_into_both_tails():
    truth = sm.specify(sm.Model(1, [sm.Normal("y", ["lag(x, 1)"])]), gains=[[2.0]], noise=[0.5])
    found = sm.residuals(truth, table(x=[1.0, 2.0, 3.0, 4.0, 5.0], y=[0.0, 2.5, 14.0, np.nan, -2.0])).frame["y"]
    assert found.tolist() == pytest.approx([np.nan, 1, 20, np.nan, -20], nan_ok=True)


def test_draws_are_averaged_as_distributions():
    model, y = sm.Model(1, [sm.Normal("y")]), np.array([-1.0, 0.3, 2.0])
    first, second = (sm.specify(model, gains=[[mean]], noise=[1.0]) for mean in (0.0, 2.0))
    both = Estimate(first.layout, np.vstack([first.points, second.points]))
    expected = stats.norm.ppf((stats.norm.cdf(y) + stats.norm.cdf(y, 2)) / 2)
    assert sm.residuals(both, table(y=y)).frame["y"].tolist() == pytest.approx(expected)


def test_the_true_model_leaves_independent_normals_for_censored_and_discrete_responses():
    rng = np.random.default_rng(0)
    mode = np.cumsum(rng.random(6000) < 1 / (1 + np.exp(2))) % 2
    y = np.clip(np.round(2 * mode + np.take([0.3, 1.0], mode) * rng.standard_t(5, len(mode))), -1, 3)
    runs = table(y=y, choice=np.where(rng.random(len(mode)) < np.take([0.9, 0.2], mode), "a", "b"))
    emissions = [sm.StudentT("y", dof=5, resolution=1, limits=(-1, 3), censored=True)]
    model = sm.Model(2, [*emissions, sm.Categorical("choice", categories=["a", "b"])])
    checked = sm.residuals(sm.fit(model, runs, starts=4), runs)
    assert all("as they should" in note for note in checked.notes)
    assert min(stats.kstest(checked.frame[name], "norm").pvalue for name in ("y", "choice")) > 0.01
    assert abs(checked.frame["y"].corr(checked.frame["choice"])) < 0.04


def test_each_fault_is_named():
    truth, noise = sm.specify(sm.Model(1, [sm.Normal("y")]), gains=[[0.0]], noise=[1.0]), np.random.default_rng(0)
    white = noise.normal(size=2000)
    faults = {
        "higher": white + 0.3,
        "too confident": 1.3 * white,
        "heavier": noise.standard_t(4, 2000) / np.sqrt(2),
        "at lag 3": (white + np.roll(white, 3)) / np.sqrt(2),
        "sizes": white * np.where(np.arange(2000) // 100 % 2, 0.2, 1.4),
    }
    for words, y in faults.items():
        assert words in repr(sm.residuals(truth, table(y=y)))


def test_correlations_stay_within_runs():
    truth = sm.specify(sm.Model(1, [sm.Normal("y")]), gains=[[0.0]], noise=[1.0])
    checked = sm.residuals(truth, table(run=np.repeat(range(4), 2), y=np.repeat([1.0, -1.0, 1.0, -1.0], 2)))
    assert checked.autocorrelation(2)["y"].tolist() == pytest.approx([1, np.nan], nan_ok=True)


def test_sensitivity_follows_the_counting_formula():
    model = sm.Model(1, [sm.Categorical("choice")], prior=sm.VirtualCounts(observations={0: {"a": 2}}))
    row = sm.prior_sensitivity(model, table(choice=["a"] + ["b"] * 9)).loc["observation[0, a]"]
    moved = row["estimate"] + row["standard_error"] * row[["shift_x0.25", "shift_x4"]]
    assert [row["estimate"], *moved] == pytest.approx([3 / 13, 1.5 / 10.75, 9 / 22], abs=1e-4)


def test_plenty_of_data_is_insensitive_and_no_prior_is_refused():
    runs = table(y=np.random.default_rng(0).normal(size=2000))
    assert sm.prior_sensitivity(sm.Model(1, [sm.Normal("y")]), runs)["largest"].max() < 0.05
    with pytest.raises(ValueError, match="prior=None"):
        sm.prior_sensitivity(sm.Model(1, [sm.Normal("y")], prior=None), runs)
