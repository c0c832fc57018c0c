"""`read_runs`: from files or DataFrames to tidy runs."""

import codecs
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from steersman.models.data.resampling import hold_events, resample
from steersman.models.data.resolution import shared_step
from steersman.models.data.runs import KEYS, Runs, brief_list
from steersman.reading.categories import plain_columns
from steersman.reading.clock import read_clock
from steersman.reading.codes import refuse_codes
from steersman.reading.errors import add_errors, check_error
from steersman.reading.joining import join_table
from steersman.reading.labels import label_tables, refuse_unnamed_people, spelling_notes
from steersman.reading.loading import Source, load_tables
from steersman.reading.ordering import group_rows, order_rows, refuse_unnamed_order
from steersman.reading.source_table import ListedValues, ReadingOptions, SourceTable, Values, blame
from steersman.reading.stacking import stack_tables
from steersman.reading.units import PER_SECOND

_MOST_NOTED = 10  # files that are named in one note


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
    missing: Values = (),
    valid: Values = (),
    text: Collection[str] = (),
    join: Source | Iterable[Source] | None = None,
) -> Runs:
    """Read recordings into tidy runs on one clock.

    Every row, file and person is in the result or is named in its notes as left out, or else the read is refused.

    Args:
        source: A text table, workbook, JSON, Parquet or MATLAB file, a folder, a glob, a pattern such as
            `"data/{operator}/run{run}.csv"`, a DataFrame, or several of these. Runs are only resampled or joined.
        dt: Seconds between samples, by default the recording's own. Ticks between samples are interpolated.
        columns: Our name for a header or a position from 0, as `{"control": "stick"}`. None sets a column aside.
        resolution: The device's step for a signal, in place of the one found. None means that it has none.
        time_unit: "s", "ms", "us", "ns", "min" or "days".
        rate: Samples per second, for a recording with no time column.
        hold: Rows are events, each of which lasts until the next. Needs `dt`.
        separator: The character between cells.
        decimal: "." or ",".
        encoding: The text's encoding, if not UTF-8.
        header: The header's line, from 1, or 0 for none.
        sheet: The name of a workbook's sheet, or "{operator}" or "{run}" for what all its sheets are named by.
        samples_in: Whether each run's samples lie in one of a MATLAB matrix's "rows" or "columns".
        missing: Further values that mean no value, such as -999, or those of some columns: `{"rating": [99]}`.
        valid: Values that look like such codes but are real, in the same forms.
        text: Columns to keep as text.
        join: Tables with a row for each operator or run, whose other columns are added.

    Raises:
        ValueError: The input is unreadable or ambiguous. The message names the place, and the option that settles it.
    """
    options = ReadingOptions(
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
        missing=ListedValues(missing),
        valid=ListedValues(valid),
        text=[text] if isinstance(text, str) else text,
    )
    _check(options, hold)
    facts = _tables_to_join(join, options)
    if isinstance(source, Runs):
        if columns or time_unit or rate or hold or ((options.missing or text) and not facts):
            raise ValueError("Runs take only dt, resolution and join; pass runs.frame to read them anew")
        runs = _set_resolution(source, resolution or {})
        runs = runs if dt is None else resample(runs, dt)
    else:
        tables, notes = load_tables(source, options, [table.path for table in facts if table.path])
        name = brief_list((table.name for table in tables), 3)
        notes += label_tables(tables, options)
        calendar, errors = _read_columns(tables, options)
        with blame(name):
            runs = _as_runs(tables, notes, options)
            del tables
            if not options.sets_aside("trial"):
                refuse_unnamed_order(runs)
            runs = order_rows(runs, events=hold)
            for error in errors:
                check_error(runs, error)
            runs = _set_resolution(runs.described(resolution=_find_resolution(runs)), resolution or {})
            if "time" in runs.frame:
                runs = _on_clock(runs, dt, calendar=calendar, hold=hold)
            runs = replace(runs, frame=plain_columns(runs.frame))
    for table in facts:
        with blame(table.name):
            refuse_codes(table.frame, options)
            runs = join_table(runs, table)
    for column in options.missing.columns + options.valid.columns:
        if column not in runs.frame:
            raise ValueError(f"missing or valid names {column!r}, but the columns are {brief_list(runs.frame, 40)}")
    return runs


