"""Between arrays with one row a sample and tiles with one piece of the chain a lane."""

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import entry, linked
from steersman.inference.kernels.lanes import WIDTH, rows, spread, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.records import RESTART, VALID


@linked(types.void(*[types.int64] * 7, types.float64))
def gather(
    source: int, down: int, samples: int, steps: int, target: int, step_rows: int, count: int, fill: float
) -> None:
    """Copy `count` adjacent numbers of each sample, `down` apart, into lanes. Lanes past the end get `fill`."""
    for column in range(count):
        values = doubles(source + 8 * column)
        for step in range(steps):
            row = doubles(target + 8 * WIDTH * (step * step_rows + column))
            lanes = min(WIDTH, (samples - step + steps - 1) // steps)
            for lane in range(lanes):
                row[lane] = values[(lane * steps + step) * down]
            for lane in range(lanes, WIDTH):
                row[lane] = fill


@linked(types.void(*[types.int64] * 8))
def scatter(
    source: int, step_rows: int, count: int, first: int, last: int, samples: int, steps: int, target: int
) -> None:
    """Copy `count` rows of each step from `first`, which is at `source`, into a (sample, count) array."""
    for lane in range(WIDTH):
        for step in range(first, min(last, samples - lane * steps)):
            values = doubles(source + 8 * ((step - first) * step_rows * WIDTH + lane))
            out = doubles(target + 8 * count * (lane * steps + step))
            for column in range(count):
                out[column] = values[column * WIDTH]


@entry
def pack(
    terms: np.ndarray,
    outputs: np.ndarray,
    matrix: np.ndarray,
    samples: np.ndarray,
    restart: np.ndarray,
    steps: int,
    target: int,
    scratch: np.ndarray,
) -> None:
    """Fill a tile's data: the valid and restart flags, then `terms[outputs, samples].T @ matrix`.

    A term is missing only where nothing uses it, and becomes zero there.
    """
    count, columns = matrix.shape[0], matrix.shape[1] + 2
    raw = rows(np.int64(scratch.ctypes.data))
    for step in range(steps):
        lanes = min(WIDTH, (len(samples) - step + steps - 1) // steps)
        flags = doubles(target + 8 * WIDTH * step * columns)
        for lane in range(WIDTH):
            flags[VALID * WIDTH + lane] = 1.0 if lane < lanes else 0.0
            flags[RESTART * WIDTH + lane] = 1.0 if lane >= lanes or restart[lane * steps + step] else 0.0
        for p in range(count):
            source = doubles(terms.ctypes.data + 8 * outputs[p] * terms.shape[1])
            for lane in range(WIDTH):
                scratch[p, lane] = source[samples[np.uint64(lane * steps + step)]] if lane < lanes else 0.0
        for column in range(columns - 2):
            total = spread(0.0)
            for p in range(count):
                if matrix[p, column] != 0.0:
                    total += raw[p] * matrix[p, column]
            rows(target)[step * columns + column + 2] = where(total == total, total, 0.0)
