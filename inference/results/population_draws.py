"""A population's draws, and those as named arrays in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from steersman.inference.hierarchy.units import Units
from steersman.inference.parameters.named import Parameters, labels_of
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.variability import Spread, Variability

POPULATION, SPREAD = "population_", "spread_"
_PEOPLE = 64  # simulated for each draw, to find the spread of a parameter that is not linear


@dataclass(frozen=True, eq=False)
class Draws:
    """Points and slopes, with the chains end to end along the first axis of each array.

    Attributes:
        top: The average operator's point, then its slope along each effect, as (draw, slot, free).
        people: Each operator's point, then their slopes along effects within people, as (draw, operator, slot, free).
        between: How operators differ in each of those slots.
        runs: How runs differ.
    """

    units: Units
    top: np.ndarray
    people: np.ndarray
    between: tuple[Spread, ...]
    runs: Spread

    @cached_property
    def members(self) -> list[tuple[Any, Any]]:
        """Each (operator, group) that has samples."""
        pairs = dict.fromkeys(zip(self.units.operator_of.tolist(), self.units.group_of.tolist(), strict=True))
        return [(self.units.operators[operator], self.units.groups[group]) for operator, group in pairs]

    @property
    def repeated(self) -> bool:
        """Whether anyone is in several groups, which are then conditions."""
        return len(self.members) > len(self.units.operators)

    def units_of(self, operator: Any, group: Any = None) -> np.ndarray:
        """A mask of someone's units, in one group or in all."""
        own = self.units.operator_of == self.units.operators.index(operator)
        return own if group is None else own & (self.units.group_of == self.units.groups.index(group))

    def typical(self, group: Any) -> tuple[np.ndarray, Variability]:
        """The population's own values, in one group or on average."""
        at, unneeded = self._average(group)[None], np.zeros(self.top.shape[1] - 1, dtype=bool)
        slopes = self._without_groups(self.top[:, 1:], group)
        return self.top[:, 0] + at[0] @ self.top[:, 1:], Variability(
            self.units.effects, slopes, at, unneeded, self.runs
        )

    def newcomers(self, group: Any) -> tuple[np.ndarray, Variability]:
        """A new operator for each draw, the same ones at every call. Without a group, from any."""
        rng, groups, within = np.random.default_rng(0), self.units.groups, self.units.effects.within
        at = np.array([self._average(each) for each in (groups if group is None else [group])])
        at = at[rng.integers(len(groups), size=len(self.top))] if group is None else at
        own = self.top.copy()
        for slot, spread in zip(np.flatnonzero(np.r_[True, within]), self.between, strict=True):
            own[:, slot] += spread.deviations(rng)
        variability = replace(
            self.typical(group)[1], slopes=self._without_groups(own[:, 1:], group), at=at, stranger=True
        )
        return own[:, 0] + (at[:, None] @ own[:, 1:])[:, 0], variability

    def operator(self, name: Any, group: Any = None) -> tuple[np.ndarray, Variability]:
        """Someone's values at the average of their own labels, in one group or in all."""
        within, own = self.units.effects.within, self.people[:, self.units.operators.index(name)]
        values, slopes = self.units.values[self.units_of(name, group)], np.zeros_like(self.top[:, 1:])
        at, slopes[:, within] = values.mean(axis=0), own[:, 1:]
        required, slopes = np.ptp(values, axis=0) > 0, self._without_groups(slopes, group)
        return own[:, 0] + at[within] @ own[:, 1:], Variability(
            self.units.effects, slopes, at[None], required, self.runs
        )

    def renumbered(self, change: Renumbering) -> "Draws":
        top, people = (
            np.concatenate([change.points(each[..., :1, :]), change.steps(each[..., 1:, :])], axis=-2)
            for each in (self.top, self.people)
        )
        between = tuple(each.renumbered(change) for each in self.between)
        return Draws(self.units, top, people, between, self.runs.renumbered(change))

    def _average(self, group: Any) -> np.ndarray:
        return np.zeros(self.top.shape[1] - 1) if group is None else self.units.average(**{str(self.units.by): group})

    def _without_groups(self, slopes: np.ndarray, group: Any) -> np.ndarray:
        """Whoever stands for one group stays in it, whatever the runs say."""
        return slopes if group is None else slopes * ~self.units.effects.reading(str(self.units.by))[:, None]


