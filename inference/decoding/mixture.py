"""Averages over an estimate's draws. Where a run has values of its own, each draw is weighted by the run so far.

The weights are Bayes' rule for as long as the draws can bear it. Once a few draws would take all the weight, the rule
is tempered. Either way a sample's weights depend on earlier samples alone, so a prediction is a true density.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np

from steersman.inference.problem import Problem
from steersman.inference.results.estimate import Estimate

BEFORE, AFTER, WHOLE = range(3)  # the samples of its run that a sample's weights know
_WIDEST = 3.0  # the standard deviation of the log weights
_WORST = -1000.0  # nats that one sample can count against a draw
_BATCH = 250_000  # draws times samples held at once


def counted(evidence: np.ndarray) -> np.ndarray:
    """What samples add to their draws' totals."""
    return np.fmax(evidence, _WORST)


def log_weights(totals: np.ndarray, mean: np.ndarray | float, variance: np.ndarray | float) -> np.ndarray:
    """From draws' total evidence, and its mean and variance over all the draws. They are not normalised."""
    return np.minimum((totals - mean) * _WIDEST / np.sqrt(np.maximum(variance, _WIDEST**2)), 300.0)


class Mixture:
    """One estimate's draws on one problem. Its memory does not grow with the draws."""

    def __init__(self, estimate: Estimate, problem: Problem, draws: int) -> None:
        self.problem, self.points = problem, estimate.run_draws(draws)
        self._learns = estimate.learns and len(self.points) > 1
        self._batches = np.array_split(
            self.points, min(len(self.points), math.ceil(len(self.points) * problem.samples / _BATCH))
        )

    def log_density(self) -> np.ndarray:
        """Each sample's one-step predictive log density."""
        if len(self.points) == 1:
            return self.problem.evidence(self.points)[0]
        total, mass = np.full(self.problem.samples, -np.inf), np.zeros(self.problem.samples)
        for evidence in self._evidence():
            logs = self._log_weights(evidence, BEFORE)
            top = np.maximum(evidence.max(axis=0), -1e300)
            with np.errstate(divide="ignore"):
                total = np.logaddexp(total, top + np.log(np.exp(evidence - top + logs).sum(axis=0)))
            mass += np.exp(logs).sum(axis=0)
        return total - np.log(mass)

    def mean(
        self, at: Callable[[np.ndarray], Mapping[str, np.ndarray]], knows: Mapping[str, int]
    ) -> dict[str, np.ndarray]:
        """Of the arrays that `at` gives for a point, with the samples first. `knows` says how each is weighted."""
        if len(self.points) == 1:
            return dict(at(self.points[0]))
        totals: dict[str, np.ndarray] = {}
        masses = dict.fromkeys(knows.values(), np.zeros(1))
        for point in self.points:
            evidence = self.problem.evidence(point) if self._learns else np.zeros((1, 1))
            weights = {known: np.exp(self._log_weights(evidence, known)[0]) for known in masses}
            masses = {known: mass + weights[known] for known, mass in masses.items()}
            for name, array in at(point).items():
                np.multiply(array.T, weights[knows[name]], out=array.T)
                totals[name] = np.add(totals[name], array, out=totals[name]) if name in totals else array
        return {name: (total.T / masses[knows[name]]).T for name, total in totals.items()}

    def _evidence(self) -> Iterator[np.ndarray]:
        return iter([self._only_batch]) if len(self._batches) == 1 else map(self.problem.evidence, self._batches)

    @cached_property
    def _only_batch(self) -> np.ndarray:
        return self.problem.evidence(self.points)

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last sample of each sample's run."""
        assert self.problem.design.runs is not None
        run = self.problem.design.runs.run_of(self.problem.rows)
        return np.searchsorted(run, run), np.searchsorted(run, run, side="right") - 1

    def _totals(self, evidence: np.ndarray) -> np.ndarray:
        """From the start of each run, as (draw, sample)."""
        evidence = counted(evidence)
        sums = evidence.cumsum(axis=1)
        return sums - (sums - evidence)[:, self._runs[0]]

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        sums, origin = np.zeros((2, self.problem.samples)), self._totals(self.problem.evidence(self.points[0]))
        for evidence in self._evidence():
            totals = self._totals(evidence) - origin
            sums += totals.sum(axis=0), (totals**2).sum(axis=0)
        mean, square = sums / len(self.points)
        return origin[0] + mean, square - mean**2

    def _log_weights(self, evidence: np.ndarray, knows: int) -> np.ndarray:
        if not self._learns:
            return np.zeros((len(evidence), 1))
        after, (first, last) = log_weights(self._totals(evidence), *self._moments), self._runs
        if knows == BEFORE:
            return np.where(first == np.arange(len(first)), 0.0, np.roll(after, 1, axis=1))
        return after if knows == AFTER else after[:, last]
