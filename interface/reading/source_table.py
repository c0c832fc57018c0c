"""What the readers of all formats share: the user's choices, and the table that they hand back."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from steersman.models.data.runs import check_size

type Values = str | float | Collection[str | float] | Mapping[str, str | float | Collection[str | float]]


class ListedValues:
    """The values that an option lists, for every column or, in a mapping, column by column."""

    def __init__(self, values: Values) -> None:
        listed = values if isinstance(values, Mapping) else {"*": values}
        self._texts = {
            name: list(map(str, each if isinstance(each, Iterable) and not isinstance(each, str) else [each]))
            for name, each in listed.items()
        }

    def __bool__(self) -> bool:
        return any(self._texts.values())

    @property
    def columns(self) -> list[str]:
        """The columns that are named."""
        return [name for name in self._texts if name != "*"]

    def texts(self, column: str) -> list[str]:
        """The values for a column, as they are written."""
        return self._texts.get("*", []) + self._texts.get(column, [])

    def numbers(self, column: str) -> list[float]:
        """Those of them that are numbers."""
        return (
            pd.to_numeric(pd.Series(texts), errors="coerce").dropna().tolist() if (texts := self.texts(column)) else []
        )


@dataclass(frozen=True)
class ReadingOptions:
    """The options of `read_runs` that apply to each file.

    Attributes:
        joining: Whether the file is a table to be joined, which need not have the columns that `columns` names.
        rows_read, cells_read: How much of the limit earlier files have used.
    """

    dt: float | None
    columns: Mapping[str, str | int | None]
    time_unit: str | None
    rate: float | None
    separator: str | None
    decimal: str | None
    encoding: str
    header: int | None
    sheet: str | None
    samples_in: str | None
    missing: ListedValues
    valid: ListedValues
    text: Collection[str]
    joining: bool = False
    rows_read: int = 0
    cells_read: int = 0

    def check_size(self, rows: float, columns: float) -> None:
        """Refuse a table that would take the study over the limit."""
        check_size(self.rows_read + rows, self.cells_read + rows * columns)

    def sets_aside(self, name: str) -> bool:
        """Whether the user said that no column is to be read under one of our names."""
        return name in self.columns and self.columns[name] is None


@dataclass
class SourceTable:
    """The cells of one file, sheet or DataFrame, under our column names.

    Attributes:
        frame: The cells. The index counts the data rows from 0, and survives the removal of rows.
        time_unit: The unit that the file states for its time column.
        decimal: The decimal mark of numbers that are still text.
        notes: What was left out or assumed.
        typed: Whether the source had named, typed columns, so that an empty row may be a missed trial.
        sheet: Its name, if it is one of several that were read from a workbook.
        name: The source, for messages.
        path: The file, if it came from one.
        labels: The values that its path or sheet gives for further columns.
        defaults: The labels that it was given for want of any.
        calendar: Whether time was a calendar's, whose zero means nothing.
    """

    frame: pd.DataFrame
    time_unit: str | None = None
    decimal: str = "."
    notes: list[str] = field(default_factory=list)
    typed: bool = False
    sheet: str | None = None
    name: str = ""
    path: Path | None = None
    labels: dict[str, str] = field(default_factory=dict)
    defaults: list[str] = field(default_factory=list)
    calendar: bool = False

    def place(self, position: int, column: str) -> str:
        """A cell's place, for an error message."""
        return f"data row {self.frame.index[position] + 1}, column {column!r}"


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Start any complaint about the input with its name, and keep it to one line."""
    try:
        yield
    except ValueError as error:
        raise ValueError(" ".join(f"{name}: {error}".splitlines())) from None


def run_at(frame: pd.DataFrame, row: int) -> str:
    """The run that a row belongs to, for a message."""
    return ", ".join(f"{key} {frame[key].iloc[row]}" for key in ("operator", "run") if key in frame)
