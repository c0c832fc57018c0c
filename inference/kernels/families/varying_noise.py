"""Noise that differs from sample to sample: it grows with terms, follows other axes, or is on the log scale.

The covariance of the axes is their floors' squares plus `S R S`, with S the noises above the floors. Each axis is
scored given those before it, so the last axis's block does the work of them all. `noise` lists the parameters.
"""

import math
from typing import Any

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.elementary import LOG_ROOT_2_PI, log
from steersman.inference.kernels.families import noise
from steersman.inference.kernels.families.censoring import cell_rule
from steersman.inference.kernels.families.noise import DOF, DOF_SLOPE, TAIL_SCALARS, axis_of
from steersman.inference.kernels.lanes import ROW, SUM, accumulate, larger, root, rows, spread, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.regression import (
    add_gram,
    add_products,
    emit,
    gradient_of,
    inform,
    inform_gram,
    information_of,
    natural_of,
    occupancy_at,
    plan_at,
    predictor,
    response_at,
    scalars_of,
    slots_at,
    terms_at,
    total_of,
    triangle,
)
from steersman.inference.kernels.stages import Kernel, Needs

# Slots: derivatives in the mean, in the noise above the floor and in the degrees of freedom; the information on the
# first two; then the derivative in the correlation with each earlier axis.
_BY_MEAN, _BY_EXCESS, _BY_DOF, _ON_MEAN, _ON_EXCESS, _BY_TIES = range(6)
_WEIGHTS = TAIL_SCALARS  # Scalars go on with the noise's weights, and then with the correlations and their factor.
_TIED, _VARIANCE, _RESIDUAL, _WEIGHED, _UNMIX = range(5)  # scratch, each with a row an axis


def _needs(block: Any) -> Needs:
    weights, axes = 1 + block.noise_terms, block.axes
    return Needs(
        slots=_BY_TIES + block.axis,
        sums=block.size + 2,
        grams=triangle(block.terms) + triangle(weights),
        scalars=_WEIGHTS + weights + 2 * axes**2,
        scratch=max(weights, axes * (_UNMIX + 2 * axes)),
    )


@inline
def _matrices(block: Any, job: Any) -> Any:
    start = job.scalars + 8 * (block.scalars + _WEIGHTS + 1 + block.noise_terms)
    return doubles(start), doubles(start + 8 * block.axes**2)


@inline
def _size(block: Any, job: Any, step: int, term: int) -> Any:
    return abs(rows(job.data)[step * plan_at(job.plan).columns + block.noise_column + term])


@inline
def _scratch(block: Any, job: Any, name: int) -> Any:
    return rows(job.work + name * block.axes * ROW)


def _prepare(block: Any, job: Any) -> None:
    for p in range(1 + block.noise_terms):
        scalars_of(block, job)[_WEIGHTS + p] = block.unit * math.exp(natural_of(block, job)[block.terms + p])
    if block.heavy:
        noise.prepare_tails(block, job)
    factor, correlation = _matrices(block, job)
    noise.correlate(block, job.natural, factor, correlation)


@inline
def _read_axis(axis: Any, job: Any, step: int) -> None:
    """Fill the scratch as if the axis stood alone."""
    k, scalars, response = axis.axis, scalars_of(axis, job), response_at(axis, job, step)
    seen = response == response
    mean = axis.centre + axis.unit * predictor(terms_at(axis, job, step), natural_of(axis, job), axis.terms)
    excess = spread(scalars[_WEIGHTS])
    for p in range(axis.noise_terms):
        excess += scalars[_WEIGHTS + 1 + p] * _size(axis, job, step, p)
    _scratch(axis, job, _RESIDUAL)[k] = where(seen, (log(response) if axis.logs else response) - mean, 0.0)
    _scratch(axis, job, _TIED)[k] = where(seen, excess, 0.0)
    _scratch(axis, job, _VARIANCE)[k] = where(seen, axis.floor**2 + excess * excess, 1.0)
    _scratch(axis, job, _WEIGHED)[k] = spread(0.0)
    for m in range(axis.axes):
        _scratch(axis, job, _UNMIX)[k * axis.axes + m] = spread(1.0 if m == k else 0.0)
        _scratch(axis, job, _UNMIX + axis.axes)[k * axis.axes + m] = spread(0.0)


