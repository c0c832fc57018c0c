"""Sequences of modes: the most probable one, and draws."""

import numpy as np

from steersman.inference.kernels.compiling import entry


@entry
def follow_back(pointers: np.ndarray, mode: int) -> None:
    """Trace Viterbi's base-16 back pointers from the last sample's best mode. The path overwrites them, as integers."""
    path = pointers.view(np.int64)
    for t in range(len(pointers) - 1, -1, -1):
        path[t], mode = mode, (int(pointers[t]) >> (4 * mode)) & 15


@entry
def draw_path(
    starts: np.ndarray, moves: np.ndarray, restart: np.ndarray, uniform: np.ndarray, path: np.ndarray
) -> None:
    """Draw a chain from weights of shape (sample, mode) at restarts and (sample, from, to) elsewhere."""
    mode, modes = 0, starts.shape[1]
    for t in range(len(path)):
        total = 0.0
        for j in range(modes):
            total += starts[t, j] if restart[t] else moves[t, mode, j]
        origin, rest = mode, uniform[t] * total
        for j in range(modes):
            weight = starts[t, j] if restart[t] else moves[t, origin, j]
            if weight > 0.0 and rest >= 0.0:
                mode = j
            rest -= weight
        path[t] = mode
