"""The jobs of a comparison: every candidate on every fold of every group, each done once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from steersman.inference.hierarchy.levels import Choice, EffectTerms, Levels
from steersman.inference.parallel.digests import digests_of
from steersman.inference.parallel.resuming import Ledger
from steersman.inference.selection.common_samples import CommonSamples, common_samples, declared
from steersman.inference.selection.folds import FitGroup, Fold, plan_groups
from steersman.inference.selection.held_out import METHODS, FoldScore, score_fold
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.models.model import Model

MOST_CANDIDATES = 1000


@dataclass(frozen=True, kw_only=True)
class ComparisonOptions:
    """The options of `cross_validate` that its result depends on."""

    leave_out: str = "auto"
    pooling: str | Mapping[str, str] = "auto"
    runs_vary: Choice = True
    operators_vary: Choice | None = None
    effects: EffectTerms | None = None
    folds: int | None = None
    method: str = "short"
    seed: int | None = 0

    @property
    def sharing(self) -> str:
        """The pooling that the folds are planned for."""
        if not isinstance(self.pooling, Mapping):
            return self.pooling
        return "partial" if "partial" in self.pooling.values() else "complete"

    def levels(self, candidate: str) -> Levels:
        pooling = self.pooling.get(candidate, "complete") if isinstance(self.pooling, Mapping) else self.pooling
        if isinstance(self.pooling, Mapping):
            checks.position(pooling, ("complete", "partial"), f"the pooling of {candidate!r},")
        people = self.operators_vary if pooling == "partial" or self.sharing != "partial" else None
        levels = Levels.of("partial" if pooling == "partial" else "complete", self.runs_vary, people, self.effects)
        if levels.needs_chains and self.method not in ("short", "nuts"):
            raise ValueError(f'partial pooling and effects need method="short" or "nuts", not {self.method!r}')
        return levels


@dataclass(frozen=True, eq=False)
class PlannedFit:
    """One fit that every candidate makes.

    Attributes:
        whole: It learns from all of the group, for the information criteria, and leaves nothing out.
        tested: The rows of the study's frame that its scores belong to.
    """

    name: str
    runs: Runs
    common: CommonSamples
    fold: Fold
    whole: bool
    tested: np.ndarray


type Scores = dict[PlannedFit, FoldScore | str]  # one candidate's; text is the reason for a failure


class CrossValidation:
    """Folds and samples, fixed before any candidate runs so that later ones stay comparable."""

    def __init__(self, widest: Mapping[str, Model], runs: Runs, options: ComparisonOptions, ledger: Ledger) -> None:
        """Only samples that all the `widest` models can score are used; no candidate may need more than they do."""
        checks.position(options.method, METHODS, "method")
        self.seed = int(np.random.default_rng().integers(2**62)) if options.seed is None else options.seed
        checks.whole(self.seed, "seed", 0)
        self.runs, self.method, self._ledger = runs, options.method, ledger
        for name in options.pooling if isinstance(options.pooling, Mapping) else ():
            checks.position(name, widest, "in pooling, the candidate")
        self.levels = options.levels
        self.groups = plan_groups(runs, options.leave_out, options.sharing, options.folds, self.seed)
        common, self.notes = common_samples(widest, runs)
        self.fits = [fit for group in self.groups for fit in self._fits(group, common.at(group.rows))]
        self._declared: dict[str, Model] = {}
        self._digests: dict[tuple[str, PlannedFit], str] = {}

    def run(self, models: Mapping[str, Model], fits: Iterable[PlannedFit]) -> dict[str, Scores]:
        """Each model's result on each fit. A failure is a result too, and stops nothing else."""
        fits, ledger = list(fits), self._ledger
        for name in models:
            if name not in self._declared:
                self._declared[name] = declared(name, models[name], self.runs)
        jobs = {key: self._job(*key) for key in product(models, fits) if key not in self._digests}
        self._digests |= digests_of(jobs)
        ledger.run({self._digests[key]: job for key, job in jobs.items()}, "comparing")

        def outcome(digest: str) -> FoldScore | str:
            return ledger.results[digest] if digest in ledger.results else ledger.reason(digest)

        return {name: {fit: outcome(self._digests[name, fit]) for fit in fits} for name in models}

    def _job(self, name: str, fit: PlannedFit) -> partial:
        method, levels = ("point", Levels()) if fit.whole else (self.method, self.levels(name))
        return partial(score_fold, self._declared[name], fit.runs, fit.common, fit.fold, method, levels, self.seed)

    def _fits(self, group: FitGroup, common: CommonSamples) -> list[PlannedFit]:
        scored = common.scored
        folds = [fold for fold in group.folds if (fold.test & scored).any()]
        if not folds:
            self.notes.append(f"Left out {group.name}: no sample there can be held out and scored by every candidate.")
            return []

        def planned(name: str, fold: Fold, whole: bool = False) -> PlannedFit:
            return PlannedFit(name, group.runs, common, fold, whole, group.rows[fold.test & scored])

        everything = Fold(np.ones_like(scored), np.logical_or.reduce([fold.test for fold in folds]))
        numbered = [planned(f"fold {number} of {group.name}", fold) for number, fold in enumerate(folds, 1)]
        return [planned(group.name, everything, whole=True), *numbered]
