"""What the kernels of responses with noise share: the noise's size, its shape, its device and its tie to other axes.

Natural parameters: the gains; the logs of the noise above its floor and of each noise term's gain; with heavy tails,
the log of the degrees of freedom above their least; then the arctanh of the partial correlation with each earlier axis.
The law is the mean, the scale and the degrees of freedom, given the earlier axes, and on the log scale if `logs`.
"""

import math
from typing import Any

import numpy as np

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.families.censoring import (
    ENDLESS,
    normal_interval,
    student_integral,
    student_point,
    student_tail,
)
from steersman.inference.kernels.lanes import anywhere, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.regression import block_after, natural_of, predictor_at, scalars_of
from steersman.inference.kernels.stages import generator_at

_MOST_LOG_DOF = 12.0  # Past it Student-t is normal to rounding error.
DOF, CONSTANT, CONSTANT_SLOPE, DOF_SLOPE = range(4)  # the first scalars of every such block
TAIL_SCALARS = 4


@inline
def dof_place(block: Any) -> int:
    return block.terms + 1 + block.noise_terms


@inline
def _dof(block: Any, natural: Any) -> float:
    return block.least_dof + math.exp(min(natural[dof_place(block)], _MOST_LOG_DOF))


@inline
def _digamma(x: float) -> float:
    total = 0.0
    while x < 12.0:
        total -= 1.0 / x
        x += 1.0
    r = 1.0 / (x * x)
    return total + math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))


@inline
def prepare_tails(block: Any, job: Any) -> None:
    natural, scalars = natural_of(block, job), scalars_of(block, job)
    dof = scalars[DOF] = _dof(block, natural)
    scalars[CONSTANT] = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - 0.5 * math.log(dof * math.pi)
    scalars[CONSTANT_SLOPE] = 0.5 * (_digamma((dof + 1) / 2) - _digamma(dof / 2) - 1 / dof)
    scalars[DOF_SLOPE] = dof - block.least_dof if natural[dof_place(block)] < _MOST_LOG_DOF else 0.0


@inline
def _stops(block: Any, response: Any) -> Any:
    """Which responses are at the lower stop and which at the upper. There the cell is open on one side."""
    return abs(response - block.lower) < 0.5 * block.cell, abs(response - block.upper) < 0.5 * block.cell


@inline
def normal_cell(block: Any, response: Any, low: Any, high: Any) -> Any:
    """The log mass of the response's cell, whose edges are in scales from the mean, with its derivatives."""
    bottom, top = _stops(block, response)
    return normal_interval(where(bottom, -ENDLESS, low), where(top, ENDLESS, high))


@inline
def student(block: Any, scalars: Any, response: Any, z: Any, low: Any, width: Any, rule: int) -> Any:
    """The log density at `z` or, if censored, the log mass of the cell from `low`; with their derivatives."""
    dof = scalars[DOF]
    if block.cell:
        value, by_mean, by_scale, by_dof = student_integral(low, width, rule, dof)
        bottom, top = _stops(block, response)
        stopped = bottom | top
        if anywhere(stopped):
            tail = student_tail(where(bottom, -(low + width), low), dof, scalars[CONSTANT], scalars[CONSTANT_SLOPE])
            value, by_mean = where(stopped, tail[0], value), where(stopped, where(bottom, -tail[1], tail[1]), by_mean)
            by_scale, by_dof = where(stopped, tail[2], by_scale), where(stopped, tail[3], by_dof)
    else:
        value, by_mean, by_scale, by_dof = student_point(z, dof)
    return value + scalars[CONSTANT], by_mean, by_scale, by_dof + scalars[CONSTANT_SLOPE]


@inline
def axis_of(block: Any, axis: int) -> Any:
    """The block of one of the axes that are correlated with this one, in the same mode."""
    return block_after(block, (axis - block.axis) * block.modes)


@inline
def partial_place(block: Any) -> int:
    return dof_place(block) + block.heavy


