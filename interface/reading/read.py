"""`read_runs`: from files or DataFrames to tidy runs."""

import codecs
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from steersman.models.data.resampling import hold_events, resample
from steersman.models.data.resolution import shared_step
from steersman.models.data.runs import KEYS, MAX_SAMPLES, Runs, brief_list
from steersman.reading.categories import as_categories, plain_columns
from steersman.reading.cells import clean_cells
from steersman.reading.clock import read_clock
from steersman.reading.delimited import read_delimited
from steersman.reading.excel import read_excel
from steersman.reading.frames import read_frame, read_parquet
from steersman.reading.labels import add_labels, natural_labels, spelling_notes
from steersman.reading.matlab import read_matlab
from steersman.reading.options import TIME_UNITS
from steersman.reading.ordering import group_rows, order_times
from steersman.reading.settings import Settings, Table
from steersman.reading.sources import find_files

type Source = str | os.PathLike | pd.DataFrame

_READERS = {
    ".xlsx": read_excel,
    ".xlsm": read_excel,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".mat": read_matlab,
}


def read_runs(
    source: Source | Iterable[Source] | Runs,
    *,
    dt: float | None = None,
    columns: Mapping[str, str | int | None] | None = None,
    resolution: Mapping[str, float | None] | None = None,
    time_unit: str | None = None,
    rate: float | None = None,
    hold: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    samples_in: str | None = None,
    missing: Collection[str | float] = (),
    text: Collection[str] = (),
) -> Runs:
    """Read recordings into tidy runs on one clock.

    Args:
        source: A CSV, TSV, Excel, Parquet or MATLAB file, a folder, a glob, a pattern such as
            `"data/{operator}/run{run}.csv"`, a DataFrame, or several of these. Runs are only resampled.
        dt: Seconds between samples, by default the recording's own. The nearest recorded samples are taken.
        columns: Our name for a header or a position from 0, as `{"control": "stick"}`. None sets a column aside.
        resolution: The device's step for a signal, in place of the one found. None means that it has none.
        time_unit: "s", "ms", "us", "ns", "min" or "days".
        rate: Samples per second, for a recording with no time column.
        hold: Rows are events, each of which lasts until the next. Needs `dt`.
        separator: The character between cells.
        decimal: "." or ",".
        encoding: The text's encoding, if not UTF-8.
        header: The header's line, from 1, or 0 for none.
        sheet: The name of an Excel sheet.
        samples_in: Whether each run's samples lie in one of a MATLAB matrix's "rows" or "columns".
        missing: Further values that mean no value, such as -999.
        text: Columns to keep as text.

    Raises:
        ValueError: The input is unreadable or ambiguous. The message names the place, and the option that settles it.
    """
    settings = Settings(
        dt=dt,
        columns=columns or {},
        time_unit=time_unit,
        rate=rate,
        separator=separator,
        decimal=decimal,
        encoding=encoding or "utf-8-sig",
        header=header,
        sheet=sheet,
        samples_in=samples_in,
        missing=[str(value) for value in ([missing] if isinstance(missing, str | int | float) else missing)],
        text=[text] if isinstance(text, str) else text,
        room=MAX_SAMPLES,
    )
    _check(settings, hold)
    if isinstance(source, Runs):
        if columns or time_unit or rate or hold or settings.missing or text:
            raise ValueError("Runs take only dt and resolution; pass runs.frame to read them anew")
        runs = _set_resolution(source, resolution or {})
        return runs if dt is None else resample(runs, dt)

    tables = _read_tables([source] if isinstance(source, str | os.PathLike | pd.DataFrame) else source, settings)
    with _blame(brief_list((table.name for table in tables), 3)):
        runs = _join(tables)
        calendar = any(table.calendar for table in tables)
        del tables
        runs = _set_resolution(replace(runs, resolution=_find_resolution(runs)), resolution or {})
        if "time" in runs.frame:
            runs = _on_clock(runs, dt, calendar=calendar, hold=hold)
        return replace(runs, frame=plain_columns(runs.frame))


def _check(settings: Settings, hold: bool) -> None:
    for name, number in (("dt", settings.dt), ("rate", settings.rate)):
        if number is not None and not (isinstance(number, int | float | np.number) and 0 < number < np.inf):
            raise ValueError(f"{name} must be a positive number, not {number!r}")
    for name, allowed in (("time_unit", TIME_UNITS), ("decimal", (".", ",")), ("samples_in", ("rows", "columns"))):
        if getattr(settings, name) not in (None, *allowed):
            raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {getattr(settings, name)!r}")
    if settings.separator is not None and len(settings.separator) != 1:
        raise ValueError(f"separator must be one character, not {settings.separator!r}")
    if hold and settings.dt is None:
        raise ValueError("hold needs dt= (--dt), the seconds between samples")
    try:
        codecs.lookup(settings.encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {settings.encoding!r}") from None


@contextmanager
def _blame(name: str) -> Iterator[None]:
    """Start any complaint about the input with its name, and keep it to one line."""
    try:
        yield
    except ValueError as error:
        raise ValueError(" ".join(f"{name}: {error}".splitlines())) from None


def _read_tables(sources: Iterable[Source], settings: Settings) -> list[Table]:
    """Each file's table, clean, labelled and in seconds."""
    parts: list[tuple[Path | pd.DataFrame, dict[str, str]]] = []
    for source in sources if isinstance(sources, Iterable) else [sources]:
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise ValueError(f"expected a path or a DataFrame, not {type(source).__name__}")
        parts += [(source, {})] if isinstance(source, pd.DataFrame) else find_files(source)
    if not parts:
        raise ValueError("no files were given")
    stems = [part.name.removesuffix(".gz").rsplit(".", 1)[0] for part, _ in parts if isinstance(part, Path)]
    named = len(set(stems)) == len(parts) > 1

    tables = []
    for index, (part, labels) in enumerate(parts):
        name = str(part) if isinstance(part, Path) else "DataFrame" + f" {index + 1}" * (len(parts) > 1)
        with _blame(name):
            table = _read_file(part, settings) if isinstance(part, Path) else read_frame(part, settings)
            settings.check_size(len(table.frame))
            clean_cells(table, settings)
            table.name, table.from_path = name, labels
            add_labels(table, stems[index] if named else str(index + 1))
            read_clock(table, settings)
        tables.append(table)
        settings = replace(settings, room=settings.room - len(table.frame))
    return tables


def _read_file(path: Path, settings: Settings) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".zip", ".json", ".nc"):
        raise ValueError(f"{suffix} files are not read as recordings; use CSV, .xlsx, Parquet or .mat")
    try:
        return _READERS.get(suffix, read_delimited)(path, settings)
    except (ValueError, MemoryError):
        raise
    # Each library has its own exceptions for a damaged file, with no common base.
    except Exception as error:
        raise ValueError(f"it cannot be read ({error or type(error).__name__})") from error


