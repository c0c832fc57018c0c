"""The `collect` and `finish` of any family with one predictor, whose `stage` leaves each sample's derivatives.

Natural parameters: the gains, then any extras. The predictor and then each extra have two slots: the log density's
derivative, and the information. All are zero where the response is missing.
"""

from typing import Any

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.lanes import SUM, accumulate, where
from steersman.inference.kernels.regression import (
    add_gram,
    add_products,
    gradient_of,
    inform,
    inform_gram,
    occupancy_at,
    slots_at,
    terms_at,
    total_of,
    triangle,
)
from steersman.inference.kernels.stages import Needs


def needs(block: Any) -> Needs:
    extras = block.size - block.terms
    return Needs(2 + 2 * extras, block.terms + 2 * extras, triangle(block.terms))


@inline
def keep(slots: Any, place: int, seen: Any, derivative: Any, information: Any) -> None:
    """Place 0 is the predictor, and the extras follow."""
    slots[2 * place], slots[2 * place + 1] = where(seen, derivative, 0.0), where(seen, information, 0.0)


def collect(block: Any, job: Any) -> None:
    count, sums = block.terms, job.sums + block.sums * SUM
    for step in range(job.first, job.last):
        weight, slots, terms = occupancy_at(block, job, step), slots_at(block, job, step), terms_at(block, job, step)
        add_products(sums, weight * slots[0], terms, count)
        for n in range(2 * (block.size - count)):
            accumulate(sums, count + n, weight, slots[2 + n])
        if job.grams:
            add_gram(job.grams + block.grams * SUM, weight * slots[1], terms, count)


def finish(block: Any, job: Any) -> None:
    count, sums, gradient = block.terms, job.sums + block.sums * SUM, gradient_of(block, job)
    for p in range(count):
        gradient[p] = total_of(sums, p)
    for p in range(count, block.size):
        gradient[p] = total_of(sums, 2 * p - count)
        if job.grams:  # The gradient's size keeps the step short where the information has vanished.
            inform(block, job, p, p, total_of(sums, 2 * p - count + 1) + abs(gradient[p]))
    if job.grams:
        inform_gram(block, job, job.grams + block.grams * SUM, 0, 0, count, 1.0)
