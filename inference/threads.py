"""Kernels release the GIL, so threads give all the cores with no copying and no start-up cost."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from steersman.models import checks


def core_count(cores: int | None) -> int:
    """The number asked for, or all that this process may use."""
    if cores is not None:
        return checks.whole(cores, "cores")
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def mapper(cores: int | None, on_exit: Callable[[], Any] = lambda: None) -> Iterator[Callable]:
    """A `map` over threads. On the way out, Ctrl-C included, it calls `on_exit` and drops waiting work."""
    pool = ThreadPoolExecutor(core_count(cores))
    try:
        yield pool.map
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def small_algebra() -> AbstractContextManager:
    """Keep BLAS to one thread. Our matrices are small, and its idle threads would spin on the cores that we need."""
    return _libraries().limit(limits=1, user_api="blas")
