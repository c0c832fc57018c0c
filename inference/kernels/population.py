"""The population's log posterior in the form that nutpie calls, in coordinates where it is near a standard normal.

A position is a row for the log spreads, one for each group's centre, then one for each member. Given the rows before
it, each row is shifted and scaled as its posterior would be if the likelihoods were parabolas. That is centred where a
member's data are strong and non-centred where they are weak, so neither funnel appears. The Jacobian is exact, so
poor constants cost only speed. Every dense matrix is symmetric, which lets it serve both directions.
"""

import math
from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import entry, inline, linked
from steersman.inference.kernels.density import blank_request, evaluate, fill
from steersman.inference.kernels.memory import Record, allocate, doubles, integers, release, view_as
from steersman.inference.kernels.records import PRIOR_ONLY, SMOOTH
from steersman.inference.kernels.whitened import NUTPIE_DENSITY, RECOVERABLE, affine

# Addresses, except for the counts and `group`. `geometry` says what each array holds.
POPULATION = Record(
    "free groups members pooled entries rows columns basis "
    "prior_mean prior_precision log_spreads root group_at member_at"
)
GROUP = Record("centre root excess")
MEMBER = Record("problem group mean root cross lever slope marginal conditional")
_population_at, _group_at, _member_at = POPULATION.at, GROUP.at, MEMBER.at
_GROUP_SIZE, _MEMBER_SIZE = GROUP.size, MEMBER.size
_ROWS = 8  # of scratch for a member
_singles = view_as(types.CPointer(types.float32))


@linked(types.void(*[types.int64] * 4))
def _add_product(vector: int, matrix: int, out: int, size: int) -> None:
    """out += vector @ matrix. Members' matrices are single precision, since reading them is most of the cost."""
    result, weights, width = doubles(out), doubles(vector), 4 * size
    for i in range(0, size - 3, 4):
        row = matrix + i * width
        a, b, c, d = _singles(row), _singles(row + width), _singles(row + 2 * width), _singles(row + 3 * width)
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(size):
            result[j] += (wa * a[j] + wb * b[j]) + (wc * c[j] + wd * d[j])
    for i in range(size - size % 4, size):
        weight, a = weights[i], _singles(matrix + i * width)
        for j in range(size):
            result[j] += weight * a[j]


@inline
def _through_basis(population: Any, vector: int, sources: int, out: int, targets: int) -> None:
    """The basis, or its transpose, times a vector, from its few entries."""
    fill(out, population.free, 0.0)
    for n in range(population.entries):
        doubles(out)[integers(targets)[n]] += doubles(population.basis)[n] * doubles(vector)[integers(sources)[n]]


@inline
def _log_density(population: Any, problem: int, task: int, coordinates: int, gradient: int, scratch: int) -> float:
    """A member's log-likelihood or a centre's log prior, with its gradient in the same coordinates."""
    request = blank_request()
    request.task, request.prior = task, 1.0 if task == PRIOR_ONLY else 0.0
    request.point, request.gradient = scratch, scratch + 8 * population.free
    _through_basis(population, coordinates, population.columns, request.point, population.rows)
    value = evaluate(problem, request)
    _through_basis(population, request.gradient, population.rows, gradient, population.columns)
    return value


@linked(types.void(*[types.int64] * 7))
def _place_member(free: int, record: int, white: int, variances: int, centre_at: int, out: int, scratch: int) -> None:
    """A member's coordinates. The first three rows of `scratch` keep their expectation, scale and residual."""
    member, width = _member_at(record), 8 * free
    variance, centre = doubles(variances), doubles(centre_at)
    expected, scale, residual = doubles(scratch), doubles(scratch + width), doubles(scratch + 2 * width)
    shift = scratch + 3 * width
    slope, marginal, conditional = doubles(member.slope), doubles(member.marginal), doubles(member.conditional)
    for j in range(free):
        expected[j] = (slope[j] * variance[j] + centre[j]) / (1.0 + marginal[j] * variance[j])
        scale[j] = math.sqrt(variance[j] / (1.0 + conditional[j] * variance[j]))
        doubles(shift)[j] = (expected[j] - doubles(member.mean)[j]) * doubles(member.lever)[j]
        residual[j] = 0.0
    _add_product(white, member.root, scratch + 2 * width, free)
    _add_product(shift, member.cross, scratch + 2 * width, free)
    for j in range(free):
        doubles(out)[j] = expected[j] + scale[j] * residual[j]


