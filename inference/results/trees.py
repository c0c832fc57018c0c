"""Named arrays as ArviZ and netCDF can hold them."""

import re
from collections.abc import Mapping
from urllib.parse import quote

import numpy as np
import xarray as xr

_NOT_IN_TEXT = re.compile("[\0\ud800-\udfff]")
_NOT_IN_NAMES = re.compile("[/\0-\x1f\x7f\ud800-\udfff]|%(?=[0-9A-F]{2})")


def legal(group: xr.Dataset) -> xr.Dataset:
    """With the characters that a tree cannot hold written as in a URL, so that `a/b` becomes `a%2Fb`."""
    texts = {
        name: (values.dims, [_escaped(each, _NOT_IN_TEXT) for each in values.to_numpy()])
        for name, values in group.coords.items()
        if values.dtype.kind in "UO"
    }
    names = {name: _escaped(name, _NOT_IN_NAMES) for name in (*group.variables, *group.dims)}
    return group.assign_coords(texts).rename({old: new for old, new in names.items() if old != new})


def arviz_tree(draws: Mapping[str, xr.Dataset], statistics: Mapping[str, np.ndarray]) -> xr.DataTree:
    """Groups of draws, `posterior` first, with the sampler's statistics of shape (chain, draw)."""
    dims = ("chain", "draw")
    sampler = xr.Dataset(
        {name: (dims, each) for name, each in statistics.items()}, {d: draws["posterior"][d] for d in dims}
    )
    return xr.DataTree.from_dict({name: legal(group) for name, group in draws.items()} | {"sample_stats": sampler})


def _escaped(text: object, illegal: re.Pattern) -> str:
    return illegal.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), str(text))
