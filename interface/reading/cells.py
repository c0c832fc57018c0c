"""Turn cells into numbers and text, and refuse those that could be either."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from steersman.models.data import missing
from steersman.models.data.runs import KEYS
from steersman.reading.categories import as_categories, relabel
from steersman.reading.names import SIGNAL
from steersman.reading.other_rows import drop_other_rows
from steersman.reading.source_table import ReadingOptions, SourceTable
from steersman.storage.writing import restore_text

NUMBER_LIKE = re.compile(r"[-+−(]?[.,]?\d(?:[\d.,'\s]*)(?:[eE][-+−]?\d+)?[-)]?\s?%?")
_NUMBER = r"(?i)[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"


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


def clean_cells(table: SourceTable, options: ReadingOptions) -> None:
    """Drop the rows that are not data, and give each column its type. Time that is not numbers stays text."""
    for name in table.frame:
        if table.frame[name].dtype.kind not in "biufmM":
            table.frame[name] = _text(table.frame[name], options, label=name in KEYS)
    if table.frame.empty:
        raise ValueError("it holds no data")
    dropped = (not table.typed or any(key in table.frame for key in KEYS)) and drop_other_rows(table)
    for name in list(table.frame):
        column = table.frame[name]
        if re.fullmatch(r"column_\d+", name) and column.isna().all():
            del table.frame[name]
        elif name in options.text and name not in KEYS:
            table.frame[name] = _text(column, options, label=False)
        elif name not in KEYS and column.dtype.kind not in "mM":
            if isinstance(column.dtype, pd.CategoricalDtype):
                column = _typed(table, name)
            elif dropped and column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
                column = column.astype(np.int64)  # Only a mean or an empty row made it fractions.
            if column.dtype.kind in "biuf":
                column = _plain_numbers(table, name, column, options)
            table.frame[name] = column


def _text(column: pd.Series, options: ReadingOptions, *, label: bool) -> pd.Categorical:
    """The column as tidy text."""
    categories = as_categories(column)
    cells = pd.Series(categories.categories).astype("string[pyarrow]")
    texts = _normal(cells.str.strip(), "NFC")
    if (quoted := cells.str.startswith("'")).any():
        texts[quoted] = cells[quoted].map(restore_text)
    # NA may be someone's initials.
    texts = texts.mask(texts.isin([""] if label else [*missing.SPELLINGS, *options.missing.texts(str(column.name))]))
    return relabel(categories, texts.astype(str).where(texts.notna()))


def _normal(texts: pd.Series, form: str) -> pd.Series:
    """One spelling for characters that Unicode can write in several ways."""
    return texts.str.normalize(form) if texts.str.contains(r"[^\x00-\x7f]").any() else texts


def _typed(table: SourceTable, name: str) -> pd.Series:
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


def _plain_numbers(table: SourceTable, name: str, column: pd.Series, options: ReadingOptions) -> pd.Series:
    """Numbers as int64 or float64, in which differences cannot wrap around, with NaN for no value."""
    whole = column.dtype.kind != "f" and not SIGNAL.fullmatch(name) and not column.hasnans
    column = column.astype(np.int64 if whole else np.float64)
    if codes := options.missing.numbers(name):
        # In single precision, -999.9 is only near itself.
        column = column.mask(column.isin([*codes, *np.array(codes, dtype=np.float32)[np.array(codes) % 1 != 0]]))
    if not whole and (infinite := np.isinf(column.to_numpy())).any():
        table.notes.append(f"Took {infinite.sum():,} infinite value(s) of {name} as missing.")
        column = column.mask(infinite)
    return column
