"""Every result that a report shows. The library computes them; a stage that cannot be done is recorded, not fatal."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from steersman.comparing import cross_validate
from steersman.inference.discrete.planning import TrustTables, trust_forecast, trust_tables
from steersman.inference.em.fitting import fit
from steersman.inference.measures.closed_loop import ClosedLoopCheck, check_closed_loop
from steersman.inference.measures.tracking_measures import tracking_measures
from steersman.inference.operators.classifying import classify, cross_scores
from steersman.inference.parallel.resuming import Workers
from steersman.inference.selection.comparison import Comparison
from steersman.inference.selection.model_search import simplest_within_noise
from steersman.inference.selection.pseudo_residuals import Residuals, residuals
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.models.plants.dynamics import Plant
from steersman.reporting.plan import Plan
from steersman.storage.folder import Folder
from steersman.storage.store import Store
from steersman.studies import estimate_each


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """The options of `report` that shape the work."""

    plant: Plant | None
    draws: int
    method: str
    folds: int | None
    replicates: int
    seed: int
    workers: Workers
    announce: Callable[[str], Any] | None


@dataclass(eq=False)
class Analysis:
    """A study's results, filled in stage by stage.

    Attributes:
        chosen: The name of the candidate that is described.
        estimates: Each operator's posterior, or their fit where there is none. A pooled study has one, of "everyone".
        to_check: For the checks, each operator's estimate and the runs to check it on.
        held_out: The operators whose checks are on runs that the estimate has not seen.
        failures: What could not be done, a sentence each.
        seconds: This process's CPU time in each stage.
    """

    plan: Plan
    settings: ReportSettings
    chosen: str = ""
    comparison: Comparison | None = None
    fits: dict[Any, Any] = field(default_factory=dict)
    estimates: dict[Any, Any] = field(default_factory=dict)
    summaries: dict[Any, pd.DataFrame] = field(default_factory=dict)
    to_check: dict[Any, tuple[Any, Runs]] = field(default_factory=dict)
    held_out: list = field(default_factory=list)
    residuals: dict[Any, Residuals] = field(default_factory=dict)
    tracking: pd.DataFrame | None = None
    classified: pd.DataFrame | None = None
    cross_scores: pd.DataFrame | None = None
    loops: dict[Any, ClosedLoopCheck] = field(default_factory=dict)
    trust: TrustTables | None = None
    forecast: pd.DataFrame | None = None
    failures: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.plan.candidates[self.chosen]

    @property
    def first(self) -> Any:
        """An estimate to read the resolved model from."""
        return next(iter(self.estimates.values()))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Announce and time some work."""
        if self.settings.announce:
            self.settings.announce(name)
        start = time.process_time()
        yield
        self.seconds[name] = time.process_time() - start

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Carry on if the library refuses some work, and keep its reason."""
        try:
            yield
        except ValueError as error:
            self.failures.append(f"{what} failed: {str(error).rstrip('.')}.")


def analyse(plan: Plan, settings: ReportSettings, folder: Folder) -> Analysis:
    """Do all of a report's work, keeping fits and folds in the folder as they finish."""
    analysis = Analysis(plan, settings, plan.given or "")
    with warnings.catch_warnings():
        # Whatever the library warns of is also in a result's notes or failures, and so reaches the page.
        warnings.simplefilter("ignore", UserWarning)
        if plan.given:  # Fitting first refuses a model that does not suit the data, or a clash, soonest.
            _estimate(analysis, folder)
            if len(plan.candidates) > 1:
                with analysis.attempt("The comparison of models"):
                    _compare(analysis, folder)
        else:
            fits = 1 if plan.pooled else len(plan.training.operators)
            analysis.chosen = simplest_within_noise(_compare(analysis, folder).table, fits)
            _estimate(analysis, folder)
        with analysis.stage("Checking on held-out runs"):
            _hold_out(analysis, folder)
            _describe(analysis)
        if settings.plant is not None:
            with analysis.stage("Flying the models"):
                _fly(analysis)
    return analysis


