"""A fit for each operator: equal to single fits wherever it runs, resumable, and safe to interrupt."""

import _thread
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import steersman as sm
from steersman.cli import main
from steersman.inference.em import search
from steersman.inference.sampling import nuts
from support.small_study import GAINS, MODEL, study_frame, study_runs


@pytest.fixture(scope="module")
def runs():
    return study_runs()


@pytest.fixture(scope="module")
def fits(runs):
    return sm.fit_each(MODEL, runs, seed=3)


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        assert_array_equal(found[name].points, expected[name].points)


def test_each_fit_is_that_operators_own_on_any_number_of_cores(runs, fits):
    assert_same(fits, {name: sm.fit(MODEL, runs.select(operator=name), seed=3) for name in GAINS})
    assert_same(sm.fit_each(MODEL, runs, seed=3, cores=1), fits)
    gains = fits.summary()["estimate"].xs("gains[1, lag(error, 1)]", level="parameter")
    assert gains.to_dict() == pytest.approx(GAINS, abs=0.08)


def test_each_posterior_is_that_operators_own_and_warnings_say_whose(runs, fits):
    with pytest.warns(UserWarning) as caught:
        posteriors = sm.sample_each(MODEL, runs, start=fits, draws=30, tune=50, chains=2)
    assert {str(each.message).split(":")[0] for each in caught} == {f"operator {name!r}" for name in GAINS}
    with pytest.warns(UserWarning):
        alone = sm.sample(MODEL, runs.select(operator="bob"), start=fits["bob"], draws=30, tune=50, chains=2)
    assert_array_equal(posteriors["bob"].points, alone.points)


def test_one_failure_is_reported_and_loses_nobody_else(tmp_path):
    frame = study_frame()
    frame.loc[frame["operator"] == "ann", "control"] = np.nan
    with pytest.warns(UserWarning, match="operator 'ann' failed"):
        fits = sm.fit_each(MODEL, sm.read_runs(frame), starts=2, folder=tmp_path)
    assert list(fits) == list(sm.load(tmp_path)) == ["bob", "cy"]
    assert list(fits.failures) == ["ann"]
    with pytest.raises(ValueError, match="control"):
        sm.fit_each(MODEL, sm.read_runs(frame.drop(columns="control")))


def test_a_rerun_does_only_what_is_missing(runs, fits, tmp_path):
    sm.fit_each(MODEL, runs, seed=3, folder=tmp_path)
    (tmp_path / "bob.nc").unlink()
    written = (tmp_path / "ann.nc").stat().st_mtime_ns
    again = sm.fit_each(MODEL, study_runs(), seed=3, folder=tmp_path, cores=1, method="auto")
    assert again.resumed == ["ann", "cy"]
    assert (tmp_path / "ann.nc").stat().st_mtime_ns == written
    assert_same(again, fits)
    assert_same(sm.load(tmp_path), fits)
    with pytest.warns(UserWarning, match="earlier work: bob.nc, cy.nc"):
        sm.fit_each(MODEL, runs.select(operator="ann"), seed=3, folder=tmp_path)


@pytest.mark.parametrize("change", ["model", "data", "resolution", "seed", "starts"])
def test_other_work_is_neither_reused_nor_replaced_unasked(runs, change, tmp_path):
    call = {"model": MODEL, "runs": runs.select(operator="ann"), "starts": 2, "folder": tmp_path}
    first, frame = sm.fit_each(**call), call["runs"].frame.copy()
    frame.loc[50, "control"] += 1e-9
    call |= {
        "model": {"model": replace(MODEL, prior=sm.VirtualCounts(transitions=2))},
        "data": {"runs": replace(call["runs"], frame=frame)},
        "resolution": {"runs": replace(call["runs"], resolution={"control": 0.001})},
        "seed": {"seed": 1},
        "starts": {"starts": 3},
    }[change]
    with pytest.raises(ValueError, match="another model, data or settings"):
        sm.fit_each(**call)
    assert_same(sm.load(tmp_path), first)
    assert sm.fit_each(**call, overwrite=True).resumed == []
    assert sm.fit_each(**call).resumed == ["ann"]


