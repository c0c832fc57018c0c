"""A start from the stationary distribution of constant transitions. It has no parameters of its own.

Modes are eliminated one by one (Grassmann, Taksar and Heyman, 1985). That never subtracts, so the stickiest chain
keeps every digit.
"""

import math
from typing import Any

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.families import softmax
from steersman.inference.kernels.lanes import SUM, spread
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.records import LINEAR
from steersman.inference.kernels.regression import block_after, chain_at, gradient_of, scalars_of, slots_at, total_of
from steersman.inference.kernels.stages import Kernel, Needs

_LEAST = 1e-300


def _needs(block: Any) -> Needs:
    return Needs(block.modes, block.modes, scalars=block.modes * (block.modes + 1), scratch=block.modes, steady=True)


@inline
def _moves_from(block: Any, natural: int, origin: int, out: int) -> None:
    moves = block_after(block, 1 + origin)
    for j in range(block.modes):
        doubles(out)[j] = doubles(natural)[moves.natural + j]
    softmax.to_chances(moves, doubles(out))


@inline
def _solve(block: Any, natural: int, out: int) -> None:
    """Write the distribution, then the reduced transitions, with each mode's chance of moving down on the diagonal."""
    modes, shares, reduced = block.modes, doubles(out), doubles(out + 8 * block.modes)
    for i in range(modes):
        _moves_from(block, natural, i, out + 8 * modes * (1 + i))
    for k in range(modes - 1, 0, -1):
        leaving = _LEAST
        for j in range(k):
            leaving += reduced[k * modes + j]
        reduced[k * modes + k] = leaving
        for i in range(k):
            reduced[i * modes + k] /= leaving
            for j in range(k):
                reduced[i * modes + j] += reduced[i * modes + k] * reduced[k * modes + j]
    shares[0] = total = 1.0
    for k in range(1, modes):
        shares[k] = 0.0
        for i in range(k):
            shares[k] += shares[i] * reduced[i * modes + k]
        total += shares[k]
    for k in range(modes):
        shares[k] /= total


def _prepare(block: Any, job: Any) -> None:
    _solve(block, job.natural, job.scalars + 8 * block.scalars)


def _stage(block: Any, job: Any) -> None:
    for k in range(block.modes):
        share = scalars_of(block, job)[k]
        slots_at(block, job, 0)[k] = spread(share if chain_at(job.chain).space == LINEAR else math.log(share))


def _finish(block: Any, job: Any) -> None:
    """A move's logit matters by how much more its destination is worth to the start than the others are."""
    modes, sums, shares = block.modes, job.sums + block.sums * SUM, scalars_of(block, job)
    reduced, worth, starts = doubles(job.scalars + 8 * (block.scalars + modes)), doubles(job.work), 0.0
    for k in range(modes):
        starts += total_of(sums, k)
    for k in range(modes):
        worth[k] = total_of(sums, k) / (shares[k] + _LEAST) - starts
    for k in range(modes - 1, 0, -1):  # Poisson's equation, through the same elimination
        for i in range(k):
            worth[i] += reduced[i * modes + k] * worth[k]
    worth[0] = 0.0
    for k in range(1, modes):
        for j in range(k):
            worth[k] += reduced[k * modes + j] * worth[j]
        worth[k] /= reduced[k * modes + k]
    chances = doubles(job.work + 8 * modes)
    for i in range(modes):
        _moves_from(block, job.natural, i, job.work + 8 * modes)
        for j in range(modes):
            for m in range(modes):
                gradient_of(block_after(block, 1 + i), job)[j] += (
                    shares[i] * chances[j] * chances[m] * (worth[j] - worth[m])
                )


def _law(block: Any, sample: Any) -> None:
    _solve(block, sample.natural, sample.law)


KERNEL = Kernel(__name__, _needs, _stage, _prepare, softmax.collect, _finish, _law, softmax.draw)