def _join(tables: list[Table]) -> Runs:
    """All the tables as runs, with the labels first and the errors added."""
    frames = [_with_errors(table.frame) for table in tables]
    notes = [note if len(tables) == 1 else f"{table.name}: {note}" for table in tables for note in table.notes]
    if len(notes) > 10:
        notes[10:] = [f"There are {len(notes) - 10:,} more notes like these."]
    if len(frames) > 1:
        _check_alike(dict(zip((table.name for table in tables), frames, strict=False)), len(frames))
    frame = _stack(frames)
    from_paths = [name for table in tables for name in table.from_path]
    for name in {*KEYS, *from_paths}:
        frame[name] = natural_labels(as_categories(frame[name]))
    first = [name for name in (*KEYS, "time") if name in frame]
    frame = frame[first + [name for name in frame if name not in first]]
    return replace(group_rows(frame), notes=(*notes, *spelling_notes(frame)))


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    texts = [name for name in frames[0] if all(name in f and f[name].dtype == "category" for f in frames)]
    frame = pd.concat([f.drop(columns=texts) for f in frames], ignore_index=True)
    frame = frame.assign(**{name: union_categoricals([f[name] for f in frames]) for name in texts})
    frame = frame.astype({name: "category" for name in frame if frame[name].dtype == object})
    return frame[list(dict.fromkeys(name for f in frames for name in f))]


def _check_alike(frames: dict[str, pd.DataFrame], count: int) -> None:
    if len(frames) < count:
        raise ValueError("a file is given twice")
    if len(timeless := [name for name, frame in frames.items() if "time" not in frame]) not in (0, count):
        raise ValueError(f"{timeless[0]} has no time column, but other files have")
    homes: dict[tuple, str] = {}
    kinds: dict[str, tuple[bool, str]] = {}
    for name, frame in frames.items():
        for operator, run in Runs(frame).keys.drop_duplicates().itertuples(index=False):
            if (home := homes.setdefault((operator, run), name)) != name:
                raise ValueError(
                    f"operator {operator}, run {run} is in both {home} and {name}; "
                    "label the files with a pattern such as 'data/{operator}/{run}.csv'"
                )
        for column in frame.columns[frame.notna().any()]:
            is_text = frame[column].dtype.kind == "O"
            was_text, home = kinds.setdefault(column, (is_text, name))
            if was_text != is_text:
                raise ValueError(f"column {column!r} is text in only one of {home} and {name}; set text= (--text)")


def _with_errors(frame: pd.DataFrame) -> pd.DataFrame:
    numbers = [name for name in frame if frame[name].dtype.kind in "if"]
    axes = [name.removeprefix("reference") for name in numbers if name.partition("_")[0] == "reference"]
    axes = [axis for axis in axes if f"output{axis}" in numbers and f"error{axis}" not in frame]
    return frame.assign(**{f"error{axis}": frame[f"reference{axis}"] - frame[f"output{axis}"] for axis in axes})


def _find_resolution(runs: Runs) -> dict[str, float]:
    signals = [name for name in runs.frame if name not in (*KEYS, "time") and runs.frame[name].dtype.kind in "if"]
    return {name: step for name in signals if (step := shared_step(runs.frame[name].to_numpy(), runs.bounds))}


def _set_resolution(runs: Runs, given: Mapping[str, float | None]) -> Runs:
    for name, step in given.items():
        if name not in runs.frame:
            raise ValueError(f"resolution names {name!r}, but the columns are {brief_list(runs.frame, 40)}")
        if step is not None and not 0 <= step < np.inf:
            raise ValueError(f"the resolution of {name!r} must be a positive step, or 0 for none, not {step!r}")
    return replace(runs, resolution={name: float(step) for name, step in {**runs.resolution, **given}.items() if step})


def _on_clock(runs: Runs, dt: float | None, *, calendar: bool, hold: bool) -> Runs:
    runs = order_times(runs, events=hold)
    if calendar:
        time = runs.frame["time"].to_numpy()
        runs = replace(
            runs, frame=runs.frame.assign(time=time - np.repeat(time[runs.bounds[:-1]], np.diff(runs.bounds)))
        )
    return hold_events(runs, dt) if hold and dt is not None else resample(runs, dt)
