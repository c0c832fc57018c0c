"""How the evidence for who is at the controls builds up over a run."""

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator

from steersman.models.data.runs import KEYS, Runs
from steersman.plots.panels import Drawn, Panels, Target, nats_axis
from steersman.plots.signals import Timeline, one_run, run_heading
from steersman.plots.style import INK, PALE, line_key, literal

# Candidates are told apart by dashes, since colours belong to modes.
_RIVALS = (("#444444", "--"), ("#444444", ":"), ("#777777", "-."), ("#999999", "-"))


def plot_evidence(evidence: pd.DataFrame, *, operator: object = None, run: object = None, ax: Target = None) -> Drawn:
    """One run of `evidence_over_time`: each candidate's evidence so far, measured from that of the final winner.

    A rival leads wherever its line is above zero. The four nearest are named. With a calibration, a second panel
    shows the candidates' probabilities.
    """
    if not isinstance(evidence, pd.DataFrame) or list(evidence)[:2] != KEYS or list(evidence)[3:4] != ["predicted"]:
        raise ValueError(f"expected the table from evidence_over_time(...), not this {type(evidence).__name__}")
    frame = one_run(Runs(evidence), operator, run).frame
    timed, calibrated = frame.columns[2] == "time", frame.columns[-1] == "typicality"
    timeline = Timeline(Runs(frame, (frame["time"].diff().min() if len(frame) > 1 else 1.0) if timed else None))
    numbers = frame.iloc[:, 4 : -1 if calibrated else None]
    totals, *chances = np.split(numbers.to_numpy(dtype=float).T, 1 + calibrated)
    order = np.argsort(-totals[:, -1], kind="stable")
    styles = [(INK, "-"), *_RIVALS, *[(PALE, "-")] * len(order)]

    panels = Panels(ax, 1 + calibrated, size=(6.0, 2.1 if calibrated else 2.8), sharex=True)
    labels = ["evidence so far,\nfrom the winner's (nats)", "calibrated probability"]
    for axes, values, label in zip(panels.axes, [totals - totals[order[0]], *chances], labels, strict=False):
        for rank, (candidate, (colour, dashes)) in enumerate(zip(order, styles, strict=False)):
            line, width = timeline.broken(values[candidate]), 1.2 if rank else 1.8
            axes.plot(timeline.x, line, dashes, color=colour, linewidth=width, zorder=2 + 1 / (1 + rank))
        axes.set_ylabel(label)
    nats_axis(panels.axes[0], 10)
    if panels.axes[0].get_ylim()[0] > -100:  # Powers of ten alone would leave the logarithmic part without a tick.
        panels.axes[0].yaxis.set_major_locator(FixedLocator([-30, -10, -5, 0, 5, 10, 30, 100]))
    timeline.label(panels.axes)
    named = zip(order[: 1 + len(_RIVALS)], styles, strict=False)
    keys = [line_key(literal(numbers.columns[each], 24), colour, linestyle=dashes) for each, (colour, dashes) in named]
    keys += [line_key(f"{len(order) - len(keys)} more", PALE)] * (len(order) > len(keys))
    return panels.finish(keys, run_heading(frame))
