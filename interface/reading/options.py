"""The command line's options for reading. Only the standard library is imported until a file is read."""

import argparse
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from steersman.reading.units import PER_SECOND

if TYPE_CHECKING:
    from steersman.models.data.runs import Runs

_PASSED_ON = "dt time_unit rate hold separator decimal encoding header sheet samples_in text join"


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `runs_from_options` reads."""
    add = parser.add_argument_group("reading recordings").add_argument
    add("--dt", type=float, metavar="SECONDS", help="the time between samples (default: as recorded)")
    for flag, form, purpose in [
        ("--column", "OURS=THEIRS", "read a header, or a position from 0, as our column: control=stick"),
        ("--where", "COLUMN=VALUE[,VALUE]", "keep only these rows: split=train"),
        ("--resolution", "SIGNAL=STEP", "the device's step, or 0 for none (default: found from the data)"),
        ("--missing", "[COLUMN=]VALUE", "a further value that means no value: --missing=-999"),
        ("--valid", "[COLUMN=]VALUE", "a value that looks like a code for no value, but is real"),
        ("--join", "FILE", "a table of conditions or ages, with a row for each operator or run"),
        ("--text", "COLUMN", "keep this column as text"),
    ]:
        add(flag, action="append", default=[], metavar=form, help=f"{purpose}; repeatable")
    add("--time-unit", choices=list(PER_SECOND), help="the unit of the time column")
    add("--rate", type=float, metavar="HZ", help="samples per second, for files with no time column")
    add("--hold", action="store_true", help="rows are events that last until the next; needs --dt")
    add("--separator", type=_separator, metavar="CHARACTER", help="the character between cells, or 'tab'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="the text's encoding (default: UTF-8)")
    add("--header", type=int, metavar="LINE", help="the header's line, from 1, or 0 for none")
    add("--sheet", metavar="NAME", help="a workbook's sheet, or {operator} or {run} for what its sheets are named by")
    add("--samples-in", choices=["rows", "columns"], help="where a run's samples lie in a MATLAB matrix")


def runs_from_options(paths: Iterable[str | os.PathLike], args: argparse.Namespace) -> "Runs":
    """Read the files as the parsed options say."""
    from steersman.reading.read import read_runs

    runs = read_runs(
        paths,
        columns={ours: theirs or None for ours, theirs in _pairs("--column", args.column)},
        resolution={name: _number("--resolution", step) for name, step in _pairs("--resolution", args.resolution)},
        missing=_by_column(args.missing),
        valid=_by_column(args.valid),
        **{name: getattr(args, name) for name in _PASSED_ON.split()},
    )
    for column, listed in _pairs("--where", args.where):
        values: list = [value.strip() for value in listed.split(",")]
        if column in runs.frame and runs.frame[column].dtype.kind in "if":
            values = [_number(f"--where {column}", value) for value in values]
        runs = runs.select(**{column: values})
    return runs


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _pairs(flag: str, items: list[str]) -> list[tuple[str, str]]:
    for item in items:
        if "=" not in item[1:]:
            raise ValueError(f"{flag} takes NAME=VALUE, not {item!r}")
    return [(name.strip(), value) for name, _, value in (item.partition("=") for item in items)]


def _by_column(items: list[str]) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = {}
    for item in items:
        column, _, value = item.partition("=") if "=" in item[1:] else ("*", "", item)
        listed.setdefault(column.strip(), []).append(value)
    return listed


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{flag} takes a number, not {text!r}") from None
