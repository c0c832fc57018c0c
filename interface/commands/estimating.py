"""What `fit` and `sample` share: a result for each operator or one for all, kept in a folder with their tables."""

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.commands.model_options import add_model_options, add_runs_vary, model_from, names_from
from steersman.storage.folder import Folder

if TYPE_CHECKING:
    import pandas as pd

    from steersman.inference.results.estimate import Estimate
    from steersman.models.data.runs import Runs
    from steersman.studies import Study

type _Tables = dict[str, pd.DataFrame]

_SHOWN = ("gains", "noise", "noise_gains", "time_in_mode")
_TRUST_TABLES = ("initial", "transition", "observation", "forecast")


def add_estimating_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `estimate_and_save` reads."""
    common.add_data(parser)
    add_model_options(parser)
    parser.add_argument("--by", default="operator", metavar="COLUMN", help="one model for each value of this column")
    add_runs_vary(parser)
    common.add_out(parser, "save each result here as it finishes; the same command again resumes")
    common.add_seed(parser)
    common.add_jobs(parser)


def estimate_and_save(function: Callable, args: argparse.Namespace, pooling: str, **options: Any) -> common.Outcome:
    """Run `fit` or `sample` as the options say, with "none", "partial" or "complete" pooling."""
    from steersman.inference.parallel.resuming import Workers
    from steersman.storage.store import EVERYONE, POPULATION, TRUST, Store
    from steersman.studies import TABLES, estimate_each, groups_of, warn_of

    model = model_from(args)
    options |= {"seed": args.seed, "runs_vary": names_from(args.runs_vary)}
    tables: tuple[str, ...]
    if pooling == "none":
        name, tables, describe = None, ("summary",), _of_each
    elif pooling == "partial":
        name, tables, describe = POPULATION, ("summary", "operators"), _of_all
        options |= {"pooling": pooling, "by": None if args.by == "operator" else args.by}
    elif args.by != "operator":
        cause = "--model trust" if args.model == "trust" else "--pooling complete"
        raise ValueError(f"{cause} makes one fit for everyone, so it takes no --by; see --where")
    elif args.model == "trust":
        name, tables, describe = TRUST, _TRUST_TABLES, _of_trust
    else:
        name, tables, describe = EVERYONE, ("summary",), _of_all
    with_effects = bool(options.get("effects") or options.get("by"))
    tables += ("effects",) * with_effects

    with Folder(args.out, TABLES, overwrite=args.overwrite) if args.out else nullcontext() as folder:
        if folder:
            folder.check(f"{table}.csv" for table in tables)
        store, runs = Store(folder) if folder else None, common.read_data(args)
        groups = {name: runs} if name else groups_of(runs, args.by)
        with common.executor_from(args) as executor:
            study = estimate_each(function, model, groups, options, Workers(executor, args.cores), store)
        warn_of(study, None if name else args.by)
        if study.resumed:
            common.say(f"Resumed: {len(study.resumed)} of {len(study)} were already finished")
        made, text, value = describe(study, runs, args)
        if with_effects:
            made["effects"] = value["effects"] = _effects(study, one=bool(name))
            text += f"\n\n{common.table_text(_brief_effects(made['effects']))}"
        if folder:
            for table in tables:
                folder.write_table(f"{table}.csv", made[table])
    if name:
        files = {"result": f"{name}.nc", **{table: f"{table}.csv" for table in tables}}
        value |= {**made, "files": {key: args.out / file for key, file in files.items() if args.out}}
    return common.Outcome(f"{text}\n\n{_closing_line(args.out)}", value, int(bool(study.failures)))


def _of_each(study: "Study", runs: "Runs", args: argparse.Namespace) -> tuple[_Tables, str, dict[str, Any]]:
    from steersman.storage.saving import paths_in
    from steersman.studies import facts_of

    summary, paths = study.summary(), paths_in(args.out, study) if args.out else {}
    texts, entries = [], []
    for name, result in study.items():
        table, notes = summary.loc[name], result.notes
        texts.append("\n".join([f"{args.by} {name}: {result.headline}", *notes, common.table_text(_brief(result))]))
        entries.append({"name": name, "file": paths.get(name), **facts_of(result), "notes": notes, "summary": table})
    failures = [{"name": name, "reason": reason} for name, reason in study.failures.items()]
    return {"summary": summary}, "\n\n".join(texts), {"by": args.by, "results": entries, "failures": failures}


def _of_all(study: "Study", runs: "Runs", args: argparse.Namespace) -> tuple[_Tables, str, dict[str, Any]]:
    from steersman.studies import Study, facts_of

    (result,) = study.values()
    tables = {"summary": result.summary().rename_axis("parameter")}
    if args.pooling == "partial":
        tables["operators"] = Study((str(name), each) for name, each in result.operators.items()).summary()
    return tables, repr(result), {"pooling": args.pooling, **facts_of(result), "notes": result.notes}


def _of_trust(study: "Study", runs: "Runs", args: argparse.Namespace) -> tuple[_Tables, str, dict[str, Any]]:
    (result,) = study.values()
    trust = sm.trust_tables(result)
    tables = {**trust.named, "forecast": sm.trust_forecast(result, runs, seed=args.seed)}
    return tables, f"{result.headline}\n{trust}", {"headline": result.headline, "notes": trust.notes}


def _effects(study: "Study", *, one: bool) -> "pd.DataFrame":
    import pandas as pd

    tables = {name: result.effects() for name, result in study.items()}
    return next(iter(tables.values())) if one else pd.concat(tables, names=["name"])


def _brief_effects(table: "pd.DataFrame") -> "pd.DataFrame":
    labels = table.index.get_level_values("parameter")
    return table[~labels.str.startswith(("transition_weights", "pole_", "initial"))][
        ["estimate", "lower", "upper", "note"]
    ]


def _brief(result: "Estimate") -> "pd.DataFrame":
    table = result.table().rename_axis("parameter")
    names = [entry.name for entry in table["entry"]]
    shown = table[[name in _SHOWN for name in names]] if "gains" in names else table
    return shown[["estimate", "lower", "upper", *(["note"] if shown["note"].any() else [])]]


def _closing_line(folder: Path | None) -> str:
    return "Intervals hold 90%. " + (f"Saved in {folder}" if folder else "Nothing was saved; --out does that.")
