"""Normal and Student-t responses, as densities or censored to the device's cells and stops.

Natural parameters: the gains, the log of the noise above its floor, and the log of the degrees of freedom above two.
"""

import math
from typing import Any

from steersman.inference.kernels.censoring import (
    ENDLESS,
    LOG_ROOT_2_PI,
    cell_rule,
    normal_interval,
    student_integral,
    student_point,
    student_tail,
)
from steersman.inference.kernels.compiling import inline, linked
from steersman.inference.kernels.lanes import SUM, accumulate, anywhere, spread, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.records import LEAST_DOF, MOST_LOG_DOF, STUDENT
from steersman.inference.kernels.regression import (
    STAGE,
    add_gram,
    add_products,
    emit,
    inform,
    inform_gram,
    occupancy_at,
    predictor,
    response_at,
    slots_at,
    terms_at,
    total_of,
)

_Z, _BY_MEAN, _BY_SCALE, _BY_DOF = range(4)  # slots; an uncensored normal needs only the first
_PRECISION, _OFFSET, _SHARE, _DOF, _CONSTANT, _CONSTANT_SLOPE = range(6)  # scalars
SLOTS, SCALARS, EXTRA_SUMS = 4, 6, 4


@inline
def _scalars(block: Any, job: Any) -> Any:
    return doubles(job.scalars + 8 * block.scalars)


@inline
def _digamma(x: float) -> float:
    total = 0.0
    while x < 12.0:
        total -= 1.0 / x
        x += 1.0
    r = 1.0 / (x * x)
    return total + math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132))))


@linked(STAGE)
def prepare(block: Any, job: Any) -> None:
    natural, scalars = doubles(job.natural + 8 * (block.natural + block.terms)), _scalars(block, job)
    excess = block.unit**2 * math.exp(2.0 * natural[0])
    variance = block.floor**2 + excess
    scalars[_PRECISION] = 1.0 / math.sqrt(variance)
    scalars[_SHARE] = excess / variance
    # A cell's mass is divided by its width, so that scores stay densities in the user's units.
    scalars[_OFFSET] = -math.log(block.cell) if block.cell else -0.5 * math.log(variance)
    if block.family == STUDENT:
        dof = scalars[_DOF] = block.fixed_dof or LEAST_DOF + math.exp(min(natural[1], MOST_LOG_DOF))
        scalars[_CONSTANT] = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - 0.5 * math.log(dof * math.pi)
        scalars[_CONSTANT_SLOPE] = 0.5 * (_digamma((dof + 1) / 2) - _digamma(dof / 2) - 1 / dof)


@inline
def _residual(block: Any, job: Any, step: int) -> Any:
    """The response, and its distance from the mode's law in scales: zero where it is missing."""
    response = response_at(block, job, step)
    mean = predictor(terms_at(block, job, step), doubles(job.natural + 8 * block.natural), block.terms)
    z = where(
        response == response, (response - block.centre - mean * block.unit) * _scalars(block, job)[_PRECISION], 0.0
    )
    slots_at(block, job, step)[_Z] = z
    return response, z


@inline
def _stops(block: Any, response: Any) -> Any:
    """Which responses are at the lower stop and which at the upper. There the cell is open on one side."""
    return abs(response - block.lower) < 0.5 * block.cell, abs(response - block.upper) < 0.5 * block.cell


@linked(STAGE)
def stage_normal(block: Any, job: Any) -> None:
    offset, half = _scalars(block, job)[_OFFSET], 0.5 * block.cell * _scalars(block, job)[_PRECISION]
    for step in range(job.first, job.last):
        response, z = _residual(block, job, step)
        if block.cell:
            slots = slots_at(block, job, step)
            bottom, top = _stops(block, response)
            low, high = where(bottom, -ENDLESS, z - half), where(top, ENDLESS, z + half)
            value, slots[_BY_MEAN], slots[_BY_SCALE] = normal_interval(low, high)
        else:
            value = -0.5 * z * z - LOG_ROOT_2_PI
        emit(block, job, step, where(response == response, value + offset, 0.0))


