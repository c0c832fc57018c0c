"""Let saved fits fly a plant, and check them against the people.

Given recordings, each run is flown on its own reference, disturbance and start. Otherwise references are generated.
"""

import argparse
from typing import Any

import steersman as sm
from steersman.commands import common
from steersman.commands.applying import add_applying_options, paired, table_path, take_fits
from steersman.commands.task_options import add_task_options, reference_from
from steersman.models.data.axes import axes_in
from steersman.storage.writing import write_table

_CHECK_REPLICATES = 100


def add_options(parser: argparse.ArgumentParser) -> None:
    add_applying_options(parser, "simulated.csv", needs_data=False)
    add_task_options(parser, "Without one, the recordings' responses are drawn again")
    add = parser.add_argument
    add("--like", action="append", default=[], metavar="DATA", help="another way to name recordings; repeatable")
    add("--check", action="store_true", help="show where each person falls among their simulations")
    add(
        "--replicates",
        type=common.count,
        metavar="N",
        help=f"of each run (default: 1, or {_CHECK_REPLICATES} to check)",
    )
    add(
        "--plant-hold",
        choices=["constant", "linear"],
        help="its input between samples (default: as the recordings suggest)",
    )
    add("--by", default="operator", metavar="COLUMN", help="with several fits, the column that names each run's")
    common.add_seed(parser)


def run(args: argparse.Namespace) -> common.Outcome:
    import pandas as pd

    args.data = [*args.data, *args.like]
    path, fits = table_path(args), take_fits(args)
    if not (args.plant or args.data):
        raise ValueError("give a --plant to control, or recordings to draw their responses again")
    if args.check and not (args.plant and args.data):
        raise ValueError("--check needs a --plant, and the recordings to check against")
    if args.data and (args.reference or args.seconds is not None):
        raise ValueError("the recordings supply the reference and its length, so leave out --reference and --seconds")
    names = {id(fit): name for name, fit in fits.items()}
    pairs: list[tuple[Any, Any]] = (
        paired(fits, common.read_data(args), args.by) if args.data else [(fit, None) for fit in fits.values()]
    )
    options = {
        "replicates": args.replicates or (_CHECK_REPLICATES if args.check else 1),
        "hold": args.plant_hold,
        "seed": args.seed,
    }
    frames, texts, entries = [], [], []
    for fit, like in pairs:
        name = names[id(fit)]
        if args.check:
            check = sm.check_closed_loop(fit, args.plant, like, **options)
            runs, notes, table = check.simulated, check.notes, check.table
        else:
            runs = sm.simulate(
                fit, args.plant, like=like, reference=reference_from(args), seconds=args.seconds, **options
            )
            notes, table = runs.notes, _medians(runs) if args.plant else None
        if path:
            frames.append(runs.frame if like else runs.frame.assign(operator=name))
        shown = [] if table is None else [common.table_text(table, ".3g")]
        texts.append("\n".join([f"{name}: {len(runs):,} simulated run(s)", *notes, *shown, ""]))
        entries.append({"name": name, "runs": len(runs), "samples": len(runs.frame), "notes": notes, "measures": table})
    if path:
        write_table(pd.concat(frames, ignore_index=True), path, overwrite=args.overwrite)
    texts.append(f"Every sample is in {path}" if path else "--out saves the simulated runs.")
    return common.Outcome("\n".join(texts), {"results": entries, "file": path})


def _medians(runs: Any) -> Any:
    if not axes_in(runs.frame):
        return None
    medians = (
        sm.tracking_measures(runs).groupby("axis").median(numeric_only=True).loc[:, "rms_error":].add_prefix("median_")
    )
    return medians.reset_index(drop=len(medians) == 1)
