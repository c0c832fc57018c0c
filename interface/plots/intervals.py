"""An estimate's uncertainty as bands and bars, whether it is a fit, a posterior or written down."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from steersman.inference.results.entries import entries_of
from steersman.inference.results.estimate import Estimate
from steersman.plots.style import BAND, MODE_COLOURS, MODE_MARKERS

BOUNDS = ["estimate", "lower", "upper"]


def caveat(fit: Estimate) -> str:
    """A heading for a figure of modes that the training data could not pin down, or nothing."""
    return "These data do not identify the modes" * (not fit.modes_identified)


def parameter_intervals(fit: Estimate, name: str, probability: float) -> xr.DataArray:
    """One parameter over its own dimensions and then `bound`, with the coordinate `note`.

    The numbers are the summary's, so that a figure and its table agree, also on what is left empty.
    """
    coords = {dim: list(names) for dim, names in fit.parameters.named[name].coords.items()}
    table, shape = fit.table(probability), tuple(map(len, coords.values()))
    rows = {entry: row for row, entry in enumerate(table["entry"])}
    found = table.reset_index(drop=True).reindex([rows.get(entry, -1) for entry in entries_of(name, coords)])
    notes = (list(coords), found["note"].fillna("").to_numpy(dtype=object).reshape(shape))
    values = found[BOUNDS].to_numpy(dtype=float).reshape(*shape, -1)
    return xr.DataArray(values, {**coords, "bound": BOUNDS, "note": notes}, [*coords, "bound"])


def draw_band(axes: Axes, x: np.ndarray, band: np.ndarray, colour: str, **style: object) -> None:
    """A line within its interval, from (bound, x) values."""
    axes.fill_between(x, band[1], band[2], color=colour, alpha=BAND, linewidth=0)
    axes.plot(x, band[0], color=colour, **{"linewidth": 1.5, **style})  # type: ignore[arg-type]


def draw_forest(axes: Axes, labels: list[str], values: np.ndarray, notes: np.ndarray) -> None:
    """Each mode's point and bar in each row, from (row, mode, bound) values. An empty row shows its note."""
    rows, modes = np.arange(len(labels)), values.shape[1]
    for mode in range(modes):
        estimate, lower, upper = values[:, mode].T
        heights, colour = rows + 0.8 * (mode - (modes - 1) / 2) / modes, MODE_COLOURS[mode]
        axes.hlines(heights, lower, upper, color=colour, linewidth=1.3)
        axes.plot(estimate, heights, MODE_MARKERS[mode], color=colour, markersize=4 if len(rows) < 10 else 3)
    axes.barh(rows[1::2], 1, 1, color="#F3F3F3", zorder=0, transform=axes.get_yaxis_transform())
    axes.use_sticky_edges = False  # The stripes would pin the axis at zero, and cut a mark there in half.
    for row in rows[np.isnan(values[..., 0]).all(axis=1)]:
        place = axes.get_yaxis_transform()
        axes.text(0.5, row, max(notes[row]), transform=place, ha="center", va="center", fontsize="x-small")
    axes.set_yticks(rows, labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
