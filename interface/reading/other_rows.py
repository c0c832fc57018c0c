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
            disabled = first.isin(texts[marked & comments]).to_numpy()
            if first.name in KEYS and texts[marked].str[1:].isin(plain).any():
                disabled = disabled | _marked_among_their_own(first.astype(str), first.isin(texts[marked]))
    if bare.any():
        bare[bare] = frame.iloc[np.flatnonzero(bare), 1:].isna().all(axis=1)
    return bare if disabled is None else bare | disabled


def _marked_among_their_own(labels: pd.Series, marked: pd.Series) -> np.ndarray:
    """Rows such as `#P01` next to those of P01, which someone has commented out."""
    others, bare = labels.mask(marked), labels.str[1:]
    return (marked & ((bare == others.ffill()) | (bare == others.bfill()))).to_numpy()


def _last_summaries(frame: pd.DataFrame) -> dict[int, str]:
    """The rows at the end that begin with a word such as Mean, which stands nowhere else in its column.

    In any language, such a row shows itself by a label of its own and a fraction where all before it are whole.
    """
    found, last, sure = {}, frame.tail(10 * _LAST_ROWS), False
    for back in range(1, min(_LAST_ROWS, len(frame) - 1) + 1):
        name, word = next(iter(last.iloc[-back].dropna().items()), (None, None))
        if not isinstance(word, str) or (last[name] == word).sum() > 1:
            break
        named = _SUMMARY.fullmatch(word) or _SHORT_SUMMARY.fullmatch(word)
        averaged = name in KEYS and _odd_fractions(last, name, -back) >= (1 if named else 2)
        if not (named or averaged) or (frame[name] == word).sum() > 1:
            break
        found[len(frame) - back] = word
        sure = sure or averaged or bool(_SUMMARY.fullmatch(word))
    # A lone Max may be a person.
    return found if sure or len(found) > 1 else {}


def _odd_fractions(rows: pd.DataFrame, label: str, row: int) -> int:
    """How many of a row's cells are fractions in columns that are whole wherever a label has several rows."""
    regulars = rows[label].duplicated(keep=False).to_numpy()
    numbers = rows.drop(columns="time", errors="ignore").astype(str).apply(pd.to_numeric, errors="coerce").astype(float)
    fractions = numbers % 1 > 0
    whole = ~fractions[regulars].any() & (numbers[regulars].nunique() > 1)
    return int((fractions.iloc[row] & whole).sum()) if regulars.sum() >= 10 else 0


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
        # The header as it was before it was tidied: in any case, with any marks between words, and with a unit.
        spelling = r"\W*" + r"[\W_]+".join(map(re.escape, name.split("_"))) + r"\s*([(\[].*)?"
        is_name = column.cat.categories.astype(str).str.fullmatch(spelling, case=False)
        named += np.append(is_name, False)[column.array.codes]
    return named > max(1, frame.shape[1] / 2)
