"""Running independent jobs: order, shares of the cores, failures and Ctrl-C."""

import _thread
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401  (so that there is a BLAS to limit)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from steersman.inference.parallel import threads
from steersman.inference.parallel.jobs import run_jobs
from steersman.inference.parallel.progress import progress_bar
from steersman.inference.parallel.threads import check_stop, core_count, small_algebra


def test_results_come_in_the_order_of_the_jobs():
    second_done = threading.Event()

    def job(first):
        return second_done.wait(30) if first else second_done.set()

    assert list(run_jobs(job, {"a": (True,), "b": (False,)}, cores=2).items()) == [("a", True), ("b", None)]
    assert run_jobs(job, {}) == {}


@pytest.mark.parametrize(("jobs", "share"), [(1, 6), (2, 3), (6, 1)])
def test_jobs_divide_the_cores(jobs, share):
    together = threading.Barrier(jobs, timeout=30)

    def job():
        count = core_count(None)
        together.wait()
        return count

    assert set(run_jobs(job, dict.fromkeys(range(jobs), ()), cores=6).values()) == {share}


def test_an_executor_gives_each_job_one_core_and_stays_open():
    with ThreadPoolExecutor(2) as pool:
        assert run_jobs(core_count, {0: (None,)}, executor=pool) == {0: 1}
        assert run_jobs(core_count, {0: (None,)}, executor=pool, cores=3) == {0: 3}
    with pytest.raises(ValueError, match="executor must be"):
        run_jobs(abs, {0: (1,)}, executor="dask")


def test_only_a_lone_job_shows_its_own_progress(monkeypatch):
    def shown():
        with progress_bar("inner", 1, None) as bar:
            return not bar.disable

    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert run_jobs(shown, {0: ()}) == {0: True}
    assert run_jobs(shown, {0: ()}, progress=False) == {0: False}
    assert run_jobs(shown, {0: (), 1: ()}) == {0: False, 1: False}


def test_a_failure_is_raised_unless_someone_takes_it():
    jobs, errors = {"a": ("1",), "b": ("x",), "c": ("3",)}, {}
    assert run_jobs(int, jobs, on_error=errors.__setitem__) == {"a": 1, "c": 3}
    assert list(errors) == ["b"]
    with pytest.raises(ValueError, match="'x'"):
        run_jobs(int, jobs)


def test_ctrl_c_reaches_nested_jobs_and_drops_waiting_ones():
    started, kept, deadline = [], {}, time.monotonic() + 30

    def endless():
        _thread.interrupt_main()
        while time.monotonic() < deadline:
            check_stop()
            time.sleep(0.01)

    def job(number):
        started.append(number)
        return run_jobs(endless, {0: ()}) if number else "done"

    with pytest.raises(KeyboardInterrupt):
        run_jobs(job, {number: (number,) for number in range(4)}, cores=1, on_result=kept.__setitem__)
    assert time.monotonic() < deadline
    assert (started, kept) == ([0, 1], {0: "done"})


def test_blas_is_limited_until_the_last_user_leaves():
    def counts():
        return {each["num_threads"] for each in threads._libraries().select(user_api="blas").info()}

    if not any(each["user_api"] == "blas" for each in threadpool_info()):
        pytest.skip("this BLAS has no thread pool to limit")
    with threadpool_limits(2, "blas"):
        before, first, second = counts(), small_algebra(), small_algebra()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = counts()
        second.__exit__(None, None, None)
        assert (before, during, counts()) == ({2}, {1}, {2})
