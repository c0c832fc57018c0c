"""How the best start climbed, and which other optima the search found."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from steersman.inference.em.search import RIVALRY
from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.plots.panels import Drawn, Panels, Target, nats_axis, title
from steersman.plots.style import BAND, GREY, INK, band_key


def plot_search(fit: Estimate, *, ax: Target = None) -> Drawn:
    """Two panels: the best start's climb, and each optimum with the number of starts that reached it.

    Both measure the log posterior from the best optimum. A posterior shows the search that its chains started from.
    """
    if (optimum := checked_estimate(fit).optimum) is None:
        raise ValueError("expected one fit or posterior, but these parameters come from no search of their own")
    panels = Panels(ax, 2, 2, size=(3.5, 2.4), margin=(0.5, 0.9))
    climb, optima = panels.axes
    objective = "log-likelihood" if optimum.model.prior is None else "log posterior"
    climb.plot(optimum.trace - optimum.log_posterior, ".-", color=INK, markersize=3, linewidth=1.2)
    nats_axis(climb, 1)
    climb.set(xlabel="step", ylabel=f"{objective}\nfrom the best (nats)", ylim=(min(climb.get_ylim()[0], -1), 0.3))
    title(climb, "The best start" + ", not converged" * (not optimum.converged))

    behind, found = optimum.optima["log_posterior"].to_numpy() - optimum.log_posterior, optimum.optima["found"]
    colours = np.where(np.arange(len(behind)) == 0, INK, GREY).tolist()
    optima.axvspan(-RIVALRY, 0, color=GREY, alpha=BAND, linewidth=0)
    optima.vlines(behind, 0, found, colors=colours)
    optima.scatter(behind, found, s=20, c=colours, zorder=3)
    optima.set(xlabel=f"{objective} from the best (nats)", ylabel="starts", ylim=(0, 1.1 * found.max()))
    optima.set_xlim(left=min(optima.get_xlim()[0], -4 * RIVALRY), right=0.04 * max(-behind.min(), 4 * RIVALRY))
    title(optima, "The only optimum found" if len(behind) == 1 else f"{len(behind)} optima")
    for axis in (climb.xaxis, optima.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return panels.finish([band_key(f"within {RIVALRY:g} nats, where an optimum is a rival")])
