"""The population posterior when every likelihood is a parabola. All of it is in the coordinates of `variation`."""

from dataclasses import dataclass

import numpy as np

from steersman.inference.population.variation import Variation

_SCORING_STEPS = 8
_LONGEST_STEP = 0.7  # in a log spread
_FARTHEST = 5.0  # of the prior's standard deviations; it holds the approximation, not the sampler


@dataclass(frozen=True, eq=False)
class Parabolas:
    """Log densities `slope · x - x · curvature · x / 2`, of shapes (count, free) and (count, free, free)."""

    slope: np.ndarray
    curvature: np.ndarray

    @classmethod
    def through(cls, positions: np.ndarray, gradients: np.ndarray, curvature: np.ndarray) -> "Parabolas":
        return cls(gradients + times(curvature, positions), curvature)


@dataclass(frozen=True, eq=False)
class Approximation:
    """A normal approximation, at given spreads.

    Attributes:
        likelihoods: Of each member.
        members, member_covariance: Each member's mean, and covariance given their group's centre.
        centres, centre_covariance: Each group's.
        score, information: The gradient and expected curvature of the log spreads' marginal posterior.
    """

    likelihoods: Parabolas
    log_spreads: np.ndarray
    members: np.ndarray
    member_covariance: np.ndarray
    centres: np.ndarray
    centre_covariance: np.ndarray
    score: np.ndarray
    information: np.ndarray


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def diagonals(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def approximate(
    variation: Variation, likelihoods: Parabolas, priors: Parabolas, group_of: np.ndarray, log_spreads: np.ndarray
) -> Approximation:
    """Move the spreads towards their best values by Fisher scoring, with the members and centres integrated out."""
    reach = _FARTHEST * np.sqrt(np.diag(variation.covariance))
    for _ in range(_SCORING_STEPS):
        found = _at(variation, likelihoods, priors, group_of, log_spreads)
        step = np.linalg.solve(found.information, found.score)
        if np.abs(step).max() < 0.03:
            break
        log_spreads = log_spreads + np.clip(0.7 * step, -_LONGEST_STEP, _LONGEST_STEP)
        log_spreads = np.clip(log_spreads, variation.mean - reach, variation.mean + reach)
    return found


def _at(
    variation: Variation, likelihoods: Parabolas, priors: Parabolas, group_of: np.ndarray, log_spreads: np.ndarray
) -> Approximation:
    # In units of the spreads, where the members' prior has unit precision.
    spreads, identity = np.exp(log_spreads), np.eye(len(log_spreads))
    squares = np.outer(spreads, spreads)
    covariance = np.linalg.inv(likelihoods.curvature * squares + identity)
    own, told = times(covariance, likelihoods.slope * spreads), identity - covariance
    precision, pull = priors.curvature * squares, priors.slope * spreads
    np.add.at(precision, group_of, told)
    np.add.at(pull, group_of, own)
    centre_covariance = np.linalg.inv(precision)
    centres = times(centre_covariance, pull)
    deviations = own - times(told, centres[group_of])
    left = told - told @ centre_covariance[group_of] @ told  # what a member tells beyond the centre
    return Approximation(
        likelihoods,
        log_spreads,
        members=(centres[group_of] + deviations) * spreads,
        member_covariance=covariance * squares,
        centres=centres * spreads,
        centre_covariance=centre_covariance * squares,
        score=(deviations**2 - diagonals(left)).sum(axis=0) - variation.precision @ (log_spreads - variation.mean),
        information=2 * (left * told).sum(axis=0) + variation.precision,
    )
