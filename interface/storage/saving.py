"""Fits and posteriors as netCDF files. They hold arrays and JSON only, so loading one runs no code."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.encoding.encoding import Encoding
from steersman.inference.parameters.layout import Layout
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.members import Members
from steersman.inference.results.operator_posterior import OperatorPosterior
from steersman.inference.results.population import Population
from steersman.inference.results.population_draws import Draws
from steersman.inference.results.posterior import Posterior
from steersman.models import checks
from steersman.storage.writing import atomic_path, check_writable, file_stem

FORMAT = 1
_FIT_FACTS = ("log_likelihood", "converged", "samples", "unscored", "unidentified")
_FIT_ARRAYS = {
    "point": ("free",), "root": ("free", "axis"), "trace": ("step",), "rivals": ("rival", "free"),
    "starts": ("mode",), "switches": ("from_mode", "to_mode"),
}  # fmt: skip
_POPULATION_DRAWS = {
    "basis": ("free", "axis"), "spreads": ("draw", "axis"), "centres": ("draw", "group", "free"),
    "members": ("draw", "member", "free"),
}  # fmt: skip

_Groups = dict[str, xr.Dataset]


def save(result: Any, path: str | PathLike, *, overwrite: bool = False) -> None:
    """Write a fit or posterior to a file, or `{name: fit}` to a folder with a file for each.

    A file appears whole or not at all, and replaces another only if asked.
    """
    if not isinstance(result, Mapping):
        return save_labelled(result, path, None, overwrite=overwrite)
    paths = paths_in(path, result)
    for name, file in paths.items():
        _kind(result[name])
        check_writable(file, overwrite=overwrite)
    for position, (name, file) in enumerate(paths.items()):
        save_labelled(result[name], file, {"name": name, "position": position}, overwrite=overwrite)


def paths_in(folder: str | PathLike, names: Iterable) -> dict[Any, Path]:
    """The file for each name. Its stem is only a harmless likeness; the name itself is kept inside."""
    paths = {name: Path(folder, f"{file_stem(name)}.nc") for name in names}
    checks.labels(list(paths), "the names")
    if len(set(paths.values())) < len(paths):
        raise ValueError(f"the names must differ when written as text, but are {list(paths)}")
    return paths


def _kind(result: Any) -> str:
    kind = type(result).__name__.lower()
    if kind not in _KINDS:
        raise ValueError(f"can save a fit or posterior, or a dictionary of them, not {type(result).__name__}")
    return kind


def save_labelled(result: Any, path: str | PathLike, label: Mapping[str, Any] | None, *, overwrite: bool) -> None:
    """Write one file. In a folder, `label` holds its `name`, its `position`, and perhaps the `job` that made it."""
    kind = _kind(result)
    attributes = {"steersman_format": FORMAT, "kind": kind, "encoding": _json(result.encoding.to_dict())}
    if label:
        attributes["label"] = _json(label)
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **_KINDS[kind][0](result)})
    with atomic_path(path, overwrite=overwrite) as temporary, _without_cluster():
        # Made in memory, since HDF5 does not recover from a disk that fills up under it.
        temporary.write_bytes(tree.to_netcdf(engine="h5netcdf"))


def _without_cluster() -> AbstractContextManager:
    """While a Dask client is open, xarray would ask its cluster for a lock on our memory buffer, and fail."""
    return sys.modules["dask"].config.set(scheduler="synchronous") if "distributed" in sys.modules else nullcontext()


def load(path: str | PathLike) -> Any:
    """Read what `save` wrote: a fit or posterior from a file, or `{name: fit}` from a folder."""
    return load_named([path]) if Path(path).is_dir() else load_labelled(path)[0]


def load_named(paths: Iterable[str | PathLike]) -> dict[Any, Any]:
    """The results in these files and folders, by name. One that was saved alone is named after its file."""
    results: dict[Any, Any] = {}
    for path in map(Path, paths):
        files = saved_in(path) if path.is_dir() else [path]
        if not files:
            raise ValueError(f"{path} holds no saved fits")
        for result, label in sorted(map(load_labelled, files), key=lambda pair: pair[1]["position"]):
            if label["name"] in results:
                raise ValueError(f"{path}: more than one fit is named {label['name']!r}")
            results[label["name"]] = result
    return results


def saved_in(folder: Path) -> list[Path]:
    """A folder's saved results, without the hidden files that a killed save leaves behind."""
    return sorted(folder.glob("[!.]*.nc"))


