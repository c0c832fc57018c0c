"""What `fit` and `sample` share: one result for each operator, kept in a folder with a table of them all."""

import argparse
import filecmp
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.commands.model_options import add_model_options, model_from
from steersman.commands.trust import run_pooled
from steersman.storage.writing import write_table

if TYPE_CHECKING:
    import pandas as pd

    from steersman.studies import Study

_SHOWN = ("gains[", "noise[", "time_in_mode[")


def add_study_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `run_study` reads."""
    common.add_data(parser)
    add_model_options(parser)
    parser.add_argument("--by", default="operator", metavar="COLUMN", help="one model for each value of this column")
    common.add_out(parser, "save each result here as it finishes; the same command again resumes")
    common.add_seed(parser)
    common.add_jobs(parser)


def run_study(each: Callable[..., "Study"], args: argparse.Namespace, **options: Any) -> common.Outcome:
    """Run `fit_each` or `sample_each` as the options say."""
    model = model_from(args)
    if args.model == "trust":
        return run_pooled(sm.fit if each is sm.fit_each else sm.sample, model, args, **options)
    runs = common.read_data(args)
    with common.executor_from(args) as executor:
        where = {"folder": args.out, "overwrite": args.overwrite, "executor": executor, "cores": args.cores}
        study = each(model, runs, by=args.by, seed=args.seed, **where, **options)
    if study.resumed:
        common.say(f"Resumed: {len(study.resumed)} of {len(study)} were already finished")
    return study_outcome(study, args.by, args.out, args.overwrite)


def study_outcome(study: "Study", by: str, folder: Path | None, overwrite: bool) -> common.Outcome:
    """Describe a study that has been saved in the folder, if there is one, and write its table there."""
    from steersman.storage.saving import paths_in

    summary = study.summary()
    if folder and not study.failures:
        _keep_table(summary, folder / "summary.csv", overwrite)
    paths = paths_in(folder, study) if folder else {}
    texts, entries = [], []
    for name, result in study.items():
        table, notes = summary.loc[name], result.notes
        texts.append("\n".join([f"{by} {name}: {result.headline}", *notes, common.table_text(_brief(table)), ""]))
        entries.append({"name": name, "file": paths.get(name), **facts_of(result), "notes": notes, "summary": table})
    texts.append(closing_line(folder))
    failures = [{"name": name, "reason": reason} for name, reason in study.failures.items()]
    return common.Outcome("\n".join(texts), {"by": by, "results": entries, "failures": failures}, int(bool(failures)))


def closing_line(folder: Path | None) -> str:
    """What the intervals mean, and where the results went."""
    return "Intervals hold 90%. " + (f"Saved in {folder}" if folder else "Nothing was saved; --out does that.")


def _brief(table: "pd.DataFrame") -> "pd.DataFrame":
    laws = table.index.str.startswith(_SHOWN[0])
    shown = table[table.index.str.startswith(_SHOWN)] if laws.any() else table
    return shown[["estimate", "lower", "upper", *(["note"] if shown["note"].any() else [])]]


def facts_of(result: Any) -> dict[str, Any]:
    """The figures that say whether a fit or posterior can be trusted."""
    fit = getattr(result, "fit", result)
    facts = {name: getattr(fit, name) for name in ("samples", "unscored", "log_likelihood", "converged")}
    if fit is not result:
        facts |= {name: getattr(result.diagnostics, name) for name in ("r_hat", "ess_bulk", "ess_tail", "divergences")}
    return facts


def _keep_table(table: "pd.DataFrame", path: Path, overwrite: bool) -> None:
    """Write the table. One that a finished study left there must neither be lost nor stop that study being resumed."""
    if overwrite or not path.exists():
        return write_table(table, path, overwrite=overwrite)
    with tempfile.TemporaryDirectory() as folder:
        write_table(table, fresh := Path(folder, path.name), overwrite=False)
        if not filecmp.cmp(fresh, path, shallow=False):
            common.say(f"warning: {path} does not describe these results, and was kept; --overwrite replaces it")
