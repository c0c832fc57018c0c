"""The simulator's inner loop. Each *lane* is one unbroken stretch of one replicate, and lanes move in step.

`signals[row, sample * lanes + lane]` starts as the recording and is overwritten as the loop goes, so that the term
machine reads simulated history exactly as it reads a recorded one.
"""

from typing import Any, NamedTuple

import numpy as np

from steersman.inference.kernels import terms as machine
from steersman.inference.kernels.blueprint import FIRST_COLUMN
from steersman.inference.kernels.compiling import entry, inline
from steersman.inference.kernels.laws import blank_sample, drawn
from steersman.inference.kernels.memory import start_of
from steersman.inference.kernels.plants import advance
from steersman.inference.kernels.records import LAW_ROOM
from steersman.inference.kernels.stages import lend

# What happens at a sample: the recording stands, the chain starts afresh, or it moves on.
KEEP, START, MOVE = range(3)
LOOP_SIGNALS = ("control", "disturbance", "reference", "output", "error")


class Operator(NamedTuple):
    """A model as arrays. Blocks are in the layout's order: initial, the moves, then each response's modes."""

    code: np.ndarray
    numbers: np.ndarray
    outputs: int
    modes: int
    blocks: np.ndarray  # the blueprint's, whose laws and draws must be loaded
    columns: int  # that the blocks read
    entries: np.ndarray  # (entry, 2): the output and the column of each of the blueprint's matrix's `weights`
    weights: np.ndarray
    natural: np.ndarray  # (draw, natural)
    responses: np.ndarray  # (response, 4): its row, the row that terms read, its `where`, whether terms need refreshing
    ranges: np.ndarray  # (response, 2): the least and the greatest value
    levels: np.ndarray  # (response, category): what terms read for each category; NaN for a response that is a number


class Lanes(NamedTuple):
    """The lanes' data. Positions along the last axis are `sample * lanes + lane`."""

    signals: np.ndarray
    ages: np.ndarray
    actions: np.ndarray
    wanted: np.ndarray  # (response, position): whether to draw it
    draws: np.ndarray  # (lane,): which row of `natural`
    path: np.ndarray  # the mode; -1 where the recording stands


@inline
def _standardise(operator: Operator, terms: np.ndarray, columns: np.ndarray) -> None:
    """Fill `columns` (lane, column) from `terms` (output, lane)."""
    for lane in range(len(columns)):
        for column in range(FIRST_COLUMN, columns.shape[1]):
            columns[lane, column] = 0.0
    for n in range(len(operator.weights)):
        output, column, weight = operator.entries[n, 0], FIRST_COLUMN + operator.entries[n, 1], operator.weights[n]
        for lane in range(len(columns)):
            columns[lane, column] += weight * terms[output, lane]


@inline
def _act(
    operator: Operator,
    lanes: Lanes,
    step: int,
    registers: np.ndarray,
    terms: np.ndarray,
    columns: np.ndarray,
    made: np.ndarray,
    sample: Any,
) -> None:
    """Draw every lane's mode and responses at one step. `made` (lane, response) keeps them for the later responses."""
    code, numbers, _, modes, blocks, _, _, _, natural, responses, ranges, levels = operator
    signals, ages, actions, wanted, draws, path = lanes
    width = len(draws)
    now = step * width
    for response in range(-1, len(responses)):
        if response < 0 or responses[response, 3]:
            machine.run(code, numbers, signals, ages[now:], now, width, registers, terms)
            _standardise(operator, terms, columns)
        for lane in range(width):
            here = now + lane
            if actions[here] == KEEP:
                continue
            sample.natural = start_of(natural) + 8 * draws[lane] * natural.shape[1]
            sample.terms = start_of(columns) + 8 * lane * columns.shape[1]
            sample.responses = start_of(made) + 8 * lane * made.shape[1]
            if response < 0:
                mode = drawn(blocks, 1 + path[here - width] if actions[here] == MOVE else 0, sample)
                path[here] = int(mode) if mode >= 0 else -1
                continue
            made[lane, response] = np.nan
            if not wanted[response, here] or path[here] < 0 or not abs(terms[responses[response, 2], lane]) > 0:
                continue
            value = drawn(blocks, 1 + (1 + response) * modes + path[here], sample)
            # Written as comparisons, which leave the NaN of a diverged lane as it is.
            value = ranges[response, 0] if value < ranges[response, 0] else value
            value = ranges[response, 1] if value > ranges[response, 1] else value
            if levels[response, 0] != levels[response, 0]:
                signals[responses[response, 0], here] = made[lane, response] = value
            elif value >= 0:
                signals[responses[response, 0], here] = value
                signals[responses[response, 1], here] = levels[response, int(value)]


@entry
def push_inputs(signals: np.ndarray, loop: np.ndarray, sample: int, inputs: np.ndarray) -> None:
    """The plant's inputs (axis, lane) at a sample."""
    now = sample * inputs.shape[1]
    for axis in range(len(loop)):
        for lane in range(inputs.shape[1]):
            inputs[axis, lane] = signals[loop[axis, 0], now + lane] + signals[loop[axis, 1], now + lane]


@entry
def show_outputs(signals: np.ndarray, loop: np.ndarray, sample: int, output: np.ndarray) -> None:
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
    room: tuple,
) -> None:
    width, signals = len(lanes.draws), lanes.signals
    registers, terms = np.empty((len(operator.code), width)), np.ones((operator.outputs + 1, width))
    scratch, subject = np.empty_like(state), blank_sample()
    subject.law, subject.generator = start_of(room[0]), lend(rng)
    previous, current, output = np.empty((len(loop), width)), np.empty((len(loop), width)), np.empty((len(loop), width))
    for sample in range(first, last):
        for turn in range(2):
            if turn == int(early):
                _act(operator, lanes, sample, registers, terms, room[1], room[2], subject)
            elif len(loop):
                push_inputs(signals, loop, sample - 1, previous)
                push_inputs(signals, loop, sample - int(early), current)
                advance(plant[0], plant[1], plant[2], state, previous, current, output, scratch)
                show_outputs(signals, loop, sample, output)


def run_samples(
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
    width = len(lanes.draws)
    room = np.empty(LAW_ROOM), np.ones((width, operator.columns)), np.empty((width, len(operator.responses)))
    _run(operator, lanes, first, last, plant, loop, state, early, rng, room)
