"""Kernels release the GIL, so threads give all the cores with no copying and no start-up cost."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from steersman.models import checks, limits

_PART = 300_000  # samples, or a few milliseconds: well above the cost of handing work to a thread
_MOST_CORES = 4096
POLL = 0.1  # seconds between a waiting thread's looks at whether to stop


@dataclass
class Allowance:
    """What each job of a batch may use. Whoever runs the batch changes it while the jobs run.

    Attributes:
        progress: Whether a job may show its own progress bars, as the only job of a batch on this machine does.
    """

    cores: int
    progress: bool = False
    stopped: bool = False


ALLOWANCE: ContextVar[Allowance | None] = ContextVar("allowance", default=None)  # set only inside a job


class Stopped(BaseException):
    """Ctrl-C, passed on to a job. Only the main thread hears the signal itself."""


def check_stop() -> None:
    """Raise `Stopped` inside a job whose batch has been abandoned. Long waits call this every `POLL` seconds."""
    if (allowance := ALLOWANCE.get()) and allowance.stopped:
        raise Stopped


def core_count(cores: int | None) -> int:
    """The number asked for, or else this job's share, or else all that this process may use."""
    if cores is not None:
        limits.check("cores", count := checks.whole(cores, "cores"), _MOST_CORES)
        return count
    if allowance := ALLOWANCE.get():
        return allowance.cores
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def mapper(cores: int | None, on_exit: Callable[[], Any] = lambda: None) -> Iterator[Callable]:
    """A `map` over threads. On the way out, Ctrl-C included, it calls `on_exit` and drops waiting work."""
    pool = ThreadPoolExecutor(core_count(cores))

    def parallel(function: Callable, *arguments: Iterable) -> Iterator:
        return map(_result, [pool.submit(function, *each) for each in zip(*arguments, strict=True)])

    try:
        yield parallel
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)


def in_parts(function: Callable[[slice], Any], count: int, samples: int) -> None:
    """Call a kernel on slices of `count` items, each costing about one pass over `samples`; on all cores if it pays."""
    size = max(1, _PART // samples)
    if count <= size:
        function(slice(0, count))
        return
    with mapper(None) as parallel:
        list(parallel(function, [slice(start, start + size) for start in range(0, count, size)]))


def _result(future: Future) -> Any:
    check_stop()
    while not future.done() and not wait([future], POLL).done:
        check_stop()
    return future.result()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def small_algebra() -> Iterator[None]:
    """Keep BLAS to one thread. Our matrices are small, and its idle threads would spin on the cores that we need."""
    global _holders
    # The limit is the whole process's, so the first thread in sets it and only the last one out lifts it.
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
