"""Softmax regressions: the initial distribution, the moves out of a mode, and categorical responses.

Natural parameters are (outcome, term), with the reference outcome's held at zero. The first `anchors` terms are the
indicators of a discrete input, and carry the virtual counts. A block with no other terms is a table of probabilities:
expected counts say all there is to know about it.
"""

import math
from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import inline, linked
from steersman.inference.kernels.elementary import exp, log
from steersman.inference.kernels.lanes import SUM, larger, rows, spread, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.records import BLOCK, CATEGORICAL, INITIAL, JOB, LINEAR, MOVE
from steersman.inference.kernels.regression import (
    STAGE,
    add_gram,
    add_products,
    chain_at,
    emit,
    free_index,
    inform,
    inform_gram,
    occupancy_at,
    plan_at,
    predictor,
    request_at,
    response_at,
    slots_at,
    terms_at,
    total_of,
)

_NO_COUNT = 1e-18  # Stands in for a count of zero, whose logit would be infinite.


@inline
def _allows(block: Any, outcome: int) -> bool:
    return (block.allowed >> outcome) & 1 == 1


@inline
def _is_free(block: Any, outcome: int) -> bool:
    return _allows(block, outcome) and outcome != block.reference


@inline
def _in_logs(block: Any, job: Any) -> bool:
    return block.family == CATEGORICAL or chain_at(job.chain).space != LINEAR


@linked(STAGE)
def stage(block: Any, job: Any) -> None:
    """Fill the block's slots with each outcome's probability, or its log."""
    count, outcomes, logs = block.terms, block.outcomes, _in_logs(block, job)
    for step in range(job.first, job.last):
        out = slots_at(block, job, step)
        if block.slot_rows or step == 0:  # A constant block keeps one set of rows for all steps.
            terms = terms_at(block, job, step)
            total, top = spread(1.0), spread(0.0)
            for m in range(outcomes):
                if _is_free(block, m):
                    logit = predictor(terms, doubles(job.natural + 8 * (block.natural + m * count)), count)
                    if logs:
                        out[m], top = logit, larger(top, logit)
                    else:
                        odds = exp(logit)
                        out[m], total = odds, total + odds
                else:
                    chance = 1.0 if m == block.reference else 0.0
                    out[m] = spread((0.0 if chance else -np.inf) if logs else chance)
            if logs:
                total = spread(0.0)
                for m in range(outcomes):
                    total += exp(out[m] - top)
                total = log(total)
                for m in range(outcomes):
                    out[m] = out[m] - top - total
            else:
                total = 1.0 / total
                for m in range(outcomes):
                    out[m] = out[m] * total
        if block.family == CATEGORICAL:
            response, chosen = response_at(block, job, step), spread(0.0)
            for m in range(outcomes):
                chosen = where(response == float(m), out[m], chosen)
            emit(block, job, step, chosen)


@linked(STAGE)
def collect(block: Any, job: Any) -> None:
    """Add the steps in hand to the running sums: expected counts for a table, otherwise the gradient."""
    chain, count, outcomes = chain_at(job.chain), block.terms, block.outcomes
    sums = job.sums + block.sums * SUM
    for step in range(job.first, job.last):
        here, terms = (step - job.first) * chain.modes, terms_at(block, job, step)
        if block.family == INITIAL:
            counts = rows(chain.starts) + here
        elif block.family == MOVE:
            counts = rows(chain.switches) + (here + block.mode) * outcomes
        else:
            counts = rows(job.work)
            response, occupancy = response_at(block, job, step), occupancy_at(block, job, step)
            for m in range(outcomes):
                counts[m] = where(response == float(m), occupancy, 0.0)
        if block.anchors == count:
            for m in range(outcomes):
                add_products(sums + m * count * SUM, counts[m], terms, count)
            continue
        chances, weight = slots_at(block, job, step), spread(0.0)
        for m in range(outcomes):
            weight += counts[m]
            if _in_logs(block, job):
                chances[m] = exp(chances[m])
        grams = job.grams + block.grams * SUM
        for m in range(outcomes):
            if _is_free(block, m):
                expected = weight * chances[m]
                add_products(sums + m * count * SUM, counts[m] - expected, terms, count)
                if job.grams:
                    for n in range(m + 1):
                        if _is_free(block, n):
                            grams = add_gram(grams, expected * ((1.0 if m == n else 0.0) - chances[n]), terms, count)


@linked(types.float64(BLOCK.type, JOB.type))
def finish(block: Any, job: Any) -> float:
    """Turn the sums into the gradient, the information and Baum-Welch's update. Returns the counts' log prior."""
    request, count, outcomes, start = request_at(job.request), block.terms, block.outcomes, block.natural
    natural, gradient = doubles(job.natural + 8 * start), doubles(job.natural_gradient + 8 * start)
    virtual = doubles(job.plan + plan_at(job.plan).virtual_at + 8 * start)
    sums, table = job.sums + block.sums * SUM, block.anchors == count
    if not table:
        grams = job.grams + block.grams * SUM
        for m in range(outcomes):
            for p in range(count):
                gradient[m * count + p] = total_of(sums, m * count + p)
            for n in range(m + 1 if job.grams else 0):
                if _is_free(block, m) and _is_free(block, n):
                    grams = inform_gram(job, grams, start + m * count, start + n * count, count, 1.0)

    chances, counts = doubles(job.work), doubles(job.work + 8 * outcomes)
    log_prior = 0.0
    for p in range(block.anchors):
        top, normaliser, weight = 0.0, 0.0, 0.0
        for m in range(outcomes):
            top = max(top, natural[m * count + p])
        for m in range(outcomes):
            chances[m] = math.exp(natural[m * count + p] - top) if _allows(block, m) else 0.0
            counts[m] = request.prior * virtual[m * count + p] + (total_of(sums, m * count + p) if table else 0.0)
            normaliser += chances[m]
            weight += counts[m]
        log_normaliser = top + math.log(normaliser)
        for m in range(outcomes):
            cell, chance = m * count + p, chances[m] / normaliser
            log_prior += request.prior * virtual[cell] * (natural[cell] - log_normaliser)
            gradient[cell] += counts[m] - weight * chance
            if job.grams and _is_free(block, m):
                for n in range(outcomes):
                    inform(
                        job, start + cell, start + n * count + p, weight * chance * ((m == n) - chances[n] / normaliser)
                    )
                if table:
                    least = _NO_COUNT * weight + 1e-300
                    odds = max(counts[m], least) / max(counts[block.reference], least)
                    doubles(request.target)[free_index(job, start + cell)] = math.log(odds)
    return log_prior
