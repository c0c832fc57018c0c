"""One-step pseudo-residuals. If the model is right they are independent standard normals, whatever its emissions."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from steersman.inference.decoding.mixture import BEFORE, Mixture
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import DRAWS, Estimate, checked_estimate
from steersman.inference.simulation.predictive import Predictor
from steersman.models import checks
from steersman.models.data.runs import KEYS, Runs

_TINY = 1e-300  # It bounds residuals at about 37.
_LAGS = 10
_LEVEL = 0.002  # for each of five tests, so that a right model is blamed about one time in a hundred
_FAR = 3.0
_STREAM = 0x7265_7369


@dataclass(frozen=True, eq=False, repr=False)
class Residuals:
    """Where each response fell in its one-step predictive distribution, as a normal quantile.

    Attributes:
        frame: A row a sample, as in the runs at the fit's rate: `operator`, `run`, `time`, then a column for each
            response, empty where it was not scored.
        stretch: Numbers each row's unbroken stretch. Correlations never reach across two.
    """

    frame: pd.DataFrame
    responses: tuple[str, ...]
    stretch: np.ndarray

    def autocorrelation(self, lags: int = _LAGS, *, sizes: bool = False) -> pd.DataFrame:
        """Of each response's residuals, or of their absolute values, indexed by the lag in samples."""
        index = pd.RangeIndex(1, checks.whole(lags, "lags") + 1, name="lag")
        return pd.DataFrame({name: self._correlations(name, lags, sizes)[0] for name in self.responses}, index)

    def pairs(self, response: str, lags: int = _LAGS) -> np.ndarray:
        """How many pairs of residuals stand behind the autocorrelation at each lag."""
        return self._correlations(response, lags, False)[1]

    def summary(self) -> pd.DataFrame:
        """A row a response: moments, the share beyond ±3, the strongest autocorrelations, each test's p-value."""
        return pd.DataFrame([self._summary(name) for name in self.responses], pd.Index(self.responses, name="response"))

    @property
    def notes(self) -> list[str]:
        """What the residuals say about the model, in plain words."""
        return [f"{name}: {finding}" for name, row in self.summary().iterrows() for finding in _findings(row)]

    def __repr__(self) -> str:
        return "\n".join(["One-step pseudo-residuals", *self.notes])

    def _correlations(self, name: str, lags: int, sizes: bool) -> tuple[np.ndarray, np.ndarray]:
        """The correlation at each lag, and the number of pairs behind it."""
        values = self.frame[name].abs() if sizes else self.frame[name]
        values = ((values - values.mean()) / values.std(ddof=0)).to_numpy()
        correlations, pairs = np.full(lags, np.nan), np.zeros(lags)
        for lag in range(1, lags + 1):
            products = (values[lag:] * values[:-lag])[self.stretch[lag:] == self.stretch[:-lag]]
            if count := np.isfinite(products).sum():
                correlations[lag - 1], pairs[lag - 1] = np.nansum(products) / count, count
        return correlations, pairs

    def _summary(self, name: str) -> dict[str, float]:
        from scipy import stats

        values = self.frame[name].dropna()
        count, mean, sd = len(values), values.mean(), values.std()
        skew, kurtosis = values.skew(), values.kurt()
        row = {"samples": count, "mean": mean, "sd": sd, "skew": skew, "excess_kurtosis": kurtosis}
        row["beyond_3"] = (values.abs() > _FAR).mean()
        row["p_mean"] = 2 * stats.norm.sf(abs(mean) * math.sqrt(count))
        squares = stats.chi2(count - 1).cdf((count - 1) * sd**2)
        row["p_sd"] = 2 * min(squares, 1 - squares)
        row["p_shape"] = stats.normaltest(values).pvalue if count >= 20 else math.nan
        for prefix, sizes in (("", False), ("size_", True)):
            correlations, pairs = self._correlations(name, _LAGS, sizes)
            evidence = pairs * np.nan_to_num(correlations) ** 2
            row[f"{prefix}autocorrelation"] = correlations[evidence.argmax()]
            row[f"{prefix}lag"] = int(evidence.argmax()) + 1
            row[f"p_{prefix}autocorrelation"] = stats.chi2.sf(evidence.sum(), (pairs > 0).sum())
        return row


