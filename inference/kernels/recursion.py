"""The forward-backward recursion. It knows only initial, transition and emission values.

All runs form one chain, which restarts from the initial distribution where a segment begins. The chain is cut into
one piece a lane. Each lane starts from a guess, then starts again from its neighbour's last message, until a pass meets
the one before it. A positive linear map never moves two messages apart (in their ratios), so what follows the meeting
point is already right. A chain that never forgets takes one pass a lane, and is still exact.
"""

from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import inline, linked
from steersman.inference.kernels.elementary import exp, log
from steersman.inference.kernels.lanes import (
    ROW,
    WIDTH,
    anywhere,
    larger,
    rows,
    shift_down,
    shift_up,
    smaller,
    spread,
    where,
)
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.records import BEST, CHAIN, LINEAR, LOG

# While every predicted probability stays above this, whatever underflows is far below rounding error.
SAFE = 1e-90
_MET = 1e-12


@inline
def _one(space: int) -> float:
    return 1.0 if space == LINEAR else 0.0


@inline
def _plus(space: int, a: Any, b: Any) -> Any:
    if space == LINEAR:
        return a + b
    top = larger(a, b)
    if space == BEST:
        return top
    return where(top == -np.inf, top, top + log(1.0 + exp(-abs(a - b))))


@inline
def _times(space: int, a: Any, b: Any) -> Any:
    return a * b if space == LINEAR else a + b


@inline
def _inverse(space: int, a: Any) -> Any:
    return 1.0 / a if space == LINEAR else -a


@inline
def _probability(space: int, a: Any) -> Any:
    return a if space == LINEAR else exp(a)


@inline
def _apart(space: int, a: Any, b: Any) -> Any:
    return abs(a - b) > (_MET * a if space == LINEAR else _MET + 1e-15 * smaller(abs(a), abs(b)))


@inline
def _inner(space: int, message: Any, move: Any, stride: int, modes: int) -> Any:
    total = _times(space, message[0], move[0])
    for k in range(1, modes):
        total = _plus(space, total, _times(space, message[k], move[k * stride]))
    return total


@inline
def _sweep(space: int, chain: Any, backwards: bool, edge: Any) -> None:
    """Fill `forward[t]` with α before step t, or `backward[t + 1]` with β after it, each normalised."""
    modes, steps, stride = chain.modes, chain.steps, chain.step_rows
    messages = rows(chain.backward if backwards else chain.forward)
    entry, leaving = messages + (steps * stride if backwards else 0), messages + (0 if backwards else steps * stride)
    fresh, weighted, initial = rows(chain.predicted), rows(chain.smoothed), rows(chain.initial)
    emissions, moves, restarts = rows(chain.emission), rows(chain.move), rows(chain.restart)
    move_rows, restart_rows = chain.move_rows, chain.restart_rows
    for k in range(modes):
        leaving[k] = spread(_one(space))
    for attempt in range(WIDTH):
        for k in range(modes):
            entry[k] = shift_down(leaving[k], edge[k]) if backwards else shift_up(leaving[k], edge[k])
        for count in range(steps):
            step = steps - 1 - count if backwards else count
            source = messages + (step + backwards) * stride
            target = messages + (step + 1 - backwards) * stride
            emission, move = emissions + step * stride, moves + step * move_rows
            restart = restarts[step * restart_rows] > 0.0
            if backwards:
                for k in range(modes):
                    weighted[k] = _times(space, emission[k], source[k])
            total = spread(0.0 if space == LINEAR else -np.inf)
            for k in range(modes):
                if backwards:
                    value = where(restart, _one(space), _inner(space, weighted, move + k * modes, 1, modes))
                else:
                    value = where(restart, initial[k], _inner(space, source, move + k, modes, modes))
                    value = _times(space, value, emission[k])
                fresh[k] = value
                total = _plus(space, total, value)
            scale = _inverse(space, total)
            moved = attempt == 0
            for k in range(modes):
                value = _times(space, fresh[k], scale)
                if space != LINEAR:  # An impossible sample must not spoil the runs around it.
                    value = where(total == -np.inf, 0.0, value)
                moved = moved or anywhere(_apart(space, value, target[k]))
                target[k] = value
            if not moved:
                return


@linked(types.void(CHAIN.type, types.int64))
def forward(chain: Any, edge: int) -> None:
    """Run α through a tile from the message at address `edge`."""
    if chain.space == LINEAR:
        _sweep(LINEAR, chain, False, doubles(edge))
    elif chain.space == LOG:
        _sweep(LOG, chain, False, doubles(edge))
    else:
        _sweep(BEST, chain, False, doubles(edge))


