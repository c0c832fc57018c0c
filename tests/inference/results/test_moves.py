"""`transition` and `dwell_time` against the simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import steersman as sm

DT = 0.1
MODEL = sm.Model(2, [sm.Normal("y")], ["1", "z"])


def simulated(runs, length, seed=0, slope=3.0):
    """Leaving depends steeply on z, so its chance at the mean z is a poor guide. Also each mode's true mean chance."""
    rng = np.random.default_rng(seed)
    z, mode, loud = rng.normal(size=(length, runs)), np.zeros((length, runs), int), rng.random((length, runs)) < 0.3
    mode[0], chance = rng.random(runs) < 0.5, np.zeros((length, runs))
    for t in range(1, length):
        chance[t] = expit(np.array([-4.0, -2.5])[mode[t - 1]] + slope * z[t] + loud[t] * bool(slope))
        mode[t] = mode[t - 1] ^ (rng.random(runs) < chance[t])
    y = 2 * mode + np.array([0.2, 0.4])[mode] * rng.normal(size=mode.shape)
    columns = {"y": y, "z": z, "sound": np.where(loud, "loud", "soft"), "truth": chance, "before": np.roll(mode, 1, 0)}
    frame = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()})
    frame = frame.assign(run=np.repeat(range(runs), length), time=np.tile(np.arange(length) * DT, runs))
    return sm.read_runs(frame), frame[frame["time"] > 0]


def leaving(summary, column="estimate"):
    return summary.loc[["transition[0, 1]", "transition[1, 0]"], column].to_numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("slope, model", [(3.0, MODEL), (0.0, sm.Model(2, [sm.Normal("y")]))])
def test_the_chance_of_a_move_is_its_average_and_gives_the_dwell_time(slope, model, tmp_path):
    runs, moves = simulated(300, 12, slope=slope)  # Most stays are cut by the end of a run.
    truth = moves.groupby("before")["truth"].mean().to_numpy()
    posterior = sm.sample(model, runs, draws=100, target_accept=0.8, runs_vary=False)
    sm.save(posterior, tmp_path / "a.nc")
    for result in (posterior.fit, sm.load(tmp_path / "a.nc")):
        summary = result.summary(0.999)
        assert (leaving(summary, "lower") < truth).all() and (truth < leaving(summary, "upper")).all()
        assert (leaving(summary, "sd") < 0.25 * truth).all()
        assert summary.filter(like="dwell", axis=0)["estimate"].to_numpy() == pytest.approx(DT / leaving(summary))
        assert "transition[to 1]" in repr(result)


def test_intervals_hold_the_true_average():
    held = []
    for seed in range(30):
        runs, moves = simulated(2, 300, seed)
        truth, summary = moves.groupby("before")["truth"].mean().to_numpy(), sm.fit(MODEL, runs, starts=2).summary()
        held += list((leaving(summary, "lower") < truth) & (truth < leaving(summary, "upper")))
    assert 0.8 <= np.mean(held) < 1


def test_each_value_of_a_discrete_input_has_its_own_average_even_on_long_data():
    runs, moves = simulated(100, 400)
    fit = sm.fit(sm.Model(2, [sm.Normal("y")], ["1", "sound", "z"]), runs, starts=2)
    for (sound, mode), truth in moves.groupby(["sound", "before"])["truth"].mean().items():
        assert fit.summary().loc[f"transition[{sound}, {mode}, {1 - mode}]", "estimate"] == pytest.approx(
            truth, rel=0.07
        )
    counted = fit.switches[0, 1] / fit.switches[0].sum()
    assert fit.summary().loc["dwell_time[0]", "estimate"] == pytest.approx(DT / counted, rel=0.01)


def test_a_mode_that_is_never_left_has_no_dwell_time():
    y = np.tile(np.repeat([0.0, 3.0], 20), 10) + np.repeat([0.1, 0.3] * 10, 20) * np.random.default_rng(0).normal(
        size=400
    )
    summary = sm.fit(
        sm.Model(2, [sm.Normal("y")]), sm.read_runs(pd.DataFrame({"y": y, "run": np.arange(400) // 40}))
    ).summary()
    assert summary.loc["dwell_time[0]", "estimate"] == pytest.approx(20, rel=0.1)
    assert np.isnan(summary.loc["dwell_time[1]", "estimate"]) and summary.loc["dwell_time[1]", "note"] == "never left"
