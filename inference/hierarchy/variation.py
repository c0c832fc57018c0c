"""How operators and runs differ: the directions in which they vary independently, and the prior on each *spread*.

*Coordinates* are a point in a basis that suits this: `point = basis @ coordinates`. Every coordinate is a direction.
Some further directions move several together, such as all of a mode's noise.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steersman.inference.families.family import Block
from steersman.inference.kernels.records import MOVE
from steersman.inference.parameters.layout import Layout

OPERATORS, RUNS, RESPONSES = range(3)  # what varies: operators, their runs, or their responses to an effect


class _Kind(NamedTuple):
    """A log-normal prior on a family of spreads. Those that are well measured inform the rest through `common`.

    Attributes:
        medians, common: At each level; `common` is the standard deviation of what the family's log spreads share.
        effect: The standard deviation of an effect's prior. It is wide, so that it barely shrinks one.
    """

    medians: tuple[float, float, float]
    common: tuple[float, float, float]
    own: float
    effect: float


# In units of `gain_sd` or else, between operators, of the single law's noise, and within one, of the mode's own.
_GAINS = _Kind((0.2, 0.06, 0.12), (1.25, 1.1, 1.1), 0.7, 3.0)
_LOG_SCALES = _Kind((0.3, 0.1, 0.15), (0.6, 0.7, 0.7), 0.4, 1.5)
_LOGITS = _Kind((0.5, 0.2, 0.25), (0.6, 0.7, 0.7), 0.4, 2.0)
_SLOPES = _Kind((0.3, 0.1, 0.15), (0.6, 0.7, 0.7), 0.4, 1.0)
_LEAST_VARIANCE = 1e-4  # of a combination of standardised terms; it holds up terms that repeat each other


class _Direction(NamedTuple):
    length: float
    kind: _Kind
    family: Hashable
    noise: Block | None = None  # whose noise it is measured in


@dataclass(frozen=True, eq=False)
class Spreads:
    """One level's directions as (coordinate, direction), and the normal prior on their log spreads.

    Attributes:
        following: Their mean is `mean + following @ coordinates`, of the population's.
    """

    directions: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    following: np.ndarray


class Variation:
    """The hierarchy's prior beyond the model's own, which serves for the population's values."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.basis = layout, np.eye(layout.free)
        self._directions: dict[tuple[int, ...], _Direction] = {}  # by the coordinates that each moves
        for block in layout.blocks:
            if block.softmax:
                self._add_softmax(block)
            elif block.family.NOISY:
                self._add_gains(block)
            else:
                self._add_each(block.gains, _LOGITS, block.response)
            for extra, natural in block.extras.items():
                self._add_each(
                    natural, _LOG_SCALES, extra.name if block.family.LINEAR else (block.response, extra.name)
                )
        for response in layout.model.responses:
            # Vigour moves all of a mode's noise together, and all the modes'.
            sizes = [_noise_parts(each) for each in layout.blocks_of(response)]
            for natural in (*sizes, np.concatenate(sizes)):
                self._add_together(natural, 1.0, _LOG_SCALES, "vigour")

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.basis)

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """Points along the last axis, in this basis."""
        return points @ self.inverse.T

    def spreads(self, level: int, chosen: np.ndarray) -> Spreads:
        """Of the directions that move only `chosen` coordinates."""
        found = {moved: each for moved, each in self._directions.items() if chosen[list(moved)].all()}
        directions = np.zeros((self.layout.free, len(found)))
        for column, (moved, each) in enumerate(found.items()):
            directions[list(moved), column] = each.length
        families = [(each.kind, each.family) for each in found.values()]
        numbers = np.array([families.index(family) for family in families])
        median, common, own = np.reshape([(k.medians[level], k.common[level], k.own) for k, _ in families], (-1, 3)).T
        mean, following = np.log(median), np.zeros(directions.T.shape)
        for row, each in enumerate(found.values() if level != OPERATORS else ()):
            if each.noise and (free := self._free(sizes := _noise_parts(each.noise))):
                following[row, free], mean[row] = (
                    1 / len(free),
                    mean[row] + math.log(len(sizes) / each.noise.baseline.noise),
                )
        return Spreads(directions, mean, (numbers[:, None] == numbers) * common**2 + np.diag(own**2), following)

    def effect_precision(self, chosen: np.ndarray) -> np.ndarray:
        """Of the normal prior on one effect on the `chosen` coordinates."""
        sizes = [each.kind.effect for moved, each in self._directions.items() if chosen[list(moved)].all()]
        root = self.spreads(OPERATORS, chosen).directions[chosen] * sizes
        return np.linalg.inv(root @ root.T)

    def _free(self, natural: np.ndarray) -> list[int]:
        return sorted({index for index in self.layout.index[natural].ravel().tolist() if index >= 0})

    def _add_each(
        self, natural: np.ndarray, kind: _Kind, family: Hashable, length: float = 1.0, noise: Block | None = None
    ) -> None:
        for index in self._free(natural):
            self._directions[index,] = _Direction(length, kind, family, noise)

    def _add_together(self, natural: np.ndarray, length: float, kind: _Kind, family: Hashable) -> None:
        if len(moved := self._free(natural)) > 1:
            self._directions[*moved,] = _Direction(length, kind, family)

    def _add_softmax(self, block: Block) -> None:
        for column, natural in enumerate(block.natural.T):
            kind, family = _LOGITS if column < len(block.basis.anchors) else _SLOPES, (block.role, block.response)
            # A move varies against staying. Any other reference is arbitrary, and must vary like every other outcome.
            staying = block.role == MOVE and block.reference == block.mode and not block.shared
            if staying or len(self._free(natural)) < 2:
                self._add_each(natural, kind, family)
            else:
                self._add_each(natural, kind, family, math.sqrt(0.5))
                self._add_together(natural, -math.sqrt(0.5), kind, family)

    def _add_gains(self, block: Block) -> None:
        """Lagged terms are nearly collinear, so their gains vary together: along the terms' principal axes."""
        baseline, index, prior = block.baseline, self.layout.index[block.gains], self.layout.model.prior
        learnt, shared = index >= 0, np.isin(block.columns.terms, block.emission.shared)
        self._add_each(
            block.gains[~shared], _GAINS, (block.response, block.mode), noise=None if prior and prior.gain_sd else block
        )
        self._add_each(block.gains[shared], _GAINS, block.response)
        if prior and prior.gain_sd:
            directions = prior.gain_sd * np.linalg.inv(baseline.unit * block.basis.matrix)
            self.basis[np.ix_(index[learnt], index[learnt])] = directions[np.ix_(learnt, learnt)]
            return
        for chosen in (learnt & shared, learnt & ~shared):
            variances, axes = np.linalg.eigh(baseline.gram[np.ix_(chosen, chosen)])
            lengths = baseline.noise / np.sqrt(np.maximum(variances, _LEAST_VARIANCE * baseline.noise**2))
            self.basis[np.ix_(index[chosen], index[chosen])] = axes * lengths


def _noise_parts(block: Block) -> np.ndarray:
    return np.r_[block.extra("noise"), block.extra("noise_gains")]