def test_awkward_names_stay_inside_the_folder_and_come_back(fits, tmp_path):
    named = dict.fromkeys(["../x", "=1+1", "Ann", "ann", 7, "007", "con", ".hidden"], fits["ann"])
    sm.save(named, tmp_path / "fits")
    assert list(sm.load(tmp_path / "fits")) == list(named)
    assert os.listdir(tmp_path) == ["fits"]
    assert len({name.lower() for name in os.listdir(tmp_path / "fits")}) == len(named)
    with pytest.raises(ValueError, match="already exists"):
        sm.save({"new": fits["bob"], "ann": fits["bob"]}, tmp_path / "fits")
    assert not (tmp_path / "fits" / "new.nc").exists()
    with pytest.raises(ValueError, match="must differ"):
        sm.save({7: fits["ann"], "7": fits["bob"]}, tmp_path / "other")


def test_ctrl_c_stops_a_search_and_keeps_finished_fits(runs, tmp_path, monkeypatch):
    climb, problems, later = search.Climber.climb, [], []

    def slow_after_the_first_operator(climber, *args):
        problems.append(climber.problem)
        if climber.problem is not problems[0]:
            while not (tmp_path / "ann.nc").exists():
                time.sleep(0.01)
            if not later:
                _thread.interrupt_main()
            later.append(time.sleep(0.05))
        return climb(climber, *args)

    monkeypatch.setattr(search.Climber, "climb", slow_after_the_first_operator)
    with pytest.raises(KeyboardInterrupt) as caught:
        sm.fit_each(MODEL, runs, starts=100, folder=tmp_path, cores=1)
    assert len(later) < 50
    assert list(caught.value.finished) == list(sm.load(tmp_path)) == ["ann"]


def test_ctrl_c_stops_chains_in_worker_threads(runs, fits, monkeypatch):
    one_chain, began = nuts._one_chain, []

    def interrupted(*given):
        began.append(time.monotonic())
        _thread.interrupt_main()
        return one_chain(*given)

    monkeypatch.setattr(nuts, "_one_chain", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        sm.sample_each(MODEL, runs, start=fits, draws=10**5, cores=1, runs_vary=False)
    assert len(began) == 1
    assert time.monotonic() - began[0] < 10
    assert not caught.value.finished


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
def test_a_full_disk_or_a_kill_during_a_save_leaves_the_earlier_fit_whole(fits, tmp_path):
    sm.save({"ann": fits["ann"]}, tmp_path / "fits")
    study_frame().query("operator == 'ann'").to_csv(tmp_path / "ann.csv", index=False)
    # Past the size limit, a write first fails as on a full disk; with the signal's default action, it kills.
    script = """
import resource, signal
from steersman.storage import store
from steersman.cli import main
save = store.save_labelled
def limited(*args, **options):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    save(*args, **options)
store.save_labelled = limited
command = "fit ann.csv --model paper --modes 1 --out fits --overwrite".split()
print(main(command), flush=True)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
main(command)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert (done.stdout, done.returncode) == ("2\n", -signal.SIGXFSZ)
    assert "steersman: fits/ann.nc: File too large\n" in done.stderr
    assert "Traceback" not in done.stderr
    assert [name for name in os.listdir(tmp_path / "fits") if name[0] != "."] == ["ann.nc"]
    assert_same(sm.load(tmp_path / "fits"), {"ann": fits["ann"]})


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results(runs, fits, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(2, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as background,
    ):
        processes = client.run(os.getpid)
        study = background.submit(sm.fit_each, MODEL, runs, seed=3, executor=client)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert not study.done()
            time.sleep(0.01)
        os.kill(processes[busy[0]], signal.SIGKILL)
        assert_same(study.result(timeout=600), fits)
        assert busy[0] not in client.nthreads()

        study_frame().to_csv(data := tmp_path / "runs.csv", index=False)
        command = ["fit", str(data), "--model", "paper", "--modes", "2", "--starts", "2", "--out"]
        assert main([*command, str(tmp_path / "there"), "--scheduler", cluster.scheduler_address]) == 0
    assert main([*command, str(tmp_path / "here")]) == 0
    assert_same(sm.load(tmp_path / "there"), sm.load(tmp_path / "here"))
