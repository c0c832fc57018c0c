"""The numbers of a result, each known by its parameter and its coordinates. Labels are made from these, never read."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import xarray as xr

from steersman.inference.parameters.named import Parameters

MODE_DIMS = ("mode", "from_mode", "to_mode")


class Entry(NamedTuple):
    """One number, such as the gain of one term in one mode."""

    name: str
    dims: tuple[str, ...]
    cell: tuple

    @property
    def coords(self) -> dict[str, Any]:
        return dict(zip(self.dims, self.cell, strict=True))

    @property
    def label(self) -> str:
        """In ArviZ's style, such as `gains[0, lag(error, 2)]`."""
        return f"{self.name}[{', '.join(map(str, self.cell))}]"

    def with_modes(self, renamed: Mapping) -> "Entry":
        cell = (renamed[value] if dim in MODE_DIMS else value for dim, value in self.coords.items())
        return self._replace(cell=tuple(cell))


def entries_of(name: str, coords: Mapping[str, Sequence]) -> list[Entry]:
    """The entries of one array, in the order that flattens it."""
    dims = tuple(coords)
    return [Entry(name, dims, cell) for cell in product(*coords.values())]


def parameter_entries(parameters: Parameters) -> list[Entry]:
    """In the order of `parameters.flat`."""
    return [entry for name, each in parameters.named.items() for entry in entries_of(name, each.coords)]


def variable_entries(variables: xr.Dataset, modes: Sequence) -> list[Entry]:
    """The entries of one draw of variables that have `chain` and `draw` first."""
    return [
        entry
        for name, each in variables.items()
        for entry in entries_of(
            str(name), {str(dim): modes if dim in MODE_DIMS else each[dim].to_numpy().tolist() for dim in each.dims[2:]}
        )
    ]
