"""The average chance of each move over the contexts that the training runs met, as a function of the parameters.

The chance at the mean context can be far from it, since a mode may never be in that context.
"""

from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.parameters.layout import Layout

_TINY = 1e-300


def is_tabular(layout: Layout) -> bool:
    """Whether a move's chance depends on nothing but one discrete input."""
    return all(block.terms == len(block.basis.anchors) for block in layout.moves)


def is_constant(layout: Layout) -> bool:
    return is_tabular(layout) and all(block.terms == 1 for block in layout.moves)


@dataclass(frozen=True, eq=False)
class Moves:
    """The averages at an optimum, and their slopes, which carry them to nearby points without the runs.

    The first axis of each array is the value of the discrete input, or has one place if there is none.

    Attributes:
        visits: The expected number of moves out of each mode, staying included, as (input, from).
        chances: As (input, from, to).
        slopes: Of their logs, along each origin's standardised weights, as (input, from, to, outcome, term).
    """

    visits: np.ndarray
    chances: np.ndarray
    slopes: np.ndarray

    def at(self, layout: Layout, optimum: np.ndarray, points: np.ndarray) -> np.ndarray:
        """As (draw, input, from, to)."""
        steps = layout.natural(points) - layout.natural(optimum)
        shifts = [
            np.tensordot(steps[:, block.natural], self.slopes[:, origin, ..., : block.terms], ([1, 2], [2, 3]))
            for origin, block in enumerate(layout.moves)
        ]
        logits = np.where(layout.model.allowed, np.log(self.chances + _TINY) + np.stack(shifts, axis=2), -np.inf)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def overall(self, chances: np.ndarray) -> np.ndarray:
        """Chances of shape (..., input, from, to), averaged over the input."""
        return (chances * (self.visits / self.visits.sum(axis=0))[..., None]).sum(axis=-3)

    def matching(self, switches: np.ndarray) -> "Moves":
        """Averages from a part of the runs, corrected by the expected moves (from, to) in all of them."""
        chances = self.chances * (switches + _TINY) / (self.overall(self.chances) + _TINY)
        return replace(self, chances=chances / chances.sum(axis=-1, keepdims=True))

    def renumbered(self, order: np.ndarray) -> "Moves":
        slopes = self.slopes[:, order][:, :, order][:, :, :, order]
        return Moves(self.visits[:, order], self.chances[:, order][:, :, order], slopes)


def average_moves(layout: Layout, point: np.ndarray, terms: np.ndarray, rows: np.ndarray, origins: np.ndarray) -> Moves:
    """From a design's `terms` at the `rows` that a move leads to, and the (move, mode) chance of each origin."""
    inputs = {tuple(block.basis.anchors) for block in layout.moves} - {(None,)}
    count, modes = max(len(inputs.pop()), 1) if len(inputs) == 1 else 1, layout.modes
    visits, chances = np.empty((count, modes)), np.empty((count, modes, modes))
    slopes = np.zeros((count, modes, modes, modes, max(block.terms for block in layout.moves)))
    natural, previous = layout.natural(point), None
    for origin, block in enumerate(layout.moves):
        if block.columns != previous:  # Modes with the same terms have the same basis.
            contexts = block.basis.matrix.T @ np.array([terms[output].take(rows) for output in block.columns.outputs])
            previous = block.columns
        logits = natural[block.natural] @ contexts
        logits[~np.array(block.allowed)] = -np.inf
        each = np.exp(logits - logits.max(axis=0))
        each /= each.sum(axis=0)
        for value in range(count):
            # The first standardised terms are the input's indicators. A mode never visited weighs all samples alike.
            weights = (origins[:, origin] + 1e-12) * (
                contexts[value] > 0.5 if len(block.basis.anchors) == count > 1 else 1
            )
            expected = each * weights
            totals = expected.sum(axis=1) + _TINY
            change = -((expected[:, None] * each).reshape(modes**2, -1) @ contexts.T).reshape(modes, modes, -1)
            change[range(modes), range(modes)] -= change.sum(axis=1)
            visits[value, origin], chances[value, origin] = totals.sum(), totals / totals.sum()
            slopes[value, origin, ..., : block.terms] = change / totals[:, None, None]
    return Moves(visits, chances, slopes)
