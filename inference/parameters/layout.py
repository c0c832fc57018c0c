"""Where each parameter lives.

*Natural* parameters are what the kernels read: every block's weights, on standardised terms. A *point* holds the free
ones, unconstrained. `index` maps one to the other, which is all that fixing, sharing and forbidding need.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steersman.inference.encoding.encoding import Encoding
from steersman.inference.encoding.scaling import Basis
from steersman.inference.kernels import records
from steersman.inference.kernels.records import CATEGORICAL, INITIAL, KNOWN, MOVE, NORMAL, ORDINAL, STUDENT
from steersman.models import limits
from steersman.models.families.emission import Categorical, Ordinal, StudentT
from steersman.models.terms.program import Columns

INTERCEPT = Columns(("1",), (-1,), ("1",), (0,), (), ())
_UNSCALED = Basis(np.eye(1), (None,))


@dataclass(frozen=True, eq=False)
class Block:
    """One regression: the initial distribution, the moves out of a mode, or one response in one mode."""

    family: int
    mode: int
    columns: Columns
    basis: Basis
    natural: np.ndarray  # positions: (outcome, term) for a softmax; otherwise the gains, then noise or gaps
    response: str = ""
    emission: Any = None
    allowed: tuple[bool, ...] = ()
    reference: int = 0  # the outcome whose logit is held at zero

    @property
    def softmax(self) -> bool:
        return self.family <= CATEGORICAL

    @property
    def continuous(self) -> bool:
        return self.family in (NORMAL, STUDENT)

    @property
    def terms(self) -> int:
        return len(self.columns.labels)

    @property
    def gains(self) -> np.ndarray:
        return self.natural[: self.terms]

    @property
    def extras(self) -> np.ndarray:
        return self.natural[self.terms :]

    @property
    def noise_sharers(self) -> tuple[str, ...]:
        """The responses that have this continuous block's noise."""
        return self.emission.responses if self.emission.shared_noise else (self.response,)


class Layout:
    """The blocks of an encoded model, and the map from a point to their natural parameters."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.model = encoding, encoding.model
        self.modes = self.model.mode_count
        self.blocks: list[Block] = []
        self._index: list[int] = []
        self._constants: list[float] = []
        self._shared: dict[tuple, int] = {}
        self._kinds: list[int] = []

        self._add_softmax(INITIAL, 0, INTERCEPT, _UNSCALED, (True,) * self.modes, 0)
        for mode, allowed in enumerate(self.model.allowed):
            reference = mode if allowed[mode] else int(allowed.argmax())
            self._add_softmax(
                MOVE, mode, encoding.designer.contexts[mode], encoding.contexts[mode], tuple(allowed), reference
            )
        for emission, columns, basis in zip(
            self.model.emissions, encoding.designer.emissions, encoding.emissions, strict=True
        ):
            for response in emission.responses:
                for mode in range(self.modes):
                    if isinstance(emission, Categorical):
                        allowed = (True,) * len(encoding.categories[response])
                        self._add_softmax(CATEGORICAL, mode, columns, basis, allowed, 0, response, emission)
                    else:
                        self._add_linear(mode, columns, basis, response, emission)
        for mode in range(self.modes if self.model.known else 0):
            self.blocks.append(Block(KNOWN, mode, INTERCEPT, _UNSCALED, np.empty(0, dtype=int), str(self.model.known)))
        self.index, self.constants = np.array(self._index, dtype=np.int64), np.array(self._constants)
        self.kinds = np.array(self._kinds, dtype=np.int64)
        self.free = len(self.kinds)

    def natural(self, points: Any) -> Any:
        """The natural parameters of points along the last axis, for arrays or tensors."""
        if not self.free:
            return np.zeros((*points.shape[:-1], 1)) + self.constants
        return points[..., np.maximum(self.index, 0)] * (self.index >= 0) + self.constants

    def point(self, natural: np.ndarray) -> np.ndarray:
        """The inverse of `natural`, after measuring each softmax from its reference."""
        natural = natural.copy()
        for block in self.blocks:
            if block.softmax:
                natural[..., block.natural] -= natural[..., block.natural[None, block.reference]]
        return np.ascontiguousarray(natural[..., self._first_use])

    def blocks_of(self, response: str) -> list[Block]:
        """A response's block in each mode."""
        return [block for block in self.blocks if block.response == response]

    def latent_floor(self, block: Block) -> float:
        """The least scale of a continuous block's likelihood."""
        return max(self.encoding.devices[name].latent_floor for name in block.noise_sharers)

    @property
    def moves(self) -> list[Block]:
        return self.blocks[1 : 1 + self.modes]

    @cached_property
    def laws(self) -> np.ndarray:
        """The natural parameters of each mode's emissions, of shape (mode, parameter)."""
        blocks = [block for block in self.blocks if block.response]
        return np.array([np.concatenate([b.natural.ravel() for b in blocks if b.mode == k]) for k in range(self.modes)])

    @cached_property
    def _first_use(self) -> np.ndarray:
        values, first = np.unique(self.index, return_index=True)
        return first[values >= 0]

    def _hold(self, value: float) -> int:
        self._index.append(-1)
        self._constants.append(value)
        return len(self._index) - 1

    def _learn(self, kind: int = records.PLAIN, shared_as: tuple | None = None) -> int:
        position = self._hold(0.0)
        free = len(self._kinds) if shared_as is None else self._shared.setdefault(shared_as, len(self._kinds))
        if free == len(self._kinds):
            self._kinds.append(kind)
            limits.check("parameters in the model", len(self._kinds), limits.PARAMETERS)
        self._index[position] = free
        return position

    def _add_softmax(
        self, family: int, mode: int, columns: Columns, basis: Basis, allowed: tuple, reference: int, *owner: Any
    ) -> None:
        natural = [
            [self._learn() if possible and outcome != reference else self._hold(0.0) for _ in columns.labels]
            for outcome, possible in enumerate(allowed)
        ]
        response, emission = owner or ("", None)
        self.blocks.append(
            Block(family, mode, columns, basis, np.array(natural), response, emission, allowed, reference)
        )

    def _add_linear(self, mode: int, columns: Columns, basis: Basis, response: str, emission: Any) -> None:
        natural, ordinal = [], isinstance(emission, Ordinal)
        unit = 1.0 if ordinal else self.encoding.pooled[response].unit
        for column, term in enumerate(columns.terms):
            gain = emission.fixed.get(term)
            if isinstance(gain, Mapping):
                gain = {self.model.mode_index(name): value for name, value in gain.items()}.get(mode)
            if gain is None:
                natural.append(self._learn(shared_as=(response, column) if term in emission.shared else None))
            else:
                natural.append(self._hold(gain / (unit * basis.matrix[column, column])))
        if ordinal:
            gaps = range(len(self.encoding.categories[response]) - 2)
            natural += [self._learn(records.CAUTIOUS, (response, "gap", gap)) for gap in gaps]
        else:
            natural.append(
                self._learn(records.LOG_SCALE, (emission.responses, mode) if emission.shared_noise else None)
            )
            if isinstance(emission, StudentT) and emission.dof is None:
                natural.append(self._learn(records.CAUTIOUS))
            else:
                natural.append(self._hold(0.0))
        family = ORDINAL if ordinal else STUDENT if isinstance(emission, StudentT) else NORMAL
        self.blocks.append(Block(family, mode, columns, basis, np.array(natural), response, emission))
