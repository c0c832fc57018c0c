"""Run the paper's experiment on simulated pilots: record, fit, sample, tell them apart, and report."""

import argparse
import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.commands.classify import marked_answers
from steersman.commands.report import report_facts
from steersman.storage.folder import Folder

if TYPE_CHECKING:
    import pandas as pd

_DT = 0.1
_TRIALS, _GAINS, _CLASSIFIED = _TABLES = ("trials.csv", "gains.csv", "classified.csv")


def add_options(parser: argparse.ArgumentParser) -> None:
    common.add_out(parser, "keep the recordings, fits, tables and report here (default: a new temporary folder)")
    parser.add_argument("--draws", type=common.count, default=1000, metavar="N", help="in each chain (default: 1000)")
    common.add_seed(parser)
    common.add_jobs(parser)


def run(args: argparse.Namespace) -> common.Outcome:
    from steersman.reporting.page import checked_draws, report_folder

    checked_draws(args.draws)
    # The folder outlives the command, since the report is there to be opened.
    path = args.out or Path(tempfile.mkdtemp(prefix="steersman-demo-"))
    report_folder(path, overwrite=args.overwrite)
    with Folder(path, _TABLES, overwrite=args.overwrite) as folder:
        folder.check(_TABLES, last=_CLASSIFIED)
        return _demonstrate(folder, args)


def _demonstrate(folder: Folder, args: argparse.Namespace) -> common.Outcome:
    from steersman.studies import facts_of

    common.say("Flying four simulated pilots, recorded every 0.05 s")
    folder.write_table(_TRIALS, sm.simulated_study(seed=args.seed).frame)
    runs = sm.read_runs(folder.path / _TRIALS, dt=_DT)
    common.say(f"Read {runs.describe()}")
    common.say("The first use of steersman compiles for a while")
    with common.executor_from(args) as executor:
        report = sm.report(
            runs,
            folder.path,
            model=sm.paper_controller(),
            plant=sm.FlyingBrick(),
            title="Four simulated pilots fly the 1998 helicopter",
            units={"output": "rad", "control": "rad"},
            executor=executor,
            announce=common.say,
            command=shlex.join(args.words),
            **{name: getattr(args, name) for name in ("draws", "seed", "overwrite", "cores")},
        )
    posteriors, classified = report.estimates, report.tables["classified"]
    gains = _gains(posteriors, sm.simulated_pilots(seed=args.seed))
    folder.write_table(_GAINS, gains)
    folder.write_table(_CLASSIFIED, classified)

    verdict, facts = marked_answers(classified, posteriors, runs.select(split="test"), "operator")
    texts = [
        "\n".join([f"Simulated {name}. {each.headline}", *each.notes, common.table_text(gains.loc[name], ".4f")])
        for name, each in posteriors.items()
    ]
    texts.append(f"{gains['covered'].sum()} of the {len(gains)} true gains lie inside their 90% intervals.")
    texts += [verdict, repr(report)]
    checks = {name: facts_of(each) for name, each in posteriors.items()}
    value = {"gains": gains, "posteriors": checks, "runs": classified, **facts, "folder": folder.path}
    value["report"] = report_facts(report)
    return common.Outcome("\n\n".join(texts), value, int(bool(report.failures)))


def _gains(posteriors: dict[str, Any], pilots: dict[str, Any]) -> "pd.DataFrame":
    """Each gain's interval beside the value that the pilot was given. Both number their modes from the quietest."""
    import pandas as pd

    tables = {}
    for name, posterior in posteriors.items():
        truth = pilots[name].params["gains"].to_series()
        rows = posterior.table()
        rows = rows[[entry.name == "gains" for entry in rows["entry"]]]
        rows = rows.set_axis(pd.MultiIndex.from_tuples([entry.cell for entry in rows["entry"]])).loc[truth.index]
        table = rows[["estimate", "lower", "upper"]].set_axis(truth.index).assign(truth=truth)
        tables[name] = table.assign(covered=truth.between(table["lower"], table["upper"]))
    return pd.concat(tables, names=["operator"])
