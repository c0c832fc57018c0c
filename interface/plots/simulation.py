"""A person beside their simulated model: the paper's Figure 6."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.inference.results.summaries import tails
from steersman.inference.simulation.simulate import simulate
from steersman.models.data.runs import Runs
from steersman.models.plants.dynamics import Hold
from steersman.models.terms.program import numbers_of
from steersman.plots.panels import Drawn, Panels, Target, title
from steersman.plots.signals import Span, Timeline, one_run, run_heading, shown_signals
from steersman.plots.style import BAND, INK, SIMULATED, Units, band_key, line_key

_ROOM = 1.0  # how far past the person's range a panel may reach, in multiples of that range


def plot_simulation(
    fit: Estimate,
    plant: Any,
    runs: Runs,
    *,
    operator: object = None,
    run: object = None,
    signals: Sequence[str] | str | None = None,
    span: Span = None,
    replicates: int = 50,
    probability: float = 0.9,
    hold: Hold | None = None,
    seed: int | None = 0,
    units: Units = None,
    ax: Target = None,
) -> Drawn:
    """One run on the left. On the right, on the same scales, one simulated replicate within the band of them all.

    `plant`, which may be None, `replicates`, `hold` and `seed` are those of `simulate`. The rest is as in
    `plot_recording`.
    """
    person, levels = checked_estimate(fit).encoding.conform(one_run(runs, operator, run)), tails(probability)
    fit = fit.parts(person)[1][0][0]  # In a population, this person's own parameters.
    simulated = simulate(fit, plant, like=person, replicates=replicates, hold=hold, seed=seed)
    first = one_run(simulated, None, None)
    left, right = Timeline(person, span), Timeline(first, span)
    columns = shown_signals(person, signals, fit)
    banded = fit.dt is not None and replicates > 1

    panels = Panels(ax, 2 * len(columns), 2, size=(4.6, 1.15 if fit.dt is None else 1.6), sharex=True, sharey="row")
    for (own, model), column in zip(panels.grid, columns, strict=True):
        both = pd.concat([person.frame[column], first.frame[column]])
        left.draw(own, column, units, INK, both)
        right.draw(model, column, units, SIMULATED, both)
        model.set_ylabel("")
        if banded and pd.api.types.is_numeric_dtype(both):
            flown = numbers_of(simulated.frame[column]).reshape(replicates, -1)
            band = right.broken(np.quantile(flown, levels, axis=0, method="nearest"))
            model.fill_between(right.x, *band, color=SIMULATED, alpha=BAND, linewidth=0)
            limits = _limits(np.array(own.dataLim.intervaly), np.array(model.dataLim.intervaly))
            own.set_ylim(limits)
            model.set_ylim(limits)
    for timeline, side, name in zip((left, right), panels.grid.T, ("Recorded", "Simulated model"), strict=True):
        timeline.label(side)
        title(side[0], name)
    keys: list = [*left.keys(columns), line_key("recorded", INK), line_key("one replicate", SIMULATED)]
    keys += [band_key(f"{probability:.0%} of {replicates} replicates", SIMULATED)] * banded
    diverged = any("diverged" in note for note in simulated.notes)
    return panels.finish(keys, run_heading(person.frame) + "; some replicates diverged" * diverged)


def _limits(own: np.ndarray, model: np.ndarray) -> tuple[float, float]:
    """Both ranges, unless a diverging model would flatten the person to a line."""
    room = _ROOM * (np.ptp(own) or 1.0)
    low, high = np.clip(model[0], own[0] - room, own[0]), np.clip(model[1], own[1], own[1] + room)
    pad = 0.05 * (high - low or 1.0)
    return low - pad, high + pad
