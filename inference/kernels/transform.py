"""A sparse affine map from coordinates to natural parameters, and the way back for gradients and informations."""

from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import linked
from steersman.inference.kernels.memory import Record, checked, doubles, fill, integers, positions

# Row r of the matrix has the entries from `starts[r]` to `starts[r + 1]`.
TRANSFORM = Record("inputs outputs starts_at columns_at weights_at constants_at")
transform_at = TRANSFORM.at


class SparseMap:
    """`outputs = constants + matrix @ inputs`, from the matrix's entries in the order of their rows."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, constants: np.ndarray, inputs: int):
        self.inputs, self.outputs = inputs, len(constants)
        self.buffer = TRANSFORM.pack(
            inputs=inputs,
            outputs=self.outputs,
            starts_at=np.searchsorted(positions(rows, self.outputs), np.arange(self.outputs + 1)).astype(np.int64),
            columns_at=positions(checked(columns, rows.shape, np.int64), inputs),
            weights_at=checked(weights, rows.shape),
            constants_at=checked(constants, (self.outputs,)),
        )

    @classmethod
    def of(cls, matrix: np.ndarray, constants: np.ndarray) -> "SparseMap":
        rows, columns = np.nonzero(matrix)
        return cls(rows, columns, matrix[rows, columns], constants, matrix.shape[1])


@linked(types.void(*[types.int64] * 3))
def push(at: int, inputs: int, outputs: int) -> None:
    transform = transform_at(at)
    starts, columns = integers(at + transform.starts_at), integers(at + transform.columns_at)
    for row in range(transform.outputs):
        total = doubles(at + transform.constants_at)[row]
        for n in range(starts[row], starts[row + 1]):
            total += doubles(at + transform.weights_at)[n] * doubles(inputs)[columns[n]]
        doubles(outputs)[row] = total


@linked(types.void(*[types.int64] * 3))
def pull(at: int, by_outputs: int, by_inputs: int) -> None:
    """A gradient in the outputs, as one in the inputs."""
    transform = transform_at(at)
    starts, columns = integers(at + transform.starts_at), integers(at + transform.columns_at)
    fill(by_inputs, transform.inputs, 0.0)
    for row in range(transform.outputs):
        for n in range(starts[row], starts[row + 1]):
            doubles(by_inputs)[columns[n]] += doubles(at + transform.weights_at)[n] * doubles(by_outputs)[row]


@linked(types.void(*[types.int64] * 5))
def pull_square(at: int, first: int, size: int, square: int, information: Any) -> None:
    """Add the information on `size` outputs from `first` to that on the inputs."""
    transform = transform_at(at)
    starts, columns = integers(at + transform.starts_at + 8 * first), integers(at + transform.columns_at)
    weights = doubles(at + transform.weights_at)
    for i in range(size):
        for m in range(starts[i], starts[i + 1]):
            out = doubles(information + 8 * columns[m] * transform.inputs)
            for j in range(size):
                value = weights[m] * doubles(square)[i * size + j]
                for n in range(starts[j], starts[j + 1] if value else 0):
                    out[columns[n]] += value * weights[n]
