import contextlib
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import steersman as sm
from support.oracle import random_estimate, regression, switching_frame

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format_1"
RICH = sm.Model(
    ["calm", "=busy"],
    [sm.StudentT("y", ["1", "x", "lag(centred(y))"], fixed={"x": {"calm": 1.0}}), sm.Categorical("side")],
    {"calm": ["1", "lag(side)"], "=busy": ["1", "z"]},
    sm.VirtualCounts(transitions={"calm": {"stay": 8, "leave": 2}}),
)


@pytest.fixture(scope="module")
def runs():
    frame = switching_frame([150, 150])
    return sm.read_runs(
        frame.assign(side=np.where(frame["z"].shift(-1) + frame["true"] > 0.5, "left", "right"), time=frame.index / 10)
    )


@pytest.fixture(scope="module")
def results(runs):
    posterior = sm.sample(RICH, runs, draws=300)
    return {
        "posterior": posterior,
        "fit": posterior.fit,
        "estimate": random_estimate(regression(3, forbidden=[(0, 1)])),
    }


@pytest.mark.parametrize("kind", ["posterior", "fit", "estimate"])
def test_saving_then_loading_changes_nothing(results, runs, kind, tmp_path):
    sm.save(results[kind], tmp_path / "a.nc")
    loaded = sm.load(tmp_path / "a.nc")
    assert (
        type(loaded) is type(results[kind])
        and loaded.model == results[kind].model
        and repr(loaded) == repr(results[kind])
    )
    xr.testing.assert_identical(loaded.params, results[kind].params)
    pd.testing.assert_frame_equal(sm.score(loaded, runs), sm.score(results[kind], runs), check_exact=True)


def test_a_file_is_replaced_only_if_asked(results, tmp_path):
    sm.save(results["fit"], tmp_path / "a.nc")
    with pytest.raises(ValueError, match="already exists"):
        sm.save(results["estimate"], tmp_path / "a.nc")
    sm.save(results["estimate"], tmp_path / "a.nc", overwrite=True)
    assert sm.load(tmp_path / "a.nc").layout.modes == 3


@pytest.mark.parametrize("name, group", [("fit", "params"), ("posterior", "posterior")])
def test_the_earliest_files_still_open_whole(runs, name, group):
    path = FIXTURES / f"early_{name}.nc"
    loaded = sm.load(path)
    xr.testing.assert_allclose(loaded.params, xr.load_dataset(path, group=group))
    fit = getattr(loaded, "fit", loaded)
    assert sm.score(fit, runs)["log_likelihood"].sum() == pytest.approx(fit.log_likelihood, rel=1e-9)
    assert loaded.summary().loc["gains[calm, x]", "estimate"] == pytest.approx(1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a/b", "/", ".", "a.b c ", "Łódź²", "chain", "mode", "50%", "a\0b", "a, b]"])
def test_any_name_saves_and_loads(name, tmp_path):
    frame = switching_frame([40] * 4)
    side = np.where(frame["true"] + frame["x"] > 0.5, name, "other")
    frame = frame.assign(
        **{name: side, f"{name}y": frame["y"], f"{name}arm": np.repeat([name, "b"], 80), "kind": side[::-1]}
    )
    runs = sm.Runs(frame.assign(operator=np.repeat([name, "b", "c", "d"], 40), run=1))
    model = sm.Model([name, "z"], [sm.Normal([f"{name}y", "z"], ["x", "kind"]), sm.Categorical(name, ["1", "x"])])
    short = {"chains": 1, "draws": 5, "tune": 20, "target_accept": 0.8}
    results = {name: sm.sample(model, runs, **short)}
    if name == "a/b":
        results["all"] = sm.sample(model, runs, pooling="partial", by=f"{name}arm", **short)
        results["one"] = results["all"].operators[name]
    sm.save(results, tmp_path)
    loaded = sm.load(tmp_path)
    assert list(loaded) == list(results)
    for key, result in results.items():
        xr.testing.assert_identical(loaded[key].params, result.params)
        pd.testing.assert_frame_equal(loaded[key].summary(), result.summary())


def test_counts_keyed_by_true_and_false_are_kept(runs, tmp_path):
    runs = sm.read_runs(runs.frame.assign(left=runs.frame["side"] == "left"))
    prior = sm.VirtualCounts(observations={0: {True: 9}})
    fit = sm.fit(sm.Model(2, [sm.Categorical("left", categories=[False, True])], prior=prior), runs)
    sm.save(fit, tmp_path / "a.nc")
    assert sm.fit(sm.load(tmp_path / "a.nc").model, runs).log_posterior == pytest.approx(fit.log_posterior)


@contextlib.contextmanager
def edited(folder):
    with h5py.File(shutil.copy(FIXTURES / "early_fit.nc", folder / "a.nc"), "r+") as file:
        yield file.attrs


def test_newer_truncated_and_foreign_files_are_clear_errors(tmp_path):
    with edited(tmp_path) as attributes:
        attributes["steersman_format"] = 99
    with pytest.raises(ValueError, match="format 99.*upgrade"):
        sm.load(tmp_path / "a.nc")
    whole = (FIXTURES / "early_fit.nc").read_bytes()
    for size in (0, 7, 2000, len(whole) - 100):
        (tmp_path / "b.nc").write_bytes(whole[:size])
        with pytest.raises(ValueError, match="b.nc is not a readable fit"):
            sm.load(tmp_path / "b.nc")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "c.nc")
    with pytest.raises(ValueError, match="not written by steersman"):
        sm.load(tmp_path / "c.nc")


def test_a_term_in_a_file_is_never_run(tmp_path):
    with edited(tmp_path) as attributes:
        attributes["encoding"] = attributes["encoding"].replace(
            '"z"', json.dumps(f"open({str(tmp_path / 'ran')!r}, 'w')")
        )
    with pytest.raises(ValueError, match="no function 'open'"):
        sm.load(tmp_path / "a.nc")
    assert not (tmp_path / "ran").exists()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.filterwarnings("ignore")
def test_a_fuzzed_file_is_refused_or_usable(runs, tmp_path):
    rng, refused, used = np.random.default_rng(0), 0, 0
    for _ in range(80):
        with edited(tmp_path) as attributes:
            plain = json.loads(attributes["encoding"])
            holder, key = (options := list(places(plain)))[rng.integers(len(options))]
            holder[key] = [None, -1, 10**9, "x", [], {}, [[1.0]], ["a"] * 9, True][rng.integers(9)]
            attributes["encoding"] = json.dumps(plain)
        try:
            loaded = sm.load(tmp_path / "a.nc")
        except ValueError as error:
            assert "a.nc is not a readable fit: " in str(error) and "\n" not in str(error)
            refused += 1
            continue
        assert len(loaded.summary())
        with contextlib.suppress(ValueError):  # It may now ask for a column or a rate that these runs lack.
            assert len(sm.score(loaded, runs)) == 2
            used += 1
    assert refused >= 40 and used >= 10
