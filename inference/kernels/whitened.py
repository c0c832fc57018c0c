"""The log posterior in the form that nutpie calls, in coordinates where it is close to a standard normal."""

import math
from typing import Any

from numba import types

from steersman.inference.kernels.compiling import linked
from steersman.inference.kernels.density import value_and_gradient
from steersman.inference.kernels.memory import Record, allocate, doubles, release

# point = centre + white @ axes. The second copy of the matrix is transposed, so that both products run along rows.
WHITENED = Record("problem centre axes axes_transposed")
NUTPIE_DENSITY = types.int64(*[types.int64] * 5)  # size, then the addresses of: position, gradient, value, user data
RECOVERABLE = 4  # nutpie counts the step as a divergence and carries on
_whitened_at = WHITENED.at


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


@linked(NUTPIE_DENSITY)
def whitened_density(size: int, white: int, gradient: int, value: int, data: int) -> Any:
    target, point = _whitened_at(data), allocate(16 * size + 8)
    affine(target.centre, white, target.axes, point, size)
    check = doubles(value)[0] = value_and_gradient(target.problem, point, point + 8 * size, 1.0)
    affine(0, point + 8 * size, target.axes_transposed, gradient, size)
    release(point)
    for i in range(size):
        check += doubles(gradient)[i]
    return 0 if math.isfinite(check) else RECOVERABLE


@linked(types.int64(*[types.int64] * 5))
def keep_position(size: int, expanded_size: int, position: int, out: int, data: int) -> Any:
    """What nutpie stores of each draw."""
    for i in range(size):
        doubles(out)[i] = doubles(position)[i]
    return 0
