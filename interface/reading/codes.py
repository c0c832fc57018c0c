"""Refuse numbers such as -999 that stand for no value, unless the user has said what they are."""

import numpy as np
import pandas as pd

from steersman.models.data import axes
from steersman.models.data.runs import KEYS
from steersman.reading.source_table import ReadingOptions, run_at

_NINES = [10**digits - 1 for digits in range(2, 11)]
_LONG = [*_NINES, *(nines - 1 for nines in _NINES[1:3]), 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 999.25]
_LONG += [777, 888, 997, 7777, 8888]
# Surveys use these too, but only beside a short scale are they sure to be no answers.
_SHORT = [-1, -7, -8, -9, 66, 77, 88, 97, 98]
# A logger's largest integers, which are also where a stick stops.
_INTEGER_ENDS = [-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1]
_CODES = np.array([*_INTEGER_ENDS, *_LONG, *(-code for code in _LONG), -66, -77, -88, -97, -98, *_SHORT])


def refuse_codes(frame: pd.DataFrame, options: ReadingOptions) -> None:
    """Refuse a column that has such a number far outside its other values."""
    # An error that has its sources is judged by them.
    for name in frame.columns.difference([*KEYS, *options.text, *axes.derivable_errors(frame)], sort=False):
        column, codes = frame[name], np.setdiff1d(_CODES, options.valid.numbers(name))
        code: float | str | None = None
        if column.dtype.kind in "if":
            code = _outlying(column.to_numpy(), codes[codes <= -999] if name == "time" else codes)
        elif column.dtype == "category":
            numbers = pd.to_numeric(column.cat.categories.astype(str), errors="coerce")
            among_words = numbers.isin(codes) & (np.abs(numbers) >= 99)
            if among_words.any() and among_words.sum() == numbers.notna().sum():
                code = column.cat.categories[among_words][0]
        if code is not None:
            rows, written = np.flatnonzero(column == code), code if isinstance(code, str) else f"{code:.12g}"
            place = f", first in {where}" if (where := run_at(frame, rows[0])) else ""
            raise ValueError(
                f"column {name!r} holds {written} in {len(rows):,} row(s){place}, which looks like a code for no "
                f"value; set missing={{{name!r}: [{written}]}} (--missing {name}={written}), "
                f"or valid=[{written}] (--valid={written}) if it is real"
            )


def _outlying(values: np.ndarray, codes: np.ndarray) -> float | None:
    extremes = [np.fmin.reduce(values), *([np.fmax.reduce(values)] if codes.max(initial=0) > 0 else [])]
    ends = [end for end in extremes if np.isclose(end, codes, 1e-7, 0).any()]
    if not ends:
        return None
    levels = np.unique(values[~np.isnan(values)])
    for end in ends:
        # Other codes on the same side, as in -99 and -98, are no part of the range.
        rest = levels[~(np.isin(levels, codes[(codes * end > 0) & (np.abs(codes) > abs(end) / 12)]) | (levels == end))]
        if not len(rest):
            if end <= -99:
                return float(end)
            continue
        low, high = rest[0], rest[-1]
        if end in _SHORT:
            scale = not np.any(rest % 1) and high <= 12 and low >= (1 if end == -1 else 0) and -end != high
            outlying = scale and len(rest) >= (4 if end == -1 else 2)
        elif end in _INTEGER_ENDS:
            outlying = len(rest) >= 10 and max(low - end, end - high) > 20 * (high - low)
        elif abs(end) < 999 and -end in (low, high):
            outlying = False  # The two stops of a device.
        else:
            outlying = max(low - end, end - high) > high - low or end < 0 <= low
        if outlying:
            return float(end)
    return None
