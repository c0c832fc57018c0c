import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from steersman.inference.results.estimate import Estimate


@pytest.fixture(scope="module")
def pilots():
    return sm.simulated_pilots(2)


@pytest.fixture(scope="module")
def run():
    return sm.simulated_study(2, seconds=15).select(operator="pilot_2", run=1)


def feed(decoder, runs):
    readings = [decoder.update(sample) for sample in runs.frame.to_dict("records")]
    return [each for each in readings if each.used]


def assert_equals_batch(fit, runs):
    readings, batch = feed(sm.LiveDecoder(fit), runs), sm.decode(fit, runs)
    modes = np.array([list(each.modes.values()) for each in readings])
    assert np.flatnonzero(np.isfinite(modes[:, 0])).tolist() == batch["sample"].values.tolist()
    np.testing.assert_allclose(modes[batch["sample"]], batch["filtered"], atol=1e-10)
    assert readings[-1].evidence[None] == pytest.approx(sm.score(fit, runs)["log_likelihood"].sum())
    return readings, batch


def test_fast_samples_with_drops_and_missing_values_equal_the_batch_filter(pilots, run):
    frame = run.frame.drop(index=[41, 60, 100, 101, 102, 103, 104]).reset_index(drop=True)
    frame.loc[frame["time"] == 8.0, "control"] = np.nan
    frame.loc[frame["time"] == 11.0, "error"] = np.nan
    assert_equals_batch(pilots["pilot_1"], replace(run, frame=frame))


def test_a_rate_that_does_not_divide_picks_the_same_samples(pilots, run):
    frame = run.frame.assign(time=np.arange(len(run.frame)) / 25)
    assert_equals_batch(pilots["pilot_1"], replace(run, frame=frame, dt=0.04))


def test_draws_are_averaged_as_in_the_batch(pilots, run):
    assert_equals_batch(Estimate(pilots["pilot_1"].layout, np.vstack([each.points for each in pilots.values()])), run)


def test_the_next_action_is_the_mixture_of_the_laws(pilots, run):
    fit, runs = pilots["pilot_2"], sm.read_runs(run.frame, dt=0.1)
    readings, batch = assert_equals_batch(fit, runs)
    error, control, now = runs.frame["error"], runs.frame["control"], 50
    laws = fit.params["gains"].values @ [error[now - 2], error[now - 3], control[now - 1], control[now - 2]]
    assert readings[now - 1].next_action["control"] == pytest.approx(batch["predicted"].sel(sample=now).values @ laws)


def test_evidence_is_that_of_classify(pilots, run):
    last = feed(sm.LiveDecoder(pilots), replace(run, frame=run.frame.drop(columns="error")))[-1]
    batch = sm.classify(pilots, run).iloc[0]
    assert last.evidence == pytest.approx(batch[list(pilots)].to_dict())
    assert last.operator == batch["predicted"] == "pilot_2"


def test_trust_trials_equal_the_batch_and_predict_the_next_choice():
    rng = np.random.default_rng(0)
    columns = {
        "object": ["can", "glass"],
        "outcome": ["good", "bad"],
        "intervened": [0, 1],
        "rating": [1, 2, 3, np.nan],
    }
    trials = pd.DataFrame({name: rng.choice(values, 60) for name, values in columns.items()})
    emissions = [sm.Categorical("intervened", ["object"]), sm.Ordinal("rating", where="object == 'can'")]
    runs = sm.read_runs(trials)
    fit = sm.fit(sm.Model(2, emissions, ["lag(outcome, 1)"]), runs, starts=2)
    assert_equals_batch(fit, runs)

    decoder, ahead = sm.LiveDecoder(fit), {"object": "can", "outcome": "good"}
    before = feed(decoder, runs)[-1]
    assert np.isnan(before.next_action["intervened"][1])
    predicted = decoder.predict(object="can")
    for name, value in (("intervened", 1), ("rating", 2)):
        decoder.reset()
        feed(decoder, runs)
        gained = decoder.update(ahead, **{name: value}).evidence[None] - before.evidence[None]
        assert predicted[name][value] == pytest.approx(np.exp(gained))
    with pytest.raises(ValueError, match="'vase'"):
        decoder.update(ahead, object="vase", intervened=0)


def test_blank_outcomes_are_read_live_as_in_the_batch():
    frame = sm.simulated_trust_study(8, 12).frame
    runs = sm.read_runs(frame.assign(outcome=frame["outcome"].mask(frame["intervened"] == 1)))
    fit, one = sm.fit(sm.trust_model(outcome="outcome"), runs), runs.select(operator=runs.operators[0])
    assert one.frame["outcome"].iloc[:-1].isna().any()
    assert feed(sm.LiveDecoder(fit), one)[-1].evidence[None] == pytest.approx(
        sm.score(fit, one)["log_likelihood"].item()
    )


def test_memory_is_constant_and_a_wild_value_passes(pilots):
    decoder, sizes = sm.LiveDecoder(pilots["pilot_1"]), []
    tracemalloc.start()
    for step in range(1200):
        reading = decoder.update(
            time=step * 0.1, error=1e300 if step == 9 else 0.01, control=np.inf if step == 20 else 0
        )
        if step in (199, 1199):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 8000
    assert sum(reading.modes.values()) == pytest.approx(1) and np.isfinite(reading.evidence[None])


def test_bad_samples_are_refused(pilots):
    decoder = sm.LiveDecoder(pilots)
    decoder.update(time=1.0, error=0, control=0)
    for sample, message in [
        ({"control": 0}, "needs 'error'"),
        ({"error": "left", "control": 0}, "must be a number"),
        ({"time": 0.5, "error": 0, "control": 0}, "reset"),
        ([0, 0], "maps column names"),
    ]:
        with pytest.raises(ValueError, match=message):
            decoder.update(sample)
    with pytest.raises(ValueError, match="every 0.2 s"):
        for step in range(20):
            decoder.update(time=2 + step * 0.2, error=0, control=0)