@linked(types.float64(*[types.int64] * 9))
def _add_member(
    data: int,
    record: int,
    position: int,
    variances: int,
    centre_at: int,
    white_gradient: int,
    spread_gradient: int,
    centre_gradient: int,
    scratch: int,
) -> float:
    """What a member just placed adds to the log posterior, and the way back through `_place_member`."""
    population, member = _population_at(data), _member_at(record)
    free, width = population.free, 8 * population.free
    variance, centre = doubles(variances), doubles(centre_at)
    expected, scale, residual = doubles(scratch), doubles(scratch + width), doubles(scratch + 2 * width)
    gradient, scaled, shifted = scratch + 3 * width, scratch + 4 * width, scratch + 5 * width
    slope, marginal, conditional = doubles(member.slope), doubles(member.marginal), doubles(member.conditional)
    by_spread, by_centre, by_own = doubles(spread_gradient), doubles(centre_gradient), doubles(gradient)

    value = _log_density(population, member.problem, SMOOTH, position, gradient, scratch + 6 * width)
    for j in range(free):
        deviation, kept = doubles(position)[j] - centre[j], 1.0 / (1.0 + conditional[j] * variance[j])
        pull = deviation / variance[j]
        value += 0.5 * (math.log(kept) - pull * deviation)  # The Jacobian and the normal's own constant give the log.
        by_own[j] -= pull
        by_centre[j] += pull
        doubles(scaled)[j] = by_own[j] * scale[j]
        by_spread[j] += pull * deviation - 1.0 + kept * (1.0 + doubles(scaled)[j] * residual[j])
        doubles(white_gradient)[j] = doubles(shifted)[j] = 0.0
    _add_product(scaled, member.root, white_gradient, free)
    _add_product(scaled, member.cross, shifted, free)
    for j in range(free):
        through = (by_own[j] + doubles(shifted)[j] * doubles(member.lever)[j]) / (1.0 + marginal[j] * variance[j])
        by_centre[j] += through
        by_spread[j] += through * 2.0 * variance[j] * (slope[j] - marginal[j] * expected[j])
    return value


@linked(types.float64(*[types.int64] * 4))
def _walk(data: int, white: int, out: int, gradient: int) -> float:
    """Write a position's log spreads and coordinates to `out`. Given a gradient to fill, return the log posterior."""
    population = _population_at(data)
    free, groups, width = population.free, population.groups, 8 * population.free
    variances = allocate((2 + groups + _ROWS) * width)
    if not variances:
        return np.nan
    spread_gradient, centre_gradients = variances + width, variances + 2 * width
    scratch = centre_gradients + groups * width
    variance, by_spread = doubles(variances), doubles(spread_gradient)
    fill(spread_gradient, (1 + groups) * free, 0.0)

    affine(population.log_spreads, white, population.root, out, free)
    for j in range(free):
        variance[j] = math.exp(2.0 * doubles(out)[j])
    for g in range(groups):
        group, row = _group_at(population.group_at + g * _GROUP_SIZE), (1 + g) * width
        affine(0, white + row, group.root, scratch, free)
        for j in range(free):
            scale = math.sqrt(variance[j] + doubles(group.excess)[j])
            doubles(out + row)[j] = doubles(group.centre)[j] + scale * doubles(scratch)[j]

    value = 0.0
    for m in range(population.members):
        record, row = population.member_at + m * _MEMBER_SIZE, (1 + groups + m) * width
        own = _member_at(record).group * width
        centre = out + width + own
        _place_member(free, record, white + row, variances, centre, out + row, scratch)
        if gradient:
            by_centre = centre_gradients + own
            value += _add_member(
                data, record, out + row, variances, centre, gradient + row, spread_gradient, by_centre, scratch
            )

    for g in range(groups if gradient else 0):
        group, row = _group_at(population.group_at + g * _GROUP_SIZE), (1 + g) * width
        value += _log_density(population, population.pooled, PRIOR_ONLY, out + row, scratch, scratch + width)
        for j in range(free):
            total = doubles(scratch)[j] + doubles(centre_gradients + g * width)[j]
            square, offset = variance[j] + doubles(group.excess)[j], doubles(out + row)[j] - doubles(group.centre)[j]
            value += 0.5 * math.log(square)
            by_spread[j] += (1.0 + total * offset) * variance[j] / square
            doubles(scratch)[j] = total * math.sqrt(square)
        affine(0, scratch, group.root, gradient + row, free)
    if gradient:
        for j in range(free):
            doubles(scratch)[j] = doubles(out)[j] - doubles(population.prior_mean)[j]
        affine(0, scratch, population.prior_precision, scratch + width, free)
        for j in range(free):
            value -= 0.5 * doubles(scratch)[j] * doubles(scratch + width)[j]
            by_spread[j] -= doubles(scratch + width)[j]
        affine(0, spread_gradient, population.root, gradient, free)
    release(variances)
    return value


@linked(NUTPIE_DENSITY)
def population_density(size: int, white: int, gradient: int, value: int, data: int) -> Any:
    placed = allocate(8 * size)
    check = doubles(value)[0] = _walk(data, white, placed, gradient) if placed else np.nan
    release(placed)
    for i in range(size):
        check += doubles(gradient)[i]
    return 0 if math.isfinite(check) else RECOVERABLE


@entry
def walk_each(data: int, white: np.ndarray, placed: np.ndarray, gradients: int, values: np.ndarray) -> None:
    """`_walk` at each row of `white`. `gradients` is the address of an array like it, or zero."""
    for i in range(len(white)):
        row = 8 * i * white.shape[1]
        start, out = np.int64(white.ctypes.data) + row, np.int64(placed.ctypes.data) + row
        values[i] = _walk(data, start, out, gradients + row if gradients else 0)
