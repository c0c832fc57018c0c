"""A slider's ratings.

Natural parameters: the gains; minus the log of what 1 / precision has above its floor; then each end's log odds.
"""

import math
from typing import Any

import numpy as np

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.elementary import exp, log, log_gamma
from steersman.inference.kernels.families import scored
from steersman.inference.kernels.lanes import larger, spread, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.regression import (
    emit,
    natural_of,
    predictor,
    predictor_at,
    response_at,
    slots_at,
    terms_at,
)
from steersman.inference.kernels.stages import Kernel, generator_at

_LEAST_SHAPE = 1e-100
_NEAREST = 1e-12  # to an end, as a share of the slider, that a draw from the inside comes


@inline
def _precision(block: Any, natural: Any) -> float:
    return 1.0 / (block.floor + math.exp(-natural[block.terms]))


@inline
def _trigamma(x: Any) -> Any:
    """To 2%, which is enough for a step's length."""
    return 1.0 / (x * x) + 1.0 / (x + 0.55)


def _stage(block: Any, job: Any) -> None:
    natural, span = natural_of(block, job), block.upper - block.lower
    precision = _precision(block, natural)
    share = 1.0 - block.floor * precision  # the slope of the log precision
    log_whole, by_whole = log_gamma(spread(precision))
    # An end's mass is divided by the step, as a censored sample's is, so that families can be compared.
    end_offset = -math.log(block.cell) if block.cell else 0.0
    for step in range(job.first, job.last):
        response, slots = response_at(block, job, step), slots_at(block, job, step)
        seen, low, high = (
            response == response,
            where(block.lower >= response, 1.0, 0.0),
            where(response >= block.upper, 1.0, 0.0),
        )
        inside = where(seen, 1.0 - low - high, 0.0) > 0.5
        logit = block.centre + predictor(terms_at(block, job, step), natural, block.terms)

        down, up = natural[block.terms + 1] - logit, natural[block.terms + 2] + logit
        top = larger(larger(down, up), 0.0)
        to_low, to_high = exp(down - top), exp(up - top)
        total = exp(-top) + to_low + to_high
        to_low, to_high = to_low / total, to_high / total
        scored.keep(slots, 2, seen, low - to_low, to_low * (1.0 - to_low))
        scored.keep(slots, 3, seen, high - to_high, to_high * (1.0 - to_high))

        odds = exp(-abs(logit))
        mean, rest = where(logit > 0.0, 1.0, odds) / (1.0 + odds), where(logit > 0.0, odds, 1.0) / (1.0 + odds)
        first, second = larger(precision * mean, _LEAST_SHAPE), larger(precision * rest, _LEAST_SHAPE)
        log_place = log(where(inside, (response - block.lower) / span, 0.5))
        log_left = log(where(inside, (block.upper - response) / span, 0.5))
        (log_first, by_first), (log_second, by_second) = log_gamma(first), log_gamma(second)
        by_first, by_second = log_place - by_first, log_left - by_second
        scored.keep(
            slots, 1, inside, share * (precision * by_whole + first * by_first + second * by_second), 0.6 * share**2
        )

        slope, lean = first * rest, to_high - to_low
        by_logit = where(inside, slope * (by_first - by_second), 0.0) + high - low - lean
        on_logit = where(inside, slope * slope * (_trigamma(first) + _trigamma(second)), 0.0)
        scored.keep(slots, 0, seen, by_logit, on_logit + to_low + to_high - lean * lean)
        density = log_whole - log_first - log_second + (first - 1.0) * log_place + (second - 1.0) * log_left
        value = where(inside, density - math.log(span), low * down + high * up + end_offset)
        emit(block, job, step, where(seen, value - top - log(total), 0.0))


def _law(block: Any, sample: Any) -> None:
    law, natural = doubles(sample.law), doubles(sample.natural + 8 * block.natural)
    logit, precision = block.centre + predictor_at(block, sample, 0), _precision(block, natural)
    law[0], law[1] = precision / (1.0 + math.exp(-logit)), precision / (1.0 + math.exp(logit))
    down, up = natural[block.terms + 1] - logit, natural[block.terms + 2] + logit
    law[2], law[3] = (
        1.0 / (1.0 + math.exp(-down) + math.exp(up - down)),
        1.0 / (1.0 + math.exp(-up) + math.exp(down - up)),
    )


def _draw(block: Any, sample: Any) -> None:
    law, generator, span = doubles(sample.law), generator_at(sample.generator), block.upper - block.lower
    if math.isnan(law[0]):
        return
    chance = generator.random()
    if chance < law[2] + law[3]:
        law[0] = block.lower if chance < law[2] else block.upper
        return
    place = span * generator.beta(max(law[0], _LEAST_SHAPE), max(law[1], _LEAST_SHAPE))
    place = block.step * np.rint(place / block.step) if block.step else place
    margin = min(block.step, span / 2) if block.step else _NEAREST * span
    law[0] = block.lower + min(max(place, margin), span - margin)


KERNEL = Kernel(__name__, scored.needs, _stage, None, scored.collect, scored.finish, _law, _draw)
