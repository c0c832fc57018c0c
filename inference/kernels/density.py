"""The log posterior of a problem at one point. EM, NUTS, the PyTensor Ops and decoding all come through here."""

from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels import continuous, ordinal, softmax
from steersman.inference.kernels.compiling import entry, inline, linked
from steersman.inference.kernels.lanes import FOLD, ROW, SUM
from steersman.inference.kernels.memory import address_of, allocate, doubles, integers, release
from steersman.inference.kernels.records import (
    BEST,
    CATEGORICAL,
    CHAIN,
    JOB,
    KNOWN,
    LINEAR,
    LOG,
    ORDINAL,
    PRIOR_ONLY,
    REQUEST,
    SMOOTH,
    VITERBI,
)
from steersman.inference.kernels.recursion import place
from steersman.inference.kernels.regression import plan_at, request_at
from steersman.inference.kernels.tiles import block_of, walk

_blank_job, _blank_chain, blank_request = JOB.blank, CHAIN.blank, REQUEST.blank


@inline
def fill(address: int, count: int, value: float) -> None:
    for i in range(count):
        doubles(address)[i] = value


@inline
def _normal_prior(problem: int, request: Any) -> float:
    plan = plan_at(problem)
    point, mean = doubles(request.point), doubles(problem + plan.mean_at)
    pairs, precisions = integers(problem + plan.coupling_at), doubles(problem + plan.precision_at)
    value = plan.log_normaliser
    for c in range(plan.couplings):
        a, b = pairs[2 * c], pairs[2 * c + 1]
        pull = precisions[c] * (point[b] - mean[b])
        value -= 0.5 * pull * (point[a] - mean[a])
        if request.gradient:
            doubles(request.gradient)[a] -= request.prior * pull
        if request.information:
            doubles(request.information)[a * plan.free + b] += request.prior * precisions[c]
    return request.prior * value


@linked(types.float64(types.int64, REQUEST.type))
def evaluate(problem: int, request: Any) -> float:
    """The log-likelihood plus `request.prior` times the log prior, with whatever else the request names."""
    plan, job, chain = plan_at(problem), _blank_job(), _blank_chain()
    modes, informed = plan.modes, request.information != 0
    step_bytes = (plan.fixed_rows + (plan.longest + 1) * plan.step_rows) * ROW
    scratch_bytes = plan.chunk * modes * (modes + 4) * ROW
    sums = plan.sums + informed * plan.grams
    numbers = 2 * plan.naturals + plan.scalars + modes * (plan.tiles + 1)
    memory = allocate(SUM + step_bytes + scratch_bytes + sums * SUM + 8 * numbers)
    if not memory:
        return np.nan
    job.plan, job.request, job.chain = problem, address_of(request), address_of(chain)
    job.work = memory + SUM - memory % SUM
    job.sums = job.work + step_bytes + scratch_bytes
    job.grams = job.sums + plan.sums * SUM if informed else 0
    job.natural = job.sums + sums * SUM
    job.natural_gradient = job.natural + 8 * plan.naturals
    job.scalars = job.natural_gradient + 8 * plan.naturals
    chain.modes, chain.step_rows, chain.restart_rows = modes, plan.step_rows, plan.columns
    chain.move, chain.move_rows, chain.initial = (
        job.work + plan.move * ROW,
        plan.move_rows,
        job.work + plan.initial * ROW,
    )
    place(chain, job.work + plan.fixed_rows * ROW, job.work + step_bytes, plan.chunk)
    job.observed = chain.evidence + ROW

    index, constants = integers(problem + plan.index_at), doubles(problem + plan.constants_at)
    for n in range(plan.naturals):
        doubles(job.natural)[n] = doubles(request.point)[index[n]] if index[n] >= 0 else constants[n]
    for b in range(plan.blocks):
        block = block_of(job, b)
        if block.family == ORDINAL:
            ordinal.prepare(block, job)
        elif CATEGORICAL < block.family < ORDINAL:
            continuous.prepare(block, job)

    value = 0.0
    for space in (LINEAR, LOG):
        chain.space = BEST if request.task == VITERBI else space
        fill(job.sums, sums * FOLD, 0.0)
        fill(request.counts, modes * (modes + 1) * FOLD if request.counts else 0, 0.0)
        if request.task != PRIOR_ONLY:
            value = walk(job, job.scalars + 8 * plan.scalars)
        if value == value:
            break

    fill(job.natural_gradient, plan.naturals, 0.0)
    if informed:
        fill(request.information, plan.free * plan.free, 0.0)
        fill(request.target, plan.free, np.nan)
    for b in range(plan.blocks):
        block = block_of(job, b)
        if block.family <= CATEGORICAL:
            value += softmax.finish(block, job)
        elif block.family == ORDINAL:
            ordinal.finish(block, job)
        elif block.family != KNOWN:
            continuous.finish(block, job)
    if request.gradient:
        fill(request.gradient, plan.free, 0.0)
        for n in range(plan.naturals):
            if index[n] >= 0:
                doubles(request.gradient)[index[n]] += doubles(job.natural_gradient)[n]
    release(memory)
    return value + _normal_prior(problem, request) if request.prior else value


@linked(types.float64(types.int64, types.int64, types.int64, types.float64))
def value_and_gradient(problem: int, point: int, gradient: int, prior: float) -> float:
    """`evaluate` for callers that want only the gradient. The first three arguments are addresses."""
    request = blank_request()
    request.task, request.point, request.gradient, request.prior = SMOOTH, point, gradient, prior
    return evaluate(problem, request)


@entry
def evaluate_each(problem: int, request_address: int, points: np.ndarray, values: np.ndarray) -> None:
    """Answer one request at each row of `points`. Gradients and evidence get a row a point."""
    plan, request = plan_at(problem), request_at(request_address)
    for i in range(len(points)):
        request.point = points.ctypes.data + 8 * i * plan.free
        values[i] = evaluate(problem, request)
        request.gradient += 8 * plan.free if request.gradient else 0
        request.evidence += 8 * plan.samples if request.evidence else 0
