"""Tell a spike of the likelihood from an optimum."""

import numpy as np

from steersman.inference.families.family import Block
from steersman.inference.problem import Problem
from steersman.inference.simulation.predictive import Predictor

_NARROW = 1 / 30  # of the baseline's noise
_VANISHED = 1e-7


def collapsed(problem: Problem, point: np.ndarray) -> bool:
    """Whether a mode has shrunk onto tied values, or onto so few samples that its law passes through them.

    Data with no noise in any mode are no spike.
    """
    layout, natural = problem.layout, problem.layout.natural(point)
    widths = {block: block.family.narrowness(block, natural) for block in layout.blocks if block.response}
    narrow = [block for block, width in widths.items() if width < _NARROW]
    vanished = [
        block for block, width in widths.items() if width < _VANISHED or _vanishes_somewhere(problem, block, natural)
    ]
    if not narrow and not vanished:
        return False
    _, first_samples, switches = problem.counts(point)
    used = first_samples + switches.sum(axis=0)
    for block in narrow:
        if used[block.mode] < 2 * (layout.index[block.gains] >= 0).sum() + 1 < problem.samples / layout.modes:
            return True
    return any(
        other not in vanished and used[other.mode] > 0.5
        for block in vanished
        for other in layout.blocks_of(block.response)
    )


def _vanishes_somewhere(problem: Problem, block: Block, natural: np.ndarray) -> bool:
    """A noise that grows with terms can vanish where they do, and a correlated one given the other axes."""
    least = _VANISHED * block.baseline.noise
    bare = block.noise_columns and not block.noise_columns.constant and natural[block.extra("noise")] < np.log(least)
    tied = np.abs(natural[block.extra("correlation")]).sum() > 10
    by_level = (
        block.noise_columns
        and block.noise_columns.constant
        and natural[block.extra("noise_gains")].min() < np.log(least)
    )
    if not (bare or tied or by_level):
        return False
    scales = Predictor.of(problem.layout, problem.design).laws([block], natural)[..., 1]
    return not scales.min() > least * block.baseline.unit
