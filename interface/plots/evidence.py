"""How the evidence for who is at the controls builds up over a run."""

import numpy as np
import pandas as pd

from steersman.models.runs import KEYS, Runs
from steersman.plots.panels import Drawn, Panels, Target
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
    labels = ["evidence so far,\nfrom the winner's (nats)", "probability"]
    for axes, values, label in zip(panels.axes, [totals - totals[order[0]], *chances], labels, strict=False):
        for rank, (candidate, (colour, dashes)) in enumerate(zip(order, styles, strict=False)):
            line = {
                "color": colour,
                "linestyle": dashes,
                "linewidth": 1.2 if rank else 1.8,
                "zorder": 2 + 1 / (1 + rank),
            }
            axes.plot(timeline.x, timeline.broken(values[candidate]), **line)
        axes.set_ylabel(label)
    # The first few nats decide the matter, and a long run gathers hundreds.
    panels.axes[0].set_yscale("symlog", linthresh=10)
    panels.axes[0].yaxis.set_major_formatter(lambda value, _: f"{value:,.0f}".replace("-", "−"))
    timeline.label(panels.axes)
    named = zip(order[: 1 + len(_RIVALS)], styles, strict=False)
    keys = [line_key(literal(numbers.columns[each], 24), colour, linestyle=dashes) for each, (colour, dashes) in named]
    keys += [line_key(f"{len(order) - len(keys)} more", PALE)] * (len(order) > len(keys))
    return panels.finish(keys, run_heading(frame))
