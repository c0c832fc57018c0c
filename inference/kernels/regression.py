"""What every block shares: its terms, its linear predictor and its running sums."""

from typing import Any

from numba import types

from steersman.inference.kernels.compiling import inline, linked
from steersman.inference.kernels.lanes import FOLD, ROW, SUM, accumulate, rows, spread
from steersman.inference.kernels.memory import doubles, integers
from steersman.inference.kernels.records import BLOCK, CHAIN, JOB, PLAN, REQUEST

STAGE = types.void(BLOCK.type, JOB.type)
plan_at, chain_at, request_at = PLAN.at, CHAIN.at, REQUEST.at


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
def free_index(job: Any, natural: int) -> int:
    """Which free parameter a natural one is, or -1 if it is fixed."""
    return integers(job.plan + plan_at(job.plan).index_at)[natural]


@inline
def inform(job: Any, row: int, column: int, value: float) -> None:
    """Add to the complete-data information of two natural parameters."""
    a, b = free_index(job, row), free_index(job, column)
    if a >= 0 and b >= 0:
        doubles(request_at(job.request).information)[a * plan_at(job.plan).free + b] += value


@linked(types.int64(JOB.type, *[types.int64] * 4, types.float64))
def inform_gram(job: Any, sums: int, rows_from: int, columns_from: int, count: int, factor: float) -> int:
    """Move one `add_gram` triangle into the information, and return the address after it."""
    for p in range(count):
        for q in range(p + 1):
            value = factor * total_of(sums, q)
            for mirror in range(1 + (rows_from != columns_from)):
                a, b = (columns_from, rows_from) if mirror else (rows_from, columns_from)
                inform(job, a + p, b + q, value)
                if p != q:
                    inform(job, a + q, b + p, value)
        sums += (p + 1) * SUM
    return sums
