"""The options of `--model trust`, which say what the columns of a trial table mean."""

import argparse
from contextlib import suppress
from typing import Any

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


def _declaration(text: str) -> tuple[str, list]:
    column, equals, values = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected COLUMN=A,B, not {text!r}")
    for kind in (int, float):
        with suppress(ValueError):
            return column, [kind(value) for value in values.split(",")]
    return column, values.split(",")
