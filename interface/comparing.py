"""Which structure describes these people: comparisons and searches that can resume from a folder."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from steersman.inference.hierarchy.levels import Choice, EffectTerms
from steersman.inference.parallel.resuming import Ledger, Workers
from steersman.inference.results.estimate import checked_runs
from steersman.inference.selection.comparison import Comparison, cross_validated
from steersman.inference.selection.cross_validation import MOST_CANDIDATES, ComparisonOptions, CrossValidation
from steersman.inference.selection.model_search import CONTEXTS, NOISES, ModelSearch, search_space, search_structures
from steersman.models import limits
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.storage.folder import Folder
from steersman.storage.store import Store


def compare(
    models: Mapping[str, Model], runs: Runs, *, leave_out: str = "auto", seed: int | None = 0, **options: Any
) -> pd.DataFrame:
    """Rank models by how well they predict what they did not learn from: `cross_validate(...).table`.

    Returns a row a model, best first, with the columns of `az.compare`, so that `az.plot_compare` draws it. After them
    come the `samples` scored, the `parameters` of one fit, `aic` and `bic`. Anything amiss is warned of.
    """
    comparison = cross_validate(models, runs, leave_out=leave_out, seed=seed, **options)
    for note in comparison.notes:
        warnings.warn(note, stacklevel=2)
    return comparison.table


def cross_validate(
    models: Mapping[str, Model],
    runs: Runs,
    *,
    leave_out: str = "auto",
    pooling: str | Mapping[str, str] = "auto",
    runs_vary: Choice = True,
    operators_vary: Choice | None = None,
    effects: EffectTerms | None = None,
    folds: int | None = None,
    method: str = "short",
    seed: int | None = 0,
    folder: str | os.PathLike | None = None,
    executor: Executor | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Fit every model to every fold, and score all of them on the same held-out samples.

    Args:
        leave_out: "runs", "operators", or the "future" of each run. By default pooled people are left out whole, and
            a person fitted alone loses runs, or the future of their only run.
        pooling: "none" gives each operator their own fit and adds up the scores; "complete" makes one fit for all.
            By default people are pooled if the median one has under 200 samples. "partial" makes a population, and
            `{name: "partial"}` does so for some candidates only, with complete pooling for the rest.
        runs_vary, operators_vary, effects: As in `sample`. The methods without chains leave the variation of runs out.
        folds: At most this many: by default 5, or 10 when leaving out operators.
        method: What predictions are averaged over: one "short" NUTS chain from the optimum, full checked "nuts", the
            "laplace" approximation, or nothing but the "point" estimate.
        folder: Keep each finished job here. The same call again resumes.
        executor: A `concurrent.futures` executor or a Dask client. The result does not depend on it.
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError(f"expected models by name, as in {{'a': model_a, 'b': model_b}}, not {type(models).__name__}")
    limits.check("models to compare", len(models), MOST_CANDIDATES)
    levels: dict[str, Any] = {"runs_vary": runs_vary, "operators_vary": operators_vary, "effects": effects}
    options = ComparisonOptions(leave_out=leave_out, pooling=pooling, folds=folds, method=method, seed=seed, **levels)
    ledger = _ledger(folder, executor, cores, progress)
    return cross_validated(CrossValidation(models, checked_runs(runs), options, ledger), models)


def search_models(
    runs: Runs,
    *,
    modes: int | Iterable[int] = range(1, 6),
    delays: int | Iterable[int] | None = None,
    lags: int | Iterable[int] = range(1, 5),
    contexts: str | Iterable[str] | Mapping[str, Sequence[str]] = tuple(CONTEXTS),
    noise: str | Iterable[str] = tuple(NOISES),
    terms: Sequence[str] = ("1",),
    seed: int | None = 0,
    **options: Any,
) -> ModelSearch:
    """Find the number of modes, delay, lags, context and noise family that describe tracking runs.

    The search climbs by BIC, and then by cross-validation. It chooses the fewest parameters within noise of the best:
    four nats, or two standard errors up to a nat for each parameter saved. Several operators share one structure.

    Args:
        delays: In samples. By default every one from 1 up to 0.6 s.
        lags: How many values of the error, and of the control, each law reads.
        contexts: Any of "none", "paper", "sizes" and "symmetric", or `{name: terms}`.
        noise: "normal", "student" or both.
        terms: What every law has besides. Here and in contexts, `{delay}` stands for the delay.
        options: Those of `cross_validate`.
    """
    space = search_space(checked_runs(runs).dt, modes, delays, lags, contexts, noise, terms)
    ledger = _ledger(*(options.pop(name, None) for name in ("folder", "executor", "cores", "progress")))
    return search_structures(space, runs, ComparisonOptions(seed=seed, **options), ledger)


def _ledger(
    folder: str | os.PathLike | None, executor: Executor | None, cores: int | None, progress: bool | None
) -> Ledger:
    return Ledger({} if folder is None else Store(Folder(folder), "folds"), Workers(executor, cores, progress))
