"""The turning points of a control, with hysteresis."""

import numpy as np

from steersman.inference.kernels.compiling import entry


@entry
def mark_reversals(control: np.ndarray, restart: np.ndarray, dead_band: float) -> np.ndarray:
    """Mark each sample at which the control has come back from its last extreme by more than the dead band."""
    marks = np.zeros(len(control), dtype=np.bool_)
    direction, low, high = 0, 0.0, 0.0
    for row, value in enumerate(control):
        if restart[row]:
            direction, low, high = 0, value, value
        low, high = min(low, value), max(high, value)
        turn = 1 if value - low > dead_band and direction <= 0 else 0
        if high - value > dead_band and direction >= 0:
            turn = -1
        if turn:
            marks[row] = direction != 0
            direction, low, high = turn, value, value
    return marks
