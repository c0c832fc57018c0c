"""The value of each column at a tick that falls between two recorded samples.

Only the two samples and the three before them are consulted, so that live use can follow the same rule.
"""

from collections.abc import Mapping

import numpy as np

from steersman.models.data import axes

WINDOW = 5
_JUMP = 8  # times the recent speed. A sine just past its peak reaches five.


def interpolate(
    windows: Mapping[str, np.ndarray], positions: np.ndarray, weights: np.ndarray, grids: Mapping[str, float]
) -> dict[str, np.ndarray]:
    """Each numeric column at each tick: on the line between its neighbours, or the nearer if a line means nothing.

    Args:
        windows: For each column, of shape (WINDOW, tick), the samples up to the one after the tick.
        positions: When those samples were taken. A run's first sample repeats where it has too few.
        weights: How far each tick lies from the last sample but one towards the last.
        grids: The step of each control that is to stay on its device's grid.
    """
    spans, later = np.diff(positions, axis=0), is_later_nearer(weights)
    found = {}
    with np.errstate(all="ignore"):
        for name, window in windows.items():
            before, after = window[-2:]
            change, share = after - before, weights
            if name in grids:
                # Counting the levels between the two needs neither the grid's origin nor its exact step.
                levels = np.maximum(np.rint(np.abs(change) / grids[name]), 1)
                share = np.floor(weights * levels + 0.499999) / levels
            nearest = _jumps(np.diff(window, axis=0) / spans)
            if axes.split_axis(name)[0] not in axes.SIGNALS:
                # Flags, codes and counts are whole, and a rating or a mark may stand alone among empty cells.
                nearest |= (before % 1 == 0) & (after % 1 == 0) | np.isnan(change)
            line = np.where(share == 1, after, before + share * change)
            found[name] = np.where(nearest, np.where(later, after, before), line)
        for name in axes.derivable_errors(windows):
            if name in windows:
                # An error stays the difference of its sources, even where only one of them jumped.
                given, derived = windows[name][-2:], axes.derive_error(name, windows)[-2:]
                for sign in (-1, 1):
                    agrees = (given == sign * derived).all(axis=0)
                    found[name] = np.where(agrees, sign * axes.derive_error(name, found), found[name])
    return found


def is_later_nearer(weights: np.ndarray) -> np.ndarray:
    """Whether the sample after each tick is the nearer. The earlier wins a tie."""
    return weights > 0.500001


def control_grids(steps: Mapping[str, float]) -> dict[str, float]:
    """The steps of the controls, which are the signals that stay on their grids."""
    return {name: step for name, step in steps.items() if axes.split_axis(name)[0] == "control"}


def _jumps(speeds: np.ndarray) -> np.ndarray:
    """Whether the last of four speeds far outruns two of the others, as a step, a pulse's edge or a wrap does."""
    size = np.abs(speeds[-1])
    first, second, third = np.abs(speeds[:-1]) < size / _JUMP
    return (first & second | (first | second) & third) & ~(np.abs(speeds[-1] - speeds[-2]) < size / 2)
