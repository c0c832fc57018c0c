"""The population's log posterior in the form that nutpie calls, in coordinates where it is near a standard normal.

A position is a row for the log spreads, one for each group's centre, then one for each member. Given the rows before
it, each row is shifted and scaled as its posterior would be if the likelihoods were parabolas. That is centred where a
member's data are strong and non-centred where they are weak, so neither funnel appears. The Jacobian is exact, so
poor constants cost only speed. Every dense matrix is symmetric, which lets it serve both directions.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import entry, inline, linked
from steersman.inference.kernels.density import Density, blank_query, density_at, log_density
from steersman.inference.kernels.memory import (
    Record,
    allocate,
    checked,
    doubles,
    fill,
    positions,
    release,
    start_of,
    view_as,
)
from steersman.inference.kernels.transform import SparseMap, pull, push
from steersman.inference.kernels.whitened import Sampled, affine, status

# Addresses, except for the counts and `group`. `geometry` says what each array holds.
POPULATION = Record("free groups members basis prior prior_mean prior_precision log_spreads root group_at member_at")
GROUP = Record("centre root excess")
MEMBER = Record("likelihood group mean root cross lever slope marginal conditional")
_population_at, _group_at, _member_at = POPULATION.at, GROUP.at, MEMBER.at
_GROUP_SIZE, _MEMBER_SIZE = GROUP.size, MEMBER.size
_ROWS = 6  # of scratch for a member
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
def _log_density(density: int, point: int, gradient: int) -> float:
    query = blank_query()
    query.point, query.gradient = point, gradient
    return log_density(density_at(density), query)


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
    member, free = _member_at(record), _population_at(data).free
    width = 8 * free
    variance, centre = doubles(variances), doubles(centre_at)
    expected, scale, residual = doubles(scratch), doubles(scratch + width), doubles(scratch + 2 * width)
    gradient, scaled, shifted = scratch + 3 * width, scratch + 4 * width, scratch + 5 * width
    slope, marginal, conditional = doubles(member.slope), doubles(member.marginal), doubles(member.conditional)
    by_spread, by_centre, by_own = doubles(spread_gradient), doubles(centre_gradient), doubles(gradient)

    value = _log_density(member.likelihood, position, gradient)
    for j in range(free):
        deviation, kept = doubles(position)[j] - centre[j], 1.0 / (1.0 + conditional[j] * variance[j])
        tug = deviation / variance[j]
        value += 0.5 * (math.log(kept) - tug * deviation)  # The Jacobian and the normal's own constant give the log.
        by_own[j] -= tug
        by_centre[j] += tug
        doubles(scaled)[j] = by_own[j] * scale[j]
        by_spread[j] += tug * deviation - 1.0 + kept * (1.0 + doubles(scaled)[j] * residual[j])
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
        push(population.basis, out + row, scratch + width)
        value += _log_density(population.prior, scratch + width, scratch + 2 * width)
        pull(population.basis, scratch + 2 * width, scratch)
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


def _population_density(size: int, white: int, gradient: int, value: int, data: int) -> Any:
    placed = allocate(8 * size)
    doubles(value)[0] = _walk(data, white, placed, gradient) if placed else np.nan
    release(placed)
    return status(value, gradient, size)


@entry
def _walk_each(data: np.ndarray, white: np.ndarray, placed: np.ndarray, gradients: Any, values: np.ndarray) -> None:
    for i in range(len(white)):
        row = 8 * i * white.shape[1]
        gradient = start_of(gradients) + row if gradients.size else 0
        values[i] = _walk(start_of(data), start_of(white) + row, start_of(placed) + row, gradient)


class PopulationDensity:
    """The members' likelihoods of their coordinates, the prior of a centre's point, and the `basis` between the two.

    The three mappings hold the arrays of `POPULATION`, `GROUP` and `MEMBER`, the last two with a row for each.
    """

    def __init__(
        self,
        likelihoods: Sequence[Density],
        group_of: np.ndarray,
        prior: Density,
        basis: SparseMap,
        spreads: Mapping[str, np.ndarray],
        groups: Mapping[str, np.ndarray],
        members: Mapping[str, np.ndarray],
    ) -> None:
        self._free = prior.size
        self._held: list[object] = [likelihoods, prior, basis]
        if {basis.inputs, basis.outputs, *(each.size for each in likelihoods)} != {self._free}:
            raise ValueError("the members, the prior and the basis must have the same number of parameters")
        count = len(groups["centre"])
        of_groups, of_members = self._records(GROUP, count, groups), self._records(MEMBER, len(likelihoods), members)
        of_members["group"] = positions(group_of, count)
        of_members["likelihood"] = [each.record.ctypes.data for each in likelihoods]
        data = self._records(POPULATION, 1, {name: each[None] for name, each in spreads.items()})
        data["free"], data["groups"], data["members"] = self._free, count, len(likelihoods)
        data["basis"], data["prior"] = basis.buffer.ctypes.data, prior.record.ctypes.data
        data["group_at"], data["member_at"] = of_groups.ctypes.data, of_members.ctypes.data
        self._data, self.shape = data.view(np.int64), (1 + count + len(likelihoods), self._free)
        self.sampled = Sampled(_population_density, data.reshape(()), math.prod(self.shape), self._held)

    def place(self, white: np.ndarray) -> np.ndarray:
        """(draw, size) positions as (draw, row, free): the log spreads, each centre, then each member."""
        return self._walk(white, np.empty((0, 0)))[0].reshape(len(white), *self.shape)

    def gradient(self, white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, up to a constant, and its gradient at (draw, size) positions."""
        gradients = np.empty(white.shape)
        return self._walk(white, gradients)[1], gradients

    def _walk(self, white: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        placed, values = np.empty(white.shape), np.empty(len(white))
        _walk_each(self._data, checked(white, (len(white), self.sampled.size)), placed, gradients, values)
        return placed, values

    def _records(self, record: Record, count: int, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """Records that hold the address of each array's rows, which are vectors or squares."""
        records = np.zeros(count, record.dtype)
        for name, values in arrays.items():
            square = name in ("root", "cross", "prior_precision")
            kind = np.float32 if square and record is MEMBER else float
            self._held.append(array := checked(values, (count, *[self._free] * (1 + square)), kind))
            records[name] = [row.ctypes.data for row in array]
        self._held.append(records)
        return records
