"""A model, its prior and a design, packed into the one buffer that the kernels read."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.kernels import continuous, density, ordinal, paths, records, transposing
from steersman.inference.kernels.lanes import FOLD, ROW, WIDTH
from steersman.inference.kernels.records import BLOCK, CATEGORICAL, INITIAL, MOVE, ORDINAL, PLAN, REQUEST, STUDENT, TILE
from steersman.inference.parallel.threads import in_parts
from steersman.inference.parameters.layout import Block, Layout
from steersman.inference.parameters.prior import Prior

_CHUNK_BYTES = 60_000  # of work for one call to a block, about the first-level cache
_TILE_BYTES = 800_000  # and for one tile, about the second
_FEWEST_STEPS = 96  # Lanes take a few dozen steps to forget their guessed starts.


@dataclass(frozen=True)
class Smoothed:
    """What one pass gives at each sample. Anything not asked for is empty."""

    evidence: np.ndarray  # log P(sample | the ones before)
    predicted: np.ndarray
    filtered: np.ndarray
    smoothed: np.ndarray
    switches: np.ndarray  # (sample, from, to); zero where the chain restarts


class Problem:
    """The log posterior of one model on one design, as a function of a point. Safe to share between threads."""

    def __init__(self, layout: Layout, design: Design, prior: Prior | None = None) -> None:
        self.layout, self.prior = layout, prior
        self.rows, self.restart, self.samples = design.rows, design.restart, len(design.rows)
        self.scored = design.scored
        plan = np.zeros(1, PLAN.dtype)
        blocks, outputs, matrix = _plan_blocks(layout, plan[0])
        steps = max(_FEWEST_STEPS, _TILE_BYTES // (ROW * int(plan["step_rows"][0])))
        tiles = _plan_tiles(design.restart, steps * WIDTH)
        coupled = np.argwhere(prior.precision) if prior else np.empty((0, 2), dtype=np.int64)
        sections = {
            "blocks_at": blocks,
            "tiles_at": tiles,
            "index_at": layout.index,
            "constants_at": layout.constants,
            "kinds_at": layout.kinds,
            "virtual_at": prior.virtual if prior else np.zeros(len(layout.index)),
            "mean_at": prior.mean if prior else np.empty(0),
            "coupling_at": coupled,
            "precision_at": prior.precision[tuple(coupled.T)] if prior else np.empty(0),
            "responses_at": design.responses,
        }
        offset = PLAN.size
        for name, section in sections.items():
            plan[name], offset = offset, offset + section.nbytes
        columns = matrix.shape[1] + 2
        ends = ROW * (math.ceil(offset / ROW) + columns * np.cumsum(tiles["steps"]))
        tiles["data_at"] = ends - ROW * columns * tiles["steps"]
        plan["samples"], plan["columns"], plan["couplings"] = self.samples, columns, len(coupled)
        plan["tiles"], plan["longest"] = len(tiles), tiles["steps"].max()
        plan["log_normaliser"] = prior.log_normaliser if prior else 0.0

        memory = np.empty(ends[-1] // 8 + 8, dtype=np.int64)
        self.buffer = memory[-memory.ctypes.data % 64 // 8 :][: ends[-1] // 8]  # on a cache line
        pieces = [piece.ravel().view(np.int64) for piece in (plan, *sections.values())]
        np.concatenate(pieces, out=self.buffer[: offset // 8])
        self.buffer[offset // 8 : tiles["data_at"][0] // 8] = 0
        self._packing = outputs, matrix, tiles.tolist()
        self.pack(design.terms, design.rows, design.restart)

    def pack(self, terms: np.ndarray, rows: np.ndarray, restart: np.ndarray) -> None:
        """Write a design's terms into the buffer. Only a live filter, which owns its problem, does so twice."""
        outputs, matrix, tiles = self._packing

        def pack_tiles(part: slice) -> None:
            address = self.address
            for first, count, steps, data_at, _ in tiles[part]:
                here = slice(first, first + count)
                transposing.pack(terms, outputs, matrix, rows[here], restart[here], steps, address + data_at)

        in_parts(pack_tiles, len(tiles), tiles[0][1])

    @property
    def address(self) -> int:
        return self.buffer.ctypes.data

    def ask(self, points: np.ndarray, task: int, prior: float = 0.0, **arrays: np.ndarray) -> np.ndarray:
        """Run the kernels at each point, filling the named arrays. See `records.REQUEST`."""
        points = np.atleast_2d(np.ascontiguousarray(points, dtype=float))
        if points.shape[1] != self.layout.free:
            raise ValueError(f"a point of this model has {self.layout.free} numbers, not {points.shape[1]}")
        values = np.empty(len(points))

        def answer(part: slice) -> None:
            request = np.zeros(1, REQUEST.dtype)
            request["task"], request["prior"] = task, prior
            for name, array in arrays.items():
                request[name] = array.ctypes.data + part.start * array.strides[0]
            density.evaluate_each(self.address, request.ctypes.data, points[part], values[part])

        in_parts(answer, len(points), self.samples)
        return values

    def log_density(self, points: np.ndarray, *, prior: bool = True) -> np.ndarray:
        """The log posterior, or log-likelihood, of each point."""
        return self.ask(points, records.FILTER, prior)

    def gradient(self, points: np.ndarray, *, prior: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The same, with its gradient in the shape of `points`."""
        gradient = np.empty(np.shape(points))
        return self.ask(points, records.SMOOTH, prior, gradient=gradient), gradient

    def information(self, point: np.ndarray, *, prior: bool = True) -> np.ndarray:
        """The curvature that the log density would have if the modes were seen. It is never indefinite."""
        free = self.layout.free
        information = np.empty((free, free))
        self.ask(point, records.SMOOTH, prior, gradient=np.empty(free), information=information, target=np.empty(free))
        return information

    def evidence(self, points: np.ndarray) -> np.ndarray:
        """Each sample's one-step predictive log density, of shape (point, sample)."""
        evidence = np.empty((len(np.atleast_2d(points)), self.samples))
        self.ask(points, records.FILTER, evidence=evidence)
        return evidence

    def smooth(self, point: np.ndarray, *wanted: str, carry: np.ndarray | None = None) -> Smoothed:
        """The named fields of `Smoothed` at one point.

        `carry` holds the log filtered probabilities before the first sample, and is updated to those after the last.
        """
        ranks = {"evidence": 0, "predicted": 1, "filtered": 1, "smoothed": 1, "switches": 2}
        arrays = {
            name: np.empty((self.samples * (name in wanted), *[self.layout.modes] * rank))
            for name, rank in ranks.items()
        }
        task = records.SMOOTH if {"smoothed", "switches"} & set(wanted) else records.FILTER
        asked = {name: arrays[name] for name in wanted} | ({} if carry is None else {"carry": carry})
        self.ask(point, task, 0.0, **asked)
        return Smoothed(**arrays)

    def counts(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, and the expected numbers of first samples (mode) and of moves (from, to)."""
        modes = self.layout.modes
        sums = np.empty((modes + 1, modes, FOLD))
        value = self.ask(point, records.SMOOTH, counts=sums).item()
        return value, sums[0].sum(axis=-1), sums[1:].sum(axis=-1)

    def viterbi(self, point: np.ndarray) -> np.ndarray:
        """The most probable sequence of modes."""
        pointers, last, path = (
            np.empty(self.samples),
            np.zeros(self.layout.modes),
            np.empty(self.samples, dtype=np.int64),
        )
        self.ask(point, records.VITERBI, pointers=pointers, carry=last)
        paths.follow_back(pointers, int(last.argmax()), path)
        return path

    def draw_path(self, passed: Smoothed, rng: np.random.Generator) -> np.ndarray:
        """A sequence of modes from their posterior, given `smoothed` and `switches`."""
        path = np.empty(self.samples, dtype=np.int64)
        paths.draw_path(passed.smoothed, passed.switches, self.restart, rng.random(self.samples), path)
        return path


def _plan_tiles(restart: np.ndarray, capacity: int) -> np.ndarray:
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


def _is_constant(block: Block) -> bool:
    return block.terms == 1 and block.columns.constant == (0,) and not block.columns.values


def _plan_blocks(layout: Layout, plan: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each block its columns and its working rows. Returns the blocks, and how to make the columns from terms."""
    modes, observed = layout.modes, layout.model.observed
    bases = {block.basis: block.columns for block in layout.blocks if not _is_constant(block)}
    outputs = sorted({output for columns in bases.values() for output in columns.outputs})
    matrix, starts = np.zeros((len(outputs), 0)), {}
    for basis, columns in bases.items():
        part = np.zeros((len(outputs), len(basis.matrix)))
        np.add.at(part, np.searchsorted(outputs, columns.outputs), basis.matrix)
        starts[basis], matrix = matrix.shape[1] + 2, np.hstack([matrix, part])

    steady_moves = all(map(_is_constant, layout.moves))
    fixed_rows = max(len(block.allowed) for block in layout.blocks)  # The first few are scratch.
    step_rows, sums, grams, scalars = 3 * modes + 1 + len(observed), 1, 0, 0
    described = []
    for block in layout.blocks:
        outcomes, slots, block_sums, triangles, block_scalars, device = _needs(layout, block)
        steady = block.family == INITIAL or (
            steady_moves if block.family == MOVE else block.family == CATEGORICAL and _is_constant(block)
        )
        described.append((
            block.family, block.mode, observed.index(block.response) if block.response else 0,
            starts.get(block.basis, records.VALID), block.terms, outcomes,
            sum(int(possible) << m for m, possible in enumerate(block.allowed)), block.reference,
            len(block.basis.anchors), block.natural.min(initial=len(layout.index)), fixed_rows if steady else step_rows,
            not steady, sums, grams, scalars, *device,
        ))  # fmt: skip
        fixed_rows, step_rows = fixed_rows + slots * steady, step_rows + slots * (not steady)
        sums, scalars = sums + block_sums, scalars + block_scalars
        grams += triangles * block.terms * (block.terms + 1) // 2
    blocks = np.array(described, dtype=BLOCK.dtype)
    blocks["slot"] += fixed_rows * blocks["slot_rows"]
    blocks["slot_rows"] *= step_rows
    sizes = {
        "modes": modes, "responses": len(observed), "blocks": len(blocks), "naturals": len(layout.index),
        "free": layout.free, "fixed_rows": fixed_rows, "step_rows": step_rows, "sums": sums, "grams": grams,
        "scalars": scalars, "chunk": max(1, _CHUNK_BYTES // (ROW * step_rows)),
        "initial": blocks["slot"][0], "move": blocks["slot"][1], "move_rows": blocks["slot_rows"][1],
    }  # fmt: skip
    for name, size in sizes.items():
        plan[name] = size
    return blocks, np.array(outputs, dtype=np.int64), matrix


def _needs(layout: Layout, block: Block) -> tuple[int, int, int, int, int, tuple]:
    """A block's outcomes, rows in each step, running sums, Gram triangles, scalars, and the real fields of BLOCK."""
    nothing = (0.0,) * 7
    if block.softmax:
        outcomes, free = len(block.allowed), sum(block.allowed) - 1
        table = len(block.basis.anchors) == block.terms
        return outcomes, outcomes, outcomes * block.terms, 0 if table else free * (free + 1) // 2, 0, nothing
    if block.family == ORDINAL:
        outcomes = len(block.extras) + 2
        return outcomes, ordinal.SLOTS, block.terms + 2 * outcomes, 1, ordinal.SCALARS * outcomes, nothing
    if not block.continuous:
        return 0, 0, 0, 0, 0, nothing
    device, pooled = layout.encoding.devices[block.response], layout.encoding.pooled[block.response]
    floor = layout.latent_floor(block)
    dof = (block.emission.dof or 0.0) if block.family == STUDENT else 0.0
    real = (floor, device.step * device.censored, device.lower, device.upper, pooled.centre, pooled.unit, dof)
    slots = continuous.SLOTS if device.censored or block.family == STUDENT else 1
    return 0, slots, block.terms + continuous.EXTRA_SUMS, 1, continuous.SCALARS, real
