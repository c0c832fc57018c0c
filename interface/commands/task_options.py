"""What `simulate`, `report` and `record` share: the plant, and the reference to track."""

import argparse
from typing import Any

import steersman as sm

_REFERENCES = {"steps": "StepsAndRamps", "sines": "SumOfSines"}


def add_plant_option(parser: argparse.ArgumentParser, effect: str) -> None:
    """Add `--plant`."""
    parser.add_argument(
        "--plant",
        help="brick, or numerator/denominator such as 1/1,1,0 for 1/(s²+s); @0.1 adds a delay, and ; parts axes. "
        f"Write --plant=-1/1,0 for a negative gain. {effect}",
    )


def add_task_options(parser: argparse.ArgumentParser, without_plant: str) -> None:
    """Add `--plant`, `--seconds`, and what `reference_from` reads."""
    add_plant_option(parser, without_plant)
    parser.add_argument(
        "--reference", choices=list(_REFERENCES), help="steps and ramps (the default), or a sum of sines"
    )
    parser.add_argument("--seconds", type=float, help="the length of a run (default: 90)")


def reference_from(args: argparse.Namespace) -> Any:
    """The reference that was asked for, or None."""
    return args.reference and getattr(sm, _REFERENCES[args.reference])()
