"""What the normal and Student-t kernels share when a mode's noise is one number. `noise` lists the parameters."""

import math
from typing import Any

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.families.noise import DOF, DOF_SLOPE, TAIL_SCALARS, prepare_tails
from steersman.inference.kernels.lanes import SUM, accumulate, where
from steersman.inference.kernels.regression import (
    add_gram,
    add_products,
    gradient_of,
    inform,
    inform_gram,
    natural_of,
    occupancy_at,
    predictor,
    response_at,
    scalars_of,
    slots_at,
    terms_at,
    total_of,
    triangle,
)
from steersman.inference.kernels.stages import Needs

Z, BY_MEAN, BY_SCALE, BY_DOF = range(4)  # slots; an uncensored normal needs only the first
PRECISION, OFFSET, _SHARE = range(TAIL_SCALARS, TAIL_SCALARS + 3)  # scalars


def needs(block: Any) -> Needs:
    return Needs(4 if block.heavy else 3 if block.cell else 1, block.terms + 4, triangle(block.terms), _SHARE + 1)


def prepare(block: Any, job: Any) -> None:
    scalars = scalars_of(block, job)
    excess = block.unit**2 * math.exp(2.0 * natural_of(block, job)[block.terms])
    variance = block.floor**2 + excess
    scalars[PRECISION] = 1.0 / math.sqrt(variance)
    scalars[_SHARE] = excess / variance
    # A cell's mass is divided by its width, so that scores stay densities in the user's units.
    scalars[OFFSET] = -math.log(block.cell) if block.cell else -0.5 * math.log(variance)
    if block.heavy:
        prepare_tails(block, job)


@inline
def residual(block: Any, job: Any, step: int) -> Any:
    """The response, and its distance from the mode's law in scales: zero where it is missing."""
    response = response_at(block, job, step)
    mean = predictor(terms_at(block, job, step), natural_of(block, job), block.terms)
    z = where(
        response == response, (response - block.centre - mean * block.unit) * scalars_of(block, job)[PRECISION], 0.0
    )
    slots_at(block, job, step)[Z] = z
    return response, z


def collect(block: Any, job: Any) -> None:
    count, sums, heavy = block.terms, job.sums + block.sums * SUM, block.heavy
    for step in range(job.first, job.last):
        response, slots, terms = response_at(block, job, step), slots_at(block, job, step), terms_at(block, job, step)
        weight, z = where(response == response, occupancy_at(block, job, step), 0.0), slots[Z]
        by_mean, by_scale = (slots[BY_MEAN], slots[BY_SCALE]) if heavy or block.cell else (z, z * z - 1.0)
        add_products(sums, weight * by_mean, terms, count)
        accumulate(sums, count, weight, by_scale)
        if heavy:
            accumulate(sums, count + 1, weight, slots[BY_DOF])
        if job.grams:
            accumulate(sums, count + 2, weight, 1.0)
            if heavy:
                dof = scalars_of(block, job)[DOF]
                accumulate(sums, count + 3, weight * slots[BY_DOF], slots[BY_DOF])
                weight = weight * (dof + 1.0) / (dof + z * z)
            add_gram(job.grams + block.grams * SUM, weight, terms, count)


def finish(block: Any, job: Any) -> None:
    count, sums, scalars = block.terms, job.sums + block.sums * SUM, scalars_of(block, job)
    gradient, share = gradient_of(block, job), scalars[_SHARE]
    for p in range(count):
        gradient[p] = total_of(sums, p) * block.unit * scalars[PRECISION]
    gradient[count] = total_of(sums, count) * share
    if block.heavy:
        gradient[count + 1] = total_of(sums, count + 1) * scalars[DOF_SLOPE]
    if job.grams:
        inform_gram(block, job, job.grams + block.grams * SUM, 0, 0, count, (block.unit * scalars[PRECISION]) ** 2)
        # Under the floor, the curvature comes from the bend of the floor itself.
        curvature = 2.0 * total_of(sums, count + 2) * share**2 + 2.0 * abs(gradient[count]) * (1.0 - share)
        inform(block, job, count, count, curvature)
        if block.heavy:
            curvature = total_of(sums, count + 3) * scalars[DOF_SLOPE] ** 2 + abs(gradient[count + 1])
            inform(block, job, count + 1, count + 1, curvature)
