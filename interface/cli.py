"""The `steersman` command. See `steersman.commands` for how to add to it."""

import argparse
import io
import json
import math
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, NoReturn

import steersman
from steersman.commands import COMMANDS
from steersman.commands.common import printable, say


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"steersman {version('steersman')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, or 1 if part of the work failed, 2 for bad input, 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it has a code page that lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parser().parse_args(argv)
        args.words = ["steersman", *(sys.argv[1:] if argv is None else argv)]
        # Whatever a library prints must not spoil the one JSON value on stdout.
        with warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            outcome = args.run(args)
        text = json.dumps(_plain(outcome.value), allow_nan=False) if args.json else printable(outcome.text)
        print(text, flush=True)
        return outcome.status
    except SystemExit as finished:  # --help and --version
        return int(finished.code or 0)
    except BrokenPipeError:  # The reader, such as `head`, has all it wants; Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        say("steersman: interrupted; finished files are kept")
        return 130
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        say("steersman: " + " ".join(_cause(error).split()))
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="steersman", description=steersman.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"steersman.commands.{name}")
        summary = str(module.__doc__).splitlines()[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        module.add_options(command)
        command.add_argument("--json", action="store_true", help="print one JSON value instead of text")
        command.set_defaults(run=module.run)
    return parser


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _plain(value: Any) -> Any:
    """What strict JSON can hold: tables become lists of rows, and missing or infinite numbers become null."""
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        value = value.reset_index(drop=not any(value.index.names)).to_dict("records")
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if value is None or value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float) else str(value)
