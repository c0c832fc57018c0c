"""Softmax regressions: the initial distribution, the moves out of a mode, and categorical responses.

Natural parameters are (outcome, term), with the reference outcome's held at zero. The first `anchors` terms are the
indicators of a discrete input. A block with no other terms is a table of probabilities: expected counts say all there
is to know about it. Its law is the chance of each outcome.
"""

import math
from typing import Any

import numpy as np

from steersman.inference.kernels.compiling import inline
from steersman.inference.kernels.elementary import exp, log
from steersman.inference.kernels.lanes import SUM, larger, rows, spread, where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.records import INITIAL, LINEAR, MOVE, RESPONSE, VALID
from steersman.inference.kernels.regression import (
    add_gram,
    add_products,
    chain_at,
    emit,
    gradient_of,
    inform,
    inform_gram,
    natural_of,
    occupancy_at,
    predictor,
    predictor_at,
    request_at,
    response_at,
    slots_at,
    terms_at,
    total_of,
    triangle,
)
from steersman.inference.kernels.stages import Kernel, Needs, generator_at


def _needs(block: Any) -> Needs:
    outcomes, free = block.outcomes, block.allowed.bit_count() - 1
    grams = 0 if block.anchors == block.terms else triangle(free) * triangle(block.terms)
    return Needs(outcomes, outcomes * block.terms, grams, scratch=outcomes, steady=block.column == VALID)


@inline
def _allows(block: Any, outcome: int) -> bool:
    return (block.allowed >> outcome) & 1 == 1


@inline
def _is_free(block: Any, outcome: int) -> bool:
    return _allows(block, outcome) and outcome != block.reference


@inline
def _in_logs(block: Any, job: Any) -> bool:
    return block.role == RESPONSE or chain_at(job.chain).space != LINEAR


def _stage(block: Any, job: Any) -> None:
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
        if block.role == RESPONSE:
            response, chosen = response_at(block, job, step), spread(0.0)
            for m in range(outcomes):
                chosen = where(response == float(m), out[m], chosen)
            emit(block, job, step, chosen)


def collect(block: Any, job: Any) -> None:
    """Add the steps in hand to the running sums: expected counts for a table, otherwise the gradient."""
    chain, count, outcomes = chain_at(job.chain), block.terms, block.outcomes
    sums = job.sums + block.sums * SUM
    for step in range(job.first, job.last):
        here, terms = (step - job.first) * chain.modes, terms_at(block, job, step)
        if block.role == INITIAL:
            counts = rows(chain.starts) + here
        elif block.role == MOVE:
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


def _finish(block: Any, job: Any) -> None:
    count, outcomes, sums = block.terms, block.outcomes, job.sums + block.sums * SUM
    natural, gradient, tallies = natural_of(block, job), gradient_of(block, job), request_at(job.request).tallies
    if block.anchors < count:
        grams = job.grams + block.grams * SUM
        for m in range(outcomes):
            for p in range(count):
                gradient[m * count + p] = total_of(sums, m * count + p)
            for n in range(m + 1 if job.grams else 0):
                if _is_free(block, m) and _is_free(block, n):
                    grams = inform_gram(block, job, grams, m * count, n * count, count, 1.0)
        return

    chances, counts = doubles(job.work), doubles(job.work + 8 * outcomes)
    for p in range(count):
        weight = 0.0
        for m in range(outcomes):
            chances[m], counts[m] = natural[m * count + p], total_of(sums, m * count + p)
            weight += counts[m]
        to_chances(block, chances)
        for m in range(outcomes):
            gradient[m * count + p] += counts[m] - weight * chances[m]
            if tallies:
                doubles(tallies)[block.natural + m * count + p] = counts[m]
            for n in range(outcomes if job.grams else 0):
                inform(block, job, m * count + p, n * count + p, weight * chances[m] * ((m == n) - chances[n]))


@inline
def to_chances(block: Any, logits: Any) -> None:
    """One sample's softmax, in place."""
    top, total = -np.inf, 0.0
    for m in range(block.outcomes):
        logits[m] = logits[m] if _allows(block, m) else -np.inf
        top = max(top, logits[m])
    for m in range(block.outcomes):
        logits[m] = 1.0 if logits[m] == top else math.exp(logits[m] - top)
        total += logits[m]
    for m in range(block.outcomes):
        logits[m] /= total


def _law(block: Any, sample: Any) -> None:
    for m in range(block.outcomes):
        doubles(sample.law)[m] = predictor_at(block, sample, m * block.terms) if _is_free(block, m) else 0.0
    to_chances(block, doubles(sample.law))


def draw(block: Any, sample: Any) -> None:
    """One of the outcomes, by its chance."""
    chances, rest, chosen = doubles(sample.law), generator_at(sample.generator).random(), np.nan
    for m in range(block.outcomes):
        if chances[m] > 0.0 and rest >= 0.0:
            chosen = m
        rest -= chances[m]
    chances[0] = chosen


KERNEL = Kernel(__name__, _needs, _stage, collect=collect, finish=_finish, law=_law, draw=draw)
