"""Give each run to the saved fit that predicts it best."""

import argparse
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.commands.applying import add_applying_options, table_path, take_fits
from steersman.reading.options import runs_from_options
from steersman.storage.writing import write_table

if TYPE_CHECKING:
    import pandas as pd

    from steersman.models.data.runs import Runs


def add_options(parser: argparse.ArgumentParser) -> None:
    add_applying_options(parser, "classified.csv")
    parser.add_argument("--by", default="operator", metavar="COLUMN", help="the column that holds the right answer")
    parser.add_argument(
        "--no-check-units", dest="check_units", action="store_false", help="allow runs of a very different size"
    )
    add = parser.add_argument_group(
        "probabilities", "Name the runs that the fits were made from to get probabilities, and to notice strangers."
    ).add_argument
    add("--training", action="append", default=[], metavar="DATA", help="their file (default: the same); repeatable")
    add("--training-where", action="append", default=[], metavar="COLUMN=VALUE", help="their rows: split=train")
    common.add_seed(parser)
    common.add_jobs(parser)


def run(args: argparse.Namespace) -> common.Outcome:
    path, fits = table_path(args), take_fits(args)
    if len(fits) == 1 and isinstance(only := next(iter(fits.values())), sm.Population):
        fits = only.operators
    runs, calibration = common.read_data(args), None
    if args.training or args.training_where:
        reading = argparse.Namespace(**{**vars(args), "where": args.training_where})
        training = runs_from_options(args.training or args.data, reading)
        with common.executor_from(args) as executor:
            calibration = sm.calibrate(fits, training, by=args.by, seed=args.seed, executor=executor, cores=args.cores)
        common.say(repr(calibration))
    table = sm.classify(fits, runs, calibration=calibration, check_units=args.check_units, cores=args.cores)
    verdict, facts = marked_answers(table, fits, runs, args.by)
    if path:
        write_table(table, path, overwrite=args.overwrite)
    texts = [common.table_text(_brief(table, len(fits)), ".3f"), verdict]
    texts.append(f"Every candidate's evidence is in {path}" if path else "--out saves every candidate's evidence.")
    return common.Outcome("\n\n".join(filter(None, texts)), {"runs": table, **facts, "file": path})


def marked_answers(table: "pd.DataFrame", fits: dict[Any, Any], runs: "Runs", by: str) -> tuple[str, dict[str, Any]]:
    """How the answers compare with the labels, as text and as values. The text is empty if no label is a candidate."""
    from steersman.inference.operators.classifying import count_answers
    from steersman.inference.operators.evidence import run_labels

    labels = run_labels(runs, by)
    known = labels.map(str).isin([str(name) for name in fits])
    right = int((labels.map(str).astype(object) == table["predicted"].map(str))[known].sum())
    counts = count_answers(labels, table["predicted"], list(fits))
    facts = {"right": right, "labelled": int(known.sum()), "confusion": counts.to_dict("index")}
    facts["trained_on"] = table.attrs.get("trained_on", 0)
    text = f"{common.table_text(counts)}\n{right} of {known.sum()} runs were given to the right {by}."
    if seen := table.attrs.get("trained_on", 0):
        text += f" But the fits were trained on {seen} of these runs, so test them on others."
    elif any(fit.training is None for fit in fits.values()):
        text += " These fits do not record their training runs; if these were among them, that flatters the count."
    return text if known.any() else "", facts


def _brief(table: "pd.DataFrame", candidates: int) -> "pd.DataFrame":
    """The answers, with the winner's lead in nats in place of a column for every candidate."""
    import numpy as np

    brief, evidence = table.iloc[:, :3], np.sort(table.iloc[:, 3 : 3 + candidates].to_numpy())
    if candidates > 1:
        brief = brief.assign(lead=evidence[:, -1] - evidence[:, -2])
    if len(table.columns) > 3 + candidates:
        brief = brief.assign(probability=table.iloc[:, 3 + candidates : -1].max(axis=1), typicality=table["typicality"])
    return brief
