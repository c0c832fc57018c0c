"""Checks on the values that users and saved files give for a model."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any


def positive(value: Any, what: str, *, or_zero: bool = False) -> float:
    """A finite number above zero."""
    if not isinstance(value, Real) or not math.isfinite(value) or value < 0 or (value == 0 and not or_zero):
        raise ValueError(f"{what} must be a number {'from' if or_zero else 'above'} zero, not {value!r}")
    return float(value)


def share(value: Any, what: str) -> float:
    """A number strictly between zero and one."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{what} must be between 0 and 1, not {value!r}")
    return float(value)


def whole(value: Any, what: str, least: int = 1) -> int:
    """A whole number, at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{what} must be a whole number from {least}, not {value!r}")
    return int(value)


def labels(values: Any, what: str) -> tuple:
    """A list of distinct texts or numbers, as plain Python values."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ValueError(f"{what} must be a list, not {values!r}")
    plain = tuple(value.item() if hasattr(value, "item") else value for value in values)
    if not plain or not all(isinstance(value, str | Real) for value in plain) or len(set(plain)) < len(plain):
        raise ValueError(f"{what} must be distinct texts or numbers, not {list(plain)}")
    return plain


def position(name: Any, names: Iterable, what: str) -> int:
    """Where a name stands in a list. Keys of JSON and TOML tables are text, so 1 and "1" are the same name."""
    names = list(names)
    for index, candidate in enumerate(names):
        if candidate == name or str(candidate) == str(name):
            return index
    raise ValueError(f"{what} {name!r} is not one of {names}")
