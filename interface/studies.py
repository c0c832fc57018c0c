"""One fit or posterior for each operator, made in parallel and kept in a folder as each finishes."""

import hashlib
import inspect
import json
import operator
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from steersman.inference.em.fitting import fit
from steersman.inference.parallel.jobs import run_jobs
from steersman.inference.results.estimate import Estimate, checked_runs
from steersman.models.data.runs import Runs, brief_list
from steersman.models.model import Model
from steersman.storage.encoding_schema import write_encoding
from steersman.storage.saving import load_labelled, paths_in, save_labelled, saved_in
from steersman.storage.writing import check_writable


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
    """`{operator: fit(model, that operator's runs, seed=seed, **options)}`.

    An operator who cannot be fitted is warned of and listed in `failures`; if nobody can be, the error is raised.
    After Ctrl-C, the exception's `finished` holds what was done.

    Args:
        by: The column whose values each get a fit.
        folder: Save each fit here as it finishes, and reuse those made from the same model, data and settings.
        overwrite: Replace files in the folder that were made from anything else.
        executor: Any `concurrent.futures` executor, or a Dask client. By default, this machine's cores.
        cores: How many to use in all; with an executor, how many each job uses.
        options: Those of `fit`. `start` may be `{operator: fit}`.
    """
    jobs = {"executor": executor, "cores": cores, "progress": progress, "description": "fitting"}
    return _each(fit, model, runs, by, {"seed": seed, **options}, folder, overwrite, jobs)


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

    jobs = {"executor": executor, "cores": cores, "progress": progress, "description": "sampling"}
    study = _each(sample, model, runs, by, {"seed": seed, **options}, folder, overwrite, jobs)
    for name, posterior in study.items():
        for problem in posterior.diagnostics.problems:
            warnings.warn(f"{by} {name!r}: {problem}", stacklevel=2)
    return study


def _each(
    function: Callable,
    model: Model,
    runs: Runs,
    by: str,
    options: dict[str, Any],
    folder: str | PathLike | None,
    overwrite: bool,
    how: dict[str, Any],
) -> Study:
    if not isinstance(model, Model):
        raise ValueError(f"expected a model such as controller(), not {type(model).__name__}")
    groups = checked_runs(runs).split(by)
    if not groups:
        raise ValueError(f"column {by!r} is empty")
    if unlabelled := int(runs.frame[by].isna().sum()):
        warnings.warn(f"{unlabelled:,} sample(s) have no {by}, and are left out", stacklevel=3)
    jobs = {name: _job(function, model, part, name, options) for name, part in groups.items()}
    store = None if folder is None else _Folder(folder, jobs, overwrite)
    found = {} if store is None else store.finished()
    resumed, errors = list(found), dict[Any, Exception]()

    def keep(name: Any, result: Estimate) -> None:
        found[name] = result
        if store:
            store.save(name, result)

    def gathered() -> Study:
        study = Study((name, found[name]) for name in groups if name in found)
        study.resumed, study.failures = resumed, {name: _reason(errors[name]) for name in groups if name in errors}
        return study

    try:
        pending = {name: (job,) for name, job in jobs.items() if name not in found}
        run_jobs(operator.call, pending, on_result=keep, on_error=errors.__setitem__, **how)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["finished"] = gathered()
        raise
    if not found:
        raise errors[next(iter(groups))]
    study = gathered()
    for name, reason in study.failures.items():
        warnings.warn(f"{by} {name!r} failed and is left out: {reason}", stacklevel=3)
    if store and (others := store.others(study)):
        warnings.warn(f"{folder} also holds fits from earlier work: {brief_list(others)}", stacklevel=3)
    return study


def _job(function: Callable, model: Model, runs: Runs, name: Any, options: dict[str, Any]) -> partial:
    """The call for one name, with every default written out so that equal calls look equal."""
    call = inspect.signature(function).bind(model, runs, **options)
    call.apply_defaults()
    if isinstance(starts := call.arguments["start"], Mapping):
        call.arguments["start"] = starts.get(name)
    return partial(function, *call.args, **call.kwargs)


def _reason(error: Exception) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}"


class _Folder:
    """Where a study's results are kept. Each file records a digest of the job that made it."""

    def __init__(self, folder: str | PathLike, jobs: Mapping[Any, partial], overwrite: bool) -> None:
        self.folder, self.paths, self.overwrite = Path(folder), paths_in(folder, jobs), overwrite
        self.labels = {
            name: {"name": name, "position": position, "job": _digest(job)}
            for position, (name, job) in enumerate(jobs.items())
        }

    def finished(self) -> dict[Any, Estimate]:
        """The results that can be reused. Refuses if any of the others could not be saved."""
        found = {}
        for name, path in self.paths.items():
            try:
                result, label = load_labelled(path)
            except ValueError:  # It is absent or unreadable.
                label = {}
            if label.get("job") == self.labels[name]["job"]:
                found[name] = result
            elif label and not self.overwrite:
                raise ValueError(
                    f"{path} already exists, made from another model, data or settings; "
                    "choose another folder, or set overwrite=True (--overwrite) to replace it"
                )
            else:
                check_writable(path, overwrite=self.overwrite)
        return found

    def save(self, name: Any, result: Estimate) -> None:
        save_labelled(result, self.paths[name], self.labels[name], overwrite=self.overwrite)

    def others(self, study: Study) -> list[str]:
        """Files that `load` would read from the folder along with this study's."""
        return sorted(path.name for path in set(saved_in(self.folder)) - {self.paths[name] for name in study})


def _digest(job: partial) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, Estimate):
            return [write_encoding(value.encoding), value.points]
        return value.tolist() if hasattr(value, "tolist") else repr(value)

    model, runs = job.args
    facts = [version("steersman"), job.func.__name__, model.to_dict(), job.keywords, runs.digest()]
    return hashlib.sha256(json.dumps(facts, default=plain).encode()).hexdigest()
