"""The simulator's inner loop. Each *lane* is one unbroken stretch of one replicate, and lanes move in step.

`signals[row, sample * lanes + lane]` starts as the recording and is overwritten as the loop goes, so that the term
machine reads simulated history exactly as it reads a recorded one.
"""

import math
from typing import NamedTuple

import numpy as np

from steersman.inference.kernels import terms as machine
from steersman.inference.kernels.compiling import entry, inline
from steersman.inference.kernels.plants import advance
from steersman.inference.kernels.records import CATEGORICAL, ORDINAL

# What happens at a sample: the recording stands, the chain starts afresh, or it moves on.
KEEP, START, MOVE = range(3)
LOOP_SIGNALS = ("control", "disturbance", "reference", "output", "error")


class Operator(NamedTuple):
    """A model as arrays. Blocks are in the layout's order: initial, the moves, then each response's modes."""

    code: np.ndarray
    numbers: np.ndarray
    outputs: int
    modes: int
    blocks: np.ndarray  # (block, 5): family, outcomes, terms, and where its `columns` and `weights` begin
    columns: np.ndarray  # the program's output for each term; -1 is the constant
    weights: np.ndarray  # (draw, weight): for each outcome a bias and its gains; then scale and dof, or the cutpoints
    responses: np.ndarray  # (response, 4): its row, the row that terms read, its `where`, whether terms need refreshing
    devices: np.ndarray  # (response, 4): the grid's step and origin, the least and the greatest value
    levels: np.ndarray  # (response, category): what terms read for each category


class Lanes(NamedTuple):
    """The lanes' data. Positions along the last axis are `sample * lanes + lane`."""

    signals: np.ndarray
    ages: np.ndarray
    actions: np.ndarray
    wanted: np.ndarray  # (response, position): whether to draw it
    draws: np.ndarray  # (lane,): which row of `weights`
    path: np.ndarray  # the mode; -1 where the recording stands


@inline
def _predictor(
    weights: np.ndarray, at: int, columns: np.ndarray, first: int, count: int, terms: np.ndarray, draw: int, lane: int
) -> float:
    total = weights[draw, at]
    for term in range(count):
        total += weights[draw, at + 1 + term] * terms[columns[first + term], lane]
    return total


@inline
def _pick(logits: np.ndarray, count: int, uniform: float) -> int:
    """An outcome from a softmax, or -1 if a logit is missing."""
    top, total, chosen = -np.inf, 0.0, -1
    for outcome in range(count):
        top = max(top, logits[outcome])
    for outcome in range(count):
        logits[outcome] = 1.0 if logits[outcome] == top else math.exp(logits[outcome] - top)
        total += logits[outcome]
    rest = uniform * total
    for outcome in range(count):
        if logits[outcome] > 0.0 and rest >= 0.0:
            chosen = outcome
        rest -= logits[outcome]
    return chosen


@inline
def _act(
    operator: Operator,
    lanes: Lanes,
    sample: int,
    registers: np.ndarray,
    terms: np.ndarray,
    logits: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw every lane's mode and responses at one sample."""
    code, numbers, _, modes, blocks, columns, weights, responses, devices, levels = operator
    signals, ages, actions, wanted, draws, path = lanes
    width = len(draws)
    now = sample * width
    for response in range(-1, len(responses)):
        if response < 0 or responses[response, 3]:
            machine.run(code, numbers, signals, ages[now:], now, width, registers, terms)
        for lane in range(width):
            here, draw = now + lane, draws[lane]
            if actions[here] == KEEP:
                continue
            if response < 0:
                block = 1 + path[here - width] if actions[here] == MOVE else 0
            else:
                condition = responses[response, 2]
                if not wanted[response, here] or path[here] < 0 or not abs(terms[condition, lane]) > 0:
                    continue
                block = 1 + (1 + response) * modes + path[here]
            family, outcomes, count = blocks[block, 0], blocks[block, 1], blocks[block, 2]
            first, at = blocks[block, 3], blocks[block, 4]
            if family <= CATEGORICAL:
                for outcome in range(outcomes):
                    logits[outcome] = _predictor(
                        weights, at + outcome * (count + 1), columns, first, count, terms, draw, lane
                    )
                category = _pick(logits, outcomes, rng.random())
                if response < 0:
                    path[here] = category
                    continue
            else:
                mean, at = _predictor(weights, at, columns, first, count, terms, draw, lane), at + count + 1
                if family != ORDINAL:
                    dof = weights[draw, at + 1]
                    value = mean + weights[draw, at] * (rng.standard_t(dof) if dof < np.inf else rng.standard_normal())
                    step, origin = devices[response, 0], devices[response, 1]
                    if step > 0:
                        value = origin + step * np.rint((value - origin) / step)
                    # Written as comparisons, which leave the NaN of a diverged lane as it is.
                    value = devices[response, 2] if value < devices[response, 2] else value
                    value = devices[response, 3] if value > devices[response, 3] else value
                    signals[responses[response, 0], here] = value
                    continue
                latent, category = mean + 2 * math.atanh(2 * rng.random() - 1), 0 if mean == mean else -1
                for cut in range(outcomes - 1):
                    category += latent > weights[draw, at + cut]
            if category >= 0:
                signals[responses[response, 0], here] = category
                signals[responses[response, 1], here] = levels[response, category]


@entry
def _push(signals: np.ndarray, loop: np.ndarray, sample: int, inputs: np.ndarray) -> None:
    """The plant's inputs (axis, lane) at a sample."""
    now = sample * inputs.shape[1]
    for axis in range(len(loop)):
        for lane in range(inputs.shape[1]):
            inputs[axis, lane] = signals[loop[axis, 0], now + lane] + signals[loop[axis, 1], now + lane]


@entry
def _show(signals: np.ndarray, loop: np.ndarray, sample: int, output: np.ndarray) -> None:
    """Write the plant's output (axis, lane) and the error at a sample."""
    now = sample * output.shape[1]
    for axis in range(len(loop)):
        for lane in range(output.shape[1]):
            signals[loop[axis, 3], now + lane] = output[axis, lane]
            signals[loop[axis, 4], now + lane] = signals[loop[axis, 2], now + lane] - output[axis, lane]


@entry
def _run(
    operator: Operator,
    lanes: Lanes,
    first: int,
    last: int,
    plant: tuple,
    loop: np.ndarray,
    state: np.ndarray,
    early: bool,
    rng: np.random.Generator,
) -> None:
    """Simulate some samples. An `early` plant moves before the operator acts, who may then see its output at once."""
    width, signals = len(lanes.draws), lanes.signals
    registers, terms = np.empty((len(operator.code), width)), np.ones((operator.outputs + 1, width))
    logits, scratch = np.empty(operator.blocks[:, 1].max()), np.empty_like(state)
    previous, current, output = np.empty((len(loop), width)), np.empty((len(loop), width)), np.empty((len(loop), width))
    for sample in range(first, last):
        for turn in range(2):
            if turn == int(early):
                _act(operator, lanes, sample, registers, terms, logits, rng)
            elif len(loop):
                _push(signals, loop, sample - 1, previous)
                _push(signals, loop, sample - int(early), current)
                advance(plant[0], plant[1], plant[2], state, previous, current, output, scratch)
                _show(signals, loop, sample, output)
