"""The ways in which a file, a table or a live sample says that it has no value."""

import math

import pandas as pd

SPELLINGS = frozenset(
    ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "<NA>", "NULL", "null"]
    + ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"]
)


def is_missing(value: object) -> bool:
    """Whether one value is None, NaN, infinite, or text that means no value."""
    if isinstance(value, str):
        return value.strip() in SPELLINGS
    if isinstance(value, float):
        return not math.isfinite(value)
    return pd.isna(value) is True
