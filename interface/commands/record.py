"""Run the tracking task in a window, and write one file a run."""

import argparse
from dataclasses import asdict
from pathlib import Path

import steersman as sm
from steersman.commands import common
from steersman.commands.task_options import add_task_options, reference_from


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FOLDER", help="run numbers carry on from the files already there")
    add("--operator", default="operator", metavar="NAME", help="who is flying")
    add("--runs", type=common.count, default=5, metavar="N", help="how many (default: 5)")
    add_task_options(parser, "The default is the brick")
    add("--device", choices=["auto", "mouse", "joystick"], default="auto", help="default: a joystick if there is one")
    add("--travel", type=float, help="the control at full stick (default: 0.15 for the brick, otherwise 1)")
    add("--countdown", type=float, default=3.0, metavar="SECONDS", help="before each run (default: 3)")
    add("--seed", type=int, metavar="N", help="gives every operator the same references (default: new ones)")
    add(
        "--fits",
        "--fit",
        action="append",
        default=[],
        metavar="PATH",
        help="show modes live from this saved fit, or from the likeliest in a folder; repeatable",
    )
    parser.set_defaults(seconds=90.0)


def run(args: argparse.Namespace) -> common.Outcome:
    passed = {
        name: getattr(args, name)
        for name in ("operator", "runs", "seconds", "device", "seed", "plant", "travel", "countdown")
    }
    observer = _decoder(args.fits).observer if args.fits else None
    recorded = sm.record(args.out, reference=reference_from(args), observer=observer, **passed)
    lines = [
        f"{each.path}: {each.samples:,} samples, {each.late:,} late" + ", cut short" * (not each.complete)
        for each in recorded
    ]
    return common.Outcome("\n".join(lines) or "Nothing was recorded.", {"runs": [asdict(each) for each in recorded]})


def _decoder(paths: list[str]) -> "sm.LiveDecoder":  # type: ignore[name-defined]
    from steersman.storage.saving import load_named
    from steersman.task.recording import DT

    fits = load_named(paths)
    decoder = sm.LiveDecoder(fits if len(fits) > 1 else next(iter(fits.values())))
    # A fit that cannot read the task must fail now, not in the middle of somebody's run.
    if (next(iter(fits.values())).dt or 0.0) < 0.99 * DT:
        raise ValueError(f"the task has a sample every {DT} s, so it needs a fit made with --dt {DT} or more")
    decoder.update(time=0.0, reference=0.0, output=0.0, control=0.0)
    return decoder