def dataset(parameters: Parameters, draws: Draws, chains: int) -> xr.Dataset:
    """Each parameter by operator, then as `population_` and `spread_`. Conditions that someone missed are NaN."""

    def named(points: np.ndarray, **coords: list) -> xr.Dataset:
        chained = points.reshape(chains, -1, *map(len, coords.values()), points.shape[-1])
        labels = {dim: np.array(names) for dim, names in coords.items()}
        return parameters.dataset(chained, ("chain", "draw", *coords)).assign_coords(labels)

    units, groups = draws.units, {} if draws.units.by is None else {"group": draws.units.groups}
    cells = np.full(
        (len(draws.top), len(units.operators), len(units.groups) ** draws.repeated, draws.top.shape[-1]), np.nan
    )
    for name, group in draws.members:
        cells[:, units.operators.index(name), units.groups.index(group) * draws.repeated] = draws.operator(name, group)[
            0
        ]
    operators = named(cells, operator=units.operators, **(groups if draws.repeated else {}))
    if groups and not draws.repeated:
        operators.coords["operator_group"] = ("operator", np.array([group for _, group in draws.members]))
    centres = np.stack([draws.typical(group)[0] for group in units.groups], axis=1)
    spreads = _spreads(parameters, draws.between[0], centres)
    spreads = {name: each.reshape(chains, -1, *each.shape[1:]) for name, each in spreads.items()}
    others = {POPULATION: named(centres, **groups), SPREAD: parameters.label(spreads, ("chain", "draw"))}
    return operators.assign({f"{kind}{name}": each for kind, part in others.items() for name, each in part.items()})


def flattened(variables: xr.Dataset) -> tuple[list[str], np.ndarray]:
    """A label for every entry of every variable, and their draws side by side as (chain, draw, label)."""
    labels = [
        label
        for name, each in variables.items()
        for label in labels_of(str(name), [each[dim].to_numpy().tolist() for dim in each.dims[2:]])
    ]
    return labels, np.concatenate([each.to_numpy().reshape(*each.shape[:2], -1) for each in variables.values()], axis=2)


def _spreads(parameters: Parameters, between: Spread, centres: np.ndarray) -> dict[str, np.ndarray]:
    """The standard deviation of each parameter between operators of one group, as a mean square over the groups."""
    layout, spreads, sizes = parameters.layout, {}, between.spreads
    directions = layout.natural(between.directions.T) - layout.constants
    centres, rng = layout.natural(centres), np.random.default_rng(0)
    for name, parameter in parameters.named.items():
        slopes = np.tensordot(directions, parameter.matrix, 1)
        if parameter.linear:
            spreads[name] = np.sqrt(np.tensordot(sizes**2, slopes**2, 1)) + 0 * parameter.offset
            continue
        used = np.flatnonzero(slopes.reshape(len(slopes), -1).any(axis=1))
        people = rng.standard_normal((_PEOPLE, len(used)))
        people = (people - people.mean(axis=0)) / people.std(axis=0)
        variances = []
        for centre in centres.swapaxes(0, 1):
            middle = np.tensordot(centre, parameter.matrix, 1) + parameter.offset
            linear = (middle + np.tensordot(sizes[:, used] * one, slopes[used], 1) for one in people)
            values = np.array([parameter.link.forward(each, parameter.floor, np) for each in linear])
            variances.append((values - values[0]).var(axis=0))
        spreads[name] = np.sqrt(np.mean(variances, axis=0))
    return spreads
