"""A mode means the same thing for every operator, wherever noise does not settle the order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steersman as sm
from steersman.inference.operators.matching import matching_orders
from steersman.reporting import page

MODEL = sm.Model(2, [sm.Normal("control", ["lag(error, 1)"])])


def people(gains, noises, scales=None, samples=240, seed=0):
    """Simulated operators, with a row of gains and of noises each, who take their modes in turn."""
    rng, frames = np.random.default_rng(seed), []
    for person, (gain, noise) in enumerate(zip(gains, noises, strict=True)):
        mode, scale = np.arange(samples) // 20 % len(gain), 1 if scales is None else scales[person]
        for run in range(2):
            error = rng.normal(size=samples)
            control = np.take(gain, mode) * np.roll(error, 1) + np.take(noise, mode) * rng.normal(size=samples)
            signals = {"time": np.arange(samples) / 10, "error": scale * error, "control": scale * control}
            frames.append(pd.DataFrame({"operator": f"p{person}", "run": run, **signals}))
    return sm.read_runs(pd.concat(frames))


def table(results, name="gains"):
    fits = [each if isinstance(each, sm.Fit) else each.fit for each in results.values()]
    return np.array([fit.params[name].to_numpy().ravel() for fit in fits])


@pytest.fixture(scope="module")
def alike():
    return people([[1, -1]] * 6, [[0.2, 0.2]] * 6)


@pytest.fixture(scope="module")
def fits(alike):
    return sm.fit_each(MODEL, alike, starts=4)


def test_equal_noises_are_matched_by_law_and_the_group_rises_in_noise(alike, fits):
    alone = {name: sm.fit(MODEL, runs, starts=4) for name, runs in alike.split().items()}
    assert len(set(np.sign(table(alone)[:, 0]))) == 2
    assert np.ptp(table(fits), axis=0).max() < 0.1
    assert np.diff(np.log(table(fits, "noise")).mean(axis=0)) > 0
    for name, runs in alike.split().items():
        assert_allclose(sm.score(fits[name], runs)["log_likelihood"], sm.score(alone[name], runs)["log_likelihood"])


def test_saved_and_resumed_fits_are_matched_as_fresh_ones_are(alike, fits, tmp_path):
    for count in (1, 2, 6, 6):
        runs = alike.select(operator=[f"p{person}" for person in range(count)])
        again = sm.fit_each(MODEL, runs, starts=4, folder=tmp_path)
        assert_array_equal(table(sm.load(tmp_path)), table(again))
    assert len(again.resumed) == 6
    assert_allclose(table(again), table(fits))


@pytest.mark.filterwarnings("ignore:operator")
def test_posteriors_are_matched_as_their_fits_are(alike, fits, tmp_path):
    sm.sample_each(MODEL, alike, start=fits, draws=20, tune=30, chains=1, target_accept=0.8, folder=tmp_path)
    means = [each.params["gains"].mean(["chain", "draw"]).to_numpy().ravel() for each in sm.load(tmp_path).values()]
    assert_allclose(means, table(fits), atol=0.1)


def test_every_fit_of_a_report_is_numbered_alike(alike, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "sections", lambda *_: [])
    report = sm.report(alike, tmp_path, model={"mine": MODEL}, draws=0)
    gains = report.tables["parameters"]["estimate"].xs("gains[0, lag(error, 1)]", level="parameter")
    assert np.ptp(gains) < 0.1
    for name in ("fits", "held_out_fits"):
        assert_allclose(table(sm.load(tmp_path / name))[:, 0], gains, atol=0.1)


def test_noise_keeps_the_order_where_it_is_clear():
    fits = sm.fit_each(MODEL, people([[1, -1], [-1, 1], [1, -1]], [[0.1, 0.3]] * 3), starts=4)
    assert_allclose(table(fits), [[1, -1], [-1, 1], [1, -1]], atol=0.1)


def test_those_with_equal_noises_follow_one_whose_noise_is_clear():
    fits = sm.fit_each(MODEL, people([[1, -1]] * 3 + [[-1, 1]], [[0.2, 0.21]] * 3 + [[0.1, 0.3]]), starts=4)
    assert_allclose(table(fits), [[-1, 1]] * 4, atol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_matching_ignores_scales_and_the_old_numbering(seed):
    rng, model = np.random.default_rng(seed), replace(MODEL, modes=3)
    gains = np.array([0, 1, -1]) * rng.uniform(0.7, 2, (4, 1))
    runs = people(gains, [[0.02, 0.2, 0.2]] * 4, scales=10 ** rng.uniform(-2, 2, 4), seed=seed)
    fits = sm.fit_each(model, runs, starts=8)
    assert_allclose(table(fits), gains * np.sign(table(fits)[0, 1]), atol=0.1)
    shuffled = {name: fit.renumbered(rng.permutation(3)) for name, fit in fits.items()}
    orders = matching_orders(shuffled, runs.split())
    assert_allclose(table({name: fit.renumbered(orders[name]) for name, fit in shuffled.items()}), table(fits))


def test_modes_that_the_model_tells_apart_stay_put(alike):
    law = sm.Normal("control", ["lag(error, 1)", "1"], fixed={"1": {0: 0.0}})
    fits = {name: sm.fit(sm.Model(2, [law]), runs, starts=2) for name, runs in alike.split().items()}
    assert {tuple(order) for order in matching_orders(fits, alike.split()).values()} == {(0, 1)}


def test_choices_are_matched_by_their_laws_but_never_against_a_rank():
    rng, mode = np.random.default_rng(0), np.arange(400) // 40 % 2
    cue = rng.normal(size=(6, 400))
    chose = rng.random(cue.shape) < 1 / (1 + np.exp(-3 * (2 * mode - 1) * cue))
    frame = pd.DataFrame({"operator": np.repeat(range(6), 400), "cue": cue.ravel(), "chose": chose.ravel().astype(int)})
    runs, model = sm.read_runs(frame), sm.Model(2, [sm.Categorical("chose", ["1", "cue"])])
    fits = sm.fit_each(model, runs, starts=4)
    slopes = [fit.params["gains"].sel(term="cue").isel(mode=0, category=-1).item() for fit in fits.values()]
    assert len(set(np.sign(slopes))) == 1
    ranked = replace(model, ranked_by=("chose", 1))
    for name, fit in sm.fit_each(ranked, runs, starts=4).items():
        assert_array_equal(fit.points, sm.fit(ranked, runs.select(operator=name), starts=4).points)
