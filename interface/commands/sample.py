"""Draw from each operator's posterior, or from a population's."""

import argparse
from typing import Any

import steersman as sm
from steersman.commands import common
from steersman.commands.model_options import model_from
from steersman.commands.study import add_study_options, closing_line, facts_of, run_study
from steersman.storage.writing import check_writable, write_table

_SETTINGS = ("chains", "draws", "tune", "target_accept")


def add_options(parser: argparse.ArgumentParser) -> None:
    add_study_options(parser)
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
    options = {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}
    if args.model == "trust" and args.pooling == "none":
        raise ValueError("--model trust takes --pooling complete or partial, since one person's trials are too few")
    if args.pooling == "partial" or (args.pooling == "complete" and args.model != "trust"):
        return _together(args, options)
    return run_study(sm.sample_each, args, **options)


def _together(args: argparse.Namespace, options: dict[str, Any]) -> common.Outcome:
    """One posterior for all the operators."""
    partial, by = args.pooling == "partial", None if args.by == "operator" else args.by
    if args.scheduler:
        raise ValueError(f"--pooling {args.pooling} is a single job, so it takes no --scheduler")
    if by and not partial:
        raise ValueError("--pooling complete makes one posterior for everyone, so it takes no --by")
    files = {"result": "population.nc", "operators": "operators.csv"} if partial else {"result": "everyone.nc"}
    paths = {name: args.out / file for name, file in {**files, "summary": "summary.csv"}.items()} if args.out else {}
    for path in paths.values():
        check_writable(path, overwrite=args.overwrite)
    model, runs = model_from(args), common.read_data(args)
    result = sm.sample(model, runs, pooling=args.pooling, by=by, seed=args.seed, cores=args.cores, **options)

    tables = {"summary": result.summary().rename_axis("parameter")}
    if partial:
        from steersman.studies import Study

        tables["operators"] = Study((str(name), each) for name, each in result.operators.items()).summary()
    if paths:
        sm.save(result, paths["result"], overwrite=args.overwrite)
        for name, table in tables.items():
            write_table(table, paths[name], overwrite=args.overwrite)
    value = {"pooling": args.pooling, **facts_of(result), "notes": result.notes, **tables, "files": paths}
    return common.Outcome(f"{result!r}\n\n{closing_line(args.out)}", value)
