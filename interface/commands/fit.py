"""Find each operator's modes and gains."""

import argparse

import steersman as sm
from steersman.commands import common
from steersman.commands.study import add_study_options, run_study


def add_options(parser: argparse.ArgumentParser) -> None:
    add_study_options(parser)
    parser.add_argument(
        "--starts", type=common.count, metavar="N", help="random starts (default: until no better optimum turns up)"
    )


def run(args: argparse.Namespace) -> common.Outcome:
    return run_study(sm.fit_each, args, starts=args.starts)
