"""Poisson counts. Natural parameters: the gains on the log rate, from the block's centre."""

import math
from typing import Any

from steersman.inference.kernels.elementary import exp, log_gamma
from steersman.inference.kernels.families import scored
from steersman.inference.kernels.lanes import smaller, where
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

_MOST_LOG_RATE = 300.0  # It keeps a hopeless mode's derivatives finite, so that a weight of zero cancels them.
_MOST_DRAWN = 1e15


def _stage(block: Any, job: Any) -> None:
    for step in range(job.first, job.last):
        response = response_at(block, job, step)
        seen = response == response
        count = where(seen, response, 0.0)
        log_rate = block.centre + predictor(terms_at(block, job, step), natural_of(block, job), block.terms)
        log_rate = smaller(log_rate, _MOST_LOG_RATE)
        rate = exp(log_rate)
        scored.keep(slots_at(block, job, step), 0, seen, count - rate, rate)
        emit(block, job, step, where(seen, count * log_rate - rate - log_gamma(count + 1.0)[0], 0.0))


def _law(block: Any, sample: Any) -> None:
    doubles(sample.law)[0] = math.exp(block.centre + predictor_at(block, sample, 0))


def _draw(block: Any, sample: Any) -> None:
    law = doubles(sample.law)
    if law[0] < _MOST_DRAWN:
        law[0] = generator_at(sample.generator).poisson(law[0])


KERNEL = Kernel(__name__, scored.needs, _stage, None, scored.collect, scored.finish, _law, _draw)
