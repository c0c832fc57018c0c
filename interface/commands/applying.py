"""What `decode`, `classify` and `simulate` share: saved fits and recordings in, one table out."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steersman.commands import common
from steersman.storage.writing import check_writable

if TYPE_CHECKING:
    from steersman.models.data.runs import Runs


def add_applying_options(parser: argparse.ArgumentParser, table: str, *, needs_data: bool = True) -> None:
    """Add the options that `take_fits` and `table_path` read."""
    common.add_data(parser, required=needs_data)
    parser.add_argument(
        "--fits",
        "--fit",
        action="append",
        default=[],
        metavar="PATH",
        help="a saved fit or posterior, or a folder of them; repeatable. They may also be given among the data files",
    )
    common.add_out(parser, f"a CSV file for the table, or a folder for {table}", metavar="PATH")
    parser.set_defaults(table=table, needs_data=needs_data)


def take_fits(args: argparse.Namespace) -> dict[Any, Any]:
    """Load the saved fits by name, leaving only recordings in `args.data`."""
    from steersman.storage.saving import load_named, saved_in

    among = [each for each in args.data if each.endswith(".nc") or saved_in(Path(each))]
    args.data = [each for each in args.data if each not in among]
    if not args.fits and not among:
        raise ValueError("no saved fits were given; name what `steersman fit --out` wrote with --fits")
    if args.needs_data and not args.data:
        raise ValueError("only saved fits were given; name the recordings too")
    return load_named([*args.fits, *among])


def paired(fits: dict[Any, Any], runs: "Runs", by: str) -> list[tuple[Any, "Runs"]]:
    """A lone fit serves every run. Several are matched to the runs by name."""
    from steersman.models.data.runs import brief_list

    if len(fits) == 1:
        return [(next(iter(fits.values())), runs)]
    named, groups = {str(name): fit for name, fit in fits.items()}, runs.split(by)
    if missing := [name for name in groups if str(name) not in named]:
        raise ValueError(
            f"there is no fit for {by} {brief_list(missing)}, only for {brief_list(fits)}; "
            "give one fit's file, or choose runs with --where"
        )
    return [(named[str(name)], part) for name, part in groups.items()]


def table_path(args: argparse.Namespace) -> Path | None:
    """Where the table goes, checked to be free."""
    path = args.out
    if path is None:
        return None
    if path.is_dir() or not path.suffix:
        path = path / args.table
    elif not path.name.lower().endswith((".csv", ".csv.gz")):
        raise ValueError(f"--out takes a folder or a name that ends in .csv or .csv.gz, not {path}")
    check_writable(path, overwrite=args.overwrite)
    return path
