"""One parameter as users read it: a simple function, its *link*, of an affine map of the natural parameters.

That one description gives fitted values, posterior draws, PyMC's deterministics, and the way back to a point.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.models.checks import SUM_TOLERANCE

LOG_OF_ZERO = -300.0  # It stays finite, and so does the exponential of its double.


@dataclass(frozen=True)
class Link:
    """`forward(x, floor, xp)`, where `xp` is NumPy or `pytensor.tensor`, and `inverse(value, floor)`.

    Attributes:
        inverse: NaN for a value out of range. None if other parameters settle this one.
        expects: Its range, in words.
        gained: How many more entries a value has than `x`, along the last axis.
    """

    forward: Callable[[Any, Any, Any], Any]
    inverse: Callable[[np.ndarray, Any], np.ndarray] | None
    expects: str
    gained: int = 0


def log_or_zero(excess: np.ndarray, floor: Any) -> np.ndarray:
    """The log of what lies above a floor. A value on the floor, to rounding error, has none."""
    return np.where(np.abs(excess) <= 1e-14 * floor, LOG_OF_ZERO, np.log(excess))


def softmax(x: Any, _: Any = None, xp: Any = np) -> Any:
    odds = xp.exp(x - x.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _logits(chances: np.ndarray, _: Any) -> np.ndarray:
    wrong = (chances < 0) | ~(np.abs(chances.sum(axis=-1, keepdims=True) - 1) <= SUM_TOLERANCE)
    return np.where(wrong, np.nan, np.log(np.maximum(chances, 1e-30)))


IDENTITY = Link(lambda x, floor, xp: x, lambda value, floor: value, "finite")
EXP = Link(lambda x, floor, xp: floor + xp.exp(x), lambda value, floor: log_or_zero(value - floor, floor), "positive")
SOFTMAX = Link(softmax, _logits, "probabilities that sum to one")


@dataclass(frozen=True, eq=False)
class Parameter:
    """`link(natural @ matrix + offset)`. Entries that do not exist have an offset that is not finite.

    Attributes:
        derived: Whether it follows from the others. If it is also `at_means`, it holds only at the means of some terms.
        contrast: If only differences between outcomes matter: their axis, and whether they are taken from the "first"
            or from the "mean".
    """

    coords: Mapping[str, Sequence]
    matrix: np.ndarray  # (natural, *shape)
    offset: np.ndarray
    floor: np.ndarray
    link: Link = IDENTITY
    derived: bool = False
    at_means: bool = False
    contrast: tuple[int, str] | None = None

    @classmethod
    def blank(cls, naturals: int, coords: Mapping[str, Sequence], link: Link = IDENTITY, **options: Any) -> "Parameter":
        """All zeros, to be filled in."""
        shape = [len(names) for names in coords.values()]
        shape[-1] -= link.gained
        return cls(coords, np.zeros((naturals, *shape)), np.zeros(shape), np.zeros(shape), link, **options)

    @property
    def linear(self) -> bool:
        return self.link is IDENTITY

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coords.values()))

    @property
    def reads(self) -> np.ndarray:
        """Which natural parameters it depends on."""
        return self.matrix.reshape(len(self.matrix), -1).any(axis=1)

    def value(self, natural: Any, xp: Any = np) -> Any:
        """At natural parameters of shape (draw, natural)."""
        used = np.flatnonzero(self.reads)
        flat = natural[:, used] @ self.matrix[used].reshape(len(used), self.offset.size)
        return self.link.forward(flat.reshape((natural.shape[0], *self.offset.shape)) + self.offset, self.floor, xp)

    def equations(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The linear equations `natural @ left = right` that give this value."""
        assert self.link.inverse
        with np.errstate(divide="ignore", invalid="ignore"):
            x = self.link.inverse(value, self.floor)
        exists = np.isfinite(self.offset)
        if not np.isfinite(x[exists]).all():
            least = f", and no less than the floor of {self.floor.max():.3g}" if self.floor.any() else ""
            raise ValueError(f"must be {self.link.expects}{least}")
        if self.link is SOFTMAX and (value[~exists] > 0).any():
            raise ValueError("gives a chance to what the model forbids")
        if self.contrast:
            axis, base = self.contrast
            x = x - (x.take([0], axis) if base == "first" else np.mean(x, axis=axis, keepdims=True, where=exists))
        return self.matrix[:, exists], (x - self.offset)[exists]
