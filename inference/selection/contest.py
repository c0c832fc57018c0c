"""The jobs of a comparison: every candidate on every fold of every group, each done once."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from steersman.inference.parallel.jobs import run_jobs
from steersman.inference.selection.common_samples import CommonSamples, common_samples, declared
from steersman.inference.selection.folds import Fold, Group, plan_groups
from steersman.inference.selection.held_out import METHODS, FoldScore, score_fold
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.models.model import Model


class Store(Protocol):
    """Finished jobs, under a digest of everything that they depend on."""

    def get(self, key: str, /) -> FoldScore | None: ...

    def __setitem__(self, key: str, score: FoldScore, /) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How to run a comparison; see `cross_validate`."""

    leave_out: str = "auto"
    pooling: str = "auto"
    folds: int | None = None
    method: str = "short"
    seed: int | None = 0
    executor: Executor | None = None
    cores: int | None = None
    progress: bool | None = None
    store: Store = field(default_factory=dict[str, FoldScore])


@dataclass(frozen=True, eq=False)
class Task:
    """One fit that every candidate makes.

    Attributes:
        whole: It learns from all of the group, for the information criteria, and leaves nothing out.
        tested: The rows of the study's frame that its scores belong to.
        digest: Of its data, method and seed.
    """

    name: str
    group: Group
    common: CommonSamples
    fold: Fold
    whole: bool
    method: str
    tested: np.ndarray
    digest: bytes


type Results = dict[str, dict[Task, FoldScore | str]]  # by candidate; text is the reason for a failure


class Contest:
    """Folds and samples, fixed before any candidate runs so that later entries stay comparable."""

    def __init__(self, yardsticks: Mapping[str, Model], runs: Runs, rules: Rules) -> None:
        """Only samples that all the `yardsticks` can score are used; no candidate may need more than they do."""
        checks.position(rules.method, METHODS, "method")
        self.seed = int(np.random.default_rng().integers(2**62)) if rules.seed is None else rules.seed
        checks.whole(self.seed, "seed", 0)
        self.runs, self.rules = runs, rules
        self.groups = plan_groups(runs, rules.leave_out, rules.pooling, rules.folds, self.seed)
        common, self.notes = common_samples(yardsticks, runs)
        self.tasks = [task for group in self.groups for task in self._tasks(group, common.at(group.rows))]
        self._declared: dict[str, Model] = {}
        self._finished: dict[str, FoldScore | str] = {}

    def run(self, models: Mapping[str, Model], tasks: Iterable[Task]) -> Results:
        """Each model's result on each task. A failure is a result too, and stops nothing else."""
        tasks, rules = list(tasks), self.rules
        keys: dict[str, dict[Task, str]] = {}
        jobs = {}
        for name, given in models.items():
            if name not in self._declared:
                self._declared[name] = declared(name, given, self.runs)
            model = self._declared[name]
            described = json.dumps(model.to_dict(), default=str).encode()
            keys[name] = {task: hashlib.sha256(task.digest + described).hexdigest() for task in tasks}
            for task, key in keys[name].items():
                if found := self._finished.get(key) or rules.store.get(key):
                    self._finished[key] = found
                else:
                    jobs[key] = (model, task.group.runs, task.common, task.fold, task.method, self.seed)

        def keep(key: str, score: FoldScore) -> None:
            self._finished[key] = rules.store[key] = score

        def blame(key: str, error: Exception) -> None:
            self._finished[key] = str(error) if isinstance(error, ValueError) else repr(error)

        run_jobs(
            score_fold,
            jobs,
            executor=rules.executor,
            cores=rules.cores,
            progress=rules.progress,
            description="comparing",
            on_result=keep,
            on_error=blame,
        )
        return {name: {task: self._finished[key] for task, key in own.items()} for name, own in keys.items()}

    def _tasks(self, group: Group, common: CommonSamples) -> list[Task]:
        scored, runs = common.scored, group.runs
        folds = [fold for fold in group.folds if (fold.test & scored).any()]
        if not folds:
            self.notes.append(f"Left out {group.name}: no sample there can be held out and scored by every candidate.")
            return []
        data = hashlib.sha256(f"{runs.digest()} {self.seed}".encode())
        data.update(np.packbits([common.rows, *(common.cells[name] for name in sorted(common.cells))]).tobytes())

        def task(name: str, fold: Fold, whole: bool = False) -> Task:
            method = "point" if whole else self.rules.method
            digest = data.copy()
            digest.update(np.packbits([fold.train, fold.test]).tobytes() + method.encode())
            return Task(name, group, common, fold, whole, method, group.rows[fold.test & scored], digest.digest())

        everything = Fold(np.ones_like(scored), np.logical_or.reduce([fold.test for fold in folds]))
        numbered = [task(f"fold {number} of {group.name}", fold) for number, fold in enumerate(folds, 1)]
        return [task(group.name, everything, whole=True), *numbered]
