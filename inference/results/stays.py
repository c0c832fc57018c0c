"""Time in each mode and the length of a stay, from counts and chances of moves."""

import numpy as np


def time_shares(starts: np.ndarray, switches: np.ndarray) -> np.ndarray:
    """From the numbers of first samples (mode) and of moves (from, to)."""
    samples = starts + switches.sum(axis=0)
    return samples / samples.sum()


def of_counts(counts: np.ndarray, dt: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The share of time and the mean stay, from counts of shape (..., 1 + from, to) with the first samples first."""
    samples, moves = counts.sum(axis=-2), counts[..., 1:, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        dwell = np.where(_leaving(moves) > 0, (dt or 1.0) * moves.sum(axis=-1) / _leaving(moves), np.inf)
    return samples / samples.sum(axis=-1, keepdims=True), dwell


def move_shares(switches: np.ndarray) -> np.ndarray:
    """Counts of moves (from, to) as chances."""
    return switches / np.maximum(switches.sum(axis=1, keepdims=True), 1e-300)


def dwell_times(chances: np.ndarray, dt: float | None) -> np.ndarray:
    """The mean stay under chances of shape (..., from, to). A run's end is no move, so it shortens no stay."""
    return (dt or 1.0) / np.maximum(_leaving(chances), 1e-100)


def never_left(switches: np.ndarray) -> np.ndarray:
    """The modes in which no stay was seen to end, so that the data set no bound on a stay's length."""
    return _leaving(switches) < 0.5


def _leaving(moves: np.ndarray) -> np.ndarray:
    return (moves * (1 - np.eye(moves.shape[-1]))).sum(axis=-1)
