"""Starting points for EM. They come from summaries of the data, so the order of the runs does not matter."""

import math

import numpy as np

from steersman.inference.families.family import Start
from steersman.inference.parameters.layout import Layout


class Starts:
    """Draws fresh starts, and variations on optima already found."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self.layout, self.laws, self.rng = layout, layout.laws, rng
        blocks = [block for block in layout.blocks if block.response]
        self._starters = [[each.family.starter(each) for each in blocks if each.mode == k] for k in range(layout.modes)]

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

    def _draw_law(self, natural: np.ndarray, mode: int, still: bool) -> None:
        rng = self.rng
        reach, log_noise = (
            math.exp(rng.uniform(-1.5, 1.0)),
            rng.uniform(-3.5, -1.5) if still else rng.uniform(-1.5, 0.7),
        )
        for starter in self._starters[mode]:
            starter.fresh(natural, Start(rng, reach, log_noise, still))

    def _nudge(self, natural: np.ndarray, mode: int) -> np.ndarray:
        """A random change to a mode's law, about as large as its own noise."""
        change = 0.5 * self.rng.standard_normal(len(natural))
        for starter in self._starters[mode]:
            starter.nudge(natural, change)
        return change[self.laws[mode]]

    def _reset_moves(self, natural: np.ndarray) -> None:
        stay = self.rng.uniform(0.5, 3.5)
        natural[self.layout.blocks[0].natural] = 0.0
        for block in self.layout.moves:
            natural[block.natural] = 0.0
            natural[block.natural[block.mode, : len(block.basis.anchors)]] = stay
