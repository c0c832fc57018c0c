"""Rank models by how well they predict held-out runs, or search for the best one.

With --model, the named models are compared, the ready-made ones at each of --modes and --delay. Without it, the
command searches over modes, delay, lags, contexts and noise family.
"""

import argparse
import json
import math
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.commands.model_options import add_level_options, add_runs_vary, levels_from, named_model, names_from
from steersman.commands.trust import add_trust_options, trust_settings
from steersman.storage.folder import Folder

if TYPE_CHECKING:
    from steersman.inference.selection.comparison import Comparison
    from steersman.models.model import Model

_SEARCH_ONLY = ("lags", "contexts", "noise")
_TABLE, _BY_RUN, _SCREENED, _MODEL = "comparison.csv", "by_run.csv", "screened.csv", "model.toml"


def add_options(parser: argparse.ArgumentParser) -> None:
    common.add_data(parser)
    add = parser.add_argument_group("the candidates").add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--model", metavar="NAME", help="controller, paper, trust or TOML files (default: search)", **several)
    add("--modes", type=common.count, metavar="N", help="numbers of modes (search: 1 to 5)", **several)
    add("--delay", type=common.count, metavar="SAMPLES", help="reaction delays (search: up to 0.6 s)", **several)
    add("--lags", type=common.count, metavar="N", help="values of each signal in a law (search: 1 to 4)", **several)
    add("--contexts", metavar="NAME", help="any of none, paper, sizes, symmetric (search: all)", **several)
    add("--noise", metavar="NAME", help="normal, student or both (search: both)", **several)
    add_trust_options(parser)
    add = parser.add_argument_group("what is left out").add_argument
    add("--leave-out", default="auto", metavar="WHAT", help="runs, operators or future (default: to suit the data)")
    add(
        "--pooling",
        default="auto",
        metavar="HOW",
        help="none for a fit each, complete for one fit for all, or partial for a population",
    )
    add("--folds", type=common.count, metavar="N", help="at most this many (default: 5, or 10 for operators)")
    add("--method", default="short", metavar="NAME", help="short (a short NUTS chain; default), nuts, laplace or point")
    add_runs_vary(parser)
    add_level_options(parser)
    common.add_out(parser, "write the tables and a search's chosen model here; an interrupted command resumes")
    common.add_seed(parser)
    common.add_jobs(parser)


def run(args: argparse.Namespace) -> common.Outcome:
    trust = trust_settings(args, wanted="trust" in (args.model or ()))
    models = _candidates(args, trust) if args.model else None
    if args.out is None:
        return _compare(models, args, None)
    given = {Path(name).resolve() for name in args.model or ()}  # A search's model may be a candidate now.
    files = [name for name in (_TABLE, _BY_RUN, _SCREENED, _MODEL) if (args.out / name).resolve() not in given]
    with Folder(args.out, files, overwrite=args.overwrite) as folder:
        folder.check([_TABLE, _BY_RUN] if models else files, last=_TABLE)
        return _compare(models, args, folder)


def _compare(models: "dict[str, Model] | None", args: argparse.Namespace, folder: Folder | None) -> common.Outcome:
    runs = common.read_data(args)
    options = {name: getattr(args, name) for name in ("leave_out", "pooling", "folds", "method", "seed", "cores")}
    with common.executor_from(args) as executor:
        options |= {
            "executor": executor,
            "folder": args.out,
            "runs_vary": names_from(args.runs_vary),
            **levels_from(args),
        }
        if models:
            comparison = sm.cross_validate(models, runs, **options)
            return _outcome(comparison, repr(comparison), {}, folder)
        ranges = {"delays": args.delay} | {name: getattr(args, name) for name in ("modes", *_SEARCH_ONLY)}
        search = sm.search_models(runs, **{name: given for name, given in ranges.items() if given}, **options)

    if folder:
        folder.write_table(_SCREENED, search.screened)
        folder.write_text(_MODEL, _as_toml(search.model))
    chosen = {"name": search.name, **vars(search.structure), "model": search.model.to_dict(), "notes": search.notes}
    return _outcome(search.comparison, repr(search), {"chosen": chosen, "screened": search.screened}, folder)


def _candidates(args: argparse.Namespace, trust: dict[str, Any]) -> dict[str, "Model"]:
    for option in _SEARCH_ONLY:
        if getattr(args, option):
            raise ValueError(f"--{option} belongs to the search; leave out --model, or write the models as TOML files")
    from steersman.inference.selection.cross_validation import MOST_CANDIDATES
    from steersman.models import limits

    choices, models = [args.model, args.modes or [None], args.delay or [None]], {}
    limits.check("models to compare", math.prod(map(len, choices)), MOST_CANDIDATES)
    for name, modes, delay in product(*choices):
        label = name + "".join(f" {key}={value}" for key, value in (("modes", modes), ("delay", delay)) if value)
        models[label] = named_model(name, modes=modes, delay=delay, trust=trust)
    return models


def _outcome(comparison: "Comparison", text: str, more: dict[str, Any], folder: Folder | None) -> common.Outcome:
    if folder:
        folder.write_table(_BY_RUN, comparison.by("operator", "run"))
        folder.write_table(_TABLE, comparison.table)
        text += f"\nSaved in {folder.path}"
    value = {"headline": comparison.headline, "table": comparison.table, "notes": comparison.notes, **more}
    return common.Outcome(text, value, int(not comparison.complete))


def _as_toml(model: "Model") -> str:
    """A searched model as `--model` reads it. It sets nothing else, and its values are the same in JSON and TOML."""
    plain = model.to_dict()
    lines = [f"{key} = {json.dumps(plain[key])}" for key in ("modes", "context")]
    for emission in plain["emissions"]:
        lines += [
            "",
            "[[emissions]]",
            *(f"{key} = {json.dumps(emission[key])}" for key in ("family", "response", "terms")),
        ]
    return "\n".join(lines) + "\n"
