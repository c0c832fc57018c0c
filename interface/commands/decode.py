"""Say which mode each operator was in at each sample."""

import argparse
from typing import TYPE_CHECKING, Any

import steersman as sm
from steersman.commands import common
from steersman.commands.applying import add_applying_options, paired, table_path, take_fits
from steersman.commands.model_options import named_model
from steersman.commands.trust import add_trust_options, trust_settings
from steersman.storage.writing import write_table

if TYPE_CHECKING:
    import pandas as pd

    from steersman.models.data.runs import Runs

_PROBABILITIES = ("smoothed", "filtered", "predicted")


def add_options(parser: argparse.ArgumentParser) -> None:
    add_applying_options(parser, "modes.csv")
    parser.add_argument(
        "--by", default="operator", metavar="COLUMN", help="with several fits, the column that names each run's"
    )
    parser.add_argument("--model", choices=["trust"], help="instead of saved fits, fit this model to the data first")
    parser.add_argument("--modes", type=common.count, metavar="N", help="with --model, how many modes")
    add_trust_options(parser)


def run(args: argparse.Namespace) -> common.Outcome:
    import pandas as pd

    path, trust = table_path(args), trust_settings(args, wanted=bool(args.model))
    if args.fits if args.model else args.modes:
        raise ValueError("give saved fits, or --model and its options, but not both")
    if args.model:
        model, runs = named_model(args.model, modes=args.modes, trust=trust), common.read_data(args)
        pairs = [(fit := sm.fit(model, runs), runs)]
        for note in fit.notes:
            common.say(f"warning: {note}")
    else:
        pairs = paired(take_fits(args), common.read_data(args), args.by)
    table = pd.concat([_samples(fit, runs) for fit, runs in pairs], ignore_index=True)
    if path:
        write_table(table, path, overwrite=args.overwrite)

    by_run = table.groupby(["operator", "run"], sort=False)
    modes = dict.fromkeys(mode for fit, _ in pairs for mode in fit.model.mode_names)
    shares = {f"smoothed[{mode}]": f"time_in_mode[{mode}]" for mode in modes}
    summary = by_run["log_likelihood"].agg(samples="size", log_likelihood="sum")
    summary = summary.join(by_run[list(shares)].mean().rename(columns=shares))
    ending = f"Every sample is in {path}" if path else "--out saves the mode at every sample."
    return common.Outcome(f"{common.table_text(summary, '.3f')}\n{ending}", {"runs": summary, "file": path})


def _samples(fit: Any, runs: "Runs") -> "pd.DataFrame":
    import pandas as pd

    runs = fit.encoding.conform(runs)
    decoded = sm.decode(fit, runs, only=[*_PROBABILITIES, "path", "log_likelihood"])
    modes = decoded["mode"].to_numpy()
    columns = {name: decoded[name].to_numpy() for name in ("operator", "run", "time") if name in decoded.coords}
    if "time" not in columns:
        trials = runs.frame.groupby(["operator", "run"], observed=True).cumcount().to_numpy() + 1
        columns["trial"] = trials[decoded["sample"].to_numpy()]
    columns["mode"] = modes[decoded["path"].to_numpy()]
    for name in _PROBABILITIES:
        columns |= {f"{name}[{mode}]": values for mode, values in zip(modes, decoded[name].to_numpy().T, strict=True)}
    return pd.DataFrame({**columns, "log_likelihood": decoded["log_likelihood"].to_numpy()})
