"""From one start to an optimum: generalised EM, then L-BFGS with EM's own curvature as its first guess.

One forward-backward pass gives the gradient and the complete-data information. Dividing one by the other is the
M-step: weighted least squares for gains, and a Newton step for softmax weights. Tables of probabilities take their
ratios of expected counts. A step is halved until the log posterior does not fall.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from steersman.inference.kernels.compiling import entry, inline
from steersman.inference.kernels.density import Density, blank_query, density_at, log_density
from steersman.inference.kernels.memory import Record, checked, doubles, integers, positions, start_of
from steersman.inference.kernels.records import CAUTIOUS, LOG_SCALE

CONVERGED, CAPPED, FAILED = range(3)
_MEMORY = 16
_REFRESH = 8  # quasi-Newton steps between new informations
_SLOW_EM = 0.3  # nats a step, below which quasi-Newton steps gain more
_NO_COUNT = 1e-18  # Stands in for a count of zero, whose logit would be infinite.

# A table has a cell for each of its free logits, and one for the rest. Cell i < size is coordinate i's.
_STEPS = Record("size naturals cells kinds_at cell_of_at rest_of_at virtual_at rest_logit_at")
_steps_at = _STEPS.at


class Ascent:
    """Climbs one density. Safe to share between threads."""

    def __init__(self, density: Density, kinds: np.ndarray, tables: Sequence[Any] = ()) -> None:
        """`kinds` says how EM steps each coordinate.

        Each table has the `index` of its free logits, their virtual `counts`, and a `rest_count` and `rest_logit`.
        Its `cells` are the natural parameters whose expected counts go to each free logit, and then to the rest.
        """
        assert density.likelihood is not None
        size, naturals = density.size, density.likelihood.blueprint.naturals
        cell_of, rest_of = np.full(naturals, -1, dtype=np.int64), np.full(size, -1, dtype=np.int64)
        virtual, rest_logit = np.zeros((2, size + len(tables)))
        for rest, table in enumerate(tables, size):
            index = positions(table.index, size)
            rest_of[index], virtual[index] = rest, table.counts
            virtual[rest], rest_logit[rest] = table.rest_count, table.rest_logit
            for cell, natural in zip([*index, rest], table.cells, strict=True):
                cell_of[natural] = cell
        self._density, self._room = density, (size + 2 * _MEMORY + 5) * size + 2 * _MEMORY + naturals + 2 * len(virtual)
        self._steps = _STEPS.pack(
            size=size, naturals=naturals, cells=len(virtual), kinds_at=checked(kinds, (size,), np.int64),
            cell_of_at=cell_of, rest_of_at=rest_of, virtual_at=virtual, rest_logit_at=rest_logit,
        )  # fmt: skip

    def climb(
        self, start: np.ndarray, steps: int, em_steps: int, tolerance: float, stop: np.ndarray | None = None
    ) -> tuple[Any, Any, int]:
        """The point reached in at most `steps`, the log density before and after each, and a status.

        Another thread can end the climb by setting `stop[0]`.
        """
        stop = np.zeros(1, dtype=np.int64) if stop is None else checked(stop, (1,), np.int64)
        point, trace = checked(start, (self._density.size,)).copy(), np.empty(steps + 1)
        work = np.empty(self._room)
        count, status = _climb(self._density.record, self._steps, point, work, trace, em_steps, tolerance, stop)
        return point, trace[:count], status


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
def _shape_em_step(at: int, point: Any, tallies: int, step: Any) -> None:
    """`tallies` has the expected count of each natural parameter, and room for two numbers a cell after them."""
    plan = _steps_at(at)
    kinds, cell_of, rest_of = (
        integers(at + plan.kinds_at),
        integers(at + plan.cell_of_at),
        integers(at + plan.rest_of_at),
    )
    counts, totals = doubles(tallies + 8 * plan.naturals), doubles(tallies + 8 * (plan.naturals + plan.cells))
    for cell in range(plan.cells):
        counts[cell], totals[cell] = doubles(at + plan.virtual_at)[cell], 0.0
    for n in range(plan.naturals):
        if cell_of[n] >= 0:
            counts[cell_of[n]] += doubles(tallies)[n]
    for i in range(plan.size):
        if rest_of[i] >= 0:
            totals[rest_of[i]] += counts[i]
    for i in range(plan.size):
        rest = rest_of[i]
        if rest >= 0:  # Baum-Welch
            least = _NO_COUNT * (totals[rest] + counts[rest]) + 1e-300
            odds = max(counts[i], least) / max(counts[rest], least)
            step[i] = doubles(at + plan.rest_logit_at)[rest] + math.log(odds) - point[i]
        elif kinds[i] == LOG_SCALE:  # Newton's step in the log, made into EM's step in the variance.
            step[i] = 0.5 * math.log(max(1.0 + 2.0 * step[i], 0.05))
        elif kinds[i] == CAUTIOUS:
            step[i] = min(max(step[i], -0.7), 0.7)


@entry
def _climb(
    record: np.ndarray,
    steps: np.ndarray,
    start: np.ndarray,
    work: np.ndarray,
    trace: np.ndarray,
    em_steps: int,
    tolerance: float,
    stop: np.ndarray,
) -> Any:
    """Move `start` uphill for at most `len(trace) - 1` steps. Returns the number of values traced, and a status."""
    density, size = density_at(start_of(record)), len(start)
    width, point, gradient = 8 * size, start_of(start), start_of(work)
    trial, trial_gradient, step = gradient + width, gradient + 2 * width, gradient + 3 * width
    skyline, moves = integers(gradient + 4 * width), gradient + 5 * width
    changes, information = moves + _MEMORY * width, moves + 2 * _MEMORY * width
    curvatures, shares = doubles(information + size * width), doubles(information + size * width + 8 * _MEMORY)

    query = blank_query()
    query.tallies = information + size * width + 16 * _MEMORY
    query.point, query.gradient, query.information = point, gradient, information
    value = trace[0] = log_density(density, query)
    if not math.isfinite(value):
        return 1, FAILED
    query.point, query.gradient = trial, trial_gradient
    pairs, em = 0, em_steps > 0
    for count in range(1, len(trace)):
        if stop[0]:
            return count, CAPPED
        if query.information:
            _factorise(information, skyline, size)
        _add(step, gradient, 0.0, gradient, size)
        oldest = max(pairs - _MEMORY, 0)
        for pair in range(pairs - 1, oldest - 1, -1):
            m = pair % _MEMORY
            shares[m] = _dot(moves + m * width, step, size) / curvatures[m]
            _add(step, step, -shares[m], changes + m * width, size)
        _solve(information, skyline, step, size)
        for pair in range(oldest, pairs):
            m = pair % _MEMORY
            _add(step, step, shares[m] - _dot(changes + m * width, step, size) / curvatures[m], moves + m * width, size)
        promise = _dot(gradient, step, size)
        if 0.0 <= promise < tolerance + 1e-12 * abs(value):  # The second part is rounding, on very long data.
            return count, CONVERGED
        if pairs == 0 and query.information:
            _shape_em_step(start_of(steps), doubles(point), query.tallies, doubles(step))

        query.information = information if em or count % _REFRESH == 0 else 0
        length, reached = 1.0, -np.inf
        while length > 1e-9:
            _add(trial, point, length, step, size)
            reached = log_density(density, query)
            if reached >= value and math.isfinite(reached + _dot(trial_gradient, trial_gradient, size)):
                break
            length *= 0.5 if length > 0.1 else 0.1
        else:
            # Nothing is higher along this line. That is an optimum if the gain on offer is lost in rounding.
            if pairs == 0:
                return count, CONVERGED if promise < 1e-5 + 1e-11 * abs(value) else FAILED
            pairs, query.information = 0, information
            _add(trial, point, 0.0, point, size)
            reached = log_density(density, query)

        m = pairs % _MEMORY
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
