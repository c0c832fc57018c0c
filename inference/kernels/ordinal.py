"""Ordered-logit responses. Natural parameters: the gains, then the log gaps between cutpoints centred on zero."""

import math
from typing import Any

from steersman.inference.kernels.censoring import ENDLESS
from steersman.inference.kernels.compiling import inline, linked
from steersman.inference.kernels.elementary import exp, log
from steersman.inference.kernels.lanes import SUM, accumulate, smaller, spread, where
from steersman.inference.kernels.memory import doubles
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

_LOW, _HIGH, _LOG_WIDTH, _WIDTH_SLOPE = range(4)  # scalars of each category
SLOTS, SCALARS = 2, 4


@inline
def _category(block: Any, job: Any, category: int) -> Any:
    return doubles(job.scalars + 8 * (block.scalars + SCALARS * category))


@linked(STAGE)
def prepare(block: Any, job: Any) -> None:
    log_gaps, last = doubles(job.natural + 8 * (block.natural + block.terms)), block.outcomes - 1
    cut = 0.0
    for g in range(last - 1):
        cut -= 0.5 * math.exp(log_gaps[g])
    for m in range(last + 1):
        scalars = _category(block, job, m)
        gap = math.exp(log_gaps[m - 1]) if 0 < m < last else math.inf
        scalars[_LOW] = cut if m else -ENDLESS
        cut += gap if 0 < m < last else 0.0
        scalars[_HIGH] = cut if m < last else ENDLESS
        scalars[_LOG_WIDTH], scalars[_WIDTH_SLOPE] = math.log(-math.expm1(-gap)), 1.0 / math.expm1(gap)


@linked(STAGE)
def stage(block: Any, job: Any) -> None:
    for step in range(job.first, job.last):
        response, slots = response_at(block, job, step), slots_at(block, job, step)
        mean = predictor(terms_at(block, job, step), doubles(job.natural + 8 * block.natural), block.terms)
        low, high, log_width = spread(-ENDLESS), spread(ENDLESS), spread(0.0)  # A missing rating spans everything.
        for m in range(block.outcomes):
            chosen, scalars = response == float(m), _category(block, job, m)
            low, high = where(chosen, scalars[_LOW] - mean, low), where(chosen, scalars[_HIGH] - mean, high)
            log_width = where(chosen, scalars[_LOG_WIDTH], log_width)
        # σ(high) - σ(low) = σ(high) σ(-low) (1 - exp(low - high)), which never cancels.
        at_low, at_high = exp(-abs(low)), exp(-abs(high))
        slots[0] = where(low > 0.0, 1.0, at_low) / (1.0 + at_low)  # the mass below the category
        slots[1] = where(high > 0.0, at_high, 1.0) / (1.0 + at_high)  # the mass above it
        value = smaller(high, 0.0) + smaller(-low, 0.0) - log((1.0 + at_low) * (1.0 + at_high))
        emit(block, job, step, value + log_width)


@linked(STAGE)
def collect(block: Any, job: Any) -> None:
    count, sums = block.terms, job.sums + block.sums * SUM
    for step in range(job.first, job.last):
        response, slots, terms = response_at(block, job, step), slots_at(block, job, step), terms_at(block, job, step)
        weight, below, above = occupancy_at(block, job, step), slots[0], slots[1]
        add_products(sums, weight * (below - above), terms, count)
        # Widening a category moves the cutpoints above it up by half, and those below it down by half.
        shift = 0.5 * (above - below)
        for m in range(1, block.outcomes - 1):
            own = 0.5 * (above + below) + _category(block, job, m)[_WIDTH_SLOPE]
            score = where(response == float(m), own, where(response > float(m), shift, -shift))
            accumulate(sums, count + 2 * (m - 1), weight, score)
            accumulate(sums, count + 2 * (m - 1) + 1, weight * score, score)
        if job.grams:
            curvature = below * (1.0 - below) + above * (1.0 - above)
            add_gram(job.grams + block.grams * SUM, weight * curvature, terms, count)


@linked(STAGE)
def finish(block: Any, job: Any) -> None:
    count, start, sums = block.terms, block.natural, job.sums + block.sums * SUM
    gradient = doubles(job.natural_gradient + 8 * start)
    for p in range(count):
        gradient[p] = total_of(sums, p)
    for g in range(block.outcomes - 2):
        gap = math.exp(doubles(job.natural)[start + count + g])
        gradient[count + g] = gap * total_of(sums, count + 2 * g)
        if job.grams:
            inform(job, start + count + g, start + count + g, gap * gap * total_of(sums, count + 2 * g + 1))
    if job.grams:
        inform_gram(job, job.grams + block.grams * SUM, start, start, count, 1.0)
