"""One fit or posterior for each operator, made in parallel and kept in a folder as each finishes."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from functools import partial
from os import PathLike
from typing import Any

import pandas as pd

from steersman.inference.em.fitting import fit
from steersman.inference.operators.matching import matching_orders
from steersman.inference.parallel.digests import digests_of
from steersman.inference.parallel.resuming import Ledger, Workers
from steersman.inference.results.estimate import Estimate, checked_runs
from steersman.inference.results.fit import Fit
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.storage.folder import Folder
from steersman.storage.store import Store

# What the commands write beside fits, and so what goes out of date when the fits change.
TABLES = tuple(
    f"{name}.csv" for name in ("summary", "operators", "effects", "initial", "transition", "observation", "forecast")
)


class Study(dict):
    """`{name: fit}`, in the order of the data.

    Attributes:
        failures: Why each missing name has no fit.
        resumed: The names whose fits were read from the folder.
    """

    def __init__(self, *items: Any) -> None:
        super().__init__(*items)
        self.failures: dict[Any, str] = {}
        self.resumed: list = []

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        """Every fit's summary in one table, indexed by `name` and `parameter`."""
        return pd.concat({name: each.summary(probability) for name, each in self.items()}, names=["name", "parameter"])

    def __repr__(self) -> str:
        """A few lines for each result. A plain dict would print every one's table."""
        lines = [
            line
            for name, each in self.items()
            for line in (f"{name}: {each.headline}", *(f"  {note}" for note in each.notes))
        ]
        lines += [f"{name}: failed: {reason}" for name, reason in self.failures.items()]
        return "\n".join([f"Study of {len(self)} result(s); summary() has their parameters.", *lines])


def fit_each(
    model: Model,
    runs: Runs,
    *,
    by: str = "operator",
    seed: int | None = 0,
    folder: str | PathLike | None = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    cores: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Study:
    """`{operator: fit(model, that operator's runs, seed=seed, **options)}`, with the modes numbered alike.

    Modes are listed by rising noise. Those whose noise is much the same are matched across operators by their laws.

    An operator who cannot be fitted is warned of and listed in `failures`; if nobody can be, the error is raised.
    After Ctrl-C, the exception's `finished` holds what was done.

    Args:
        by: The column whose values each get a fit.
        folder: Save each fit here as it finishes, and reuse those made from the same model, data, settings and code.
        overwrite: Replace files in the folder that were made from anything else, and move other people's aside.
        executor: Any `concurrent.futures` executor, or a Dask client. By default, this machine's cores.
        cores: How many to use in all; with an executor, how many each job uses.
        options: Those of `fit`. `start` may be `{operator: fit}`.
    """
    return _each(fit, model, runs, by, {"seed": seed, **options}, folder, overwrite, Workers(executor, cores, progress))


def sample_each(
    model: Model,
    runs: Runs,
    *,
    by: str = "operator",
    seed: int | None = 0,
    folder: str | PathLike | None = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    cores: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Study:
    """`{operator: posterior}`: as `fit_each`, with the options of `sample`. Failed checks are warned of by name."""
    from steersman.inference.sampling.sample import sample

    workers = Workers(executor, cores, progress)
    return _each(sample, model, runs, by, {"seed": seed, **options}, folder, overwrite, workers)


def _each(
    function: Callable,
    model: Model,
    runs: Runs,
    by: str,
    options: dict[str, Any],
    path: str | PathLike | None,
    overwrite: bool,
    workers: Workers,
) -> Study:
    if not isinstance(model, Model):
        raise ValueError(f"expected a model such as controller(), not {type(model).__name__}")
    groups = groups_of(checked_runs(runs), by)
    with nullcontext() if path is None else Folder(path, TABLES, overwrite=overwrite) as folder:
        store = None if folder is None else Store(folder)
        study = estimate_each(function, model, groups, options, workers, store, keep_others=not overwrite)
    warn_of(study, by)
    return study


def groups_of(runs: Runs, by: str) -> dict[Any, Runs]:
    """The runs of each value of a column. Samples with none are warned of."""
    groups = runs.split(by)
    if not groups:
        raise ValueError(f"column {by!r} is empty")
    if unlabelled := int(runs.frame[by].isna().sum()):
        warnings.warn(f"{unlabelled:,} sample(s) have no {by}, and are left out", stacklevel=4)
    return groups


def estimate_each(
    function: Callable,
    model: Model,
    groups: Mapping[Any, Runs],
    options: Mapping[str, Any],
    workers: Workers,
    store: Store | None,
    *,
    keep_others: bool = False,
    like: Mapping[Any, Fit] | None = None,
) -> Study:
    """Call `fit` or `sample` on each group that the store lacks, and number all their modes alike.

    Args:
        keep_others: Leave the store's results of other names where they are.
        like: A fit for each group, whose numbering its result is to take.
    """
    jobs = {name: _job(function, model, runs, name, options) for name, runs in groups.items()}
    digests = {name: str(position) for position, name in enumerate(jobs)} if store is None else digests_of(jobs)
    if store is not None:
        store.reserve(digests, keep_others=keep_others)
    ledger = Ledger({} if store is None else store, workers)

    def gathered() -> Study:
        done = {name: ledger.results[digest] for name, digest in digests.items() if digest in ledger.results}
        study = Study(_matched(done, groups, like))
        study.resumed = [name for name in study if digests[name] in ledger.resumed]
        study.failures = {name: ledger.reason(digest) for name, digest in digests.items() if digest in ledger.failures}
        if store is not None:
            for name, result in study.items():
                store[digests[name]] = result
        return study

    try:
        ledger.run({digests[name]: job for name, job in jobs.items()}, "fitting" if function is fit else "sampling")
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["finished"] = gathered()
        raise
    if not ledger.results:
        raise ledger.failures[next(iter(digests.values()))]
    return gathered()


def warn_of(study: Study, by: str | None) -> None:
    """Warn of failures and of failed checks. `by` is None for one of everyone."""
    messages = [f"{by} {name!r} failed and is left out: {reason}" for name, reason in study.failures.items()]
    for name, result in study.items():
        problems = [] if result.diagnostics is None else result.diagnostics.problems
        messages += [f"{by} {name!r}: {problem}" if by else problem for problem in problems]
    for message in messages:
        warnings.warn(message, stacklevel=4)


def facts_of(result: Estimate) -> dict[str, Any]:
    """The figures that say whether a fit or posterior can be trusted."""
    facts = {name: getattr(result.optimum, name) for name in ("samples", "unscored", "log_likelihood", "converged")}
    if result.diagnostics is not None:
        facts |= {name: getattr(result.diagnostics, name) for name in ("r_hat", "ess_bulk", "ess_tail", "divergences")}
    return facts


def _job(function: Callable, model: Model, runs: Runs, name: Any, options: Mapping[str, Any]) -> partial:
    """The call for one name, with every default written out so that equal calls look equal."""
    call = inspect.signature(function).bind(model, runs, **options)
    call.apply_defaults()
    if isinstance(starts := call.arguments["start"], Mapping):
        call.arguments["start"] = starts.get(name)
    return partial(function, *call.args, **call.kwargs)


def _matched(results: dict[Any, Any], groups: Mapping[Any, Runs], like: Mapping[Any, Fit] | None) -> dict[Any, Any]:
    fits = {name: each.optimum for name, each in results.items()}
    if not fits:
        return results
    orders = matching_orders(fits, groups, like)
    return {name: each.renumbered(orders[name]) for name, each in results.items()}
