"""Leave out the rows of a table that are not data: empty rows, comments, and totals or means."""

import re

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS, brief_list
from steersman.reading.names import is_ours
from steersman.reading.source_table import SourceTable

_SUMMARY = re.compile(
    r"(.+ )?(sub)?(totals?|mean|average|median)( \(.*\))?:?"
    r"|(sum|avg|stde?v?|std\.? ?dev\.?|standard (deviation|error)):?",
    re.IGNORECASE,
)
# These may also be someone's name or initials.
_SHORT_SUMMARY = re.compile(
    r"(s\.?d|s\.?e\.?m?|m|n|count|min(imum)?|max(imum)?|var(iance)?|range|iqr|mode|all|overall|\d\d%( ?ci)?)[.:]?",
    re.IGNORECASE,
)
_LAST_ROWS = 20


def drop_other_rows(table: SourceTable) -> bool:
    """Drop them, note how many, and say whether there were any. Text must be categories."""
    frame = table.frame
    if (blank := _empty_or_comment(frame)).any():
        table.notes.append(f"Left out {blank.sum():,} empty or comment row(s).")
        frame = frame[~blank]
    if summaries := {} if frame.empty else _last_summaries(frame) | _summaries_as_labels(frame):
        words = brief_list(map(repr, dict.fromkeys(summaries[row] for row in sorted(summaries))))
        table.notes.append(f"Left out {len(summaries):,} summary row(s): {words}.")
        frame = frame.drop(index=frame.index[list(summaries)])
    if (repeated := _headers_again(frame)).any():
        table.notes.append(f"Left out {repeated.sum():,} row(s) that repeat the header.")
        frame = frame[~repeated]
    if frame.empty:
        raise ValueError("it holds no data")
    dropped = len(frame) < len(table.frame)
    table.frame = frame.copy(deep=False)
    return dropped


def _empty_or_comment(frame: pd.DataFrame) -> np.ndarray:
    first = frame.iloc[:, 0]
    bare, disabled = first.isna().to_numpy(copy=True), None
    if isinstance(first.dtype, pd.CategoricalDtype):
        texts = first.cat.categories.astype(str)
        if (marked := texts.str.match(r"[#%]|[-=_*]{3}")).any():
            bare |= first.isin(texts[marked]).to_numpy() & (frame.shape[1] > 1)
            # A row with the table's cells is data, unless its mark stands before what the column otherwise holds.
            plain = texts[~marked]
            ruled = is_ours(first.name) or (len(plain) and pd.to_numeric(plain, errors="coerce").notna().all())
            comments = texts.str.match(r"[#%]+\s") & bool(ruled or frame.shape[1] == 1)
            comments |= texts.str[1:].isin(plain) & (first.name in KEYS)
            disabled = first.isin(texts[marked & comments]).to_numpy()
    if bare.any():
        bare[bare] = frame.iloc[np.flatnonzero(bare), 1:].isna().all(axis=1)
    return bare if disabled is None else bare | disabled


def _last_summaries(frame: pd.DataFrame) -> dict[int, str]:
    """The rows at the end that begin with a word such as Mean, which stands nowhere else in its column."""
    found = {}
    for row in range(len(frame) - 1, max(len(frame) - 1 - _LAST_ROWS, 0), -1):
        name, word = next(iter(frame.iloc[row].dropna().items()), (None, None))
        if not isinstance(word, str) or not (_SUMMARY.fullmatch(word) or _SHORT_SUMMARY.fullmatch(word)):
            break
        if (frame[name] == word).sum() > 1:
            break
        found[row] = word
    sure = len(found) > 1 or any(map(_SUMMARY.fullmatch, found.values()))
    # A lone SD has empty cells under the text, or a fraction for its trial.
    if found and not sure:
        last = frame.iloc[-1]
        sure = last.isna().sum() > frame.tail(50)[:-1].isna().sum(axis=1).max() or "." in f"{last.get('trial')}".rstrip(
            "0."
        )
    return found if sure else {}


def _summaries_as_labels(frame: pd.DataFrame) -> dict[int, str]:
    """The rows anywhere whose operator or trial is a word such as Mean, with any such as SD just under them."""
    found: dict[int, str] = {}
    for name in (name for name in (*KEYS, "trial", "time") if name in frame and frame[name].dtype == "category"):
        texts, codes = frame[name].cat.categories.astype(str), frame[name].array.codes
        if not (summary := texts.str.fullmatch(_SUMMARY.pattern, case=False)).any():
            continue
        for row in np.flatnonzero(np.append(summary, False)[codes]).tolist():
            # Several such rows together are a run that happens to have the name.
            if (codes[max(row - 1, 0) : row + 2] == codes[row]).sum() > 1:
                continue
            found[row] = texts[codes[row]]
            while (row := row + 1) < len(codes) and codes[row] >= 0 and _SHORT_SUMMARY.fullmatch(texts[codes[row]]):
                if (codes[row + 1 : row + 2] == codes[row]).any():
                    break
                found[row] = texts[codes[row]]
    return found


def _headers_again(frame: pd.DataFrame) -> np.ndarray:
    """Files that were pasted together repeat their header, which leaves every column as text."""
    if frame.shape[1] < 2 or not all(dtype == "category" for dtype in frame.dtypes):
        return np.zeros(len(frame), dtype=bool)
    named = np.zeros(len(frame), dtype=np.int32)
    for name, column in frame.items():
        texts = column.cat.categories.astype(str).str.lower().str.lstrip("\ufeff")
        named += np.append(texts.str.replace(r"\W+", "_", regex=True).str.match(re.escape(name)), False)[
            column.array.codes
        ]
    return named > max(1, frame.shape[1] / 2)