@inline
def _score(axis: Any, job: Any, step: int, z: Any, precision: Any) -> Any:
    """Emit the axis's log density. Returns its derivatives in the mean and the log scale, and the sample's weight."""
    response, scalars, weight = response_at(axis, job, step), scalars_of(axis, job), spread(1.0)
    below = above = 0.5 * axis.cell * precision
    if axis.logs and axis.cell:
        share = 0.5 * axis.cell / response
        below, above = -log(larger(1.0 - share, 1e-300)) * precision, log(1.0 + share) * precision
    if axis.heavy:
        rule = cell_rule(axis.cell / math.hypot(axis.floor, scalars[_WEIGHTS] if axis.axes == 1 else 0.0))
        value, by_mean, by_scale, by_dof = noise.student(axis, scalars, response, z, z - below, below + above, rule)
        slots_at(axis, job, step)[_BY_DOF] = where(response == response, by_dof, 0.0)
        weight = (scalars[DOF] + 1.0) / (scalars[DOF] + z * z)
    elif axis.cell:
        value, by_mean, by_scale = noise.normal_cell(axis, response, z - below, z + above)
    else:
        value, by_mean, by_scale = -0.5 * z * z - LOG_ROOT_2_PI, z, z * z - 1.0
    if axis.cell:
        value -= math.log(axis.cell)
    else:
        value += log(precision / response if axis.logs else precision)
    seen = response == response
    emit(axis, job, step, where(seen, value, 0.0))
    return where(seen, by_mean, 0.0), where(seen, by_scale, 0.0), where(seen, weight, 0.0)


def _stage(block: Any, job: Any) -> None:
    size = block.axes
    if block.axis < size - 1:
        return
    tied, variance, residual = (
        _scratch(block, job, _TIED),
        _scratch(block, job, _VARIANCE),
        _scratch(block, job, _RESIDUAL),
    )
    unmix, by_covariance = _scratch(block, job, _UNMIX), _scratch(block, job, _UNMIX + size)
    weighed = _scratch(block, job, _WEIGHED)  # the earlier axes' inverse covariance times their residuals
    correlation = _matrices(block, job)[1]
    for step in range(job.first, job.last):
        for k in range(size):
            _read_axis(axis_of(block, k), job, step)
        noise.condition(size, correlation, tied, unmix, variance, residual)
        for k in range(size):
            inverse = 1.0 / variance[k]
            precision = root(inverse)
            by_mean, by_scale, weight = _score(axis_of(block, k), job, step, residual[k] * precision, precision)
            by_mean, by_scale = by_mean * precision, 0.5 * by_scale * inverse
            own, reach = slots_at(axis_of(block, k), job, step), tied[k] * inverse
            own[_BY_MEAN], own[_ON_MEAN], own[_ON_EXCESS] = by_mean, weight * inverse, 2.0 * reach * reach
            for i in range(k + 1):
                share = unmix[k * size + i]
                for j in range(k + 1):
                    slope = by_mean * weighed[j] + by_scale * unmix[k * size + j]
                    by_covariance[i * size + j] = by_covariance[i * size + j] + share * slope
            for i in range(k + 1 if size > 1 else 0):
                share, earlier = unmix[k * size + i], slots_at(axis_of(block, i), job, step)
                weighed[i] = weighed[i] + share * residual[k] * inverse
                if i < k:
                    earlier[_BY_MEAN] = earlier[_BY_MEAN] + share * by_mean
                    earlier[_ON_MEAN] = earlier[_ON_MEAN] + share * share * weight * inverse
        for k in range(size):
            own = slots_at(axis_of(block, k), job, step)
            own[_BY_EXCESS] = 2.0 * tied[k] * by_covariance[k * size + k]
            for j in range(k):
                both, earlier = (
                    by_covariance[k * size + j] + by_covariance[j * size + k],
                    slots_at(axis_of(block, j), job, step),
                )
                own[_BY_TIES + j] = both * tied[k] * tied[j]
                own[_BY_EXCESS] = own[_BY_EXCESS] + both * tied[j] * correlation[k * size + j]
                earlier[_BY_EXCESS] = earlier[_BY_EXCESS] + both * tied[k] * correlation[k * size + j]


