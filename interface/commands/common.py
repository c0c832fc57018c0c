"""What commands share: their options, and how they speak. Only the standard library is imported until one runs."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steersman.reading.options import add_reading_options, runs_from_options

if TYPE_CHECKING:
    import pandas as pd

    from steersman.models.data.runs import Runs

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Outcome:
    """What a command has to show.

    Attributes:
        text: For a person, on stdout.
        value: For `--json`. It may hold DataFrames, arrays and paths.
        status: 1 if part of the work failed.
    """

    text: str
    value: Any
    status: int = 0


def printable(text: str) -> str:
    """The text with control characters spelt out. Labels come from files, and must not be able to steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    """Tell the user about progress, on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def table_text(table: "pd.DataFrame", digits: str = ".4g") -> str:
    """A table for a terminal. An unnamed index is left out."""
    return table.to_string(index=any(table.index.names), float_format=lambda value: format(value, digits), na_rep="")


def add_data(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Add the positional data files and the options for reading them; see `read_data`."""
    parser.add_argument(
        "data", nargs="+" if required else "*", metavar="DATA", help="recordings: files, folders or patterns"
    )
    add_reading_options(parser)


def read_data(args: argparse.Namespace) -> "Runs":
    """Read the data files, and say briefly what they held."""
    runs = runs_from_options(args.data, args)
    say(f"Read {runs.describe()}")
    return runs


def add_out(parser: argparse.ArgumentParser, what: str, *, metavar: str = "FOLDER", required: bool = False) -> None:
    """Add `--out`, a Path or None, and `--overwrite`."""
    parser.add_argument("--out", type=Path, metavar=metavar, required=required, help=what)
    parser.add_argument("--overwrite", action="store_true", help="replace results that are already there")


def add_seed(parser: argparse.ArgumentParser) -> None:
    """Add `--seed`."""
    parser.add_argument("--seed", type=_seed, default=0, metavar="N", help="the same seed gives the same result")


def add_cores(parser: argparse.ArgumentParser) -> None:
    """Add `--cores`."""
    parser.add_argument("--cores", type=count, metavar="N", help="how many to use (default: all)")


def add_jobs(parser: argparse.ArgumentParser) -> None:
    """Add `--cores` and `--scheduler`; see `executor_from`."""
    add_cores(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the jobs on this Dask scheduler's workers")


@contextmanager
def executor_from(args: argparse.Namespace) -> Iterator[Any]:
    """The `executor` that the options ask for: a Dask client, or None for this machine."""
    if args.scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install steersman[dask]") from None
    try:
        client = Client(args.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {args.scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {args.scheduler}")
        yield client


def count(text: str, least: int = 1) -> int:
    """An option's type: a whole number from 1."""
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number from {least}, not {text!r}")
    return int(text)


def _seed(text: str) -> int:
    return count(text, 0)