@inline
def correlate(block: Any, natural: int, factor: Any, correlation: Any) -> None:
    """The correlations of the axes up to this one, and their Cholesky factor. Only lower triangles are written."""
    size = block.axis + 1
    for k in range(size):
        axis, rest = axis_of(block, k), 1.0
        for j in range(k):
            angle = doubles(natural)[axis.natural + partial_place(axis) + j]
            factor[k * size + j], rest = rest * math.tanh(angle), rest / math.cosh(angle)
        factor[k * size + k] = rest
        for j in range(k):
            total = 0.0
            for m in range(j + 1):
                total += factor[k * size + m] * factor[j * size + m]
            correlation[k * size + j] = total


@inline
def condition(size: int, correlation: Any, tied: Any, unmix: Any, variance: Any, residual: Any) -> None:
    """Turn each axis's variance and residual into those given the axes before it. It serves lanes and numbers alike.

    `tied` is the part of each axis's noise that is correlated, and zero for a missing response. `unmix` starts as the
    identity, and its rows become the weights that take the residuals to the new ones.
    """
    for k in range(1, size):
        for j in range(k):
            covariance = unmix[j * size] * tied[0] * correlation[k * size]
            for m in range(1, j + 1):
                covariance += unmix[j * size + m] * tied[m] * correlation[k * size + m]
            slope = covariance * tied[k] / variance[j]
            for m in range(j + 1):
                unmix[k * size + m] = unmix[k * size + m] - slope * unmix[j * size + m]
            variance[k] = variance[k] - slope * covariance * tied[k]
            residual[k] = residual[k] - slope * residual[j]


def law(block: Any, sample: Any) -> None:
    size, out = block.axis + 1, doubles(sample.law)
    row, square, scratch = 8 * size, 8 * size * size, sample.law + 24
    tied, variance, residual = doubles(scratch), doubles(scratch + row), doubles(scratch + 2 * row)
    scratch += 3 * row
    unmix, factor, correlation = doubles(scratch), doubles(scratch + square), doubles(scratch + 2 * square)
    mean = 0.0
    for k in range(size):
        axis = axis_of(block, k)
        logs, sizes = doubles(sample.natural + 8 * (axis.natural + axis.terms)), doubles(sample.terms)
        mean, excess = axis.centre + axis.unit * predictor_at(axis, sample, 0), math.exp(logs[0])
        for p in range(axis.noise_terms):
            excess += math.exp(logs[1 + p]) * abs(sizes[axis.noise_column + p])
        excess *= axis.unit
        response = doubles(sample.responses)[axis.response]
        seen = k < block.axis and response == response
        residual[k] = (math.log(response) if axis.logs else response) - mean if seen else 0.0
        tied[k] = excess if seen or k == block.axis else 0.0
        variance[k] = axis.floor**2 + excess**2 if seen or k == block.axis else 1.0
        for m in range(size):
            unmix[k * size + m] = k == m
    if block.axis:
        correlate(block, sample.natural, factor, correlation)
        condition(size, correlation, tied, unmix, variance, residual)
    out[0], out[1] = mean - residual[block.axis], math.sqrt(variance[block.axis])
    out[2] = _dof(block, doubles(sample.natural + 8 * block.natural)) if block.heavy else np.inf


def draw(block: Any, sample: Any) -> None:
    """As the device would record it: on its grid, and within its stops."""
    out, generator = doubles(sample.law), generator_at(sample.generator)
    scale = math.sqrt(max(out[1] ** 2 - block.rounding**2, 0.0))  # The noise may hold the rounding that is to come.
    value = out[0] + scale * (generator.standard_t(out[2]) if block.heavy else generator.standard_normal())
    value = math.exp(value) if block.logs else value
    if block.step:
        value = block.origin + block.step * np.rint((value - block.origin) / block.step)
        value += block.step if block.logs and value < 0.25 * block.step else 0.0
    # Written as comparisons, which leave the NaN of a diverged simulation as it is.
    value = block.lower if value < block.lower else value
    out[0] = block.upper if value > block.upper else value
