"""Log densities in the form that nutpie calls, in coordinates where they are close to a standard normal."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import compiled, inline, linked
from steersman.inference.kernels.density import Density, blank_query, density_at, log_density
from steersman.inference.kernels.memory import Record, allocate, checked, doubles, release

# point = centre + white @ axes. The second copy of the matrix is transposed, so that both products run along rows.
_WHITENED = Record("density centre axes axes_transposed")
_FIVE_ADDRESSES = types.int64(*[types.int64] * 5)
_RECOVERABLE = 4  # nutpie counts the step as a divergence and carries on
_whitened_at = _WHITENED.at


@dataclass(frozen=True, eq=False)
class Sampled:
    """What nutpie needs of a log density.

    Attributes:
        function: Of the size, then the addresses of the position, the gradient, the value and `data`.
        held: Whatever `data` has the addresses of.
    """

    function: Any
    data: np.ndarray
    size: int
    held: object

    @property
    def compiled(self) -> tuple[Any, Any]:
        """The log density, and the function that gives what is stored of each draw."""
        return compiled(self.function, _FIVE_ADDRESSES), compiled(_keep_position, _FIVE_ADDRESSES)


def whitened(density: Density, centre: np.ndarray, root: np.ndarray) -> Sampled:
    """The density of `white`, where `point = centre + root @ white`."""
    square = (density.size, density.size)
    arrays = [density.record, checked(centre, square[:1]), checked(root.T, square), checked(root, square)]
    data = np.array(tuple(each.ctypes.data for each in arrays), dtype=_WHITENED.dtype)
    return Sampled(_whitened_density, data, density.size, (density, arrays))


@linked(types.void(*[types.int64] * 5))
def affine(offset: int, vector: int, matrix: int, out: int, size: int) -> None:
    """out = offset + vector @ matrix, for a square matrix. An offset address of zero means none."""
    result = doubles(out)
    for j in range(size):
        result[j] = doubles(offset)[j] if offset else 0.0
    for i in range(size):
        weight, row = doubles(vector)[i], doubles(matrix + 8 * i * size)
        for j in range(size):
            result[j] += weight * row[j]


@inline
def status(value: int, gradient: int, size: int) -> int:
    """What to tell nutpie of a value and a gradient."""
    check = doubles(value)[0]
    for i in range(size):
        check += doubles(gradient)[i]
    return 0 if math.isfinite(check) else _RECOVERABLE


def _whitened_density(size: int, white: int, gradient: int, value: int, data: int) -> Any:
    target, query = _whitened_at(data), blank_query()
    query.point = allocate(16 * size + 8)
    query.gradient = query.point + 8 * size
    affine(target.centre, white, target.axes, query.point, size)
    doubles(value)[0] = log_density(density_at(target.density), query)
    affine(0, query.gradient, target.axes_transposed, gradient, size)
    release(query.point)
    return status(value, gradient, size)


def _keep_position(size: int, expanded_size: int, position: int, out: int, data: int) -> Any:
    for i in range(size):
        doubles(out)[i] = doubles(position)[i]
    return 0
