"""How the modes come and go on the training runs."""

import numpy as np

from steersman.inference.decoding.batch import drawn_paths
from steersman.inference.problem import Problem


def drawn_behaviour(problem: Problem, points: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The share of time in each mode, along a sequence of modes drawn at each point."""
    paths = drawn_paths(problem, points, len(points), rng)
    return {"time_in_mode": np.array([np.bincount(path, minlength=problem.layout.modes) / len(path) for path in paths])}
