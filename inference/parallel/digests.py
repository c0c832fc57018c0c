"""A job's digest: one name for everything that its result depends on, so that a stored result is never stale."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.results.estimate import Estimate
from steersman.inference.results.fit import Fit
from steersman.models.data.runs import Runs

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "nutpie")


def _hash(parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _is_module(path: Path) -> bool:
    return path.match("[!.]*.py") and path.is_file()


def source_digest(package: Path) -> str:
    """Of every module in a folder, whatever its line endings."""
    # Editable installs are trees of links, which `rglob` does not follow.
    paths = [Path(folder, name) for folder, _, names in os.walk(package, followlinks=True) for name in names]
    modules = {path.relative_to(package).as_posix(): path for path in paths if _is_module(path)}
    return _hash([(name, _hash(modules[name].read_text(encoding="utf-8"))) for name in sorted(modules)])


# Taken on import, since an upgrade later in a long session changes the files but not the code that runs.
SOURCE = source_digest(Path(str(files("steersman"))))


@cache
def _code() -> str:
    return _hash([SOURCE, *map(version, _LIBRARIES)])[:16]


def made_by_this_code(digest: str) -> bool:
    """Whether a digest comes from this source and these numerical libraries, whatever its job was."""
    return digest.startswith(f"{_code()}-")


def digests_of[Key](jobs: Mapping[Key, partial]) -> dict[Key, str]:
    """For each call, a digest of the code, the function and every argument's content."""
    known: dict[int, tuple[Any, Any]] = {}  # Jobs share their runs and folds. Holding each keeps its id its own.

    def plain(value: Any) -> Any:
        if id(value) not in known:
            known[id(value)] = (value, content(value))
        return known[id(value)][1]

    def content(value: Any) -> Any:
        if isinstance(value, Runs):
            return [value.digest(), _category_orders(value.frame)]
        if isinstance(value, Estimate):  # As a start, a fit brings its rival optima along.
            rivals = [value.rivals, value.optima["found"].to_numpy()] if isinstance(value, Fit) else []
            return plain([value.encoding, value.points, *rivals])
        if isinstance(value, np.ndarray) and value.dtype != object:
            return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, np.ndarray | np.generic):
            return plain(value.tolist())
        if isinstance(value, np.random.Generator):
            return plain(value.bit_generator.state)
        if is_dataclass(value):
            return [type(value).__name__, *(plain(getattr(value, each.name)) for each in fields(value) if each.init)]
        if isinstance(value, Mapping):
            return [(plain(key), plain(each)) for key, each in value.items()]
        return [plain(each) for each in value] if isinstance(value, list | tuple) else value

    return {
        key: f"{_code()}-{_hash([job.func.__name__, plain(job.args), plain(job.keywords)])[:32]}"
        for key, job in jobs.items()
    }


def _category_orders(frame: pd.DataFrame) -> dict[str, list]:
    """An ordered column declares a rating's scale, which its values alone do not show."""
    return {
        name: dtype.categories.tolist()
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    }