def residuals(fit: Estimate, runs: Runs, *, draws: int = DRAWS, seed: int | None = 0) -> Residuals:
    """Check a fit or posterior against runs, best those it was not fitted to.

    Each response is placed in its distribution given the samples before, and the model's earlier responses at the same
    sample. A category or a censored value covers a range of that distribution, and takes a random place within it.
    """
    from scipy.special import ndtri

    runs, parts = checked_estimate(fit).parts(runs)
    design, draws = fit.encoding.designer.design(runs), checks.whole(draws, "draws")
    splits = np.empty((3, len(fit.model.responses), len(design.rows)))
    for own, problem in parts:
        split = partial(_predictive_split, problem, Predictor.of(own.layout, problem.design))
        found = Mixture(own, problem, draws).mean(split, {"split": BEFORE})["split"]
        splits[..., np.searchsorted(design.rows, problem.rows)] = found.T
    below, within, above = splits
    # A stream of its own: the numbers that simulated these runs from the same seed would show up as a fault.
    place = np.random.default_rng(None if seed is None else [_STREAM, seed]).random(below.shape)
    # Each tail is summed on its own, since one minus the other would lose it beyond eight standard deviations.
    below, above = below + place * within, above + (1 - place) * within
    quantiles = np.sign(above - below) * ndtri(np.maximum(np.minimum(below, above), _TINY))

    frame = runs.frame[[name for name in (*KEYS, "time") if name in runs.frame]].copy()
    for name, values, observed in zip(fit.model.responses, quantiles, design.responses.T, strict=False):
        frame[name] = pd.Series(np.where(np.isnan(observed), np.nan, values), design.rows)
    stretch = np.repeat(np.arange(len(runs.stretches) - 1), np.diff(runs.stretches))
    return Residuals(frame, tuple(fit.model.responses), stretch)


def _predictive_split(problem: Problem, predictor: Predictor, point: np.ndarray) -> dict[str, np.ndarray]:
    """The probability below, within and above what was recorded, of shape (sample, response, 3)."""
    layout, natural = problem.layout, problem.layout.natural(point)
    weights, splits = problem.smooth(point, "predicted").predicted.T, []
    for name, values in zip(layout.model.responses, problem.design.responses.T, strict=False):
        seen, blocks = ~np.isnan(values), layout.blocks_of(name)
        laws = predictor.laws(blocks, natural)[seen]
        found = np.ones((4, *weights.shape))
        for block in blocks:
            found[:, block.mode, seen] = block.family.split(block, laws[:, block.mode], values[seen])
        splits.append((found[:3] * weights).sum(axis=1))
        weights = weights * (found[3] + _TINY)
        weights /= weights.sum(axis=0)
    return {"split": np.stack(splits, axis=1).T}


def _findings(row: pd.Series) -> list[str]:
    if row["samples"] < 20:
        return [f"{row['samples']:.0f} samples are too few to judge."]
    tails = "heavier tails than the model's" if row["excess_kurtosis"] > 0 else "lighter tails than the model's"
    skewed = row["skew"] ** 2 / 6 > row["excess_kurtosis"] ** 2 / 24
    possible = {
        "p_mean": f"responses run {'higher' if row['mean'] > 0 else 'lower'} than predicted (mean {row['mean']:.2f}, "
        "ideally 0). An intercept may be missing, or these runs differ from the fitted ones.",
        "p_sd": f"predictions are too {'confident' if row['sd'] > 1 else 'vague'} "
        f"(standard deviation {row['sd']:.2f}, ideally 1).",
        "p_shape": f"the residuals are lopsided (skew {row['skew']:.2f}, ideally 0). A mode or a term may be missing."
        if skewed
        else f"the responses have {tails} ({row['beyond_3']:.2%} of residuals beyond ±3, ideally 0.27%). "
        "Try another noise family or another mode.",
        "p_autocorrelation": f"residuals predict later ones (correlation {row['autocorrelation']:.2f} at lag "
        f"{row['lag']:.0f}). Try more lags or another delay; until then, intervals may be too narrow.",
        "p_size_autocorrelation": f"the sizes of residuals predict later ones (correlation "
        f"{row['size_autocorrelation']:.2f} at lag {row['size_lag']:.0f}). Try another mode or a richer context.",
    }
    found = [words for test, words in possible.items() if row[test] < _LEVEL]
    return found or [f"the {row['samples']:,.0f} residuals look like independent standard normals, as they should."]
