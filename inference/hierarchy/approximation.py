"""A hierarchy's posterior when every likelihood is a parabola. All of it is in the coordinates of `variation`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from steersman.inference.em.curvature import whitening
from steersman.inference.encoding.moments import power
from steersman.inference.hierarchy.hierarchy import Hierarchy, State, Tier, block_diagonal
from steersman.inference.kernels.density import Density

_LONGEST_STEP = 0.7  # in a log spread
_FARTHEST = 5.0  # of the prior's standard deviations; it holds the approximation, not the sampler
_SEEN = 0.03  # This share of the modes-seen curvature keeps a step finite where the true curvature is flat.
_SETTLING = 3  # rounds
_CURVATURES = 8  # draws at which a unit's curvature is averaged


@dataclass(frozen=True, eq=False)
class Parabolas:
    """Log densities `slope · x - x · curvature · x / 2`, of shapes (count, size) and (count, size, size)."""

    slope: np.ndarray
    curvature: np.ndarray

    @classmethod
    def around(
        cls, hierarchy: Hierarchy, positions: np.ndarray, parallel: Callable = map, seen: bool = False
    ) -> "Parabolas":
        """The units' likelihoods, averaged over (draw, unit, coordinate) positions.

        With `seen`, they bend as if the modes were seen, which overstates the evidence but is safe far from a peak.
        """
        found = parallel(partial(_expansion, seen=seen), hierarchy.likelihoods, positions.swapaxes(0, 1))
        return cls(*map(np.array, zip(*found, strict=True)))


@dataclass(frozen=True, eq=False)
class Conditional:
    """A tier's deviations, in units of their spreads, given each node's centre: `own - lean @ centre`.

    Attributes:
        below: What the data under each node say of its position. `above` is what they say of its centre.
    """

    below: Parabolas
    above: Parabolas
    own: np.ndarray
    lean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True, eq=False)
class Approximation:
    """A normal approximation, at given spreads.

    Attributes:
        mean: With those spreads.
        precision: Of the top's free values, with all below them summed out.
        score, information: The gradient and expected curvature of the log spreads' marginal posterior.
    """

    mean: State
    tiers: list[Conditional]
    precision: np.ndarray
    score: np.ndarray
    information: np.ndarray


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def _expansion(likelihood: Density, positions: np.ndarray, seen: bool) -> tuple[np.ndarray, np.ndarray]:
    """The parabola with the mean gradient and curvature at these positions. It never bends upward."""
    mean, gradients = positions.mean(axis=0), likelihood.gradients(positions)[1]
    information = likelihood.information(mean)
    if seen:
        return gradients.mean(axis=0) + information @ mean, information
    steps = whitening(information + np.eye(len(mean)))
    chosen = np.unique(np.linspace(0, len(positions) - 1, _CURVATURES).astype(int))
    changes = sum(gradients[i] - likelihood.gradients(positions[i] + 1e-5 * steps.T)[1] for i in chosen)
    white, back = changes @ steps / (1e-5 * len(chosen)), np.linalg.inv(steps)
    curvature = (1 - _SEEN) * back.T @ power((white + white.T) / 2, 1) @ back + _SEEN * information
    return gradients.mean(axis=0) + curvature @ mean, curvature


def settled(
    hierarchy: Hierarchy, positions: np.ndarray, top: np.ndarray, log_spreads: np.ndarray, parallel: Callable = map
) -> tuple[Parabolas, Approximation]:
    """From units that share their (unit, coordinate) positions with others. Each first moves towards its own data."""
    for _ in range(_SETTLING if len(positions) > 1 else 0):
        parabolas = Parabolas.around(hierarchy, positions[None], parallel, seen=True)
        positions = approximate(hierarchy, parabolas, top, log_spreads, steps=3).mean.positions[-1][:, 0]
    parabolas = Parabolas.around(hierarchy, positions[None], parallel)
    return parabolas, approximate(hierarchy, parabolas, top, log_spreads)


def approximate(
    hierarchy: Hierarchy, likelihoods: Parabolas, top: np.ndarray, log_spreads: np.ndarray, steps: int = 8
) -> Approximation:
    """Move the spreads towards their best values by Fisher scoring. The model's prior is expanded at `top`."""
    free, spreads, matrix = hierarchy.moved.size, hierarchy.spreads, hierarchy.to_prior
    point, density = matrix @ np.r_[top.ravel(), log_spreads], hierarchy.prior.density
    curvature = (matrix.T @ density.information(point) @ matrix)[:free, :free]
    slope = (density.gradients(point[None])[1] @ matrix)[:, :free] + curvature @ top.ravel()
    prior, reach = Parabolas(slope, curvature[None]), _FARTHEST * np.sqrt(np.linalg.inv(spreads.precision).diagonal())
    usual = hierarchy.usual_spreads(top)
    for _ in range(steps):
        found = _at(hierarchy, likelihoods, prior, log_spreads, usual)
        step = np.linalg.solve(found.information, found.score)
        if np.abs(step).max(initial=0.0) < 0.05:
            break
        log_spreads = log_spreads + np.clip(0.8 * step, -_LONGEST_STEP, _LONGEST_STEP)
        log_spreads = np.clip(log_spreads, usual - reach, usual + reach)
    return found


