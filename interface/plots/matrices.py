"""Operators against candidates: how well each model predicts each person, and who is taken for whom."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from steersman.plots.panels import Drawn, Panels, Target
from steersman.plots.style import INK, literal, tick_labels

_MOST_LABELS = 60
_SHADES = ListedColormap(colormaps["Purples"](np.linspace(0, 0.75, 128)))  # light enough to show an outline


def plot_cross_scores(scores: pd.DataFrame, *, ax: Target = None) -> Drawn:
    """The result of `cross_scores`, measured from the best of each row, which is outlined."""
    values = _numbers(scores, "cross_scores")
    behind = values - pd.DataFrame(values).max(axis=1).to_numpy()[:, None]
    # One model that fits somebody very badly must not wash out all the other differences.
    worst = float(np.quantile(np.append(behind[np.isfinite(behind)], 0), 0.25)) or -1.0
    words = (lambda value: f"{value:.2f}".replace("-", "−") if value else "0") if max(values.shape) <= 12 else None
    norm = Normalize(worst, 0, clip=True)
    panels = _matrix(scores, behind, norm, words, "log density from the row's best\n(nats per sample)", ax)
    for row, column in np.argwhere(behind == 0):
        panels.axes[0].add_patch(
            Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=INK, linewidth=1.5, clip_on=False)
        )
    return panels.finish(heading=_seen(scores))


def plot_confusion(counts: pd.DataFrame, *, ax: Target = None) -> Drawn:
    """The result of `confusion`: how many of each row's runs were given to each column."""
    values = _numbers(counts, "confusion")
    words = (lambda value: f"{value:g}" if value else "") if max(values.shape) <= 40 else None
    panels = _matrix(counts, values, Normalize(0, max(values.max(), 1)), words, "runs", ax, whole=True)
    same = np.equal.outer([str(name) for name in counts.index], [str(name) for name in counts.columns])
    right = f"{values[same].sum():g} of {values.sum():g} runs given to the right candidate"
    return panels.finish(heading="\n".join(filter(None, [right * bool(same.any()), _seen(counts)])))


def _seen(table: pd.DataFrame) -> str:
    count = table.attrs.get("trained_on")
    return f"The candidates were trained on {count:,} of these runs" if count else ""


def _numbers(table: object, maker: str) -> np.ndarray:
    if not isinstance(table, pd.DataFrame) or table.empty or table.select_dtypes("number").shape != table.shape:
        raise ValueError(f"expected the table of numbers from {maker}(...), not this {type(table).__name__}")
    return table.to_numpy(dtype=float)


def _matrix(
    table: pd.DataFrame,
    values: np.ndarray,
    norm: Normalize,
    words: Callable[[float], str] | None,
    scale: str,
    ax: Target,
    whole: bool = False,
) -> Panels:
    rows, columns = tick_labels(table.index), tick_labels(table.columns)
    cell = min(0.6, max(4.2 / max(values.shape), 0.24), 11 / max(values.shape))
    upright = 0.09 * max(map(len, columns)) < cell
    margin = (1.7 + 0.07 * max(map(len, rows)), 1.0 + 0.07 * max(map(len, columns)) * (not upright))
    panels = Panels(ax, size=(max(cell * len(columns), 2.0), max(cell * len(rows), 2.0)), margin=margin)
    axes: Axes = panels.axes[0]
    image = axes.imshow(values, _SHADES, norm, aspect="auto", interpolation="nearest")
    clipped = norm.vmin is not None and (values < norm.vmin).any()
    bar = axes.figure.colorbar(image, ax=axes, label=scale, aspect=30, extend="min" if clipped else "neither")
    bar.ax.tick_params(labelsize="small")
    bar.locator = MaxNLocator(5, integer=whole)
    if words:
        for (row, column), value in np.ndenumerate(values):
            if not np.isnan(value) and (text := words(value)):
                colour = "white" if norm(value) > 0.8 else INK
                size = "small" if cell > 0.5 else "x-small"
                axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False)
    stride = 1 + (max(values.shape) - 1) // _MOST_LABELS
    axes.set_xticks(range(0, len(columns), stride), columns[::stride], rotation=0 if upright else 90)
    axes.set_yticks(range(0, len(rows), stride), rows[::stride])
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, linewidth=0.5)
    axes.set(xlabel=literal(table.columns.name or ""), ylabel=literal(table.index.name or ""))
    return panels
