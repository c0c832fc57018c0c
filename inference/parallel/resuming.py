"""Jobs that are done once: each result is kept in a store as it finishes, and found there the next time."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from steersman.inference.parallel import digests
from steersman.inference.parallel.jobs import run_jobs
from steersman.inference.parallel.threads import core_count


class ResultStore(Protocol):
    """Results by their jobs' digests. A dictionary is one."""

    def get(self, digest: str, /) -> Any: ...

    def __setitem__(self, digest: str, result: Any, /) -> None: ...


@dataclass(frozen=True)
class Workers:
    """Where jobs run, which never changes their results. See `run_jobs`."""

    executor: Executor | None = None
    cores: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        core_count(self.cores)


@dataclass
class Ledger:
    """What has become of each job so far, by digest. It is still true after Ctrl-C.

    Attributes:
        failures: The error that each failed job raised. These are not stored, so a later ledger tries them again.
        resumed: The jobs whose results came from the store.
    """

    store: ResultStore
    workers: Workers
    results: dict[str, Any] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)
    resumed: set[str] = field(default_factory=set)

    def run(self, jobs: Mapping[str, partial], description: str) -> None:
        """Do those of `{digest: call}` that are neither done nor stored. A failure stops nothing else."""
        pending = {}
        for digest, job in jobs.items():
            if digest in self.results or digest in self.failures:
                continue
            if (stored := self.store.get(digest)) is None:
                pending[digest] = (digests.SOURCE, job)
            else:
                self.results[digest] = stored
                self.resumed.add(digest)
        hooks: dict[str, Any] = {"on_result": self._keep, "on_error": self.failures.__setitem__}
        run_jobs(_call, pending, description=description, **hooks, **vars(self.workers))

    def reason(self, digest: str) -> str:
        """Why a job failed, in one line."""
        error = self.failures[digest]
        text = " ".join(str(error).split())
        return text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}"

    def _keep(self, digest: str, result: Any) -> None:
        self.results[digest] = self.store[digest] = result


def _call(source: str, job: partial) -> Any:
    if source != digests.SOURCE:
        raise ValueError("a worker has another version of steersman; install the same one on every worker")
    return job()