def _at(
    hierarchy: Hierarchy, below: Parabolas, prior: Parabolas, log_spreads: np.ndarray, usual: np.ndarray
) -> Approximation:
    """Sum each tier out on the way up, then find its means and variances on the way down."""
    spreads, conditionals = [np.exp(log_spreads[place]) for place in hierarchy.spread_places], list[Conditional]()
    for tier, own in reversed(list(zip(hierarchy.tiers, spreads, strict=True))):
        conditionals.insert(0, _conditional(below, tier.directions * own))
        below = _gathered(tier, conditionals[0].above)
    moved = np.flatnonzero(hierarchy.moved)
    precision = (below.curvature + prior.curvature)[0][np.ix_(moved, moved)]
    root, covariance = whitening(precision), np.zeros_like(below.curvature)
    covariance[0][np.ix_(moved, moved)] = root @ root.T
    top = times(covariance, below.slope + prior.slope).reshape(hierarchy.moved.shape)

    above, deviations, scores, informations = top[None], [], [], []
    for tier, given, own in zip(hierarchy.tiers, conditionals, spreads, strict=True):
        centres, directions = tier.centres(above), tier.directions * own
        covariance = _handed_down(tier, covariance)
        means, told = (
            given.own - times(given.lean, centres.reshape(len(centres), -1)),
            np.eye(len(own)) - given.covariance,
        )
        left = told - given.lean @ covariance @ given.lean.mT  # what a node tells beyond its centre
        scores.append((means**2 - np.diagonal(left, axis1=1, axis2=2)).sum(axis=0))
        informations.append(2 * (left * told).sum(axis=0))
        deviations.append(means * own)
        if tier is not hierarchy.tiers[-1]:
            above, kept = (
                centres + (means @ directions.T).reshape(centres.shape),
                np.eye(len(directions)) - directions @ given.lean,
            )
            covariance = kept @ covariance @ kept.mT + directions @ given.covariance @ directions.T
    return Approximation(
        hierarchy.state(top, log_spreads, deviations),
        conditionals,
        precision,
        np.concatenate(scores) - hierarchy.spreads.precision @ (log_spreads - usual),
        block_diagonal(informations) + hierarchy.spreads.precision,
    )


def _conditional(below: Parabolas, directions: np.ndarray) -> Conditional:
    pulled = directions.T @ below.curvature
    covariance = np.linalg.inv(pulled @ directions + np.eye(directions.shape[1]))
    own, lean = times(covariance, below.slope @ directions), covariance @ pulled
    above = Parabolas(below.slope - times(pulled.mT, own), below.curvature - pulled.mT @ lean)
    return Conditional(below, above, own, lean, covariance)


def _gathered(tier: Tier, centres: Parabolas) -> Parabolas:
    """What the nodes say of their centres, as what they say of their parents' positions."""
    count, slots, _ = tier.weights.shape
    slope = tier.weights.mT @ centres.slope.reshape(count, slots, -1)
    curvature, free = centres.curvature.reshape(count, slots, slope.shape[-1], slots, -1), slope.shape[-1]
    slopes, curvatures = [], []
    for own in _children(tier):
        pairs = tier.weights[own, :, None, :, None] * tier.weights[own, None, :, None, :]
        summed = np.tensordot(pairs, curvature[own], ([0, 1, 2], [0, 1, 3])).swapaxes(1, 2)
        slopes.append(slope[own].sum(axis=0).ravel())
        curvatures.append(summed.reshape(len(summed) * free, -1))
    return Parabolas(np.array(slopes), np.array(curvatures))


def _handed_down(tier: Tier, covariance: np.ndarray) -> np.ndarray:
    """The covariance of each node's centre, from that of its parent's position."""
    count, slots, above = tier.weights.shape
    free = covariance.shape[-1] // above
    found = np.empty((count, slots, free, slots, free))
    for own, square in zip(_children(tier), covariance.reshape(-1, above, free, above, free), strict=True):
        pairs = tier.weights[own, :, None, :, None] * tier.weights[own, None, :, None, :]
        found[own] = np.tensordot(pairs, square, ([3, 4], [0, 2])).swapaxes(2, 3)
    return found.reshape(count, slots * free, -1)


def _children(tier: Tier) -> list[np.ndarray]:
    return np.split(np.argsort(tier.parent, kind="stable"), np.cumsum(np.bincount(tier.parent))[:-1])
