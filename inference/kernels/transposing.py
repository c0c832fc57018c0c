"""Between arrays with one row a sample and tiles with one piece of the chain a lane."""

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import entry, linked
from steersman.inference.kernels.lanes import ROW, WIDTH, rows, spread, where
from steersman.inference.kernels.memory import doubles, integers, start_of
from steersman.inference.kernels.records import RESTART, VALID


@linked(types.void(*[types.int64] * 7, types.float64))
def gather(
    source: int, down: int, samples: int, steps: int, target: int, step_rows: int, count: int, fill: float
) -> None:
    """Copy `count` adjacent numbers of each sample, `down` apart, into lanes. Lanes past the end get `fill`."""
    for column in range(count):
        for lane in range(WIDTH):
            values, out = (
                doubles(source + 8 * (lane * steps * down + column)),
                doubles(target + ROW * column + 8 * lane),
            )
            real = max(0, min(steps, samples - lane * steps))
            for step in range(real):
                out[step * step_rows * WIDTH] = values[step * down]
            for step in range(real, steps):
                out[step * step_rows * WIDTH] = fill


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
    data: np.ndarray,
) -> None:
    """Fill a tile's data: the valid and restart flags, then `terms[outputs, samples].T @ matrix`.

    A term is missing only where nothing uses it, and becomes zero there.
    """
    count, columns = matrix.shape[0], matrix.shape[1] + 2
    # Each term is read in its own order, which the prefetcher can follow, into a table small enough for the cache.
    scratch = np.empty((count + 2, steps, WIDTH))
    start, positions = start_of(scratch), integers(start_of(samples))
    for p in range(count + 2):
        source = doubles(start_of(terms) + 8 * outputs[p] * terms.shape[1] if p < count else 0)
        for lane in range(WIDTH):
            first, out = lane * steps, doubles(start + ROW * p * steps + 8 * lane)
            real = max(0, min(steps, len(samples) - first))
            if p < count:
                for step in range(real):
                    out[step * WIDTH] = source[positions[first + step]]
            else:
                for step in range(real):
                    out[step * WIDTH] = 1.0 if p == count + VALID or restart[np.uint64(first + step)] else 0.0
            for step in range(real, steps):
                out[step * WIDTH] = 1.0 if p == count + RESTART else 0.0
    for step in range(steps):
        raw, packed = rows(start_of(scratch)) + step, rows(start_of(data)) + step * columns
        packed[VALID], packed[RESTART] = raw[(count + VALID) * steps], raw[(count + RESTART) * steps]
        for column in range(columns - 2):
            total = spread(0.0)
            for p in range(count):
                if matrix[p, column] != 0.0:
                    total += raw[p * steps] * matrix[p, column]
            packed[column + 2] = where(total == total, total, 0.0)
