"""Turn evidence into probabilities, and notice strangers, by what happened on held-out runs.

A person varies from run to run, so samples within a run are not independent, and summed evidence is far too
sure of itself. If the mean lead a sample has variance τ² + σ²/n over runs of n samples, the log odds are the summed
lead over a temperature that is linear in n. Both of its coefficients are estimated here.
"""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax, stdtr

from steersman.inference.em.fitting import fit
from steersman.inference.operators.evidence import checked_candidates, row_evidence, run_labels
from steersman.inference.parallel.jobs import run_jobs
from steersman.inference.results.estimate import Estimate, checked_runs
from steersman.inference.results.fit import Fit
from steersman.inference.selection.folds import folds_of_classes, run_of_rows
from steersman.models.data.runs import Runs, brief_list

_FRACTIONS = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2, 1])  # of each run, so that short runs are calibrated too
_BASES = np.geomspace(1, 300, 24)
_GROWTHS = np.geomspace(1e-4, 3, 32)


class _Everyone:
    def __repr__(self) -> str:
        return "all candidates pooled"


EVERYONE = _Everyone()  # the pooled fit's key beside the candidates, which no label can equal


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What held-out runs showed about a set of candidates. Make it with `calibrate`, and give it to `classify`.

    Attributes:
        fits: The candidates that it holds for.
        pooled: One fit to everybody's runs.
        base, growth: Evidence from n samples is divided by `base + growth * n`.
        held_out: For each held-out run: `operator`, `run`, its `label`, what was `predicted`, its `samples`, and
            a sample: its `score` under its own label's model, and the best candidate's `lead` over the pooled fit.
        false_alarms: The intended share of the candidates' own runs that are taken for a stranger's.
    """

    fits: Mapping[Any, Estimate]
    pooled: Fit
    base: float
    growth: float
    held_out: pd.DataFrame
    false_alarms: float

    def check(self, fits: Mapping[Any, Estimate]) -> None:
        """Refuse other candidates than those calibrated."""
        if list(fits) != list(self.fits) or not all(np.array_equal(fits[n].points, self.fits[n].points) for n in fits):
            raise ValueError("this calibration was made for other fits; call calibrate(...) on these")

    def probabilities(self, totals: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """P(candidate | it is one of them), all equally likely beforehand, from evidence of shape (run, candidate)."""
        return _tempered(totals, self.base + self.growth * samples, len(self.held_out))

    def typicality(self, totals: np.ndarray, pooled: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """A p-value for each run being its best candidate's own.

        A stranger's run scores lower than that candidate's own runs do, or is better predicted by the pooled fit.
        """
        held, count = self.held_out, len(self.held_out)
        labels = np.array([list(self.fits).index(label) for label in held["label"]])
        runs_of = np.bincount(labels)
        usual = np.bincount(labels, held["score"]) / runs_of
        best, freedom = totals.argmax(axis=1), count - len(self.fits)
        with np.errstate(divide="ignore", invalid="ignore"):
            top = totals.max(axis=1) / samples
            widening = np.maximum(1, held["samples"].median() / samples)  # Shorter runs vary more.
            variance = ((held["score"] - usual[labels]) ** 2).sum() / freedom * (1 + 1 / runs_of[best]) * widening
            tests = [stdtr(freedom, (top - usual[best]) / np.sqrt(variance))]
            if len(self.fits) > 1:
                variance = held["lead"].var() * (1 + 1 / count) * widening
                tests.append(stdtr(count - 1, (top - pooled / samples - held["lead"].mean()) / np.sqrt(variance)))
        return np.where(samples > 0, np.minimum(1, len(tests) * np.fmin.reduce(tests)), np.nan)

    def __repr__(self) -> str:
        right, samples = (self.held_out["label"] == self.held_out["predicted"]).sum(), self.held_out["samples"].median()
        return (
            f"Calibration of {len(self.fits)} candidate(s) on {len(self.held_out)} held-out runs, {right} of them "
            f"classified rightly. Evidence from {samples:,.0f} samples is divided by "
            f"{self.base + self.growth * samples:.3g}."
        )


def calibrate(
    fits: Mapping[Any, Estimate],
    runs: Runs,
    *,
    by: str = "operator",
    folds: int = 5,
    false_alarms: float = 0.05,
    seed: int | None = 0,
    executor: Executor | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Calibration:
    """Learn how far to trust the candidates' evidence, by refitting them with some training runs left out in turn.

    Args:
        runs: Those that the fits were made from. Each candidate needs at least two.
        by: The column that names each run's candidate. Where every class has several people, people are left out whole.
        folds: At most this many refits of each candidate.
        false_alarms: The share of a candidate's own runs that may be called "none of these". 0 turns that answer off.
    """
    names = checked_candidates(fits)
    if not 0 <= false_alarms < 1:
        raise ValueError(f"false_alarms must be from 0 to below 1, not {false_alarms}")
    first = fits[names[0]]
    runs = first.encoding.conform(checked_runs(runs))
    labels = pd.Index(list(map(str, names))).get_indexer(list(map(str, run_labels(runs, by))))
    if absent := [name for index, name in enumerate(names) if (labels == index).sum() < 2]:
        raise ValueError(f"calibration needs two runs of each candidate, but {by} has fewer of {brief_list(absent)}")
    runs, labels = runs.rows((labels >= 0)[run_of_rows(runs)]), labels[labels >= 0]
    planned, row_labels = folds_of_classes(runs, labels, folds, seed), labels[run_of_rows(runs)]

    pooled = fit(first.model, runs, seed=seed, cores=cores, progress=progress)
    members = [(name, fits[name], index) for index, name in enumerate(names)] + [(EVERYONE, pooled, None)]
    totals, samples = np.empty((len(runs), len(_FRACTIONS), len(members))), np.empty((len(runs), len(_FRACTIONS)))
    jobs: dict[tuple, tuple] = {}
    for name, start, index in members:
        rows = np.arange(len(row_labels)) if index is None else np.flatnonzero(row_labels == index)
        own = runs.rows(rows)
        jobs |= {(fold, name): (start, own, fold.train[rows]) for fold in planned}
    refits = run_jobs(_refit, jobs, executor=executor, cores=cores, progress=progress, description="calibrating")
    for fold in planned:
        left_out, which = runs.rows(fold.test), fold.test[runs.bounds[:-1]]
        evidence = row_evidence({name: refits[fold, name] for name, _, _ in members}, left_out, cores=cores)
        ends = left_out.bounds[:-1, None] + np.ceil(np.diff(left_out.bounds)[:, None] * _FRACTIONS).astype(int) - 1
        totals[which], samples[which] = (values[ends] for values in evidence.so_far())

    usable = (samples[:, -1] > 0) & np.isfinite(totals[:, -1][np.arange(len(runs)), labels])
    if np.bincount(labels[usable], minlength=len(names)).min() < 2:
        raise ValueError("calibration needs two runs of each candidate that are long enough to score")
    totals, samples, labels = totals[usable], samples[usable], labels[usable]
    scores = totals[:, -1] / samples[:, -1:]
    held_out = runs.keys[usable].reset_index(drop=True)
    held_out = held_out.assign(
        label=[names[index] for index in labels],
        predicted=[names[index] for index in scores[:, :-1].argmax(axis=1)],
        samples=samples[:, -1].astype(int),
        score=scores[np.arange(len(labels)), labels],
        lead=scores[:, :-1].max(axis=1) - scores[:, -1],
    )
    return Calibration(dict(fits), pooled, *_temperature(totals[..., :-1], samples, labels), held_out, false_alarms)


def _refit(start: Estimate, runs: Runs, train: np.ndarray) -> Fit:
    """The rows are picked here, so that waiting jobs hold no copy of them."""
    return fit(start.model, runs.rows(train), start=start)


def _tempered(totals: np.ndarray, temperature: np.ndarray, held_out: int) -> np.ndarray:
    # N runs without a mistake do not show that mistakes are rarer than about one in N.
    doubt = 1 / (held_out + 2)
    with np.errstate(invalid="ignore"):
        return (1 - doubt) * softmax(totals / temperature[..., None], axis=-1) + doubt / totals.shape[-1]


def _temperature(totals: np.ndarray, samples: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """`base` and `growth` from (run, fraction, candidate) evidence: posterior means of their logs, under flat priors.

    The maximum would be the lowest temperature whenever no held-out run was misjudged.
    """
    # Classes count equally, and a run counts once over all its fractions.
    weights = len(labels) / np.bincount(labels)[labels] / totals.shape[-1]
    log_likelihood = np.empty((len(_BASES), len(_GROWTHS)))
    for row, column in np.ndindex(log_likelihood.shape):
        chances = _tempered(totals, _BASES[row] + _GROWTHS[column] * samples, len(labels))
        log_likelihood[row, column] = weights @ np.log(chances[np.arange(len(labels)), :, labels]).mean(axis=1)
    posterior = softmax(log_likelihood)
    return float(np.prod(_BASES ** posterior.sum(axis=1))), float(np.prod(_GROWTHS ** posterior.sum(axis=0)))
