"""Where a plot is drawn: on a new figure, on an empty one, or on the caller's axes."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

Target = Axes | Figure | SubFigure | Sequence[Axes] | np.ndarray | None
Drawn = Any  # one Axes, or an array of them: as loose as `pyplot.subplots`, so that callers need no casts


class Panels:
    """The axes of one plot, in reading order.

    Args:
        ax: None for a new pyplot figure; a figure or subfigure to fill; or one Axes for each panel.
        size: Of one panel, in inches. It sizes a new figure, or an empty one that still has the default size.
        margin: Further inches for labels and the legend.
        sharing: `sharex`, `sharey` and ratios, as in `Figure.subplots`.
    """

    def __init__(
        self,
        ax: Target,
        count: int = 1,
        columns: int = 1,
        *,
        size: tuple[float, float],
        margin: tuple[float, float] = (0.7, 0.9),
        **sharing: Any,
    ) -> None:
        self.columns = columns = min(columns, count)
        rows = math.ceil(count / columns)
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure()
        self.figure = ax if isinstance(ax, Figure | SubFigure) else None
        if isinstance(ax, Figure) and not ax.axes:
            ax.set_layout_engine("constrained", w_pad=0.07, h_pad=0.06)
            if np.allclose(ax.get_size_inches(), matplotlib.rcParams["figure.figsize"]):
                ax.set_size_inches(columns * size[0] + margin[0], rows * size[1] + margin[1])
        if isinstance(ax, Figure | SubFigure):
            made = ax.subplots(rows, columns, squeeze=False, **sharing).ravel()
            for spare in made[count:]:
                spare.remove()
            self.axes: list[Axes] = list(made[:count])
        else:
            self.axes = list(np.ravel(np.asarray(ax, dtype=object)))
            if not all(isinstance(each, Axes) for each in self.axes):
                raise ValueError(f"ax must be a matplotlib figure or axes, not {type(ax).__name__}")
            if len(self.axes) != count:
                raise ValueError(f"this plot has {count} panel(s), but ax has {len(self.axes)}; a figure also serves")
        for each in self.axes:
            each.spines[["top", "right"]].set_visible(False)
            each.tick_params(labelsize="small")
            for axis in (each.xaxis, each.yaxis):
                axis.get_offset_text().set_fontsize("small")

    @property
    def grid(self) -> np.ndarray:
        """As (row, column), when every row is full."""
        return np.array(self.axes, dtype=object).reshape(-1, self.columns)

    def finish(self, keys: Sequence[Artist] = (), heading: str = "") -> Drawn:
        """Add the legend, and return the axes. Only a figure of our own has room outside them, and takes a heading."""
        style: dict[str, Any] = {"handles": keys, "frameon": False, "fontsize": "small"}
        if self.figure is None:
            if keys:
                self.axes[0].legend(**style)
        else:
            if keys:
                self.figure.legend(loc="outside lower center", ncols=_legend_columns(self.figure, keys), **style)
            if heading:
                self.figure.suptitle(heading, fontsize="medium")
            self.figure.align_ylabels(self.axes)
        if len(self.axes) == 1:
            return self.axes[0]
        return self.grid.squeeze() if len(self.axes) % self.columns == 0 else np.array(self.axes, dtype=object)


def _legend_columns(figure: Figure | SubFigure, keys: Sequence[Artist]) -> int:
    """As few rows as fit the figure, judged by the labels' lengths."""
    inches = np.array([0.68 + 0.062 * max(map(len, str(key.get_label()).split("\n"))) for key in keys])
    for columns in dict.fromkeys(math.ceil(len(keys) / rows) for rows in range(1, len(keys))):
        if sum(column.max() for column in np.array_split(inches, columns)) < figure.bbox.width / figure.dpi:
            return columns
    return 1


def title(axes: Axes, text: str) -> None:
    axes.set_title(text, fontsize="medium")


def nats_axis(axes: Axes, linear: float) -> None:
    """A vertical axis that is linear near zero, where the differences matter, and logarithmic beyond."""
    axes.set_yscale("symlog", linthresh=linear)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}".replace("-", "−")))


def frequency_axis(axes: Axes) -> None:
    """A logarithmic axis in plain numbers, after drawing."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25, linewidth=0.6)
