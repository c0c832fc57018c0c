"""What the readers of all formats share: the user's choices, and the table that they hand back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import pandas as pd

from steersman.models.data.runs import MAX_SAMPLES


@dataclass(frozen=True)
class Settings:
    """The options of `read_runs` that apply to each file, and `room`, the number of rows still allowed."""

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
    missing: Collection[str]
    text: Collection[str]
    room: int

    def check_size(self, rows: int) -> None:
        """Refuse a table that would take the study over the limit."""
        if rows > self.room:
            raise ValueError(f"its {rows:,} rows go over the limit of {MAX_SAMPLES:,} samples; read fewer at a time")


@dataclass
class Table:
    """One file's cells under our column names.

    Attributes:
        frame: The cells. The index counts the data rows from 0, and survives the removal of rows.
        time_unit: The unit that the file states for its time column.
        decimal: The decimal mark of numbers that are still text.
        notes: What was left out or assumed.
        typed: Whether the source had named, typed columns, so that an empty row may be a missed trial.
        name: The file, for messages.
        from_path: The labels in the file's path.
        calendar: Whether time was a calendar's, whose zero means nothing.
    """

    frame: pd.DataFrame
    time_unit: str | None = None
    decimal: str = "."
    notes: list[str] = field(default_factory=list)
    typed: bool = False
    name: str = ""
    from_path: Mapping[str, str] = field(default_factory=dict)
    calendar: bool = False

    def place(self, position: int, column: str) -> str:
        """A cell's place, for an error message."""
        return f"data row {self.frame.index[position] + 1}, column {column!r}"
