"""Each block's distribution at recorded terms, and draws of modes and responses from them."""

from typing import Any

import numpy as np

from steersman.inference.kernels.blueprint import FIRST_COLUMN, Blueprint
from steersman.inference.kernels.compiling import entry, inline
from steersman.inference.kernels.memory import checked, doubles, positions, start_of
from steersman.inference.kernels.records import BLOCK, LAW_ROOM, SAMPLE
from steersman.inference.kernels.stages import DRAW, LAW, lend, run

_block_at, _BLOCK_SIZE, blank_sample = BLOCK.at, BLOCK.size, SAMPLE.blank


def standardised(blueprint: Blueprint, terms: np.ndarray) -> np.ndarray:
    """The columns that blocks read, as (sample, column), from the values of `blueprint.outputs` as (output, sample).

    A term that is missing leaves missing only the columns that it feeds.
    """
    missing, columns = np.isnan(terms), np.ones((terms.shape[1], blueprint.columns))
    columns[:, FIRST_COLUMN:] = np.where(missing, 0.0, terms).T @ blueprint.matrix
    if missing.any():
        columns[:, FIRST_COLUMN:][missing.T @ (blueprint.matrix != 0)] = np.nan
    return columns


@inline
def drawn(blocks: np.ndarray, index: int, sample: Any) -> float:
    """A draw from one block at one sample."""
    block = _block_at(start_of(blocks) + index * _BLOCK_SIZE)
    run(LAW, block, sample)
    run(DRAW, block, sample)
    return doubles(sample.law)[0]


@entry
def _laws(blocks: np.ndarray, chosen: Any, natural: Any, columns: Any, responses: Any, room: Any, out: Any) -> None:
    sample = blank_sample()
    sample.law = start_of(room)
    for draw in range(len(natural)):
        sample.natural = start_of(natural) + 8 * draw * natural.shape[1]
        for t in range(len(columns)):
            sample.terms = start_of(columns) + 8 * t * columns.shape[1]
            sample.responses = start_of(responses) + 8 * t * responses.shape[1]
            for b in range(len(chosen)):
                run(LAW, _block_at(start_of(blocks) + chosen[b] * _BLOCK_SIZE), sample)
                for n in range(out.shape[3]):
                    out[draw, t, b, n] = room[n]


def laws(
    blueprint: Blueprint, chosen: np.ndarray, size: int, natural: np.ndarray, columns: np.ndarray, responses: np.ndarray
) -> np.ndarray:
    """The first `size` numbers of the chosen blocks' laws, as (draw, sample, block, size).

    `responses` (sample, response) are what a law may be conditioned on; NaN is unknown.
    """
    blueprint.load((LAW,))
    out = np.empty((len(natural), len(columns), len(chosen), min(size, LAW_ROOM)))
    _laws(
        blueprint.blocks.view(np.int64),
        positions(chosen, len(blueprint.blocks)),
        checked(natural, (len(natural), blueprint.naturals)),
        checked(columns, (len(columns), blueprint.columns)),
        checked(responses, (len(columns), blueprint.responses)),
        np.empty(LAW_ROOM),
        out,
    )
    return out


@entry
def _draw_all(blocks: Any, modes: int, natural: Any, columns: Any, restart: Any, out: Any, room: Any, rng: Any) -> None:
    sample, mode = blank_sample(), 0
    sample.natural, sample.law, sample.generator = start_of(natural), start_of(room), lend(rng)
    for t in range(len(columns)):
        sample.terms = start_of(columns) + 8 * t * columns.shape[1]
        sample.responses = start_of(out) + 8 * t * out.shape[1]
        choice = drawn(blocks, 0 if restart[t] else 1 + mode, sample)
        mode = int(choice) if choice >= 0 else mode
        for response in range(out.shape[1]):
            if out[t, response] == out[t, response]:
                out[t, response] = drawn(blocks, 1 + (1 + response) * modes + mode, sample)


def draw_responses(
    blueprint: Blueprint,
    natural: np.ndarray,
    columns: np.ndarray,
    restart: np.ndarray,
    responses: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """New responses, missing wherever these are."""
    blueprint.load((LAW, DRAW))
    count = len(columns)
    out = checked(responses, (count, blueprint.responses)).copy()
    arrays = checked(natural, (blueprint.naturals,)), checked(columns, (count, blueprint.columns))
    blocks = blueprint.blocks.view(np.int64)
    _draw_all(blocks, blueprint.modes, *arrays, checked(restart, (count,), bool), out, np.empty(LAW_ROOM), rng)
    return out
