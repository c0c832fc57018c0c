"""Parameters as users read them: named, labelled and in their own units."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from steersman.inference.families.chain import chain_parameters
from steersman.inference.families.correlation import correlation_parameters
from steersman.inference.families.family import Naming
from steersman.inference.parameters.aligning import aligned
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.parameter import Parameter
from steersman.models.checks import SUM_TOLERANCE


class Parameters:
    """All of a model's parameters, by name.

    Attributes:
        kinds: Each name without the response's, such as "gains" for `gains_rating`.
        responses: Those that each parameter is about. The chain's own are about none.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, naturals = layout, len(layout.index)
        self.named, self.kinds, self.responses = dict[str, Parameter](), dict[str, str](), dict[str, list[str]]()
        if linear := [block for block in layout.blocks if block.family.LINEAR]:
            self._add(linear[0].family.named(linear, Naming(naturals)), list(layout.encoding.linear))
        self._add(correlation_parameters(layout.blocks, naturals), layout.model.correlated)
        families = {name: layout.blocks_of(name)[0].family for name in layout.model.responses}
        for response, family in families.items():
            if not family.LINEAR:
                own = f"_{response}" if len(families) > 1 else ""
                naming = Naming(naturals, own, own * (list(families.values()).count(family) > 1))
                self._add(family.named(layout.blocks_of(response), naming), [response], own)
        self._add(chain_parameters(layout.blocks[0], layout.moves, naturals), [])

    def __reduce__(self) -> tuple:
        return Parameters, (self.layout,)

    def _add(self, named: Mapping[str, Parameter], responses: list[str], ending: str = "") -> None:
        for name, parameter in named.items():
            if name in self.named:
                raise ValueError(f"two parameters would both be called {name!r}; rename the column {responses[0]!r}")
            self.named[name], self.kinds[name], self.responses[name] = parameter, name.removesuffix(ending), responses

    def arrays(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Each parameter at points of shape (draw, free)."""
        natural = self.layout.natural(points)
        return {name: parameter.value(natural) for name, parameter in self.named.items()}

    def flat(self, points: np.ndarray) -> np.ndarray:
        """Every entry of every parameter side by side, in the order of `labels`."""
        return np.hstack([array.reshape(len(points), -1) for array in self.arrays(points).values()])

    @cached_property
    def labels(self) -> list[str]:
        """Such as `gains[0, lag(error, 2)]`."""
        return [label for name, each in self.named.items() for label in labels_of(name, list(each.coords.values()))]

    def dataset(self, points: np.ndarray, leading: Sequence[str] = ()) -> xr.Dataset:
        """The parameters at points of shape (*leading, free)."""
        arrays = self.arrays(points.reshape(math.prod(points.shape[:-1]), self.layout.free))
        return self.label(
            {name: array.reshape(*points.shape[:-1], *array.shape[1:]) for name, array in arrays.items()}, leading
        )

    def label(self, arrays: Mapping[str, np.ndarray], leading: Sequence[str] = ()) -> xr.Dataset:
        coords = {dim: _coordinate(names) for each in self.named.values() for dim, names in each.coords.items()}
        coords |= {dim: np.arange(size) for dim, size in zip(leading, next(iter(arrays.values())).shape, strict=False)}
        return xr.Dataset(
            {name: ((*leading, *self.named[name].coords), array) for name, array in arrays.items()}, coords
        )

    def unflatten(self, values: np.ndarray) -> xr.Dataset:
        """One value for each label, as a dataset."""
        shapes = {name: each.shape for name, each in self.named.items()}
        parts = np.split(values, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
        return self.label(
            {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
        )

    def labels_on(self, natural: np.ndarray) -> list[str]:
        """The labels of the entries that depend on these natural parameters, and on no others."""
        others, own = np.delete(np.arange(len(self.layout.index)), natural), []
        for each in self.named.values():
            alone = each.matrix[natural].any(axis=0) & ~each.matrix[others].any(axis=0)
            own.append(alone.ravel() if alone.shape == each.shape else np.zeros(math.prod(each.shape), dtype=bool))
        return np.array(self.labels)[np.concatenate(own)].tolist()

    def point(self, values: Mapping[str, Any]) -> np.ndarray:
        """The point with these parameters. Transitions and the initial distribution are uniform if left out."""
        layout, lefts, rights, implied = self.layout, [], [], {}
        for name in values.keys() - self.named.keys():
            raise ValueError(f"this model has no parameter {name!r}; it has {', '.join(self.named)}")
        primary = sum(self.named[name].reads for name in values if not self.named[name].derived)
        for name, parameter in self.named.items():
            try:
                value = aligned(values[name], parameter.coords) if name in values else None
                if value is not None and parameter.link.inverse:
                    equations = parameter.equations(value)
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None
            if value is None:
                continue
            if parameter.derived and (not parameter.link.inverse or (primary >= parameter.reads).all()):
                implied[name] = value
            else:
                lefts.append(equations[0])
                rights.append(equations[1])
        left, right = np.hstack([np.empty((len(layout.index), 0)), *lefts]), np.concatenate([[], *rights])
        free = np.zeros((layout.free, left.shape[1]))
        np.add.at(free, layout.index[layout.index >= 0], left[layout.index >= 0])
        for block in layout.blocks:
            learnt = block.natural[layout.index[block.natural] >= 0]
            if block.response and len(unknown := learnt[~free[layout.index[learnt]].any(axis=1)]):
                needed = [name for name, each in self.named.items() if each.reads[unknown].any() and name not in values]
                raise ValueError(f"{block.response!r} needs values for {', '.join(needed)}")
        point = np.linalg.lstsq(free.T, right - layout.constants @ left, rcond=None)[0]
        natural = layout.natural(point)
        if not np.allclose(natural @ left, right, atol=1e-6):
            raise ValueError("the values contradict each other, or what the model fixes or shares")
        for name, value in implied.items():
            parameter = self.named[name]
            if not parameter.at_means and np.abs(parameter.value(natural[None]) - value).max() > SUM_TOLERANCE:
                raise ValueError(f"{name} contradicts the other values, from which it follows; leave one out")
        return point


def _coordinate(names: Sequence) -> np.ndarray:
    return np.array([str(name) for name in names] if any(isinstance(name, str) for name in names) else names)


def labels_of(name: str, coords: Sequence[Sequence]) -> list[str]:
    """A label for each entry of an array, in ArviZ's style."""
    cells = np.ndindex(*map(len, coords))
    return [f"{name}[{', '.join(str(names[i]) for names, i in zip(coords, cell, strict=True))}]" for cell in cells]