@linked(types.void(CHAIN.type, types.int64))
def backward(chain: Any, edge: int) -> None:
    """Run β through a tile from the message at address `edge`."""
    if chain.space == LINEAR:
        _sweep(LINEAR, chain, True, doubles(edge))
    else:
        _sweep(LOG, chain, True, doubles(edge))


@linked(types.void(CHAIN.type, types.int64, types.int64))
def scale_emissions(chain: Any, first: int, last: int) -> None:
    """Turn log emissions into the chain's space, moving each sample's largest into its evidence."""
    for step in range(first, last):
        emission = rows(chain.emission) + step * chain.step_rows
        top = spread(-1e300)
        for k in range(chain.modes):
            top = larger(top, emission[k])
        rows(chain.evidence)[step * chain.step_rows] = top
        for k in range(chain.modes):
            emission[k] = exp(emission[k] - top) if chain.space == LINEAR else emission[k] - top


@inline
def _combine(space: int, chain: Any, first: int, last: int, smooth: bool) -> bool:
    modes, stride, initial = chain.modes, chain.step_rows, rows(chain.initial)
    lowest = spread(1.0)
    for step in range(first, last):
        before, after = rows(chain.forward) + step * stride, rows(chain.backward) + (step + 1) * stride
        emission, move = rows(chain.emission) + step * stride, rows(chain.move) + step * chain.move_rows
        restart = rows(chain.restart)[step * chain.restart_rows] > 0.0
        here = (step - first) * modes
        predicted, smoothed = rows(chain.predicted) + here, rows(chain.smoothed) + here
        for j in range(modes):
            predicted[j] = where(restart, initial[j], _inner(space, before, move + j, modes, modes))
            lowest = smaller(lowest, predicted[j])
        total = _inner(space, predicted, emission, 1, modes)
        lowest = where(total == total, lowest, 0.0)
        rows(chain.evidence)[step * stride] += log(total) if space == LINEAR else total
        if smooth:
            for j in range(modes):
                smoothed[j] = _times(space, emission[j], after[j])
            scale = _inverse(space, _inner(space, predicted, smoothed, 1, modes))
            switches, starts = rows(chain.switches) + here * modes, rows(chain.starts) + here
            for j in range(modes):
                future = _times(space, smoothed[j], scale)
                for i in range(modes):  # ξ
                    pair = _times(space, _times(space, before[i], move[i * modes + j]), future)
                    switches[i * modes + j] = where(restart, 0.0, _probability(space, pair))
                smoothed[j] = _probability(space, _times(space, predicted[j], future))  # γ
                starts[j] = where(restart, smoothed[j], 0.0)
        if space != LINEAR:
            for j in range(modes):
                predicted[j] = exp(predicted[j])
    return space != LINEAR or not anywhere(lowest < SAFE)


@linked(types.int64(CHAIN.type, types.int64, types.int64, types.int64))
def combine(chain: Any, first: int, last: int, smooth: bool) -> bool:
    """Complete some steps' evidence and fill `predicted`; with `smooth`, also `smoothed`, `starts` and `switches`.

    Returns False if probabilities were too small for the linear space, and the work must be done again in logs.
    """
    if chain.space == LINEAR:
        return _combine(LINEAR, chain, first, last, smooth != 0)
    return _combine(LOG, chain, first, last, smooth != 0)


@linked(types.void(CHAIN.type))
def point_back(chain: Any) -> None:
    """Overwrite each sample's evidence with every mode's best predecessor, as the digits of a base-16 number."""
    modes = chain.modes
    for step in range(chain.steps):
        before, move = rows(chain.forward) + step * chain.step_rows, rows(chain.move) + step * chain.move_rows
        restart = rows(chain.restart)[step * chain.restart_rows] > 0.0
        digits = spread(0.0)
        for j in range(modes - 1, -1, -1):
            best, origin = spread(-np.inf), spread(0.0)
            for i in range(modes):
                value = before[i] + where(restart, 0.0, move[i * modes + j])
                origin = where(value > best, float(i), origin)
                best = larger(best, value)
            digits = digits * 16.0 + origin
        rows(chain.evidence)[step * chain.step_rows] = digits


@inline
def place(chain: Any, stepwise: int, scratch: int, chunk: int) -> None:
    """Point a chain at its own rows: `3 * modes + 1` in each step, and `chunk * modes * (modes + 4)` of scratch."""
    size = chain.modes * ROW
    chain.emission, chain.forward, chain.backward = stepwise, stepwise + size, stepwise + 2 * size
    chain.evidence = stepwise + 3 * size
    size *= chunk
    chain.predicted, chain.filtered, chain.smoothed = scratch, scratch + size, scratch + 2 * size
    chain.starts, chain.switches = scratch + 3 * size, scratch + 4 * size
