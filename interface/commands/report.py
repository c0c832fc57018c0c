"""Analyse a study, and write one page that can be sent as it is.

Without --model, the default controller is described and compared with others. One --model is described, and compared
with itself at other numbers of modes. Several are compared with each other.
"""

import argparse
import shlex
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.commands.model_options import named_model
from steersman.commands.task_options import add_plant_option
from steersman.commands.trust import add_trust_options, trust_settings

if TYPE_CHECKING:
    from steersman.reporting.page import Report

_PASSED_ON = ("plant", "title", "draws", "method", "folds", "replicates", "seed", "overwrite", "cores")


def add_options(parser: argparse.ArgumentParser) -> None:
    common.add_data(parser)
    add = parser.add_argument_group("the model").add_argument
    add("--model", nargs="+", action="extend", metavar="NAME", help="controller, paper, trust or TOML files")
    add("--modes", type=common.count, metavar="N", help="how many modes")
    add("--delay", type=common.count, metavar="SAMPLES", help="the reaction delay")
    add_trust_options(parser)
    add_plant_option(parser, "With one, each model is checked in closed loop")
    add = parser.add_argument_group("the page").add_argument
    add("--title", metavar="TEXT", help="its heading")
    add("--unit", action="append", default=[], type=_unit, metavar="SIGNAL=UNIT", help="for axes: control=rad")
    add = parser.add_argument_group("effort").add_argument
    draws = partial(common.count, least=0)
    add("--draws", type=draws, default=1000, metavar="N", help="in each chain (default: 1000); 0 samples nothing")
    add("--method", metavar="NAME", help="of the comparison: short (default), nuts, laplace or point")
    add("--folds", type=common.count, metavar="N", help="of the comparison (default: 5, or 10 for operators)")
    add("--replicates", type=common.count, default=50, metavar="N", help="of each run in closed loop (default: 50)")
    common.add_out(parser, "write report.html, its tables and fits here; an interrupted command resumes", required=True)
    common.add_seed(parser)
    common.add_jobs(parser)


def run(args: argparse.Namespace) -> common.Outcome:
    from steersman.reporting.page import report_folder

    names = args.model or (["controller"] if args.modes or args.delay else [])
    trust = trust_settings(args, wanted="trust" in names)
    models = {name: named_model(name, modes=args.modes, delay=args.delay, trust=trust) for name in names}
    report_folder(args.out, overwrite=args.overwrite)
    runs = common.read_data(args)
    with common.executor_from(args) as executor:
        report = sm.report(
            runs,
            args.out,
            model=models if len(models) > 1 else next(iter(models.values()), None),
            units=dict(args.unit),
            executor=executor,
            announce=common.say,
            command=shlex.join(args.words),
            **{name: getattr(args, name) for name in _PASSED_ON},
        )
    for failure in report.failures:
        common.say(f"warning: {failure}")
    return common.Outcome(repr(report), report_facts(report), int(bool(report.failures)))


def report_facts(report: "Report") -> dict[str, Any]:
    """What `--json` says of a report."""
    facts = {name: getattr(report, name) for name in ("findings", "verdict", "failures", "seconds")}
    return {"file": report.path, **facts, "checks": [asdict(check) for check in report.checks]}


def _unit(text: str) -> tuple[str, str]:
    signal, equals, unit = text.partition("=")
    if not (signal and equals):
        raise argparse.ArgumentTypeError(f"expected SIGNAL=UNIT, not {text!r}")
    return signal, unit
