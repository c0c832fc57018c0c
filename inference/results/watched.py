"""What the chains are checked on besides the parameters: effects, and the spread between runs."""

import numpy as np

from steersman.inference.parameters.named import Parameters
from steersman.inference.results.entries import Entry, parameter_entries
from steersman.inference.results.variability import Spread, Variability

RUN_SPREAD = "run_spread_"
_NUDGE = 1e-4


def effect_name(entry: Entry, label: str) -> Entry:
    return Entry(f"effect_{entry.name}", ("effect", *entry.dims), (label, *entry.cell))


def run_spreads(parameters: Parameters, points: np.ndarray, runs: Spread) -> np.ndarray:
    """Each entry's standard deviation, as (draw, entry). Runs differ little, so its slopes at the mean point serve."""
    centre, steps = points.mean(axis=0), _NUDGE * runs.directions.T
    slopes = (parameters.flat(centre + steps) - parameters.flat(centre - steps)) / (2 * _NUDGE)
    return np.sqrt(runs.spreads**2 @ np.where(np.abs(slopes) > 1e-10, slopes, 0.0) ** 2)


def watched(parameters: Parameters, points: np.ndarray, variability: Variability) -> tuple[list[str], np.ndarray]:
    """Their labels, and their values as (draw, label)."""
    entries, labels, values = parameter_entries(parameters), list[str](), [np.empty((len(points), 0))]
    for label, slope in zip(variability.effects.labels, variability.slopes.swapaxes(0, 1), strict=True):
        labels += [effect_name(entry, label).label for entry in entries]
        differences = parameters.flat(points + slope / 2) - parameters.flat(points - slope / 2)
        values.append(np.where(np.abs(differences) > 1e-13, differences, 0.0))
    if variability.runs.spreads.size:
        labels += [RUN_SPREAD + entry.label for entry in entries]
        values.append(run_spreads(parameters, points, variability.runs))
    return labels, np.hstack(values)
