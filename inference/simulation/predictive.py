"""Distributions and draws given the recorded terms. `simulate` is the version that closes the loop."""

from collections.abc import Sequence

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.families.family import Block
from steersman.inference.kernels import laws
from steersman.inference.parameters.layout import Layout


class Predictor:
    """A layout's laws at some samples."""

    def __init__(self, layout: Layout, terms: np.ndarray, responses: np.ndarray) -> None:
        """`terms` is (output, sample). A law may depend on earlier `responses` (sample, column); NaN is unknown."""
        self.layout, self.responses = layout, responses
        self.columns = laws.standardised(layout.blueprint, terms[layout.blueprint.outputs])

    @classmethod
    def of(cls, layout: Layout, design: Design) -> "Predictor":
        """Terms that are missing, where nothing uses them, count as zero."""
        return cls(layout, np.nan_to_num(design.terms[:, design.rows]), design.responses)

    def laws(self, blocks: Sequence[Block], natural: np.ndarray) -> np.ndarray:
        """Of blocks of one family, as (..., sample, block, number), from natural parameters along the last axis."""
        chosen, size = (
            np.array([self.layout.blocks.index(each) for each in blocks]),
            blocks[0].family.law_size(blocks[0]),
        )
        found = laws.laws(self.layout.blueprint, chosen, size, np.atleast_2d(natural), self.columns, self.responses)
        return found.reshape(*natural.shape[:-1], *found.shape[1:])

    def terms_of(self, block: Block) -> np.ndarray:
        """A block's terms as the kernels see them, of shape (sample, term)."""
        first = self.layout.blueprint.blocks["column"][self.layout.blocks.index(block)]
        return self.columns[:, first : first + block.terms]

    def draw(self, point: np.ndarray, restart: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New responses, missing wherever the recorded ones are."""
        natural = self.layout.natural(point)
        return laws.draw_responses(self.layout.blueprint, natural, self.columns, restart, self.responses, rng)
