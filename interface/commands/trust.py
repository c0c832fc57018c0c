"""`--model trust`: one model for all the people in a trial table, and the tables that a planner loads."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.storage.writing import check_writable, write_table

if TYPE_CHECKING:
    from steersman.models.model import Model

_TABLES = ("initial", "transition", "observation", "forecast")
_OPTIONS = {  # for each argument of `trust_model`
    "response": ("--response", "COLUMN", "what the person did (default: intervened)"),
    "trusting": ("--trusting", "VALUE", "the response that shows trust (default: 0 for intervened, 1 for followed)"),
    "action": ("--action", "COLUMN", "what the robot set out to do"),
    "outcome": ("--outcome", "COLUMN", "how the trial ended, which moves trust for the next"),
    "rating": ("--rating", "COLUMN", "an ordered rating, given before the outcome"),
    "where": ("--scored-where", "TERM", "the trials whose response shows trust: 'agreed_before == 0'"),
    "known": ("--known", "COLUMN", "trust or distrust, where it is known"),
}


def add_trust_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `trust_settings` reads."""
    add = parser.add_argument_group("with --model trust").add_argument
    for name, (flag, metavar, meaning) in _OPTIONS.items():
        add(flag, dest=f"trust_{name}", metavar=metavar, help=meaning)
    add(
        "--categories",
        dest="trust_categories",
        action="append",
        type=_declaration,
        metavar="COLUMN=A,B",
        help="all of a column's values, in order; repeatable",
    )
    add(
        "--exogenous",
        dest="trust_exogenous",
        action="store_const",
        const=True,
        help="accept an action that predicts every response",
    )


def trust_settings(args: argparse.Namespace, *, wanted: bool) -> dict[str, Any]:
    """The arguments for `trust_model` that the options give. Unless that model is `wanted`, there must be none."""
    given = {name: getattr(args, f"trust_{name}") for name in (*_OPTIONS, "categories", "exogenous")}
    given = {name: value for name, value in given.items() if value is not None}
    if given and not wanted:
        name = next(iter(given))
        raise ValueError(f"{_OPTIONS[name][0] if name in _OPTIONS else '--' + name} needs --model trust")
    return given | {"categories": dict(given.get("categories", ()))}


def run_pooled(
    estimate: Callable[..., Any], model: "Model", args: argparse.Namespace, **options: Any
) -> common.Outcome:
    """Run `fit` or `sample` once on everyone, and write the result and its tables."""
    if args.by != "operator" or args.scheduler:
        raise ValueError("--model trust makes one fit for everyone, so it takes no --by or --scheduler; see --where")
    names = {"result": "trust.nc", **{name: f"{name}.csv" for name in _TABLES}}
    paths = {name: args.out / file for name, file in names.items()} if args.out else {}
    for path in paths.values():
        check_writable(path, overwrite=args.overwrite)
    runs = common.read_data(args)
    result = estimate(model, runs, seed=args.seed, cores=args.cores, **options)
    tables = sm.trust_tables(result)
    named = {**tables.named, "forecast": sm.trust_forecast(result, runs, seed=args.seed)}
    if paths:
        sm.save(result, paths["result"], overwrite=args.overwrite)
        for name, table in named.items():
            write_table(table, paths[name], overwrite=args.overwrite)
    ending = f"Saved in {args.out}, with each person's forecast." if paths else "Nothing was saved; --out does that."
    text = f"{result.headline}\n{tables}\n\nIntervals hold 90%. {ending}"
    return common.Outcome(text, {"headline": result.headline, "notes": tables.notes, **named, "files": paths})


def _declaration(text: str) -> tuple[str, list]:
    column, equals, values = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected COLUMN=A,B, not {text!r}")
    for kind in (int, float):
        with suppress(ValueError):
            return column, [kind(value) for value in values.split(",")]
    return column, values.split(",")
