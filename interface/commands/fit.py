"""Find each operator's modes and gains."""

import argparse

import steersman as sm
from steersman.commands import common
from steersman.commands.estimating import add_estimating_options, estimate_and_save


def add_options(parser: argparse.ArgumentParser) -> None:
    add_estimating_options(parser)
    parser.add_argument(
        "--starts", type=common.count, metavar="N", help="random starts (default: until no better optimum turns up)"
    )


def run(args: argparse.Namespace) -> common.Outcome:
    return estimate_and_save(sm.fit, args, "complete" if args.model == "trust" else "none", starts=args.starts)
