"""Checks on the values that users and saved files give for a model."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from steersman.models import limits

SUM_TOLERANCE = 0.011  # of probabilities copied from a table with two decimals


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


def whole(value: Any, what: str, least: int = 1, most: int | None = None) -> int:
    """A whole number, from `least` to `most`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{what} must be a whole number from {least}, not {value!r}")
    if most is not None:
        limits.check(what, int(value), most)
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


def numbers(value: Any, what: str) -> Any:
    """Finite numbers, alone or nested in lists and mappings, as plain Python values."""
    if isinstance(value, Mapping):
        return {key: numbers(each, what) for key, each in value.items()}
    if hasattr(value, "to_dict") and hasattr(value, "index"):  # pandas objects go by their labels.
        return numbers(value.T.to_dict(), what)
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    if getattr(value, "ndim", 1) == 0 and not isinstance(value, Real | str):
        return numbers(value.item(), what)
    if hasattr(value, "to_pandas"):
        return numbers(value.to_pandas(), what)
    if isinstance(value, str | Real) or not isinstance(value, Iterable):
        raise ValueError(f"{what} must be a finite number, not {value!r}")
    return tuple(numbers(each, what) for each in value)


def ties(fixed: Any, shared: Any, names: Iterable[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """What is fixed, as `{name: numbers}`, and the names that are shared."""
    if not isinstance(fixed, Mapping):
        raise ValueError(f"fixed must map terms to gains, not {fixed!r}")
    shared, names = labels([shared] if isinstance(shared, str) else shared, "shared") if shared else (), list(names)
    for name in (*fixed, *shared):
        position(name, names, "the fixed or shared term")
    return {str(name): numbers(value, f"the fixed {name}") for name, value in fixed.items()}, tuple(map(str, shared))


def chances(value: Any, names: Iterable, what: str) -> tuple[float, ...]:
    """Probabilities that sum to one, from a list or from `{name: probability}`, in which those left out are zero."""
    names, given = list(names), numbers(value, what)
    if isinstance(given, Mapping):
        found = {position(name, names, f"in {what}, the name"): each for name, each in given.items()}
        given = tuple(found.get(index, 0.0) for index in range(len(names)))
    if not isinstance(given, tuple) or len(given) != len(names) or not all(isinstance(p, float) for p in given):
        raise ValueError(f"{what} must be a probability for each of {names}, not {value!r}")
    if min(given) < 0 or abs(sum(given) - 1) > SUM_TOLERANCE:
        raise ValueError(f"{what} must be probabilities that sum to one, not {list(given)}")
    return given
