"""Read one sheet of an Excel workbook."""

from pathlib import Path

import pandas as pd

from steersman.models.data.runs import brief_list
from steersman.reading.cells import find_decimal
from steersman.reading.layout import HEAD_ROWS, find_layout
from steersman.reading.names import is_ours
from steersman.reading.settings import Settings, Table


def read_excel(path: Path, settings: Settings) -> Table:
    """The cells of the chosen sheet, or of the only one that holds data."""
    with pd.ExcelFile(path, engine="openpyxl") as book:
        sheet = settings.sheet or _only_sheet(book)
        if sheet not in book.sheet_names:
            raise ValueError(f"no sheet {sheet!r} (sheet=, --sheet); the sheets are {brief_list(book.sheet_names)}")
        cells = _cells(book, sheet)
        several = len(book.sheet_names) > 1
    head = cells.head(HEAD_ROWS)
    layout = find_layout(head.astype(str).to_numpy().tolist(), settings)
    frame = cells.iloc[layout.start :].reset_index(drop=True)
    frame.columns = layout.names + [f"column_{position}" for position in range(len(layout.names), frame.shape[1])]
    frame = frame.assign(**{name: frame.iloc[:, position] for name, position in layout.copies.items()})
    typed = (cell for cell in head.iloc[layout.start :].to_numpy().ravel() if isinstance(cell, str))
    notes = layout.notes + ([f"Read the sheet {sheet!r}."] if several else [])
    return Table(frame, layout.time_unit, settings.decimal or find_decimal(typed), notes)


def _cells(book: pd.ExcelFile, sheet: str, rows: int | None = None) -> pd.DataFrame:
    return pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=rows).fillna("")


def _only_sheet(book: pd.ExcelFile) -> str:
    heads = {name: _cells(book, name, 30) for name in book.sheet_names}
    filled = [name for name, head in heads.items() if len(head) > 1]
    named = [name for name in filled if any(sum(map(is_ours, row)) > 1 for row in heads[name].to_numpy())]
    candidates = named or filled or book.sheet_names[:1]
    if len(candidates) > 1:
        raise ValueError(f"the sheets {brief_list(candidates)} all hold data; choose one with sheet= (--sheet)")
    return candidates[0]
