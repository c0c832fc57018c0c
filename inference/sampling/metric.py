"""Better white coordinates, learnt from draws and their gradients."""

from collections.abc import Callable

import numpy as np

from steersman.inference.encoding.moments import power
from steersman.inference.hierarchy.geometry import Geometry, Ridges
from steersman.inference.hierarchy.hierarchy import State

_LONG = 2.5  # the variance of a direction that is worth lengthening
_STIFFEST = 7.0  # the variance of the gradient along a ridge once it is lengthened; more would shorten every step
_MOST_RIDGES = 40


def refined(geometry: Geometry, draws: State, parallel: Callable) -> Geometry:
    """With a new root for the top, and longer steps along the ridges that are left."""
    hierarchy, near = geometry.hierarchy, geometry.near
    geometry = Geometry(hierarchy, near, geometry.axes)
    white, gradients = _centred(geometry, draws, parallel)
    top = geometry.blocks[0]
    geometry = Geometry(hierarchy, near, _root(white[:, top], gradients[:, top]) @ geometry.axes)
    return Geometry(hierarchy, near, geometry.axes, _ridges(geometry.blocks, *_centred(geometry, draws, parallel)))


def _centred(geometry: Geometry, draws: State, parallel: Callable) -> tuple[np.ndarray, np.ndarray]:
    white = geometry.white(draws)
    gradients = np.vstack([found for _, found in parallel(geometry.density.gradient, np.array_split(white, 16))])
    return white - white.mean(axis=0), gradients - gradients.mean(axis=0)


def _root(white: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """What best matches both the draws and their gradients: the geometric mean of the two estimates."""
    positions, slopes = ((each.T @ each + 5 * np.eye(each.shape[1])) / (len(each) + 5) for each in (white, gradients))
    half, inverse_half = power(slopes, 0.5), power(slopes, -0.5)
    return power(inverse_half @ power(half @ positions @ half, 0.5) @ inverse_half, 0.5)


def _ridges(blocks: list[slice], white: np.ndarray, gradients: np.ndarray) -> Ridges:
    """Directions in which the draws spread much further than the curvature says, as between two basins.

    There are more coordinates than draws, so each block first keeps only what stands clear of its own noise.
    """
    bases = []
    for block in blocks:
        variances, axes = np.linalg.eigh(white[:, block].T @ white[:, block] / len(white))
        bases.append(axes[:, variances > 1.15 * (1 + np.sqrt(len(axes) / len(white))) ** 2])
    reduced = np.hstack([white[:, block] @ basis for block, basis in zip(blocks, bases, strict=True)])
    _, sizes, axes = np.linalg.svd(reduced, full_matrices=False)
    variances = (sizes**2 / len(white))[:_MOST_RIDGES]
    parts = np.split(axes[: len(variances)], np.cumsum([basis.shape[1] for basis in bases])[:-1], axis=1)
    axes = np.hstack([part @ basis.T for part, basis in zip(parts, bases, strict=True)])
    squares = np.minimum(variances, _STIFFEST / (gradients @ axes.T).var(axis=0))
    chosen = (variances > _LONG) & (squares > 1.5)
    return axes[chosen], np.sqrt(squares[chosen])
