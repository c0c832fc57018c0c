"""Differences between two operators, groups or conditions, draw by draw."""

from typing import Any

import numpy as np

from steersman.inference.parameters.named import Parameters
from steersman.inference.results.members import Members
from steersman.inference.results.population_draws import Draws
from steersman.models import checks

_FEWEST_PAIRS = 4  # With fewer, the mean of the differences has no finite variance.


def between_operators(parameters: Parameters, members: Members, draws: Draws, first: Any, second: Any) -> np.ndarray:
    """(draw, label) differences between two people, averaged over any conditions that both were in."""
    one, other = (
        members.operators[checks.position(name, members.operators, "the operator")] for name in (first, second)
    )
    groups = [(group, group) for group in members.groups] if members.repeated else [(None, None)]
    found = [(members.find(one, left), members.find(other, right)) for left, right in groups]
    if not (differences := _differences(parameters, draws, found)):
        raise ValueError(f"operators {first!r} and {second!r} share no value of {members.by!r}")
    return np.mean(differences, axis=0)


def between_groups(parameters: Parameters, members: Members, draws: Draws, first: Any, second: Any) -> np.ndarray:
    """(draw, label) differences between two groups in the population, not merely among the people recorded."""
    one, other = (checks.position(name, members.groups, f"the {members.by}") for name in (first, second))
    found = [tuple(members.find(name, members.groups[group]) for group in (one, other)) for name in members.operators]
    differences = _differences(parameters, draws, found)
    if (count := len(differences)) < _FEWEST_PAIRS:
        return parameters.flat(draws.centres[:, one]) - parameters.flat(draws.centres[:, other])
    # People are their own controls. Given their differences, the population's mean difference is Student-t.
    sampling = np.random.default_rng(0).standard_t(count - 1, (len(draws.members), 1)) / np.sqrt(count)
    return np.mean(differences, axis=0) + sampling * np.std(differences, axis=0, ddof=1)


def _differences(parameters: Parameters, draws: Draws, pairs: list) -> list[np.ndarray]:
    return [
        parameters.flat(draws.members[:, one]) - parameters.flat(draws.members[:, other])
        for one, other in pairs
        if one is not None and other is not None
    ]
