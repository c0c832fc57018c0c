"""The constants of the population kernel's change of variables, from a normal approximation."""

import numpy as np

from steersman.inference.encoding.moments import power
from steersman.inference.kernels.population import PopulationDensity
from steersman.inference.kernels.transform import SparseMap
from steersman.inference.population.approximation import Approximation, diagonals
from steersman.inference.population.hierarchy import Hierarchy


def _single(matrices: np.ndarray) -> np.ndarray:
    """Rounded so that they stay exactly symmetric, as the gradient assumes."""
    return ((matrices + matrices.mT) / 2).astype(np.float32)


def whitened_population(hierarchy: Hierarchy, near: Approximation) -> PopulationDensity:
    """A hierarchy as the sampler sees it."""
    variation, group_of = hierarchy.variation, hierarchy.members.group_of
    variance, own = np.exp(2 * near.log_spreads), diagonals(near.member_covariance)

    # A member's mean in one coordinate follows from the precision that the data give it with the others free
    # (`marginal`), and the others follow it by regression (`cross`). Its scale uses the precision with the others
    # held (`conditional`), which never stretches a combination that the data pin down.
    conditional = diagonals(near.likelihoods.curvature)
    scale = np.sqrt(variance / (1 + conditional * variance))
    scaled = near.member_covariance / (scale[:, :, None] * scale[:, None])
    members = {
        "mean": near.members,
        "root": _single(power(scaled, 0.5)),
        "cross": _single(scaled * (1 - np.eye(len(variance)))),
        "lever": scale / own,
        "slope": near.members / own - near.centres[group_of] / variance,
        "marginal": np.maximum(1 / own - 1 / variance, 0.0),
        "conditional": conditional,
    }

    # A centre's variance goes as the spread's square plus the `excess` that its members' own errors add.
    weights = np.zeros_like(near.centres)
    np.add.at(weights, group_of, np.maximum(1 - own / variance, 1e-6) / variance)
    squares = np.bincount(group_of)[:, None] / weights
    groups = {
        "centre": near.centres,
        "root": power(near.centre_covariance / np.sqrt(squares[:, :, None] * squares[:, None]), 0.5),
        "excess": np.maximum(squares - variance, 0.0),
    }
    spreads = {
        "prior_mean": variation.mean,
        "prior_precision": variation.precision,
        "log_spreads": near.log_spreads,
        "root": power(near.information, -0.5),
    }
    basis = SparseMap.of(variation.basis, np.zeros(len(variance)))
    return PopulationDensity(hierarchy.likelihoods, group_of, hierarchy.prior.density, basis, spreads, groups, members)
