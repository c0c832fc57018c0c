"""Values that a user wrote down, in the order of a parameter's own labels."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.models import checks


def aligned(value: Any, coords: Mapping[str, Sequence]) -> np.ndarray:
    """Whatever has labels goes by them. Plain arrays go by position, and are broadcast."""
    shape = tuple(map(len, coords.values()))
    if isinstance(value, Mapping):
        nested = any(isinstance(each, Mapping | list | tuple | np.ndarray) for each in value.values())
        value = pd.DataFrame.from_dict(value, orient="index") if nested else pd.Series(value)
    if isinstance(value, pd.Series) and value.index.nlevels > 1:
        value = value.to_xarray()
    if isinstance(value, pd.DataFrame | pd.Series):
        labels = [
            None if isinstance(axis, pd.RangeIndex) and axis.equals(pd.RangeIndex(len(axis))) else axis.tolist()
            for axis in value.axes
        ]
        value = _by_label(value.to_numpy(), [axis.name for axis in value.axes], labels, coords)
    elif isinstance(value, xr.DataArray):
        labels = [value[dim].to_numpy().tolist() if dim in value.coords else None for dim in value.dims]
        value = _by_label(value.to_numpy(), list(value.dims), labels, coords)
    try:
        return np.broadcast_to(np.asarray(value, dtype=float), shape)
    except (ValueError, TypeError):
        raise ValueError(f"must be numbers of shape {shape} ({', '.join(coords)})") from None


def _by_label(array: np.ndarray, names: list, labels: list[list | None], coords: Mapping[str, Sequence]) -> np.ndarray:
    """Each axis is the dimension that it is named after, or else the one that has its labels."""

    def fits(axis: int, dim: str) -> bool:
        if names[axis] in coords and names[axis] != dim:
            return False
        own = labels[axis]
        return array.shape[axis] == len(coords[dim]) and (
            own is None or set(map(str, own)) == set(map(str, coords[dim]))
        )

    # The last dimensions in their own order come first, as they would in broadcasting.
    choices = (chosen[::-1] for chosen in permutations(reversed(list(coords)), array.ndim))
    dims = next((chosen for chosen in choices if all(fits(axis, dim) for axis, dim in enumerate(chosen))), None)
    if dims is None:
        wanted = "; ".join(f"{dim}: {list(own)}" for dim, own in coords.items())
        given = " by ".join(f"{own or size}" for own, size in zip(labels, array.shape, strict=True))
        raise ValueError(f"must have the labels {wanted}, not {given}")
    for axis, (dim, own) in enumerate(zip(dims, labels, strict=True)):
        if own is not None:
            array = array.take([checks.position(name, own, dim) for name in coords[dim]], axis)
    ordered = array.transpose([dims.index(dim) for dim in coords if dim in dims])
    return ordered.reshape([len(own) if dim in dims else 1 for dim, own in coords.items()])