def load_labelled(path: str | PathLike) -> tuple[Any, dict[str, Any]]:
    """One file's result and label."""
    if not Path(path).is_file():
        raise ValueError(f"{path}: no such file")
    try:
        with xr.open_datatree(path, engine="h5netcdf", decode_times=False, decode_timedelta=False) as tree:
            version = tree.attrs.get("steersman_format")
            if version is None:
                raise ValueError("it was not written by steersman")
            if version != FORMAT:
                raise ValueError(f"it has format {version}, and this release reads up to {FORMAT}; upgrade steersman")
            label = {"name": Path(path).stem, "position": 0} | json.loads(tree.attrs.get("label", "{}"))
            checks.labels([label["name"]], "its name")
            checks.whole(label["position"], "its position", 0)
            layout = Layout(Encoding.from_dict(json.loads(tree.attrs["encoding"])))
            result = _KINDS[tree.attrs["kind"]][1](
                layout, {name: node.to_dataset().load() for name, node in tree.children.items()}
            )
        if result.points.shape[1:] != (layout.free,) or not np.isfinite(result.points).all():
            raise ValueError("its parameters do not fit its model")
        result.parameters.arrays(result.points[:1])  # Whatever is wrong with its labels shows now, not later.
        return result, label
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


def _sampled_groups(result: Posterior | Population) -> _Groups:
    return {
        **_fit_groups(result.fit),
        **{name: node.to_dataset() for name, node in result.idata.children.items()},
        "diagnostics": result.diagnostics.table.rename_axis("label").to_xarray(),
    }


def _arrays(group: xr.Dataset) -> dict[str, np.ndarray]:
    return {str(name): values.to_numpy() for name, values in group.items()}


def _checks(groups: _Groups) -> tuple[dict[str, np.ndarray], Diagnostics]:
    statistics, table = _arrays(groups["sample_stats"]), groups["diagnostics"].to_dataframe().rename_axis(None)
    return statistics, Diagnostics(table, int(statistics["diverging"].sum()))


def _posterior_groups(posterior: Posterior) -> _Groups:
    rivals = {f"rival_{n}": (("rival_chain", "rival_draw", "free"), each) for n, each in enumerate(posterior.rivals, 1)}
    return {
        **_sampled_groups(posterior),
        "coordinates": xr.Dataset({"points": (("draw", "free"), posterior.points), **rivals}),
        "behaviour": xr.Dataset({name: (("draw", "mode"), draws) for name, draws in posterior.behaviour.items()}),
    }


def _posterior(layout: Layout, groups: _Groups) -> Posterior:
    coordinates, behaviour = _arrays(groups["coordinates"]), _arrays(groups["behaviour"])
    points = coordinates.pop("points")
    return Posterior(layout, points, _fit(layout, groups), *_checks(groups), behaviour, list(coordinates.values()))


def _population_groups(population: Population) -> _Groups:
    arrays = {name: (dims, getattr(population.sampled, name)) for name, dims in _POPULATION_DRAWS.items()}
    arrays |= {"points": (("draw", "free"), population.points), "usage": (("member", "mode"), population.usage)}
    members = {"members": _json(population.members.pairs), "by": _json(population.members.by)}
    return {**_sampled_groups(population), "coordinates": xr.Dataset(arrays, attrs=members)}


def _population(layout: Layout, groups: _Groups) -> Population:
    arrays, facts = _arrays(groups["coordinates"]), groups["coordinates"].attrs
    members = Members(tuple(map(tuple, json.loads(facts["members"]))), json.loads(facts["by"]))
    draws = Draws(**{name: arrays[name] for name in _POPULATION_DRAWS})
    return Population(layout, arrays["points"], _fit(layout, groups), members, draws, *_checks(groups), arrays["usage"])


def _operator_groups(operator: OperatorPosterior) -> _Groups:
    groups = _estimate_groups(operator)
    groups["coordinates"].attrs["facts"] = _json([operator.chains, operator.who, operator.notes, operator.unidentified])
    return groups


def _operator(layout: Layout, groups: _Groups) -> OperatorPosterior:
    group = groups["coordinates"]
    return OperatorPosterior(layout, group["points"].to_numpy(), *json.loads(group.attrs["facts"]))


# How each kind of result becomes groups, and comes back.
_KINDS: dict[str, tuple[Callable[[Any], _Groups], Callable[[Layout, _Groups], Any]]] = {
    "estimate": (_estimate_groups, _estimate),
    "fit": (_fit_groups, _fit),
    "posterior": (_posterior_groups, _posterior),
    "population": (_population_groups, _population),
    "operatorposterior": (_operator_groups, _operator),
}
