"""Fits and posteriors as netCDF files. They hold arrays and JSON only, so loading one runs no code."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from steersman.models import checks
from steersman.storage.document import Document
from steersman.storage.migrations import FORMAT, migrate
from steersman.storage.result_schema import kind_of, read_result, write_result
from steersman.storage.writing import atomic_path, check_writable, file_stem


def save(result: Any, path: str | PathLike, *, overwrite: bool = False) -> None:
    """Write a fit or posterior to a file, or `{name: fit}` to a folder with a file for each.

    A file appears whole or not at all, and replaces another only if asked.
    """
    if not isinstance(result, Mapping):
        return save_labelled(result, path, None, overwrite=overwrite)
    paths = paths_in(path, result)
    for name, file in paths.items():
        kind_of(result[name])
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


def save_labelled(result: Any, path: str | PathLike, label: Mapping[str, Any] | None, *, overwrite: bool) -> None:
    """Write one file. In a folder, `label` holds its `name`, its `position`, and perhaps the `job` that made it."""
    document = write_result(result)
    if label:
        document.facts["label"] = label
    with atomic_path(path, overwrite=overwrite) as temporary, _without_cluster():
        # Made in memory, since HDF5 does not recover from a disk that fills up under it.
        temporary.write_bytes(document.to_tree().to_netcdf(engine="h5netcdf"))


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
            document = Document.from_tree(tree, FORMAT)
        migrate(document)
        label = {"name": Path(path).stem, "position": 0} | document.facts.get("label", {})
        checks.labels([label["name"]], "its name")
        checks.whole(label["position"], "its position", 0)
        return read_result(document), label
    except Exception as error:  # A damaged file can fail anywhere inside HDF5 or the model's own checks.
        reason = str(error).splitlines()[0] if str(error) else ""
        detail = reason if isinstance(error, ValueError) else f"it is truncated, damaged or of another kind ({reason})"
        raise ValueError(f"{path} is not a readable fit: {detail}") from None
