"""Several candidates' one-step predictive densities, on the samples that all of them can score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.decoding.batch import by_run, row_scores
from steersman.inference.parallel.jobs import run_jobs
from steersman.inference.results.estimate import DRAWS, Estimate, checked_estimate, checked_runs
from steersman.models import checks, limits
from steersman.models.data.runs import Runs

_BATCH = 20_000_000  # candidates times rows held at once
_MOST_SCORES = 2 * 10**8


@dataclass(frozen=True, eq=False)
class Evidence:
    """Log densities of shape (candidate, row), zero where `scored` is false, for `runs` at the candidates' rate."""

    runs: Runs
    scores: np.ndarray
    scored: np.ndarray

    def so_far(self) -> tuple[np.ndarray, np.ndarray]:
        """From each run's start to each row: the totals, of shape (row, candidate), and the samples scored."""
        cuts = self.runs.bounds[1:-1]
        totals, samples = (
            np.concatenate([run.cumsum(axis=0) for run in np.split(values, cuts)])
            for values in (self.scores.T, self.scored)
        )
        return totals, samples


def run_labels(runs: Runs, by: str) -> pd.Series:
    """Each run's value of a column that does not change within a run."""
    if by not in runs.frame:
        raise ValueError(f"no column {by!r}; the columns are {', '.join(runs.frame.columns)}")
    codes, starts = pd.factorize(runs.frame[by])[0], runs.bounds[:-1]
    changing = np.flatnonzero(np.maximum.reduceat(codes, starts) != np.minimum.reduceat(codes, starts))
    if len(changing):
        operator, run = runs.keys.iloc[changing[0]]
        raise ValueError(f"{by!r} must label whole runs, but changes within run {run} of operator {operator}")
    return runs.frame[by].iloc[starts].reset_index(drop=True)


def checked_candidates(fits: Mapping[Any, Estimate]) -> list:
    """The candidates' names, if their densities can be compared: of the same responses, at the same rate."""
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError(
            f"expected {{name: fit}} as from fit_each(...), not {'none' if not fits else type(fits).__name__}"
        )
    (first, one), *others = ((name, checked_estimate(fit)) for name, fit in fits.items())
    for name, other in others:
        if set(other.model.observed) != set(one.model.observed):
            raise ValueError(
                f"candidates must explain the same columns, but {first!r} explains {one.model.observed} "
                f"and {name!r} explains {other.model.observed}"
            )
        if not np.isclose(one.dt or 0.0, other.dt or 0.0, rtol=0.005, atol=0):
            raise ValueError(
                f"candidates must share a sample rate, but {first!r} has dt={one.dt} and {name!r} has dt={other.dt}"
            )
    return list(fits)


def row_evidence(fits: Mapping[Any, Estimate], runs: Runs, draws: int = DRAWS, cores: int | None = None) -> Evidence:
    """Every candidate's score at every row."""
    runs, draws = conformed(fits, runs), checks.whole(draws, "draws")
    limits.check("candidates times samples (select fewer of either)", len(fits) * len(runs.frame), _MOST_SCORES)
    jobs = {name: (name, fit, runs, draws) for name, fit in fits.items()}
    scores = np.stack(list(run_jobs(_scores, jobs, cores=cores, description="scoring").values()))
    scored = ~np.isnan(scores).any(axis=0)
    scores[:, ~scored] = 0.0
    return Evidence(runs, scores, scored)


def run_evidence(
    fits: Mapping[Any, Estimate], runs: Runs, draws: int = DRAWS, cores: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each run's total under each candidate, of shape (run, candidate), and how many samples it had scored."""
    runs = conformed(fits, runs)
    pieces = min(len(runs), 1 + len(fits) * len(runs.frame) // _BATCH)
    totals, samples = [], []
    for piece in np.array_split(np.arange(len(runs)), pieces):
        rows = np.arange(runs.bounds[piece[0]], runs.bounds[piece[-1] + 1])
        evidence = row_evidence(fits, runs if pieces == 1 else runs.rows(rows), draws, cores)
        totals.append(by_run(evidence.runs, evidence.scores).T)
        samples.append(by_run(evidence.runs, evidence.scored.astype(np.int64)))
    return np.concatenate(totals), np.concatenate(samples)


def conformed(fits: Mapping[Any, Estimate], runs: Runs) -> Runs:
    """The runs at the candidates' rate."""
    first = checked_candidates(fits)[0]
    return fits[first].encoding.conform(checked_runs(runs))


def _scores(name: Any, fit: Estimate, runs: Runs, draws: int) -> np.ndarray:
    try:
        return row_scores(fit, runs, draws)[1]
    except ValueError as error:
        raise ValueError(f"candidate {name!r}: {error}") from None
