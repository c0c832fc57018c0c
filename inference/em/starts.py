"""Starting points for EM. They come from summaries of the data, so the order of the runs does not matter."""

import math

import numpy as np

from steersman.inference.kernels.records import CATEGORICAL, ORDINAL
from steersman.inference.parameters.layout import Block, Layout


class Starts:
    """Draws fresh starts, and variations on optima already found."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self.layout, self.laws, self.rng = layout, layout.laws, rng
        self._roots, self._still = {}, {}
        for response, pooled in layout.encoding.pooled.items():
            values, vectors = np.linalg.eigh(pooled.gram)
            self._roots[response] = pooled.noise * vectors / np.sqrt(np.maximum(values, pooled.noise**2) * len(values))
            self._still[response] = self._holding_still(layout.blocks_of(response)[0])

    def fresh(self) -> np.ndarray:
        """Every mode gets a random law near the pooled one; often, one of them holds still."""
        natural = self.layout.constants.copy()
        still = self.rng.integers(self.layout.modes) if self.layout.modes > 1 and self.rng.random() < 0.6 else -1
        for mode in range(self.layout.modes):
            self._draw_law(natural, mode, mode == still)
        self._reset_moves(natural)
        return self.layout.point(natural)

    def varied(self, point: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Replace one mode's law: at random, by one from another optimum, or by splitting one of the rest."""
        layout, rng = self.layout, self.rng
        natural = layout.natural(point)
        mode, donor = rng.choice(layout.modes, 2, replace=False)
        choice = rng.random()
        if choice < 0.2:
            self._draw_law(natural, mode, rng.random() < 0.3)
        elif choice < 0.45:
            natural[self.laws[mode]] = layout.natural(other)[self.laws[rng.integers(layout.modes)]]
        elif choice < 0.85:
            natural[self.laws[mode]] = natural[self.laws[donor]]
            nudge = self._nudge(natural, mode)
            natural[self.laws[mode]] += nudge
            natural[self.laws[donor]] -= nudge
        else:
            for each in range(layout.modes):
                natural[self.laws[each]] += 0.5 * self._nudge(natural, each)
        self._reset_moves(natural)
        return layout.point(natural)

    def _holding_still(self, block: Block) -> np.ndarray | None:
        """The standardised gains of "repeat the last response", if the terms can say it."""
        pooled, labels = self.layout.encoding.pooled[block.response], [t.replace(" ", "") for t in block.columns.labels]
        gains = np.isin(labels, [f"lag({block.response},1)", f"lag({block.response})"]).astype(float)
        if gains.sum() != 1:
            return None
        gains[list(block.columns.constant)] -= pooled.centre
        return np.linalg.solve(block.basis.matrix, gains / pooled.unit)

    def _draw_law(self, natural: np.ndarray, mode: int, still: bool) -> None:
        rng = self.rng
        reach, log_noise = (
            math.exp(rng.uniform(-1.5, 1.0)),
            rng.uniform(-3.5, -1.5) if still else rng.uniform(-1.5, 0.7),
        )
        for block in self.layout.blocks:
            if block.mode != mode or not block.response:
                continue
            if block.continuous:
                pooled, holding = self.layout.encoding.pooled[block.response], self._still[block.response]
                gains = pooled.gains + reach * self._roots[block.response] @ rng.standard_normal(block.terms)
                natural[block.gains] = holding if still and holding is not None else gains
                natural[block.extras] = math.log(pooled.noise) + log_noise, 1.5
            elif block.family == ORDINAL:
                natural[block.gains] = rng.standard_normal(block.terms)
            elif block.family == CATEGORICAL:
                natural[block.natural] = rng.standard_normal(block.natural.shape)
                natural[block.natural[:, len(block.basis.anchors) :]] *= 0.3

    def _nudge(self, natural: np.ndarray, mode: int) -> np.ndarray:
        """A random change to a mode's law, about as large as its own noise."""
        change = 0.5 * self.rng.standard_normal(len(natural))
        for block in self.layout.blocks:
            if block.continuous and block.mode == mode:
                share = math.exp(natural[block.extras[0]]) / self.layout.encoding.pooled[block.response].noise
                change[block.gains] = 2 * share * self._roots[block.response] @ change[block.gains]
                change[block.extras] *= 0.6
        return change[self.laws[mode]]

    def _reset_moves(self, natural: np.ndarray) -> None:
        stay = self.rng.uniform(0.5, 3.5)
        natural[self.layout.blocks[0].natural] = 0.0
        for block in self.layout.moves:
            natural[block.natural] = 0.0
            natural[block.natural[block.mode, : len(block.basis.anchors)]] = stay
