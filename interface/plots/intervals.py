"""An estimate's uncertainty as bands and bars, whether it is a fit, a posterior or written down."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from steersman.inference.parameters.named import labels_of
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.population import Population
from steersman.inference.results.summaries import interval_table
from steersman.models import checks
from steersman.plots.style import BAND, MODE_COLOURS, MODE_MARKERS

BOUNDS = ["estimate", "lower", "upper"]


def plausible_points(fit: Estimate, draws: int) -> np.ndarray:
    """A posterior's draws, or a fit's optimum and then draws from its normal approximation."""
    draws = checks.whole(draws, "draws")
    if isinstance(fit, Fit):
        return np.vstack([fit.points, fit.normal_draws(draws, np.random.default_rng(0))])
    return fit.draws(draws)


def band_of(fit: Estimate, values: np.ndarray, probability: float) -> np.ndarray:
    """The estimate, lower and upper bound, along the first axis, from values at the `plausible_points`."""
    estimate, drawn = (values[0], values[1:]) if isinstance(fit, Fit) else (values.mean(axis=0), values)
    return np.array([estimate, *np.quantile(drawn, tails(probability), axis=0)])


def caveat(fit: Estimate) -> str:
    """A heading for a figure of modes that the training data could not pin down, or nothing."""
    loose = getattr(getattr(fit, "fit", fit), "unidentified", ())
    hidden = any(label.startswith(("initial", "observation")) for label in loose)
    return "These data do not identify the modes" * hidden


def tails(probability: float) -> list[float]:
    """The levels of a central interval's ends."""
    probability = checks.share(probability, "probability")
    return [(1 - probability) / 2, (1 + probability) / 2]


def summary_of(fit: Estimate, probability: float) -> pd.DataFrame:
    """The fit's own summary, so that a figure and its table agree, also on what is not identified."""
    if isinstance(fit, Population):
        fit = fit.new_operator()
    if hasattr(fit, "summary"):
        return fit.summary(probability)
    return interval_table(fit.parameters.labels, fit.parameters.flat(fit.points), probability)


def parameter_intervals(fit: Estimate, summary: pd.DataFrame, name: str) -> xr.DataArray:
    """One parameter of a summary over its own dimensions, and then `bound`."""
    coords = {dim: list(names) for dim, names in fit.parameters.named[name].coords.items()}
    values = summary[BOUNDS].reindex(labels_of(name, list(coords.values()))).to_numpy(dtype=float)
    return xr.DataArray(values.reshape(*map(len, coords.values()), -1), {**coords, "bound": BOUNDS})


def draw_band(axes: Axes, x: np.ndarray, band: np.ndarray, colour: str, **style: object) -> None:
    """A line within its interval, from (bound, x) values."""
    axes.fill_between(x, band[1], band[2], color=colour, alpha=BAND, linewidth=0)
    axes.plot(x, band[0], color=colour, **{"linewidth": 1.5, **style})  # type: ignore[arg-type]


def draw_forest(axes: Axes, labels: list[str], values: np.ndarray, absent: ArrayLike = False) -> None:
    """Each mode's point and bar in each row, from (row, mode, bound) values. `absent` rows lack the parameter."""
    rows, modes = np.arange(len(labels)), values.shape[1]
    for mode in range(modes):
        estimate, lower, upper = values[:, mode].T
        heights, colour = rows + 0.8 * (mode - (modes - 1) / 2) / modes, MODE_COLOURS[mode]
        axes.hlines(heights, lower, upper, color=colour, linewidth=1.3)
        axes.plot(estimate, heights, MODE_MARKERS[mode], color=colour, markersize=4 if len(rows) < 10 else 3)
    axes.barh(rows[1::2], 1, 1, color="#F3F3F3", zorder=0, transform=axes.get_yaxis_transform())
    for row in rows[np.isnan(values[..., 0]).all(axis=1) & np.logical_not(absent)]:
        place = axes.get_yaxis_transform()
        axes.text(0.5, row, "not identified", transform=place, ha="center", va="center", fontsize="x-small")
    axes.set_yticks(rows, labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
