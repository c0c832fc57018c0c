"""Whether one-step pseudo-residuals look like independent standard normals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import betaincinv, ndtri

from steersman.inference.results.summaries import tails
from steersman.inference.selection.pseudo_residuals import Residuals
from steersman.plots.panels import Drawn, Panels, Target, title
from steersman.plots.style import BAND, GREY, INK, band_key, literal

_POINTS = 400


def plot_residuals(residuals: Residuals, *, lags: int = 20, probability: float = 0.9, ax: Target = None) -> Drawn:
    """For each response of `residuals(fit, runs)`: normal quantiles, autocorrelation, and autocorrelation of sizes.

    If the model is right, each point lies in its grey band with the given probability.
    """
    if not isinstance(residuals, Residuals):
        raise ValueError(f"expected the result of residuals(fit, runs), not {type(residuals).__name__}")
    levels = np.array(tails(probability))
    correlations = [residuals.autocorrelation(lags, sizes=sizes) for sizes in (False, True)]
    panels = Panels(ax, 3 * len(residuals.responses), 3, size=(3.0, 2.6), margin=(0.3, 0.5))
    for (quantiles, *others), name in zip(panels.grid, residuals.responses, strict=True):
        _quantiles(quantiles, np.sort(residuals.frame[name].dropna().to_numpy()), levels)
        title(quantiles, f"{literal(name, 20)}: distribution")
        pairs = residuals.pairs(name, lags)
        reach = ndtri(levels[1]) / np.sqrt(np.where(pairs > 0, pairs, np.nan))
        for axes, table, words in zip(others, correlations, ("residuals", "their sizes"), strict=True):
            axes.bar(table.index, 2 * reach, 1, -reach, color=GREY, alpha=BAND, linewidth=0)
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.vlines(table.index, 0, table[name], color=INK, linewidth=1)
            axes.plot(table.index, table[name], "o", color=INK, markersize=3)
            axes.use_sticky_edges = False
            axes.set(xlabel=f"lag ({'samples' if 'time' in residuals.frame else 'trials'})", ylabel="autocorrelation")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            title(axes, f"{literal(name, 20)}: {words}")
    return panels.finish([band_key(f"{probability:.0%} of points, if the model is right")])


def _quantiles(axes: Axes, ordered: np.ndarray, levels: np.ndarray) -> None:
    count = len(ordered)
    expected = ndtri((np.arange(count) + 0.5) / max(count, 1))
    # Evenly spaced quantiles keep every point of the tails, and thin the crowded middle.
    spaced = np.linspace(expected[0], expected[-1], _POINTS) if count else np.empty(0)
    ranks = np.unique(np.searchsorted(expected, spaced))
    # A uniform order statistic has a beta distribution.
    lower, upper = ndtri(betaincinv(ranks + 1, count - ranks, levels[:, None]))
    axes.fill_between(expected[ranks], lower, upper, color=GREY, alpha=BAND, linewidth=0)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    axes.plot(expected[ranks], ordered[ranks], ".", color=INK, markersize=3)
    axes.set(xlabel="standard normal quantile", ylabel="residual")
