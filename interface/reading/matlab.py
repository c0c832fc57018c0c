"""Read MATLAB files: vectors as columns, or matrices of runs by samples."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steersman.reading.frames import read_frame
from steersman.reading.settings import Settings, Table

# One matrix may hold all of a table's columns.
_WIDEST = 20


def read_matlab(path: Path, settings: Settings) -> Table:
    """The largest variables as signals, with those that have one value a run, a sample or a file repeated."""
    variables = dict(_flatten(_load(path, settings)))
    arrays = {name: value for name, value in variables.items() if value.dtype.kind in "biufU" and value.ndim <= 2}
    shape = max((value.shape for value in arrays.values()), key=math.prod, default=())
    if math.prod(shape) < 2:
        raise ValueError("it holds no numeric vectors or matrices; save a MATLAB table with writetable instead")
    largest = [value for value in arrays.values() if value.shape == shape]
    if len(shape) == 2 and len(largest) == 1 and any(str(theirs).isdecimal() for theirs in settings.columns.values()):
        matrix = largest[0].T if _samples_across(shape, settings) else largest[0]
        frame = pd.DataFrame(matrix, columns=[f"column_{position}" for position in range(matrix.shape[1])])
        return read_frame(frame, settings, keep_spelling=False)

    settings.check_size(math.prod(shape))
    across = len(shape) == 1 or _samples_across(shape, settings)
    runs, samples = (1, *shape) if len(shape) == 1 else shape if across else shape[::-1]
    columns = {}
    for name, value in arrays.items():
        if value.shape == shape:
            columns[name] = (value if across else value.T).ravel()
        elif value.shape in ((), (samples,)):
            columns[name] = np.broadcast_to(value, (runs, samples)).ravel()
        elif value.shape == (runs,):
            columns[name] = np.repeat(value, samples)
    table = read_frame(pd.DataFrame(columns), settings, keep_spelling=False)
    if runs > 1:
        table.notes.append(f"Read the matrices as {runs:,} runs of {samples:,} samples.")
        if "run" not in table.frame:
            table.frame["run"] = np.repeat(np.arange(1, runs + 1), samples)
    if others := [name for name in variables if name not in columns]:
        table.notes.append(f"Left out variables of another size or kind: {', '.join(others)}.")
    return table


def _samples_across(shape: tuple[int, ...], settings: Settings) -> bool:
    if settings.samples_in is not None:
        return settings.samples_in == "rows"
    if max(shape) < 3 * min(shape):
        raise ValueError(
            f"its matrices are {shape[0]} by {shape[1]}; say whether a run's samples lie in rows or columns "
            "with samples_in= (--samples-in)"
        )
    return shape[1] > shape[0]


def _load(path: Path, settings: Settings) -> Mapping[str, Any]:
    import h5py
    import scipy.io

    if not h5py.is_hdf5(path):
        for _, shape, _ in scipy.io.whosmat(path):
            _check_shape(shape, settings)
        return scipy.io.loadmat(path, simplify_cells=True)

    def contents(group: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, item in group.items():
            if isinstance(item, h5py.Dataset):
                _check_shape(item.shape, settings)
                # Version 7.3 stores arrays transposed, and text as its character codes.
                value = np.squeeze(item[()].T)
                found[name] = "".join(map(chr, value.flat)) if item.attrs.get("MATLAB_class") == b"char" else value
            elif not name.startswith("#"):
                found[name] = contents(item)
        return found

    with h5py.File(path) as file:
        return contents(file)


def _check_shape(shape: tuple[int, ...], settings: Settings) -> None:
    narrow = len(shape) == 2 and min(shape) <= _WIDEST
    settings.check_size(max(shape) if narrow else math.prod(shape))


def _flatten(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Each variable and each field of a struct. Fields carry their struct's name unless it is the only variable."""
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, prefix if len(variables) == 1 else f"{prefix}{name}_")
        else:
            array = np.asarray(value, dtype=object if isinstance(value, list) else None)
            is_text = array.dtype == object and all(isinstance(cell, str) for cell in array.flat)
            yield prefix + name, array.astype(str) if is_text else array
