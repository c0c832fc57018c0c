"""From a *point*, the free and unconstrained parameters, to the *natural* ones that the kernels read.

Each natural parameter is a constant, plus at most one of the point's. That is all that fixing and sharing need.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steersman.inference.kernels.records import PLAIN
from steersman.inference.kernels.transform import SparseMap
from steersman.models import limits


@dataclass(frozen=True, eq=False)
class Transform:
    """`natural = point[index] + constants`, where an index of -1 adds nothing. `kinds` say how EM steps the point."""

    index: np.ndarray
    constants: np.ndarray
    kinds: np.ndarray

    def natural(self, points: Any) -> Any:
        """Of points along the last axis, for arrays or tensors."""
        if not len(self.kinds):
            return np.zeros((*points.shape[:-1], 1)) + self.constants
        return points[..., np.maximum(self.index, 0)] * (self.index >= 0) + self.constants

    def point(self, natural: np.ndarray) -> np.ndarray:
        """The inverse. A shared parameter takes its first use."""
        return np.ascontiguousarray((natural - self.constants)[..., self._first_use])

    @cached_property
    def compiled(self) -> SparseMap:
        rows = np.flatnonzero(self.index >= 0)
        return SparseMap(rows, self.index[rows], np.ones(len(rows)), self.constants, len(self.kinds))

    def through(self, basis: np.ndarray) -> SparseMap:
        """From other coordinates, in which `point = basis @ coordinates`."""
        return SparseMap.of((self.natural(basis.T) - self.constants).T, self.constants)

    @cached_property
    def _first_use(self) -> np.ndarray:
        values, first = np.unique(self.index, return_index=True)
        return first[values >= 0]


class TransformBuilder:
    """Hands out the positions of natural parameters, one after another."""

    def __init__(self) -> None:
        self._index: list[int] = []
        self._constants: list[float] = []
        self._kinds: list[int] = []
        self._shared: dict[Hashable, int] = {}

    def hold(self, value: float) -> int:
        self._index.append(-1)
        self._constants.append(value)
        return len(self._index) - 1

    def learn(self, kind: int = PLAIN, shared_as: Hashable = None, shift: float = 0.0) -> int:
        """A free one. All that are `shared_as` the same key are one parameter, plus their own `shift`."""
        position = self.hold(shift)
        free = len(self._kinds) if shared_as is None else self._shared.setdefault(shared_as, len(self._kinds))
        if free == len(self._kinds):
            self._kinds.append(kind)
            limits.check("parameters in the model", len(self._kinds), limits.PARAMETERS)
        self._index[position] = free
        return position

    def build(self) -> Transform:
        index, kinds = np.array(self._index, dtype=np.int64), np.array(self._kinds, dtype=np.int64)
        return Transform(index, np.array(self._constants, dtype=float), kinds)
