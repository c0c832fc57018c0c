"""What every block shares: its terms, its linear predictor and its running sums."""

from typing import Any

from numba import types

from steersman.inference.kernels.compiling import inline, linked
from steersman.inference.kernels.lanes import FOLD, ROW, SUM, accumulate, rows, spread
from steersman.inference.kernels.memory import address_of, doubles
from steersman.inference.kernels.records import BLOCK, CHAIN, JOB, PLAN, REQUEST

plan_at, chain_at, request_at = PLAN.at, CHAIN.at, REQUEST.at


_block_at, _BLOCK_SIZE = BLOCK.at, BLOCK.size


@inline
def block_of(job: Any, index: int) -> Any:
    return _block_at(job.plan + plan_at(job.plan).blocks_at + index * _BLOCK_SIZE)


@inline
def block_after(block: Any, count: int) -> Any:
    """Blocks lie side by side: the initial one, the moves out of each mode, then each response in each mode."""
    return _block_at(address_of(block) + count * _BLOCK_SIZE)


@inline
def natural_of(block: Any, job: Any) -> Any:
    return doubles(job.natural + 8 * block.natural)


@inline
def gradient_of(block: Any, job: Any) -> Any:
    return doubles(job.gradient + 8 * block.natural)


@inline
def scalars_of(block: Any, job: Any) -> Any:
    return doubles(job.scalars + 8 * block.scalars)


@inline
def terms_at(block: Any, job: Any, step: int) -> Any:
    return rows(job.data) + (step * plan_at(job.plan).columns + block.column)


@inline
def slots_at(block: Any, job: Any, step: int) -> Any:
    return rows(job.work) + (block.slot + step * block.slot_rows)


@inline
def response_at(block: Any, job: Any, step: int) -> Any:
    return rows(job.observed)[step * chain_at(job.chain).step_rows + block.response]


@inline
def emit(block: Any, job: Any, step: int, log_density: Any) -> None:
    """Add to the log emission of the block's mode. The first response starts the sum."""
    chain = chain_at(job.chain)
    emission = rows(chain.emission + block.mode * ROW) + step * chain.step_rows
    emission[0] = log_density if block.response == 0 else emission[0] + log_density


@inline
def occupancy_at(block: Any, job: Any, step: int) -> Any:
    """γ of the block's mode."""
    chain = chain_at(job.chain)
    return rows(chain.smoothed)[(step - job.first) * chain.modes + block.mode]


@inline
def predictor(terms: Any, gains: Any, count: int) -> Any:
    total = spread(0.0)
    for p in range(count):
        total += terms[p] * gains[p]
    return total


@inline
def predictor_at(block: Any, sample: Any, first: int) -> float:
    """For one sample, with the block's weights from number `first`."""
    terms, weights = doubles(sample.terms + 8 * block.column), doubles(sample.natural + 8 * (block.natural + first))
    total = 0.0
    for p in range(block.terms):
        total += terms[p] * weights[p]
    return total


@inline
def add_products(sums: int, weight: Any, terms: Any, count: int) -> None:
    for p in range(count):
        accumulate(sums, p, weight, terms[p])


@inline
def add_gram(sums: int, weight: Any, terms: Any, count: int) -> int:
    """Add the lower triangle of weight * x xᵀ to the running sums, and return the address after them."""
    for p in range(count):
        add_products(sums, weight * terms[p], terms, p + 1)
        sums += (p + 1) * SUM
    return sums


@inline
def total_of(sums: int, index: int) -> float:
    values, total = doubles(sums + index * SUM), 0.0
    for lane in range(FOLD):
        total += values[lane]
    return total


@inline
def information_of(block: Any, job: Any) -> Any:
    """The block's own square of the information that the data would carry if the modes were seen."""
    return doubles(request_at(job.request).information + 8 * block.information)


@inline
def inform(block: Any, job: Any, row: int, column: int, value: float) -> None:
    information_of(block, job)[row * block.size + column] += value


@linked(types.int64(BLOCK.type, JOB.type, *[types.int64] * 4, types.float64))
def inform_gram(block: Any, job: Any, sums: int, rows_from: int, columns_from: int, count: int, factor: float) -> int:
    """Move one `add_gram` triangle into the information, and return the address after it."""
    for p in range(count):
        for q in range(p + 1):
            value = factor * total_of(sums, q)
            for mirror in range(1 + (rows_from != columns_from)):
                a, b = (columns_from, rows_from) if mirror else (rows_from, columns_from)
                inform(block, job, a + p, b + q, value)
                if p != q:
                    inform(block, job, a + q, b + p, value)
        sums += (p + 1) * SUM
    return sums


def triangle(count: int) -> int:
    """The running sums of one `add_gram`."""
    return count * (count + 1) // 2
