"""Draw from each operator's posterior, or from a population's."""

import argparse

import steersman as sm
from steersman.commands import common
from steersman.commands.estimating import add_estimating_options, estimate_and_save
from steersman.commands.model_options import add_level_options, levels_from

_PASSED_ON = ("chains", "draws", "tune", "target_accept")


def add_options(parser: argparse.ArgumentParser) -> None:
    add_estimating_options(parser)
    add_level_options(parser)
    add = parser.add_argument_group("sampling").add_argument
    add(
        "--pooling",
        choices=["none", "partial", "complete"],
        help="none: a posterior each (the default); partial: a population, whose groups --by names; "
        "complete: one for everyone (the default for --model trust)",
    )
    add("--chains", type=common.count, metavar="N", help="how many chains (default: 4)")
    add("--draws", type=common.count, metavar="N", help="in each chain (default: 1000)")
    add("--tune", type=common.count, metavar="N", help="warm-up draws in each chain")
    add("--target-accept", type=float, metavar="RATE", help="run the chains once, at this acceptance rate")


def run(args: argparse.Namespace) -> common.Outcome:
    options = {name: value for name in _PASSED_ON if (value := getattr(args, name)) is not None}
    if args.model == "trust" and args.pooling == "none":
        raise ValueError("--model trust takes --pooling complete or partial, since one person's trials are too few")
    pooling = args.pooling or ("complete" if args.model == "trust" else "none")
    return estimate_and_save(sm.sample, args, pooling, **options, **levels_from(args))