def _check(options: ReadingOptions, hold: bool) -> None:
    for name, number in (("dt", options.dt), ("rate", options.rate)):
        if number is not None and not (isinstance(number, int | float | np.number) and 0 < number < np.inf):
            raise ValueError(f"{name} must be a positive number, not {number!r}")
    for name, allowed in (("time_unit", PER_SECOND), ("decimal", (".", ",")), ("samples_in", ("rows", "columns"))):
        if getattr(options, name) not in (None, *allowed):
            raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {getattr(options, name)!r}")
    if options.separator is not None and len(options.separator) != 1:
        raise ValueError(f"separator must be one character, not {options.separator!r}")
    if hold and options.dt is None:
        raise ValueError("hold needs dt= (--dt), the seconds between samples")
    try:
        codecs.lookup(options.encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {options.encoding!r}") from None


def _tables_to_join(join: Source | Iterable[Source] | None, options: ReadingOptions) -> list[SourceTable]:
    if join is None or (isinstance(join, list | tuple) and not join):
        return []
    # These describe how the recordings are laid out, and a second table is seldom laid out alike.
    plain = replace(options, header=None, sheet=None, separator=None, decimal=None, joining=True)
    return load_tables(join, plain)[0]


def _read_columns(tables: list[SourceTable], options: ReadingOptions) -> tuple[bool, list[str]]:
    """Give each table its seconds and its errors. Returns whether any clock is a calendar, and the errors given."""
    given = []
    for table in tables:
        with blame(table.name):
            read_clock(table, options)
            given += add_errors(table)
    return any(table.calendar for table in tables), list(dict.fromkeys(given))


def _as_runs(tables: list[SourceTable], notes: list[str], options: ReadingOptions) -> Runs:
    frame, column_notes = stack_tables(tables)
    if all("operator" in table.defaults for table in tables) and not options.sets_aside("operator"):
        refuse_unnamed_people(frame)
    refuse_codes(frame, options)
    homes: dict[str, list[str]] = {}
    for table in tables:
        for note in table.notes:
            homes.setdefault(note, []).append(table.name)
    own = [note if len(tables) == 1 else f"{brief_list(names, _MOST_NOTED)}: {note}" for note, names in homes.items()]
    return group_rows(frame).described(notes=(*notes, *own, *column_notes, *spelling_notes(frame)))


def _find_resolution(runs: Runs) -> dict[str, float]:
    signals = [name for name in runs.frame if name not in (*KEYS, "time") and runs.frame[name].dtype.kind in "if"]
    return {name: step for name in signals if (step := shared_step(runs.frame[name].to_numpy(), runs.bounds))}


def _set_resolution(runs: Runs, given: Mapping[str, float | None]) -> Runs:
    for name, step in given.items():
        if name not in runs.frame:
            raise ValueError(f"resolution names {name!r}, but the columns are {brief_list(runs.frame, 40)}")
        if step is not None and not 0 <= step < np.inf:
            raise ValueError(f"the resolution of {name!r} must be a positive step, or 0 for none, not {step!r}")
    return runs.described(resolution={name: float(step) for name, step in {**runs.resolution, **given}.items() if step})


def _on_clock(runs: Runs, dt: float | None, *, calendar: bool, hold: bool) -> Runs:
    if calendar:
        time = runs.frame["time"].to_numpy()
        runs = replace(
            runs, frame=runs.frame.assign(time=time - np.repeat(time[runs.bounds[:-1]], np.diff(runs.bounds)))
        )
    return hold_events(runs, dt) if hold and dt is not None else resample(runs, dt)
