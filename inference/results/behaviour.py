"""How the modes come and go on the training runs."""

import numpy as np

from steersman.inference.decoding.batch import drawn_paths
from steersman.inference.problem import Problem
from steersman.inference.results import summaries


def drawn_behaviour(problem: Problem, points: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Time in mode and dwell times along a sequence of modes drawn at each point."""
    modes, moving = problem.layout.modes, ~problem.restart[1:]
    starts, switches = [], []
    for path in drawn_paths(problem, points, len(points), rng):
        starts.append(np.bincount(path[problem.restart], minlength=modes))
        switches.append(np.bincount((path[:-1] * modes + path[1:])[moving], minlength=modes**2).reshape(modes, modes))
    return summaries.behaviour(np.array(starts), np.array(switches), problem.layout.encoding.dt)
