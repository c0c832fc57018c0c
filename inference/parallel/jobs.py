"""Independent jobs, on this machine's cores or on any executor."""

from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from steersman.inference.parallel.progress import progress_bar
from steersman.inference.parallel.threads import ALLOWANCE, POLL, Allowance, check_stop, core_count, small_algebra


def run_jobs[Key, Result](
    function: Callable[..., Result],
    jobs: Mapping[Key, tuple],
    *,
    executor: Executor | None = None,
    cores: int | None = None,
    progress: bool | None = None,
    description: str = "",
    on_result: Callable[[Key, Result], Any] | None = None,
    on_error: Callable[[Key, Exception], Any] | None = None,
) -> dict[Key, Result]:
    """`{key: function(*arguments)}`, in the order of `jobs`.

    Inside a job, `cores=None` means the job's share and `progress=None` leaves the bar to the batch, so `function`
    should leave both alone. Ctrl-C drops waiting jobs and stops those that run in this process.

    Args:
        executor: Any `concurrent.futures` executor, or a Dask client. By default, threads on this machine.
        cores: How many to use in all; with an executor, how many each job uses (default 1).
        on_result: Called in this thread as each job finishes.
        on_error: Called in this thread for each job that fails, which is then left out. Without it, the first failure
            stops the rest and is raised.
    """
    total = core_count(1 if executor is not None and cores is None else cores)
    pool = ThreadPoolExecutor(total) if executor is None else _checked(executor)
    alone = len(jobs) == 1 and executor is None and progress is None and ALLOWANCE.get() is None
    allowance = Allowance(total, progress=alone)
    waiting: dict[Future, Key] = {}
    results: dict[Key, Result] = {}

    def share_among(count: int) -> None:
        if executor is None:
            allowance.cores = max(1, total // max(1, count))

    def collect(future: Future) -> None:
        key = waiting.pop(future)
        try:
            results[key] = future.result()
        except Exception as error:
            if on_error is None:
                raise
            on_error(key, error)
        else:
            if on_result:
                on_result(key, results[key])

    try:
        share_among(len(jobs))
        for key, arguments in jobs.items():
            # One opaque callable, since Dask would search bare arguments for tasks of its own.
            waiting[pool.submit(partial(_run, allowance, function, arguments))] = key
        with progress_bar(description, len(jobs), False if alone else progress, " jobs") as bar:
            while waiting:
                check_stop()
                for future in wait(waiting, POLL, FIRST_COMPLETED).done:
                    collect(future)
                    bar.update()
                share_among(len(waiting))
    except KeyboardInterrupt:
        allowance.stopped = True
        for future in [each for each in waiting if each.done() and not each.cancelled() and not each.exception()]:
            collect(future)
        raise
    finally:
        allowance.stopped = True
        for future in waiting:
            future.cancel()
        if executor is None:
            pool.shutdown()
    return {key: results[key] for key in jobs if key in results}


def _checked(executor: Any) -> Executor:
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise ValueError(f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}")
    return executor


def _run[Result](allowance: Allowance, function: Callable[..., Result], arguments: tuple) -> Result:
    token = ALLOWANCE.set(allowance)
    try:
        check_stop()
        with small_algebra():
            return function(*arguments)
    finally:
        ALLOWANCE.reset(token)
