"""From one start to an optimum: generalised EM, then L-BFGS with EM's own curvature as its first guess.

One forward-backward pass gives the gradient and the complete-data information. Dividing one by the other is the
M-step: weighted least squares for gains, and a Newton step for softmax weights. Tables of probabilities take their
ratios of expected counts. A step is halved until the log posterior does not fall.
"""

import math
from typing import Any

import numpy as np

from steersman.inference.kernels.compiling import entry, inline
from steersman.inference.kernels.density import blank_request, evaluate
from steersman.inference.kernels.memory import doubles, integers
from steersman.inference.kernels.records import CAUTIOUS, LOG_SCALE, SMOOTH
from steersman.inference.kernels.regression import plan_at

CONVERGED, CAPPED, FAILED = range(3)
MEMORY = 16
_REFRESH = 8  # quasi-Newton steps between new informations
_SLOW_EM = 0.3  # nats a step, below which quasi-Newton steps gain more


@inline
def _dot(a: int, b: int, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += doubles(a)[i] * doubles(b)[i]
    return total


@inline
def _add(target: int, base: int, factor: float, other: int, count: int) -> None:
    for i in range(count):
        doubles(target)[i] = doubles(base)[i] + factor * doubles(other)[i]


@inline
def _factorise(matrix: int, skyline: Any, size: int) -> None:
    """Cholesky in place. Rows start at their first nonzero, so a block-diagonal matrix costs only its blocks."""
    for i in range(size):
        row = matrix + 8 * i * size
        values, first = doubles(row), 0
        while first < i and values[first] == 0.0:
            first += 1
        skyline[i] = first
        for j in range(first, i + 1):
            start, other = max(first, skyline[j]), matrix + 8 * j * size
            rest = values[j] - _dot(row + 8 * start, other + 8 * start, j - start)
            # A direction that the data leave flat gets a little curvature rather than an endless step.
            values[j] = rest / doubles(other)[j] if j < i else math.sqrt(max(rest, 1e-13 * values[j]) + 1e-10)


@inline
def _solve(factor: int, skyline: Any, vector: int, size: int) -> None:
    x = doubles(vector)
    for i in range(size):
        row, first = factor + 8 * i * size, skyline[i]
        x[i] = (x[i] - _dot(row + 8 * first, vector + 8 * first, i - first)) / doubles(row)[i]
    for i in range(size - 1, -1, -1):
        row, first = factor + 8 * i * size, skyline[i]
        x[i] /= doubles(row)[i]
        _add(vector + 8 * first, vector + 8 * first, -x[i], row + 8 * first, i - first)


@inline
def _shape_em_step(problem: int, point: Any, target: Any, step: Any) -> None:
    plan = plan_at(problem)
    kinds = integers(problem + plan.kinds_at)
    for i in range(plan.free):
        if target[i] == target[i]:
            step[i] = target[i] - point[i]
        elif kinds[i] == LOG_SCALE:  # Newton's step in the log, made into EM's step in the variance.
            step[i] = 0.5 * math.log(max(1.0 + 2.0 * step[i], 0.05))
        elif kinds[i] == CAUTIOUS:
            step[i] = min(max(step[i], -0.7), 0.7)


def workspace(free: int) -> np.ndarray:
    """Room for one `climb`."""
    return np.empty((free + 2 * MEMORY + 6) * free + 2 * MEMORY)


@entry
def climb(
    problem: int,
    start: np.ndarray,
    work: np.ndarray,
    trace: np.ndarray,
    em_steps: int,
    tolerance: float,
    stop: np.ndarray,
) -> Any:
    """Move `start` uphill for at most `len(trace) - 1` steps. Returns the number of values traced, and a status."""
    size = plan_at(problem).free
    width, point = 8 * size, np.int64(start.ctypes.data)
    gradient = np.int64(work.ctypes.data)
    trial, trial_gradient, step, target = (
        gradient + width,
        gradient + 2 * width,
        gradient + 3 * width,
        gradient + 4 * width,
    )
    skyline, moves = integers(gradient + 5 * width), gradient + 6 * width
    changes, information = moves + MEMORY * width, moves + 2 * MEMORY * width
    curvatures, shares = doubles(information + size * width), doubles(information + size * width + 8 * MEMORY)

    request = blank_request()
    request.task, request.prior, request.target = SMOOTH, 1.0, target
    request.point, request.gradient, request.information = point, gradient, information
    value = trace[0] = evaluate(problem, request)
    if not math.isfinite(value):
        return 1, FAILED
    request.point, request.gradient = trial, trial_gradient
    pairs, em = 0, em_steps > 0
    for count in range(1, len(trace)):
        if stop[0]:
            return count, CAPPED
        if request.information:
            _factorise(information, skyline, size)
        _add(step, gradient, 0.0, gradient, size)
        oldest = max(pairs - MEMORY, 0)
        for pair in range(pairs - 1, oldest - 1, -1):
            m = pair % MEMORY
            shares[m] = _dot(moves + m * width, step, size) / curvatures[m]
            _add(step, step, -shares[m], changes + m * width, size)
        _solve(information, skyline, step, size)
        for pair in range(oldest, pairs):
            m = pair % MEMORY
            _add(step, step, shares[m] - _dot(changes + m * width, step, size) / curvatures[m], moves + m * width, size)
        promise = _dot(gradient, step, size)
        if 0.0 <= promise < tolerance + 1e-12 * abs(value):  # The second part is rounding, on very long data.
            return count, CONVERGED
        if pairs == 0 and request.information:
            _shape_em_step(problem, doubles(point), doubles(target), doubles(step))

        request.information = information if em or count % _REFRESH == 0 else 0
        length, reached = 1.0, -np.inf
        while length > 1e-9:
            _add(trial, point, length, step, size)
            reached = evaluate(problem, request)
            if reached >= value and math.isfinite(reached + _dot(trial_gradient, trial_gradient, size)):
                break
            length *= 0.5 if length > 0.1 else 0.1
        else:
            # Nothing is higher along this line. That is an optimum if the gain on offer is lost in rounding.
            if pairs == 0:
                return count, CONVERGED if promise < 1e-5 + 1e-11 * abs(value) else FAILED
            pairs, request.information = 0, information
            _add(trial, point, 0.0, point, size)
            reached = evaluate(problem, request)

        m = pairs % MEMORY
        _add(step, trial, -1.0, point, size)
        curvature = _dot(step, gradient, size) - _dot(step, trial_gradient, size)
        if not em and curvature > 1e-10 * promise * length:
            _add(moves + m * width, step, 0.0, step, size)
            _add(changes + m * width, gradient, -1.0, trial_gradient, size)
            curvatures[m], pairs = curvature, pairs + 1
        else:
            pairs = 0
        em = em and count < em_steps and (reached - value > _SLOW_EM or em_steps >= len(trace))
        _add(point, trial, 0.0, trial, size)
        _add(gradient, trial_gradient, 0.0, trial_gradient, size)
        value = trace[count] = reached
    return len(trace), CAPPED
