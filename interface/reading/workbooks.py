"""Read the sheets of an Excel or OpenDocument workbook."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from steersman.models.data.runs import brief_list, check_size
from steersman.reading.cells import NUMBER_LIKE, find_decimal
from steersman.reading.heading import HEAD_ROWS, find_heading
from steersman.reading.names import is_ours, tidy_name
from steersman.reading.source_table import ReadingOptions, SourceTable, blame
from steersman.reading.sources import FIELD

_CELL_COST = 8  # A workbook's cell, as a Python object, takes the memory of this many numbers.


def read_workbook(path: Path, options: ReadingOptions) -> list[SourceTable]:
    """The chosen sheet, or else the sheets that hold the same kind of data."""
    _check_size(path, options)
    field = FIELD.fullmatch(options.sheet or "")
    with pd.ExcelFile(path, engine="calamine") as book:
        names = book.sheet_names
        if options.sheet is not None and not field and options.sheet not in names:
            raise ValueError(f"no sheet {options.sheet!r} (sheet=, --sheet); the sheets are {brief_list(names)}")
        sheets = {
            name: pd.read_excel(book, name, header=None, dtype=object, na_filter=False).fillna("")
            for name in (names if options.sheet is None or field else [options.sheet])
        }
    chosen, tables = _data_sheets(sheets), []
    for name in chosen:
        with blame(f"sheet {name!r}"):
            table = _table(sheets[name], options)
        tables.append(replace(table, sheet=name if len(chosen) > 1 else None, labels={field[1]: name} if field else {}))
    if others := [repr(name) for name in names if name not in chosen]:
        tables[0].notes.append(f"Read the sheet(s) {brief_list(map(repr, chosen))}, and not {brief_list(others, 40)}.")
    return tables


def _check_size(path: Path, options: ReadingOptions) -> None:
    """A sheet is held as a full rectangle, out to its farthest cell."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        options.check_size(1, sum(entry.file_size for entry in archive.infolist()) / 4)
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/sheet")):
            with archive.open(name) as sheet:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                remedy = (
                    f"a sheet reaches {(corner[1] + corner[2]).decode()}, so clear its stray cells or save it as CSV"
                )
                check_size(0, _CELL_COST * columns * int(corner[2]), remedy)


def _table(cells: pd.DataFrame, options: ReadingOptions) -> SourceTable:
    head = cells.head(HEAD_ROWS)
    heading = find_heading(head.astype(str).to_numpy().tolist(), options)
    frame = cells.iloc[heading.start :].reset_index(drop=True)
    frame.columns = heading.names + [f"column_{position}" for position in range(len(heading.names), frame.shape[1])]
    frame = frame.assign(**{name: frame.iloc[:, position] for name, position in heading.copies.items()})
    typed = (cell for cell in head.iloc[heading.start :].to_numpy().ravel() if isinstance(cell, str))
    return SourceTable(frame, heading.time_unit, options.decimal or find_decimal(typed), heading.notes)


def _data_sheets(sheets: dict[str, pd.DataFrame]) -> list[str]:
    headers = {name: _header(cells) for name, cells in sheets.items() if len(cells) > 1}
    if not headers:
        return list(sheets)[:1]

    def like(name: str) -> tuple[str, ...]:
        own = headers[name]
        return tuple(n for n, other in headers.items() if n == name or 2 * len(own & other) > max(len(own), len(other)))

    ours = {name: sum(map(is_ours, header)) for name, header in headers.items()}
    # A sheet of people or conditions names them, but has no trials, times or signals.
    recorded = [name for name in headers if any(map(is_ours, headers[name] - {"operator", "run"}))]
    candidates = [name for name in recorded if ours[name] > 1] or recorded or list(headers)
    kinds = set(map(like, candidates))
    several = [kind for kind in kinds if len(kind) > 1]
    if len(kinds) > 1 and (recorded or len(several) != 1):
        raise ValueError(f"the sheets {brief_list(candidates)} hold different tables; choose one with sheet= (--sheet)")
    return list((several or list(kinds))[0])


def _header(cells: pd.DataFrame) -> set[str]:
    """The names in the row that is most like a header."""
    rows = [
        {tidy_name(cell) for cell in row if isinstance(cell, str) and cell and not NUMBER_LIKE.fullmatch(cell)}
        for row in cells.head(30).to_numpy()
    ]
    return max(rows, key=lambda names: (sum(map(is_ours, names)), len(names)))
