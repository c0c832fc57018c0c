"""Fits and posteriors as netCDF files. They hold arrays and JSON only, so loading one runs no code."""

import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.diagnostics import Diagnostics
from steersman.inference.estimate import Estimate
from steersman.inference.fitting import Fit
from steersman.inference.layout import Layout
from steersman.inference.posterior import Posterior
from steersman.models.encoding import Encoding
from steersman.writing import atomic_path

FORMAT = 1
_FIT_FACTS = ("log_likelihood", "converged", "samples", "unscored", "unidentified")
_FIT_ARRAYS = {
    "point": ("free",), "root": ("free", "axis"), "trace": ("step",), "rivals": ("rival", "free"),
    "starts": ("mode",), "switches": ("from_mode", "to_mode"),
}  # fmt: skip

_Groups = dict[str, xr.Dataset]


def save(result: Any, path: str | PathLike, *, overwrite: bool = False) -> None:
    """Write a fit or posterior. The file appears whole or not at all, and replaces another only if asked."""
    kind = type(result).__name__.lower()
    if kind not in _KINDS:
        raise ValueError(f"can save one fit or posterior, not {type(result).__name__}")
    attributes = {"steersman_format": FORMAT, "kind": kind, "encoding": _json(result.encoding.to_dict())}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **_KINDS[kind][0](result)})
    with atomic_path(path, overwrite=overwrite) as temporary:
        # Made in memory, since HDF5 does not recover from a disk that fills up under it.
        temporary.write_bytes(tree.to_netcdf(engine="h5netcdf"))


def load(path: str | PathLike) -> Any:
    """Read what `save` wrote."""
    if not Path(path).is_file():
        raise ValueError(f"{path}: no such file")
    try:
        with xr.open_datatree(path, engine="h5netcdf", decode_times=False, decode_timedelta=False) as tree:
            version = tree.attrs.get("steersman_format")
            if version is None:
                raise ValueError("it was not written by steersman")
            if version != FORMAT:
                raise ValueError(f"it has format {version}, and this release reads up to {FORMAT}; upgrade steersman")
            layout = Layout(Encoding.from_dict(json.loads(tree.attrs["encoding"])))
            result = _KINDS[tree.attrs["kind"]][1](
                layout, {name: node.to_dataset().load() for name, node in tree.children.items()}
            )
        if result.points.shape[1:] != (layout.free,) or not np.isfinite(result.points).all():
            raise ValueError("its parameters do not fit its model")
        return result
    except Exception as error:  # A damaged file can fail anywhere inside HDF5 or the model's own checks.
        reason = str(error).splitlines()[0] if str(error) else ""
        detail = reason if isinstance(error, ValueError) else f"it is truncated, damaged or of another kind ({reason})"
        raise ValueError(f"{path} is not a readable fit: {detail}") from None


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda each: each.tolist())


def _estimate_groups(estimate: Estimate) -> _Groups:
    return {"params": estimate.params, "coordinates": xr.Dataset({"points": (("draw", "free"), estimate.points)})}


def _estimate(layout: Layout, groups: _Groups) -> Estimate:
    return Estimate(layout, groups["coordinates"]["points"].to_numpy())


def _fit_groups(fit: Fit) -> _Groups:
    arrays = {name: (dims, getattr(fit, name)) for name, dims in _FIT_ARRAYS.items()}
    arrays |= {name: (("optimum",), column.to_numpy()) for name, column in fit.optima.items()}
    facts = _json({name: getattr(fit, name) for name in _FIT_FACTS})
    return {"params": fit.params, "fit": xr.Dataset(arrays, attrs={"facts": facts})}


def _fit(layout: Layout, groups: _Groups) -> Fit:
    group = groups["fit"]
    fields = {name: group[name].to_numpy() for name in _FIT_ARRAYS} | json.loads(group.attrs["facts"])
    optima = pd.DataFrame({name: group[name].to_numpy() for name in ("log_posterior", "found")})
    return Fit(
        layout, fields.pop("point")[None], optima=optima, **{**fields, "unidentified": tuple(fields["unidentified"])}
    )


def _posterior_groups(posterior: Posterior) -> _Groups:
    rivals = {f"rival_{n}": (("rival_chain", "rival_draw", "free"), each) for n, each in enumerate(posterior.rivals, 1)}
    return {
        **_fit_groups(posterior.fit),
        **{name: node.to_dataset() for name, node in posterior.idata.children.items()},
        "coordinates": xr.Dataset({"points": (("draw", "free"), posterior.points), **rivals}),
        "diagnostics": posterior.diagnostics.table.rename_axis("label").to_xarray(),
        "behaviour": xr.Dataset({name: (("draw", "mode"), draws) for name, draws in posterior.behaviour.items()}),
    }


def _posterior(layout: Layout, groups: _Groups) -> Posterior:
    def arrays(group: str) -> dict[str, np.ndarray]:
        return {str(name): values.to_numpy() for name, values in groups[group].items()}

    statistics, coordinates = arrays("sample_stats"), arrays("coordinates")
    diagnostics = Diagnostics(
        groups["diagnostics"].to_dataframe().rename_axis(None), int(statistics["diverging"].sum())
    )
    points = coordinates.pop("points")
    return Posterior(
        layout, points, _fit(layout, groups), statistics, diagnostics, arrays("behaviour"), list(coordinates.values())
    )


# How each kind of result becomes groups, and comes back.
_KINDS: dict[str, tuple[Callable[[Any], _Groups], Callable[[Layout, _Groups], Any]]] = {
    "estimate": (_estimate_groups, _estimate),
    "fit": (_fit_groups, _fit),
    "posterior": (_posterior_groups, _posterior),
}
