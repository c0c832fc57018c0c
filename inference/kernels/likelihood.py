"""Natural parameters in; the log-likelihood and what the recursion knows out. It knows no prior and no point."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.inference.kernels import paths, transposing
from steersman.inference.kernels.blueprint import Blueprint
from steersman.inference.kernels.evaluation import evaluate_each
from steersman.inference.kernels.lanes import FOLD, ROW, WIDTH
from steersman.inference.kernels.memory import checked, positions
from steersman.inference.kernels.records import FILTER, PLAN, REQUEST, SMOOTH, TILE, VITERBI
from steersman.inference.kernels.stages import OF_LIKELIHOOD

_TILE_BYTES = 800_000  # of work for one tile, about the second-level cache
_FEWEST_STEPS = 96  # Lanes take a few dozen steps to forget their guessed starts.
_RANKS = {"evidence": 0, "predicted": 1, "filtered": 1, "smoothed": 1, "switches": 2}

# Calls a function on slices of a number of items, each of which costs a pass over a number of samples.
InParts = Callable[[Callable[[slice], Any], int, int], None]


@dataclass(frozen=True)
class Smoothed:
    """What one pass gives at each sample. Anything not asked for is empty."""

    evidence: np.ndarray  # log P(sample | the ones before)
    predicted: np.ndarray
    filtered: np.ndarray
    smoothed: np.ndarray
    switches: np.ndarray  # (sample, from, to); zero where the chain restarts


class Likelihood:
    """A blueprint and some samples, packed into one buffer. Safe to share between threads."""

    def __init__(
        self,
        blueprint: Blueprint,
        terms: np.ndarray,
        rows: np.ndarray,
        restart: np.ndarray,
        responses: np.ndarray,
        in_parts: InParts,
    ) -> None:
        """`terms` is (output, row), and the chain passes through `rows`; `responses` is (sample, response)."""
        blueprint.load(OF_LIKELIHOOD)
        self.blueprint, self.samples, self._in_parts = blueprint, len(rows), in_parts
        self._rows, self._shape = positions(rows, terms.shape[1]), terms.shape
        positions(blueprint.outputs, len(terms))
        steps = max(_FEWEST_STEPS, _TILE_BYTES // (ROW * blueprint.sizes["step_rows"]))
        tiles = _tiles(checked(restart, rows.shape, bool), steps * WIDTH)
        sizes = ROW * blueprint.columns * tiles["steps"]
        self.buffer = PLAN.pack(
            int(sizes.sum()),
            **blueprint.sizes,
            samples=self.samples,
            tiles=len(tiles),
            longest=tiles["steps"].max(),
            tiles_at=tiles,
            blocks_at=blueprint.blocks,
            responses_at=checked(responses, (self.samples, blueprint.responses)),
        )
        packed = self.buffer[PLAN.size // 8 :][: tiles.nbytes // 8].view(TILE.dtype)
        packed["data_at"] = self.buffer.nbytes - np.cumsum(sizes[::-1])[::-1]
        self._tiles = packed.tolist()
        self.refill(terms, restart)

    def refill(self, terms: np.ndarray, restart: np.ndarray) -> None:
        """Write the terms into the buffer. Only a live filter, which owns its likelihood, does so twice."""
        terms, restart = checked(terms, self._shape), checked(restart, (self.samples,), bool)
        outputs, matrix = self.blueprint.outputs, self.blueprint.matrix

        def fill_tiles(part: slice) -> None:
            for first, count, steps, data_at, _ in self._tiles[part]:
                here, data = slice(first, first + count), self.buffer[data_at // 8 :]
                transposing.pack(terms, outputs, matrix, self._rows[here], restart[here], steps, data)

        self._in_parts(fill_tiles, len(self._tiles), self._tiles[0][1])

    def evidence(self, natural: np.ndarray) -> np.ndarray:
        """Each sample's one-step predictive log density, from (draw, natural) parameters, as (draw, sample)."""
        evidence = np.empty((len(natural), self.samples))
        self._in_parts(
            lambda part: self._ask(FILTER, natural[part], evidence=evidence[part]), len(natural), self.samples
        )
        return evidence

    def advance(self, natural: np.ndarray, responses: np.ndarray, carry: np.ndarray) -> np.ndarray:
        """Move each draw's log filtered probabilities (draw, mode) over these responses, in place. Returns log L."""
        if checked(carry, (len(natural), self.blueprint.modes)) is not carry:
            raise ValueError("the probabilities must be a contiguous array of doubles")
        responses = checked(responses, (self.samples, self.blueprint.responses))
        return self._ask(FILTER, natural, responses=responses, carry=carry)

    def smooth(self, natural: np.ndarray, *wanted: str) -> Smoothed:
        """The named fields of `Smoothed`."""
        modes = self.blueprint.modes
        arrays = {name: np.empty((self.samples * (name in wanted), *[modes] * rank)) for name, rank in _RANKS.items()}
        task = SMOOTH if {"smoothed", "switches"} & set(wanted) else FILTER
        self._ask(task, natural[None], **{name: arrays[name] for name in wanted})
        return Smoothed(**arrays)

    def counts(self, natural: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, and the expected numbers of first samples (mode) and of moves (from, to)."""
        modes = self.blueprint.modes
        sums = np.empty((modes + 1, modes, FOLD))
        value = self._ask(SMOOTH, natural[None], counts=sums).item()
        return value, sums[0].sum(axis=-1), sums[1:].sum(axis=-1)

    def viterbi(self, natural: np.ndarray) -> np.ndarray:
        """The most probable sequence of modes."""
        pointers, last = np.empty(self.samples), np.zeros(self.blueprint.modes)
        self._ask(VITERBI, natural[None], pointers=pointers, carry=last)
        paths.follow_back(pointers, int(last.argmax()))
        return pointers.view(np.int64)

    def _ask(self, task: int, natural: np.ndarray, **arrays: np.ndarray) -> np.ndarray:
        request, values = np.zeros(1, REQUEST.dtype), np.empty(len(natural))
        request["task"] = task
        for name, array in arrays.items():
            request[name] = array.ctypes.data
        natural = checked(natural, (len(natural), self.blueprint.naturals))
        evaluate_each(self.buffer, request.view(np.int64), natural, values)
        return values


def _tiles(restart: np.ndarray, capacity: int) -> np.ndarray:
    """Cut where the chain restarts if that is near, since such tiles do not depend on each other."""
    tiles, first = [], 0
    while first < len(restart):
        end, joins = len(restart), False
        if end - first > 1.5 * capacity:
            middle = first + capacity
            near = np.flatnonzero(restart[middle - capacity // 2 : middle + capacity // 2]) - capacity // 2
            end, joins = (middle + int(near[np.abs(near).argmin()]), False) if len(near) else (middle, True)
        tiles.append((first, end - first, math.ceil((end - first) / WIDTH), 0, joins))
        first = end
    return np.array(tiles, dtype=TILE.dtype)
