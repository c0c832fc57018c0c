"""Means, spreads and least squares for long columns, without copying them whole; and powers of covariances."""

from collections.abc import Sequence

import numpy as np

_CHUNK = 20_000


def triangle(columns: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """R of the QR decomposition of [1, *columns] at these rows, over √rows.

    Its first row holds the means. Least squares on its columns equals least squares on the data.
    """
    size = len(columns) + 1
    result = np.zeros((size, size))
    for start in range(0, len(rows), _CHUNK):
        chosen = rows[start : start + _CHUNK]
        block = np.ones((size, size + len(chosen)))
        block[:, :size] = result.T
        for target, column in zip(block[1:], columns, strict=True):
            target[size:] = column[chosen]
        result = np.linalg.qr(block.T, mode="r")
    return result / result[0, 0] if len(rows) else result


def redundant(matrix: np.ndarray) -> list[int]:
    """The columns that the ones before them explain to rounding error."""
    basis, found = np.empty((len(matrix), 0)), []
    for index, column in enumerate(matrix.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) <= 1e-11 * np.linalg.norm(column):
            found.append(index)
        else:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return found


def power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    """Of symmetric matrices, with negative eigenvalues taken as zero."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.maximum(values, 1e-14)[..., None, :] ** exponent) @ vectors.mT
