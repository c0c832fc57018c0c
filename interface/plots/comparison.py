"""Models ranked by held-out prediction. `az.plot_compare` draws the same numbers, but only on a figure of its own."""

import numpy as np
import pandas as pd

from steersman.inference.selection.ranking import NEGLIGIBLE
from steersman.plots.panels import Drawn, Panels, Target
from steersman.plots.style import BAND, GREY, INK, band_key, line_key, literal


def plot_comparison(comparison: object, *, ax: Target = None) -> Drawn:
    """How far each model lies behind the best, with one and two standard errors of that difference.

    Takes the result of `compare`, `cross_validate` or `search_models`.
    """
    table = comparison if isinstance(comparison, pd.DataFrame) else getattr(comparison, "table", None)
    if not isinstance(table, pd.DataFrame) or not {"elpd_diff", "dse"} <= set(table) or table.empty:
        raise ValueError(
            f"expected the result of compare(...), with elpd_diff and dse, not {type(comparison).__name__}"
        )
    labels, rows = [literal(name, 44) for name in table.index], np.arange(len(table))
    height, width = 0.42 if any("\n" in label for label in labels) else 0.3, min(max(map(len, labels)), 44)
    panels = Panels(ax, size=(5.0, height * len(table)), margin=(0.4 + 0.065 * width, 1.2))
    axes = panels.axes[0]
    behind, error = table["elpd_diff"].to_numpy(dtype=float), table["dse"].to_numpy(dtype=float)
    axes.axvspan(-NEGLIGIBLE, 0, color=GREY, alpha=BAND, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for errors, thickness in ((2, 0.9), (1, 2.6)):
        axes.hlines(rows, behind - errors * error, behind + errors * error, color=INK, linewidth=thickness)
    axes.plot(behind, rows, "o", color=INK, markerfacecolor="white", markersize=5.5, mew=1.3)
    for row in rows[np.isnan(behind)]:
        axes.text(0.02, row, "failed", transform=axes.get_yaxis_transform(), va="center", color=GREY, fontsize="small")
    axes.set_yticks(rows, labels)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", alpha=0.25, linewidth=0.6)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="held-out log density, from the best (nats)")
    keys = [line_key("±1 s.e.", INK, linewidth=2.6), line_key("±2 s.e.", INK, linewidth=0.9)]
    return panels.finish([*keys, band_key(f"within {NEGLIGIBLE:g} nats")])