@linked(STAGE)
def stage_student(block: Any, job: Any) -> None:
    scalars = _scalars(block, job)
    dof, width = scalars[_DOF], block.cell * scalars[_PRECISION]
    for step in range(job.first, job.last):
        response, z = _residual(block, job, step)
        if block.cell:
            value, by_mean, by_scale, by_dof = student_integral(z - 0.5 * width, spread(width), cell_rule(width), dof)
            bottom, top = _stops(block, response)
            stopped = bottom | top
            if anywhere(stopped):
                tail = student_tail(
                    where(bottom, -z, z) - 0.5 * width, dof, scalars[_CONSTANT], scalars[_CONSTANT_SLOPE]
                )
                value, by_mean = (
                    where(stopped, tail[0], value),
                    where(stopped, where(bottom, -tail[1], tail[1]), by_mean),
                )
                by_scale, by_dof = where(stopped, tail[2], by_scale), where(stopped, tail[3], by_dof)
        else:
            value, by_mean, by_scale, by_dof = student_point(z, dof)
        slots = slots_at(block, job, step)
        slots[_BY_MEAN], slots[_BY_SCALE], slots[_BY_DOF] = by_mean, by_scale, by_dof + scalars[_CONSTANT_SLOPE]
        emit(block, job, step, where(response == response, value + (scalars[_OFFSET] + scalars[_CONSTANT]), 0.0))


@linked(STAGE)
def collect(block: Any, job: Any) -> None:
    count, sums, student = block.terms, job.sums + block.sums * SUM, block.family == STUDENT
    for step in range(job.first, job.last):
        response, slots, terms = response_at(block, job, step), slots_at(block, job, step), terms_at(block, job, step)
        weight, z = where(response == response, occupancy_at(block, job, step), 0.0), slots[_Z]
        by_mean, by_scale = (slots[_BY_MEAN], slots[_BY_SCALE]) if student or block.cell else (z, z * z - 1.0)
        add_products(sums, weight * by_mean, terms, count)
        accumulate(sums, count, weight, by_scale)
        if student:
            accumulate(sums, count + 1, weight, slots[_BY_DOF])
        if job.grams:
            accumulate(sums, count + 2, weight, 1.0)
            if student:
                dof = _scalars(block, job)[_DOF]
                accumulate(sums, count + 3, weight * slots[_BY_DOF], slots[_BY_DOF])
                weight = weight * (dof + 1.0) / (dof + z * z)
            add_gram(job.grams + block.grams * SUM, weight, terms, count)


@linked(STAGE)
def finish(block: Any, job: Any) -> None:
    count, start, sums, scalars = block.terms, block.natural, job.sums + block.sums * SUM, _scalars(block, job)
    gradient, share = doubles(job.natural_gradient + 8 * start), scalars[_SHARE]
    for p in range(count):
        gradient[p] = total_of(sums, p) * block.unit * scalars[_PRECISION]
    gradient[count] = total_of(sums, count) * share
    learning = block.family == STUDENT and doubles(job.natural)[start + count + 1] < MOST_LOG_DOF
    excess_dof = scalars[_DOF] - LEAST_DOF if learning else 0.0
    gradient[count + 1] = total_of(sums, count + 1) * excess_dof
    if job.grams:
        inform_gram(job, job.grams + block.grams * SUM, start, start, count, (block.unit * scalars[_PRECISION]) ** 2)
        # Under the floor, the curvature comes from the bend of the floor itself.
        curvature = 2.0 * total_of(sums, count + 2) * share**2 + 2.0 * abs(gradient[count]) * (1.0 - share)
        inform(job, start + count, start + count, curvature)
        curvature = total_of(sums, count + 3) * excess_dof**2 + abs(gradient[count + 1])
        inform(job, start + count + 1, start + count + 1, curvature)
