"""One pass of a likelihood at one set of natural parameters. Fitting, sampling and decoding all come through here."""

from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import entry, linked
from steersman.inference.kernels.lanes import FOLD, ROW, SUM
from steersman.inference.kernels.memory import address_of, allocate, fill, release, start_of
from steersman.inference.kernels.records import BEST, CHAIN, JOB, LINEAR, LOG, REQUEST, VITERBI
from steersman.inference.kernels.recursion import place
from steersman.inference.kernels.regression import block_of, plan_at, request_at
from steersman.inference.kernels.stages import FINISH, PREPARE, STAGE, each_block, stage_of
from steersman.inference.kernels.tiles import walk

_blank_job, _blank_chain = JOB.blank, CHAIN.blank


@linked(types.float64(types.int64, REQUEST.type))
def evaluate(likelihood: int, request: Any) -> float:
    """The log-likelihood, with whatever else the request names. The information comes only with the gradient."""
    plan, job, chain = plan_at(likelihood), _blank_job(), _blank_chain()
    job.plan, job.request, job.chain = likelihood, address_of(request), address_of(chain)
    for index in range(plan.blocks):
        if not stage_of(STAGE, block_of(job, index)):  # The buffer came from another process without its kernels.
            return np.nan
    modes, informed = plan.modes, request.information != 0
    step_bytes = (plan.fixed_rows + (plan.longest + 1) * plan.step_rows) * ROW
    scratch_bytes = plan.chunk * modes * (modes + 4) * ROW
    sums = plan.sums + informed * plan.grams
    memory = allocate(SUM + step_bytes + scratch_bytes + sums * SUM + 8 * (plan.scalars + modes * (plan.tiles + 1)))
    if not memory:
        return np.nan
    job.natural, job.gradient = request.natural, request.gradient
    job.work = memory + SUM - memory % SUM
    job.sums = job.work + step_bytes + scratch_bytes
    job.grams = job.sums + plan.sums * SUM if informed else 0
    job.scalars = job.sums + sums * SUM
    chain.modes, chain.step_rows, chain.restart_rows = modes, plan.step_rows, plan.columns
    chain.move, chain.move_rows = job.work + plan.move * ROW, plan.move_rows
    chain.initial = job.work + plan.initial * ROW
    place(chain, job.work + plan.fixed_rows * ROW, job.work + step_bytes, plan.chunk)
    job.observed = chain.evidence + ROW

    each_block(PREPARE, job)
    value = 0.0
    for space in (LINEAR, LOG):
        chain.space = BEST if request.task == VITERBI else space
        fill(job.sums, sums * FOLD, 0.0)
        fill(request.counts, modes * (modes + 1) * FOLD if request.counts else 0, 0.0)
        value = walk(job, job.scalars + 8 * plan.scalars)
        if value == value:
            break
    if request.gradient:
        fill(request.gradient, plan.naturals, 0.0)
        fill(request.information, informed * plan.information, 0.0)
        each_block(FINISH, job)
    release(memory)
    return value


@entry
def evaluate_each(likelihood: np.ndarray, asked: np.ndarray, natural: np.ndarray, values: np.ndarray) -> None:
    """Answer one request at each row of `natural`. Evidence and carries have a row for each."""
    plan, request = plan_at(start_of(likelihood)), request_at(start_of(asked))
    for i in range(len(natural)):
        request.natural = start_of(natural) + 8 * i * plan.naturals
        values[i] = evaluate(start_of(likelihood), request)
        request.evidence += 8 * plan.samples if request.evidence else 0
        request.carry += 8 * plan.modes if request.carry else 0
