"""Ordered-logit responses. Natural parameters: the gains, then the log gaps between cutpoints centred on zero."""

import math
from typing import Any

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.elementary import exp, log
from steersman.inference.kernels.families import softmax
from steersman.inference.kernels.families.censoring import ENDLESS
from steersman.inference.kernels.lanes import SUM, accumulate, smaller, spread, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.regression import (
    add_gram,
    add_products,
    emit,
    gradient_of,
    inform,
    inform_gram,
    natural_of,
    occupancy_at,
    predictor,
    predictor_at,
    response_at,
    slots_at,
    terms_at,
    total_of,
    triangle,
)
from steersman.inference.kernels.stages import Kernel, Needs

_LOW, _HIGH, _LOG_WIDTH, _WIDTH_SLOPE = range(4)  # scalars of each category
_SCALARS = 4


def _needs(block: Any) -> Needs:
    return Needs(2, block.terms + 2 * block.outcomes, triangle(block.terms), _SCALARS * block.outcomes)


@inline
def _lowest_cut(block: Any, log_gaps: Any) -> float:
    cut = 0.0
    for g in range(block.outcomes - 2):
        cut -= 0.5 * math.exp(log_gaps[g])
    return cut


@inline
def _category(block: Any, job: Any, category: int) -> Any:
    return doubles(job.scalars + 8 * (block.scalars + _SCALARS * category))


def _prepare(block: Any, job: Any) -> None:
    log_gaps, last = doubles(job.natural + 8 * (block.natural + block.terms)), block.outcomes - 1
    cut = _lowest_cut(block, log_gaps)
    for m in range(last + 1):
        scalars = _category(block, job, m)
        gap = math.exp(log_gaps[m - 1]) if 0 < m < last else math.inf
        scalars[_LOW] = cut if m else -ENDLESS
        cut += gap if 0 < m < last else 0.0
        scalars[_HIGH] = cut if m < last else ENDLESS
        scalars[_LOG_WIDTH], scalars[_WIDTH_SLOPE] = math.log(-math.expm1(-gap)), 1.0 / math.expm1(gap)


def _stage(block: Any, job: Any) -> None:
    for step in range(job.first, job.last):
        response, slots = response_at(block, job, step), slots_at(block, job, step)
        mean = predictor(terms_at(block, job, step), natural_of(block, job), block.terms)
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


def _collect(block: Any, job: Any) -> None:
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


def _finish(block: Any, job: Any) -> None:
    count, sums, gradient = block.terms, job.sums + block.sums * SUM, gradient_of(block, job)
    for p in range(count):
        gradient[p] = total_of(sums, p)
    for g in range(block.outcomes - 2):
        gap = math.exp(natural_of(block, job)[count + g])
        gradient[count + g] = gap * total_of(sums, count + 2 * g)
        if job.grams:
            inform(block, job, count + g, count + g, gap * gap * total_of(sums, count + 2 * g + 1))
    if job.grams:
        inform_gram(block, job, job.grams + block.grams * SUM, 0, 0, count, 1.0)


def _law(block: Any, sample: Any) -> None:
    """The chance of each category."""
    log_gaps, last = doubles(sample.natural + 8 * (block.natural + block.terms)), block.outcomes - 1
    cut, below = _lowest_cut(block, log_gaps) - predictor_at(block, sample, 0), 0.0
    for m in range(last):
        up_to = 1.0 / (1.0 + math.exp(-cut))
        doubles(sample.law)[m], below = up_to - below, up_to
        cut += math.exp(log_gaps[m]) if m < last - 1 else 0.0
    doubles(sample.law)[last] = 1.0 / (1.0 + math.exp(cut))


KERNEL = Kernel(__name__, _needs, _stage, _prepare, _collect, _finish, _law, softmax.draw)
