"""A model's blocks as the kernels read them, each with its share of the working memory. No data is involved."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import numpy as np

from steersman.inference.kernels.lanes import ROW
from steersman.inference.kernels.memory import checked
from steersman.inference.kernels.records import BLOCK, MOVE
from steersman.inference.kernels.stages import Kernel

_CHUNK_BYTES = 60_000  # of work for one call to a block, about the first-level cache
FIRST_COLUMN = 2  # of terms, after the flags


class Blueprint:
    """What a likelihood and a simulator share.

    Attributes:
        blocks: A `BLOCK` record each, in the layout's order.
        outputs, matrix: The standardised terms are `terms[outputs].T @ matrix`, and lie from `FIRST_COLUMN` on.
        sizes: The fields of `PLAN` that do not depend on the data.
    """

    def __init__(
        self,
        blocks: Sequence[tuple[Kernel, Mapping[str, float]]],
        responses: int,
        outputs: np.ndarray,
        matrix: np.ndarray,
    ) -> None:
        """Each block is given as its kernel and its fields of `BLOCK`, but for those that place it in memory."""
        self.kernels = tuple(dict.fromkeys(kernel for kernel, _ in blocks))
        self.outputs, self.matrix = outputs.astype(np.int64), checked(matrix, (len(outputs), matrix.shape[1]))
        self.responses, self.columns = responses, FIRST_COLUMN + matrix.shape[1]
        blank = dict.fromkeys(BLOCK.dtype.names or (), 0)
        fields = [SimpleNamespace(**{**blank, **own, "kernel": kernel.row}) for kernel, own in blocks]
        needs = [kernel.needs(block) for (kernel, _), block in zip(blocks, fields, strict=True)]
        self.modes = modes = fields[0].modes
        # The recursion reads the moves out of all modes as one matrix.
        steady_moves = all(need.steady for need, block in zip(needs, fields, strict=True) if block.role == MOVE)
        fixed_rows, step_rows = max(need.scratch for need in needs), 3 * modes + 1 + responses
        totals = {"sums": 1, "grams": 0, "scalars": 0, "information": 0, "natural": 0}
        for block, need in zip(fields, needs, strict=True):
            if max(block.column + block.terms, block.noise_column + block.noise_terms) > self.columns:
                raise ValueError("a block reads terms that the model does not have")
            steady = steady_moves if block.role == MOVE else need.steady
            block.slot, block.slot_rows = fixed_rows if steady else step_rows, int(not steady)
            fixed_rows, step_rows = fixed_rows + need.slots * steady, step_rows + need.slots * (not steady)
            own = (need.sums, need.grams, need.scalars, block.size**2, block.size)
            for name, size in zip(totals, own, strict=True):
                vars(block)[name], totals[name] = totals[name], totals[name] + size
        self.blocks = np.array([tuple(vars(block).values()) for block in fields], dtype=BLOCK.dtype)
        self.blocks["slot"] += fixed_rows * self.blocks["slot_rows"]
        self.blocks["slot_rows"] *= step_rows
        self.naturals = totals.pop("natural")
        self.sizes = totals | {
            "modes": modes, "responses": responses, "columns": self.columns, "blocks": len(blocks),
            "naturals": self.naturals, "fixed_rows": fixed_rows, "step_rows": step_rows,
            "chunk": max(1, _CHUNK_BYTES // (ROW * step_rows)),
            "initial": self.blocks["slot"][0], "move": self.blocks["slot"][1], "move_rows": self.blocks["slot_rows"][1],
        }  # fmt: skip

    def load(self, stages: tuple[int, ...]) -> None:
        for kernel in self.kernels:
            kernel.load(stages)
