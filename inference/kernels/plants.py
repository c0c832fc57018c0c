"""One step of every built-in plant, for many replicates side by side."""

import math

import numpy as np

from steersman.inference.kernels.compiling import entry, inline

# Runge-Kutta at this step stays within 1e-4 rad of an adaptive solver over 3 s of random input.
_LONGEST_SUBSTEP = 0.05


@inline
def _fly_brick(brick: np.ndarray, state: np.ndarray, previous: np.ndarray, current: np.ndarray) -> None:
    row, axis, order, strength, dt, ramp = int(brick[0]), int(brick[1]), brick[2], brick[3], brick[4], brick[5]
    substeps = max(1, math.ceil(dt / _LONGEST_SUBSTEP - 1e-9))
    h = dt / substeps
    for replicate in range(state.shape[1]):
        start = previous[axis, replicate]
        rise = (current[axis, replicate] - start) / substeps if ramp else 0.0
        # In x = 1 + pitch the equation is linear: the derivative of x is push * x.
        x = 1.0 + state[row, replicate]
        rate = state[row + 1, replicate] if order == 2 else 0.0
        first = middle = last = -strength * np.sin(start)
        for substep in range(substeps):
            if ramp:
                first = last
                middle = -strength * np.sin(start + (substep + 0.5) * rise)
                last = -strength * np.sin(start + (substep + 1.0) * rise)
            if order == 1:
                x *= np.exp(h * (first + 4.0 * middle + last) / 6.0)
            else:
                k1 = first * x
                k2 = middle * (x + 0.5 * h * rate + 0.125 * h * h * k1)
                k3 = last * (x + h * rate + 0.5 * h * h * k2)
                x += h * rate + h * h * (k1 + 2.0 * k2) / 6.0
                rate += h * (k1 + 4.0 * k2 + k3) / 6.0
        state[row, replicate] = x - 1.0
        if order == 2:
            state[row + 1, replicate] = rate


@inline
def _add_product(matrix: np.ndarray, first_column: int, values: np.ndarray, total: np.ndarray) -> None:
    for row in range(total.shape[0]):
        for column in range(values.shape[0]):
            weight = matrix[row, first_column + column]
            # Skipping zeros also keeps one axis's infinity out of the other axes.
            if weight != 0.0:
                for replicate in range(total.shape[1]):
                    total[row, replicate] += weight * values[column, replicate]


@entry
def advance(
    transition: np.ndarray,
    readout: np.ndarray,
    bricks: np.ndarray,
    state: np.ndarray,
    previous: np.ndarray,
    current: np.ndarray,
    output: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Move `state` in place from sample t-1 to t and write the output at t. Callable from Numba; allocates nothing.

    The first three arguments are a `DiscretePlant`'s `arrays`. `state` and `scratch` are (states, replicates);
    `previous` and `current`, the inputs at t-1 and t, and `output` are (axes, replicates).
    """
    states, axes = state.shape[0], current.shape[0]
    for row in range(states):
        for replicate in range(state.shape[1]):
            scratch[row, replicate] = state[row, replicate]
            state[row, replicate] = 0.0
    _add_product(transition, 0, scratch, state)
    _add_product(transition, states, previous, state)
    _add_product(transition, states + axes, current, state)
    for index in range(bricks.shape[0]):
        _fly_brick(bricks[index], state, previous, current)
    output[:] = 0.0
    _add_product(readout, 0, state, output)
    _add_product(readout, states, current, output)
