"""Read MATLAB files: vectors as columns, or matrices of runs by samples."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS
from steersman.reading.frames import read_frame
from steersman.reading.names import tidy_name
from steersman.reading.source_table import ReadingOptions, SourceTable

_UNREADABLE = np.empty(0, dtype=object)


def read_matlab(path: Path, options: ReadingOptions) -> list[SourceTable]:
    """The largest variables as signals, with those that have one value a run, a sample or a file repeated."""
    variables = dict(_flatten(_load(path, options)))
    arrays = {name: value for name, value in variables.items() if value.dtype.kind in "biufU" and value.ndim <= 2}
    shape = max((value.shape for value in arrays.values()), key=math.prod, default=())
    if math.prod(shape) < 2:
        raise ValueError("it holds no numeric vectors or matrices; save a MATLAB table with writetable instead")
    largest = [value for value in arrays.values() if value.shape == shape]
    if len(shape) == 2 and len(largest) == 1 and any(str(theirs).isdecimal() for theirs in options.columns.values()):
        matrix = largest[0].T if _samples_across(shape, options) else largest[0]
        frame = pd.DataFrame(matrix, columns=[f"column_{position}" for position in range(matrix.shape[1])])
        return [read_frame(frame, options, keep_spelling=False)]

    options.check_size(math.prod(shape), len(arrays))
    across = len(shape) == 1 or _samples_across(shape, options)
    runs, samples = (1, *shape) if len(shape) == 1 else shape if across else shape[::-1]
    columns = {}
    for name, value in arrays.items():
        if value.shape == shape:
            columns[name] = (value if across else value.T).ravel()
        elif value.shape in ((), (samples,)):
            columns[name] = np.broadcast_to(value, (runs, samples)).ravel()
        elif value.shape == (runs,):
            columns[name] = np.repeat(value, samples)
    table = read_frame(pd.DataFrame(columns), options, keep_spelling=False)
    if runs > 1:
        table.notes.append(f"Read the matrices as {runs:,} runs of {samples:,} samples.")
        if "run" not in table.frame:
            table.frame["run"] = np.repeat(np.arange(1, runs + 1), samples)
    if others := [name for name in variables if name not in columns]:
        for name in (name for name in others if variables[name].size or variables[name] is _UNREADABLE):
            if (key := tidy_name(name)) in KEYS and key not in options.columns:
                raise ValueError(
                    f"variable {name!r} is not one label, or one for each run or sample; save it as numbers, char "
                    f"or cellstr, or set it aside with columns={{{key!r}: None}} (--column {key}=)"
                )
        table.notes.append(f"Left out variables of another size or kind: {', '.join(others)}.")
    return [table]


def _samples_across(shape: tuple[int, ...], options: ReadingOptions) -> bool:
    if options.samples_in is not None:
        return options.samples_in == "rows"
    if max(shape) < 3 * min(shape):
        raise ValueError(
            f"its matrices are {shape[0]} by {shape[1]}; say whether a run's samples lie in rows or columns "
            "with samples_in= (--samples-in)"
        )
    return shape[1] > shape[0]


def _load(path: Path, options: ReadingOptions) -> Mapping[str, Any]:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            sizes: list[int] = []
            file.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
            options.check_size(1, sum(sizes))
            return _stored(file)

    with open(path, "rb") as stream:
        oldest = scipy.io.matlab.matfile_version(stream)[0] == 0
        parts = [stream] if oldest else [part for _, part in scipy.io.matlab.varmats_from_mat(stream)]
        variables, cells = {}, 0
        for part in parts:
            # An object such as a string has no shape to list.
            with suppress(TypeError):
                cells += sum(math.prod(shape) for name, shape, _ in scipy.io.whosmat(part) if not name.startswith("__"))
            options.check_size(1, cells)
            part.seek(0)
            for name, value in scipy.io.loadmat(part, simplify_cells=True).items():
                fields = getattr(getattr(value, "dtype", None), "names", None) or ()
                if "s0" in fields:  # Older SciPy keeps an object's name inside it.
                    name = np.ravel(value["s0"])[0].decode()
                variables[name] = _UNREADABLE if fields else value
        return variables


def _stored(item: Any) -> Any:
    """An item of a version 7.3 file, as SciPy gives it from version 7."""
    import h5py

    kind = item.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if "MATLAB_object_decode" in item.attrs or "MATLAB_sparse" in item.attrs:
        return _UNREADABLE
    if isinstance(item, h5py.Group):
        return {name: _stored(inner) for name, inner in item.items() if not name.startswith("#")}
    if item.attrs.get("MATLAB_empty"):
        # What is stored is its dimensions.
        return "" if kind == "char" else np.empty(0)
    # Arrays are stored transposed, text as UTF-16, and a cell as a reference to its contents.
    value = np.asarray(item[()]).T
    if kind == "char":
        rows = [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in np.atleast_2d(value)]
        return np.squeeze(np.array(rows))
    if h5py.check_ref_dtype(item.dtype):
        cells = [item.file[reference] for reference in value.flat]
        if not all(cell.attrs.get("MATLAB_class") in (b"char", "char") for cell in cells):
            return _UNREADABLE
        return np.squeeze(np.array([str(_stored(cell)) for cell in cells]).reshape(value.shape))
    return np.squeeze(value)


def _flatten(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Each variable and each field of a struct. Fields carry their struct's name unless it is the only variable."""
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, prefix if len(variables) == 1 else f"{prefix}{name}_")
        elif value is _UNREADABLE:
            yield prefix + name, value
        else:
            array = np.asarray(value, dtype=object if isinstance(value, list) else None)
            if array.dtype == object:  # An empty text in a cell array comes as an empty array.
                array = np.frompyfunc(lambda cell: "" if np.size(cell) == 0 else cell, 1, 1)(
                    array.reshape(array.shape or 1)
                )
            is_text = array.dtype == object and all(isinstance(cell, str) for cell in array.flat)
            yield prefix + name, array.astype(str) if is_text else array
