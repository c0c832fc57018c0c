"""Whether closed-loop checks give reason to doubt the model."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

_DIVERGED = 0.05  # of the simulated runs
_ERROR_RATIO = 1.5
# A fit's bounds leave out the uncertainty of its parameters, so a right one has more than its share outside them.
_CHANCE, _LARGE_SHARE = 0.03, 0.4
_MEASURES_AS_ONE = 2  # The error, the effort and the variances accounted for move together.
_FAR = 2.0  # standard deviations of the replicates, as a root mean square over an axis's measures
_ENOUGH_TO_BE_FAR = 20  # replicates


@dataclass(frozen=True)
class Doubt:
    """A reason to doubt a model. `code` is "diverged", "error_size", "many_outside" or "far_outside"."""

    code: str
    text: str


def doubts_of(table: pd.DataFrame, diverged: float, replicates: int, probability: float) -> tuple[Doubt, ...]:
    """The doubts about one check, from its table and the share of its simulated runs that diverged."""
    doubts = []
    if diverged > _DIVERGED:
        doubts.append(Doubt("diverged", f"Over {_DIVERGED:.0%} of the simulated runs diverge"))
    errors = table[table.index.get_level_values("measure") == "rms_error"]
    if not (errors["simulated"] / errors["person"]).between(1 / _ERROR_RATIO, _ERROR_RATIO).all():
        text = f"Simulated and recorded RMS errors differ by more than {_ERROR_RATIO} times"
        doubts.append(Doubt("error_size", text))
    if too_many_outside(table, replicates, probability):
        doubts.append(Doubt("many_outside", "Too many measures lie outside the simulations' bounds"))
    if replicates >= _ENOUGH_TO_BE_FAR and _distance(table, _outside_rate(replicates, probability)) > _FAR:
        doubts.append(Doubt("far_outside", "The recorded measures lie far from the simulated ones"))
    return tuple(doubts)


def outside(table: pd.DataFrame) -> pd.Series:
    """For each measure that has a value and bounds, whether the person lies outside them."""
    rows = table.dropna(subset=["person", "lower", "upper"])
    return (rows["person"] < rows["lower"]) | (rows["person"] > rows["upper"])


def too_many_outside(table: pd.DataFrame, replicates: int, probability: float) -> bool:
    """Whether more measures lie outside their bounds than a right model would leave. The table may stack checks."""
    from scipy.special import betainc

    missed = outside(table)
    if not missed.mean() > _LARGE_SHARE:
        return False
    count, total = missed.sum() / _MEASURES_AS_ONE, len(missed) / _MEASURES_AS_ONE
    # The binomial's upper tail, for counts that need not be whole.
    return bool(betainc(count, total - count + 1, _outside_rate(replicates, probability)) < _CHANCE)


def _outside_rate(replicates: int, probability: float) -> float:
    """Each bound is a replicate, and under a right model the person is as likely to take any rank among them."""
    return min(0.99, 2 * (round((replicates - 1) * (1 - probability) / 2) + 1) / (replicates + 1))


def _distance(table: pd.DataFrame, outside_rate: float) -> float:
    """How far the person is from the replicates' median on the worst axis, with each side's spread from its bound."""
    reach = table["upper"].where(table["person"] > table["simulated"], table["lower"]) - table["simulated"]
    spread = reach.where(reach != 0) / NormalDist().inv_cdf(1 - outside_rate / 2)
    squares = ((table["person"] - table["simulated"]) / spread) ** 2
    return float(np.sqrt(squares.groupby("axis").mean().max() if "axis" in table.index.names else squares.mean()))
