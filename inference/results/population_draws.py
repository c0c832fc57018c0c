"""A population's draws as named arrays in the user's units."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from steersman.inference.parameters.named import Parameters, labels_of
from steersman.inference.results.members import Members

POPULATION, SPREAD = "population_", "spread_"
_PEOPLE = 64  # simulated for each draw, to find the spread of a parameter that is not linear


@dataclass(frozen=True, eq=False)
class Draws:
    """The chains end to end along the first axis of each array.

    Attributes:
        basis, spreads: Operators vary along the columns of `basis`, with standard deviations of shape (draw, free).
        centres, members: Points, of shapes (draw, group, free) and (draw, member, free).
    """

    basis: np.ndarray
    spreads: np.ndarray
    centres: np.ndarray
    members: np.ndarray

    def newcomers(self, group: int | None) -> np.ndarray:
        """A new operator for each draw, the same ones at every call. Without a group, from each in turn."""
        count, rng = len(self.spreads), np.random.default_rng(0)
        groups = rng.integers(self.centres.shape[1], size=count) if group is None else group
        deviations = self.spreads * rng.standard_normal(self.spreads.shape)
        return self.centres[np.arange(count), groups] + deviations @ self.basis.T


def dataset(parameters: Parameters, members: Members, draws: Draws, chains: int) -> xr.Dataset:
    """Each parameter by operator, then as `population_` and `spread_`. Conditions that someone missed are NaN."""

    def named(points: np.ndarray, **coords: list) -> xr.Dataset:
        chained = points.reshape(chains, -1, *map(len, coords.values()), points.shape[-1])
        labels = {dim: np.array(names) for dim, names in coords.items()}
        return parameters.dataset(chained, ("chain", "draw", *coords)).assign_coords(labels)

    groups = {} if members.by is None else {"group": members.groups}
    if members.repeated:
        cells = np.full((len(draws.members), len(members.operators), *draws.centres.shape[1:]), np.nan)
        cells[:, [members.operators.index(name) for name, _ in members.pairs], members.group_of] = draws.members
        operators = named(cells, operator=members.operators, **groups)
    else:
        operators = named(draws.members, operator=members.operators)
        if groups:
            operators.coords["operator_group"] = ("operator", np.array(members.groups)[members.group_of])
    spreads = {name: each.reshape(chains, -1, *each.shape[1:]) for name, each in _spreads(parameters, draws).items()}
    others = {POPULATION: named(draws.centres, **groups), SPREAD: parameters.label(spreads, ("chain", "draw"))}
    return operators.assign({f"{kind}{name}": each for kind, part in others.items() for name, each in part.items()})


def flattened(variables: xr.Dataset) -> tuple[list[str], np.ndarray]:
    """A label for every entry of every variable, and their draws side by side as (chain, draw, label)."""
    labels = [
        label
        for name, each in variables.items()
        for label in labels_of(str(name), [each[dim].to_numpy().tolist() for dim in each.dims[2:]])
    ]
    return labels, np.concatenate([each.to_numpy().reshape(*each.shape[:2], -1) for each in variables.values()], axis=2)


def _spreads(parameters: Parameters, draws: Draws) -> dict[str, np.ndarray]:
    """The standard deviation of each parameter between operators of one group, as a mean square over the groups."""
    layout, spreads = parameters.layout, {}
    directions = layout.natural(draws.basis.T) - layout.constants
    centres, rng = layout.natural(draws.centres), np.random.default_rng(0)
    for name, parameter in parameters.named.items():
        slopes = np.tensordot(directions, parameter.matrix, 1)
        if parameter.linear:
            spreads[name] = np.sqrt(np.tensordot(draws.spreads**2, slopes**2, 1)) + 0 * parameter.offset
            continue
        used = np.flatnonzero(slopes.reshape(len(slopes), -1).any(axis=1))
        people = rng.standard_normal((_PEOPLE, len(used)))
        people = (people - people.mean(axis=0)) / people.std(axis=0)
        variances = [
            np.var([parameter.value(centre + (draws.spreads[:, used] * one) @ directions[used]) for one in people], 0)
            for centre in centres.swapaxes(0, 1)
        ]
        spreads[name] = np.sqrt(np.mean(variances, axis=0))
    return spreads