def _collect(block: Any, job: Any) -> None:
    """A running sum for each natural parameter; then, for the information, the samples and the squares of `_BY_DOF`."""
    count, weights, sums, sizes = block.terms, 1 + block.noise_terms, job.sums + block.sums * SUM, rows(job.work)
    sizes[0] = spread(1.0)
    for step in range(job.first, job.last):
        weight, slots, terms = occupancy_at(block, job, step), slots_at(block, job, step), terms_at(block, job, step)
        for p in range(block.noise_terms):
            sizes[1 + p] = _size(block, job, step, p)
        add_products(sums, weight * slots[_BY_MEAN], terms, count)
        add_products(sums + count * SUM, weight * slots[_BY_EXCESS], sizes, weights)
        add_products(sums + noise.dof_place(block) * SUM, weight, slots + _BY_DOF, block.heavy)
        add_products(sums + noise.partial_place(block) * SUM, weight, slots + _BY_TIES, block.axis)
        if job.grams:
            grams = add_gram(job.grams + block.grams * SUM, weight * slots[_ON_MEAN], terms, count)
            add_gram(grams, weight * slots[_ON_EXCESS], sizes, weights)
            accumulate(sums, block.size, weight, where(slots[_ON_MEAN] > 0.0, 1.0, 0.0))
            if block.heavy:
                accumulate(sums, block.size + 1, weight * slots[_BY_DOF], slots[_BY_DOF])


@inline
def _by_correlation(block: Any, job: Any, first: int, second: int) -> float:
    later = axis_of(block, max(first, second))
    return total_of(job.sums + later.sums * SUM, noise.partial_place(later) + min(first, second))


@inline
def _finish_ties(block: Any, job: Any) -> None:
    """From the derivatives in the correlations, through this axis's row of their factor, to its partial ones."""
    k, size, first = block.axis, block.axes, noise.partial_place(block)
    factor, later = _matrices(axis_of(block, size - 1), job)[0], 0.0
    rest = factor[k * size + k]
    for m in range(k, -1, -1):
        by_entry = 0.0
        for other in range(m, size):
            by_entry += _by_correlation(block, job, k, other) * factor[other * size + m] if other != k else 0.0
        if m < k:
            angle = natural_of(block, job)[first + m]
            partial = math.tanh(angle)
            slope = gradient_of(block, job)[first + m] = by_entry * rest / math.cosh(angle) - partial * later
            rest *= math.cosh(angle)
            if job.grams:
                samples = total_of(job.sums + block.sums * SUM, block.size)
                inform(block, job, first + m, first + m, samples * (1.0 + partial**2) + abs(slope))
        later += by_entry * factor[k * size + m]


def _finish(block: Any, job: Any) -> None:
    count, weights, sums = block.terms, 1 + block.noise_terms, job.sums + block.sums * SUM
    gradient, scalars, dof = gradient_of(block, job), scalars_of(block, job), noise.dof_place(block)
    for p in range(count + weights):
        gradient[p] = total_of(sums, p) * (block.unit if p < count else scalars[_WEIGHTS + p - count])
    if block.heavy:
        gradient[dof] = total_of(sums, dof) * scalars[DOF_SLOPE]
    _finish_ties(block, job)
    if not job.grams:
        return
    grams = inform_gram(block, job, job.grams + block.grams * SUM, 0, 0, count, block.unit**2)
    inform_gram(block, job, grams, count, count, weights, 1.0)
    for p in range(weights):
        row = (count + p) * block.size + count
        for q in range(weights):
            information_of(block, job)[row + q] *= scalars[_WEIGHTS + p] * scalars[_WEIGHTS + q]
        # A weight near zero has little curvature but the bend of its own log, which keeps its step short.
        information_of(block, job)[row + p] += 2.0 * abs(gradient[count + p])
    if block.heavy:
        inform(block, job, dof, dof, total_of(sums, block.size + 1) * scalars[DOF_SLOPE] ** 2 + abs(gradient[dof]))


KERNEL = Kernel(__name__, _needs, _stage, _prepare, _collect, _finish, noise.law, noise.draw)