def _compare(analysis: Analysis, folder: Folder) -> Comparison:
    plan, settings = analysis.plan, analysis.settings
    with analysis.stage(f"Comparing {len(plan.candidates)} models"):
        analysis.comparison = cross_validate(
            plan.candidates,
            plan.training,
            pooling="complete" if plan.pooled else "none",
            method=settings.method,
            folds=settings.folds,
            seed=settings.seed,
            folder=folder.path / "comparison",
            **vars(settings.workers),
        )
    return analysis.comparison


def _each(
    analysis: Analysis, function: Callable, runs: Runs, store: Store, what: str, **options: Any
) -> dict[Any, Any]:
    """The first call decides who is in the report and how their modes are numbered. Later ones follow it."""
    settings, fits = analysis.settings, analysis.fits
    groups = {name: own for name, own in analysis.plan.groups(runs).items() if name in fits or not fits}
    options["seed"] = settings.seed
    study = estimate_each(function, analysis.model, groups, options, settings.workers, store, like=fits or None)
    analysis.failures += [f"{what} {name} failed: {reason.rstrip('.')}." for name, reason in study.failures.items()]
    return dict(study)


def _estimate(analysis: Analysis, folder: Folder) -> None:
    training, draws = analysis.plan.training, analysis.settings.draws
    with analysis.stage("Fitting"):
        analysis.fits = _each(analysis, fit, training, Store(folder, "fits"), "Fitting operator")
    analysis.estimates, store = dict(analysis.fits), Store(folder, "posteriors")
    if draws and analysis.model.prior is not None:
        from steersman.inference.sampling.sample import sample

        with analysis.stage("Sampling"):
            options: dict[str, Any] = {"start": analysis.fits, "draws": draws}
            analysis.estimates |= _each(analysis, sample, training, store, "Sampling operator", **options)
    else:
        store.reserve({})


def _hold_out(analysis: Analysis, folder: Folder) -> None:
    """Pair each operator with runs to be checked on, and identify who made the held-out ones."""
    plan, predictors, store = analysis.plan, analysis.estimates, Store(folder, "held_out_fits")
    if plan.earlier is None:
        store.reserve({})
    else:
        predictors = {}
        with analysis.attempt("Fitting without the last runs"):
            predictors = _each(analysis, fit, plan.earlier, store, "Fitting the earlier runs of operator")
    training, tests = plan.groups(plan.training), {} if plan.test is None else plan.groups(plan.test)
    analysis.held_out = [name for name in predictors if name in tests]
    for name, estimate in analysis.estimates.items():
        unseen = name in analysis.held_out
        analysis.to_check[name] = (predictors[name], tests[name]) if unseen else (estimate, training[name])
    if len(predictors) > 1 and plan.test is not None and analysis.held_out:
        with analysis.attempt("Telling the operators apart"):
            runs, cores = plan.test.select(operator=analysis.held_out), analysis.settings.workers.cores
            analysis.cross_scores = cross_scores(predictors, runs, cores=cores)
            analysis.classified = classify(predictors, runs, cores=cores)


def _describe(analysis: Analysis) -> None:
    seed = analysis.settings.seed
    analysis.summaries = {name: each.summary() for name, each in analysis.estimates.items()}
    for name, (estimate, runs) in analysis.to_check.items():
        with analysis.attempt(f"The residual check of {name}"):
            analysis.residuals[name] = residuals(estimate, runs, seed=seed)
    # Only tracking runs have the first, and only a model made of tables has the second.
    with suppress(ValueError):
        analysis.tracking = tracking_measures(analysis.plan.runs)
    if len(analysis.estimates) == 1 and analysis.model.ranked_by:
        with suppress(ValueError):
            analysis.trust = trust_tables(analysis.first)
            analysis.forecast = trust_forecast(analysis.first, analysis.plan.runs, seed=seed)


def _fly(analysis: Analysis) -> None:
    settings = analysis.settings
    for name, (estimate, runs) in analysis.to_check.items():
        with analysis.attempt(f"The closed-loop check of {name}"):
            analysis.loops[name] = check_closed_loop(
                estimate, settings.plant, runs, replicates=settings.replicates, seed=settings.seed
            )
