"""How people differ: the directions in which they vary independently, and the prior on the spread along each.

*Coordinates* are a point in that basis: `point = basis @ coordinates`. An operator's coordinates are independent
normals around the population's, each with a standard deviation of its own, its *spread*.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from steersman.inference.families.family import Block
from steersman.inference.kernels.records import MOVE
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.prior import Prior


@dataclass(frozen=True)
class _Spreads:
    """A log-normal prior on a family of spreads. Those that are well measured inform the rest through `common`."""

    median: float
    common: float  # the standard deviation of the part of the log spread that the family shares
    own: float


_GAINS = _Spreads(0.2, 1.25, 0.7)  # in units of the single law's noise, or of `gain_sd`
_LOG_SCALES = _Spreads(0.3, 0.6, 0.4)
_LOGITS = _Spreads(0.5, 0.6, 0.4)
_SLOPES = _Spreads(0.3, 0.6, 0.4)
_LEAST_VARIANCE = 1e-4  # of a combination of standardised terms; it holds up terms that repeat each other


class Variation:
    """The population's prior beyond the model's own, which serves for the population's values.

    Attributes:
        basis: Its columns are the directions in which operators vary independently.
        mean, covariance: Of the normal prior on the log spreads.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.basis = np.eye(layout.free)
        self._families: dict[int, tuple[_Spreads, Hashable]] = {}
        for block in layout.blocks:
            if block.softmax:
                self._add_softmax(block)
            elif block.family.NOISY:
                self._add_gains(block)
            else:
                self._join(block.gains, _LOGITS, block.response)
            for extra, natural in block.extras.items():
                self._join(natural, _LOG_SCALES, extra.name if block.family.LINEAR else (block.response, extra.name))
        families = [self._families[index] for index in range(layout.free)]
        numbers = np.array([families.index(family) for family in families])
        median, common, own = np.array([(each.median, each.common, each.own) for each, _ in families]).T
        self.mean = np.log(median)
        self.covariance = (numbers[:, None] == numbers) * common**2 + np.diag(own**2)
        self.precision = np.linalg.inv(self.covariance)

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """Points along the last axis, in this basis."""
        return points @ np.linalg.inv(self.basis).T

    def draw(self, prior: Prior, operators: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the prior: the population's point, the spreads, and a point for each operator."""
        centre = prior.draw(rng)
        spreads = np.exp(rng.multivariate_normal(self.mean, self.covariance, method="cholesky"))
        return centre, spreads, centre + (spreads * rng.standard_normal((operators, len(centre)))) @ self.basis.T

    def _join(self, natural: np.ndarray, spreads: _Spreads, family: Hashable) -> None:
        for index in self.layout.index[natural].ravel().tolist():
            self._families[index] = spreads, family

    def _add_softmax(self, block: Block) -> None:
        anchors, family = len(block.basis.anchors), (block.role, block.response)
        self._join(block.natural[:, :anchors], _LOGITS, family)
        self._join(block.natural[:, anchors:], _SLOPES, family)
        if block.role == MOVE and block.reference == block.mode:
            return  # Each move varies against staying.
        # Here the reference is arbitrary, so it must vary like every other outcome.
        for column in self.layout.index[block.natural].T:
            free = column[column >= 0]
            if count := len(free):
                root = np.eye(count) + (math.sqrt(count + 1) - 1) / count
                self.basis[np.ix_(free, free)] = root / math.sqrt(2)

    def _add_gains(self, block: Block) -> None:
        """Lagged terms are nearly collinear, so their gains vary together: along the terms' principal axes."""
        layout = self.layout
        assert layout.model.prior is not None
        baseline, index = block.baseline, layout.index[block.gains]
        learnt, shared = index >= 0, np.isin(block.columns.terms, block.emission.shared)
        self._join(block.gains[~shared], _GAINS, (block.response, block.mode))
        self._join(block.gains[shared], _GAINS, block.response)
        if gain_sd := layout.model.prior.gain_sd:
            directions = gain_sd * np.linalg.inv(baseline.unit * block.basis.matrix)
            self.basis[np.ix_(index[learnt], index[learnt])] = directions[np.ix_(learnt, learnt)]
            return
        for chosen in (learnt & shared, learnt & ~shared):
            variances, axes = np.linalg.eigh(baseline.gram[np.ix_(chosen, chosen)])
            lengths = baseline.noise / np.sqrt(np.maximum(variances, _LEAST_VARIANCE * baseline.noise**2))
            self.basis[np.ix_(index[chosen], index[chosen])] = axes * lengths
