"""Walk a problem's tiles: stage the blocks, run the recursion, collect sums and write what was asked for."""

import math
from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels import recursion
from steersman.inference.kernels.compiling import inline, linked
from steersman.inference.kernels.elementary import exp
from steersman.inference.kernels.lanes import ROW, WIDTH, accumulate, rows
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.records import JOB, LINEAR, RESTART, SMOOTH, TILE, VALID, VITERBI
from steersman.inference.kernels.regression import chain_at, plan_at, request_at, total_of
from steersman.inference.kernels.stages import COLLECT, STAGE, each_block
from steersman.inference.kernels.transposing import gather, scatter

_tile_at, _TILE_SIZE = TILE.at, TILE.size


@inline
def _tile_of(job: Any, index: int) -> Any:
    return _tile_at(job.plan + plan_at(job.plan).tiles_at + index * _TILE_SIZE)


@linked(types.void(JOB.type, TILE.type))
def _stage(job: Any, tile: Any) -> None:
    """Fill the chain with a tile's transitions and scaled emissions."""
    plan, chain = plan_at(job.plan), chain_at(job.chain)
    job.data = job.plan + tile.data_at
    chain.steps, chain.restart = tile.steps, job.data + RESTART * ROW
    responses = (request_at(job.request).responses or job.plan + plan.responses_at) + 8 * tile.first * plan.responses
    gather(responses, plan.responses, tile.samples, tile.steps, job.observed, plan.step_rows, plan.responses, np.nan)
    for first in range(0, tile.steps, plan.chunk):
        job.first, job.last = first, min(first + plan.chunk, tile.steps)
        each_block(STAGE, job)
        recursion.scale_emissions(chain, job.first, job.last)


@inline
def _write(job: Any, tile: Any, source: int, step_rows: int, count: int, target: int) -> None:
    if target:
        scatter(
            source, step_rows, count, job.first, job.last, tile.samples, tile.steps, target + 8 * count * tile.first
        )


@linked(types.void(JOB.type, TILE.type))
def _report(job: Any, tile: Any) -> None:
    chain, request = chain_at(job.chain), request_at(job.request)
    modes, stride = chain.modes, chain.step_rows
    if request.filtered:
        for step in range(job.first, job.last):
            for k in range(modes):
                value = rows(chain.forward)[(step + 1) * stride + k]
                rows(chain.filtered)[(step - job.first) * modes + k] = value if chain.space == LINEAR else exp(value)
    for step in range(job.first, job.last if request.counts else 0):
        here, valid = (step - job.first) * modes, rows(job.data)[step * plan_at(job.plan).columns + VALID]
        for k in range(modes):
            accumulate(request.counts, k, rows(chain.starts)[here + k], valid)
        for k in range(modes * modes):
            accumulate(request.counts, modes + k, rows(chain.switches)[here * modes + k], valid)
    _write(job, tile, chain.evidence + job.first * stride * ROW, stride, 1, request.evidence)
    _write(job, tile, chain.predicted, modes, modes, request.predicted)
    _write(job, tile, chain.filtered, modes, modes, request.filtered)
    _write(job, tile, chain.smoothed, modes, modes, request.smoothed)
    _write(job, tile, chain.switches, modes * modes, modes * modes, request.switches)


@inline
def _read_lane(chain: Any, messages: int, step: int, lane: int, target: int) -> None:
    for k in range(chain.modes):
        doubles(target)[k] = doubles(messages)[(step * chain.step_rows + k) * WIDTH + lane]


@linked(types.float64(JOB.type, types.int64))
def walk(job: Any, edges: int) -> float:
    """The log-likelihood, or NaN if the chain's space cannot hold it. `edges` has room for `tiles + 1` messages."""
    plan, chain, request = plan_at(job.plan), chain_at(job.chain), request_at(job.request)
    modes, smooth, linear = plan.modes, request.task == SMOOTH, chain.space == LINEAR
    ahead = edges + 8 * modes * plan.tiles  # α entering the next tile; before it, β leaving each tile
    for k in range(modes * (plan.tiles + 1)):
        doubles(edges)[k] = 1.0 if linear else 0.0
    for k in range(modes if request.carry else 0):
        doubles(ahead)[k] = math.exp(doubles(request.carry)[k]) if linear else doubles(request.carry)[k]

    # A segment that outgrows a tile needs β from the tiles after it. Staging them twice keeps memory constant.
    for index in range(plan.tiles - 1 if smooth else 0, 0, -1):
        if _tile_of(job, index - 1).joins_next:
            _stage(job, _tile_of(job, index))
            recursion.backward(chain, edges + 8 * modes * index)
            _read_lane(chain, chain.backward, 0, 0, edges + 8 * modes * (index - 1))

    for index in range(plan.tiles):
        tile = _tile_of(job, index)
        _stage(job, tile)
        recursion.forward(chain, ahead)
        final = tile.samples - 1
        _read_lane(chain, chain.forward, final % tile.steps + 1, final // tile.steps, ahead)
        if request.task == VITERBI:
            recursion.point_back(chain)
            job.first, job.last = 0, tile.steps
            _write(job, tile, chain.evidence, plan.step_rows, 1, request.pointers)
            continue
        if smooth:
            recursion.backward(chain, edges + 8 * modes * index)
        for first in range(0, tile.steps, plan.chunk):
            job.first, job.last = first, min(first + plan.chunk, tile.steps)
            if not recursion.combine(chain, job.first, job.last, smooth):
                return np.nan
            for step in range(job.first, job.last):
                valid = rows(job.data)[step * plan.columns + VALID]
                accumulate(job.sums, 0, rows(chain.evidence)[step * plan.step_rows], valid)
            _report(job, tile)
            if request.gradient:
                each_block(COLLECT, job)

    for k in range(modes if request.carry else 0):
        if linear and not doubles(ahead)[k] > 1e-200:  # The caller's next sample may need what underflowed.
            return np.nan
    for k in range(modes if request.carry else 0):
        doubles(request.carry)[k] = math.log(doubles(ahead)[k]) if linear else doubles(ahead)[k]
    return total_of(job.sums, 0)
