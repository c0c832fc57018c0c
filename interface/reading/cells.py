"""Turn cells into numbers and text, and refuse those that could be either."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS
from steersman.reading.categories import as_categories, relabel
from steersman.reading.names import SIGNAL
from steersman.reading.settings import Settings, Table
from steersman.storage.writing import restore_text

MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "<NA>", "NULL", "null"]
    + ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"]
)
NUMBER_LIKE = re.compile(r"[-+−(]?[.,]?\d(?:[\d.,'\s]*)(?:[eE][-+−]?\d+)?[-)]?\s?%?")
_NUMBER = r"(?i)[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def find_decimal(cells: Iterable[str]) -> str:
    """The decimal mark: a comma only if some number, unlike 1,234, can be read in no other way."""
    commas = points = 0
    for cell in map(str.strip, cells):
        if re.fullmatch(r"[-+−]?\d*[.,]\d+([eE][-+]?\d+)?", cell) and not re.fullmatch(
            r"-?[1-9]\d{0,2}[.,]\d{3}", cell
        ):
            commas += "," in cell
            points += "." in cell
    return "," if commas > points else "."


def clean_cells(table: Table, settings: Settings) -> None:
    """Drop the rows that are not data, and give each column its type. Time that is not numbers stays text."""
    for name in table.frame:
        if table.frame[name].dtype.kind not in "biufmM":
            table.frame[name] = _text(table.frame[name], settings, label=name in KEYS)
    if table.frame.empty:
        raise ValueError("it holds no data")
    if not table.typed or any(key in table.frame for key in KEYS):
        _drop_other_rows(table)
    for name in list(table.frame):
        column = table.frame[name]
        if re.fullmatch(r"column_\d+", name) and column.isna().all():
            del table.frame[name]
        elif name in settings.text and name not in KEYS:
            table.frame[name] = _text(column, settings, label=False)
        elif name not in KEYS and column.dtype.kind not in "mM":
            if isinstance(column.dtype, pd.CategoricalDtype):
                column = _typed(table, name)
            if column.dtype.kind in "biuf":
                column = _plain_numbers(table, name, column, settings)
            table.frame[name] = column


def _text(column: pd.Series, settings: Settings, *, label: bool) -> pd.Categorical:
    """The column as tidy text."""
    categories = as_categories(column)
    cells = pd.Series(categories.categories).astype("string[pyarrow]")
    texts = _normal(cells.str.strip(), "NFC")
    if (quoted := cells.str.startswith("'")).any():
        texts[quoted] = cells[quoted].map(restore_text)
    # NA may be someone's initials.
    texts = texts.mask(texts.isin([""] if label else [*MISSING, *settings.missing]))
    return relabel(categories, texts.astype(str).where(texts.notna()))


def _normal(texts: pd.Series, form: str) -> pd.Series:
    """One spelling for characters that Unicode can write in several ways."""
    return texts.str.normalize(form) if texts.str.contains(r"[^\x00-\x7f]").any() else texts


def _drop_other_rows(table: Table) -> None:
    """Drop empty rows, comments padded out to the table's width, and a last row of totals."""
    frame = table.frame
    first = frame.iloc[:, 0]
    drop = first.isna().to_numpy()
    if isinstance(first.dtype, pd.CategoricalDtype) and frame.shape[1] > 1:
        marks = first.cat.categories[first.cat.categories.astype(str).str.match(r"#|[-=_*]{3}")]
        drop = drop | first.isin(marks).to_numpy() if len(marks) else drop
    drop = drop.copy()
    drop[drop] = frame.iloc[np.flatnonzero(drop), 1:].isna().all(axis=1)
    if drop.all():
        raise ValueError("it holds no data")
    if drop.any():
        table.notes.append(f"Left out {drop.sum():,} empty or comment row(s).")
        frame = frame[~drop]
    word = frame.iloc[-1].dropna().iloc[0]
    if isinstance(word, str) and _SUMMARY.fullmatch(word) and (frame == word).to_numpy().sum() == 1:
        table.notes.append(f"Left out the last row, {word!r}.")
        frame = frame.iloc[:-1]
    if frame.empty:
        raise ValueError("it holds no data")
    table.frame = frame.copy(deep=False)


def _typed(table: Table, name: str) -> pd.Series:
    """A text column as numbers if that is what it holds, or else as text."""
    column = table.frame[name]
    # Counted from -1, the code of a missing value. Rows that were dropped may have left categories unused.
    counts = np.bincount(column.array.codes.astype(np.intp) + 1, minlength=len(column.cat.categories) + 1)[1:]
    if not counts.all():
        column, counts = column.cat.set_categories(column.cat.categories[counts > 0]), counts[counts > 0]
    codes, texts = column.array.codes, pd.Series(column.cat.categories).astype(str)
    plain = _normal(texts, "NFKC").str.replace("−", "-")
    if len(plain) and plain.str.lower().isin(["true", "false"]).all():
        plain = (plain.str.lower() == "true").astype(int).astype(str)
    elif table.decimal == ",":
        plain = plain.str.translate(str.maketrans(",.", ".,"))
    is_number = plain.str.fullmatch(_NUMBER).to_numpy(dtype=bool)
    if is_number.all():
        whole = plain.str.fullmatch(r"-?[0-9]{1,18}").all() and codes.min() >= 0
        values = plain.astype(np.int64).to_numpy() if whole else np.append(plain.astype(float), np.nan)
        return pd.Series(values[codes], index=column.index)

    # Dates such as 01.02.2024 are text, unlike 1.234.567.
    numeric = (plain.str.fullmatch(NUMBER_LIKE.pattern) & ~plain.str.fullmatch(r"\d+[.,]\d\d?[.,]\d+")).to_numpy(bool)
    # A column named error may hold a logger's messages.
    may_be_text = name == "error" or not SIGNAL.fullmatch(name)
    if may_be_text and np.average(numeric, weights=counts) <= 0.5:
        return column
    position = int(np.argmax((codes >= 0) & ~is_number[codes]))
    raise ValueError(
        f"{table.place(position, name)}: {column.iloc[position][:60]!r} is not a plain number; mend it, "
        "or set decimal= (--decimal) for its decimal mark, missing= (--missing) if it means no value, "
        "or text= (--text) for a text column"
    )


def _plain_numbers(table: Table, name: str, column: pd.Series, settings: Settings) -> pd.Series:
    """Numbers as int64 or float64, in which differences cannot wrap around, with NaN for no value."""
    whole = column.dtype.kind != "f" and not SIGNAL.fullmatch(name) and not column.hasnans
    column = column.astype(np.int64 if whole else np.float64)
    if codes := [float(code) for code in settings.missing if re.fullmatch(_NUMBER, code)]:
        column = column.mask(column.isin(codes))
    if not whole and (infinite := np.isinf(column.to_numpy())).any():
        table.notes.append(f"Took {infinite.sum():,} infinite value(s) of {name} as missing.")
        column = column.mask(infinite)
    return column
