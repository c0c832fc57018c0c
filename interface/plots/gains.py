"""Each mode's gains with their intervals, for one operator or many."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.inference.results.population import Population
from steersman.models import checks
from steersman.plots.intervals import draw_forest, parameter_intervals, summary_of
from steersman.plots.panels import Drawn, Panels, Target
from steersman.plots.style import GREY, Units, chosen, literal, mode_keys, tick_labels, unit_of

_Cell = tuple[str, ...]  # a parameter's name, then its coordinates besides the mode
_MOST_COLUMNS = 5


def plot_gains(
    fits: Estimate | Mapping[Any, Estimate],
    *,
    terms: Sequence[str] | str | None = None,
    response: str | None = None,
    probability: float = 0.9,
    units: Units = None,
    ax: Target = None,
) -> Drawn:
    """A panel for each term's gain and for the noise, with a row for each operator and a bar for each mode.

    A categorical response shows its probabilities instead. The numbers are those of `summary()`.

    Args:
        fits: A fit, a posterior, a population, or `{operator: fit}`. Only a population's modes are matched across rows.
        terms: Only these terms; "noise" is one too.
        response: Only this one, of several continuous responses.
    """
    named = _rows(fits)
    if not named:
        raise ValueError("expected a fit or {operator: fit}, but got none")
    first = max(map(checked_estimate, named.values()), key=lambda fit: fit.layout.modes)
    tables = [_cells(fit, probability) for fit in named.values()]
    cells = list(dict.fromkeys(cell for table in tables for cell in table))
    responses = list(first.encoding.pooled)
    cells.sort(key=lambda cell: [name not in cell[1:2] for name in responses] if len(responses) > 1 else [])
    if response is not None:
        checks.position(response, responses, "the response")
        cells = [cell for cell in cells if cell[0] in ("gains", "noise") and (len(responses) == 1 or response in cell)]
    if terms is not None:
        cells = [cell for term in chosen(terms, map(_term, cells), "term") for cell in cells if _term(cell) == term]

    modes, labels = first.layout.modes, tick_labels(named)
    columns = math.ceil(len(cells) / math.ceil(len(cells) / _MOST_COLUMNS))
    headings = ["\n".join(literal(part, 26) for part in _heading(first, cell)) for cell in cells]
    height = 0.15 + 0.14 * modes if len(named) == 1 else len(named) * max(0.08 + 0.06 * modes, 0.2)
    size = (2.0 if columns > 2 else 3.2, height + 0.9 + 0.16 * max(each.count("\n") for each in headings))
    margin = (0.3 + 0.07 * max(map(len, labels)), 0.8)
    panels = Panels(ax, len(cells), columns, size=size, margin=margin, sharey=True)
    for axes, cell, heading in zip(panels.axes, cells, headings, strict=True):
        values = np.full((len(tables), modes, 3), np.nan)
        for row, table in enumerate(tables):
            if cell in table:
                values[row, : len(table[cell])] = table[cell]
        draw_forest(axes, labels, values, absent=[cell not in table for table in tables])
        axes.locator_params(axis="x", nbins=3, min_n_ticks=3)
        axes.ticklabel_format(axis="x", scilimits=(-4, 4))
        axes.set_title(heading, fontsize="small" if columns > 2 else "medium")
        if cell[0].startswith("observation"):
            axes.set(xlim=(-0.03, 1.03), xlabel="probability")
        elif cell[0] == "noise":
            unit = unit_of(cell[1] if len(cell) > 1 else next(iter(first.encoding.pooled)), units)
            axes.set(xlim=(0, None), xlabel=literal(f"scale ({unit})" if unit else "scale"))
        else:
            axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
            axes.set_xlabel("gain" if cell[0] == "gains" and responses else "log odds")
    return panels.finish(mode_keys(first.model.mode_names, points=True), f"Estimates with {probability:.0%} intervals")


def _rows(fits: Estimate | Mapping[Any, Estimate]) -> dict[Any, Estimate]:
    if not isinstance(fits, Population):
        return dict(fits) if isinstance(fits, Mapping) else {"": fits}
    groups = {"(typical)" if each is None else f"(typical, {each})": each for each in fits.members.groups}
    people = {", ".join(map(str, key)) if isinstance(key, tuple) else key: own for key, own in fits.operators.items()}
    return {**{label: fits.typical_operator(group) for label, group in groups.items()}, **people}


def _cells(fit: Estimate, probability: float) -> dict[_Cell, np.ndarray]:
    """The (mode, bound) values of each panel."""
    summary, cells = summary_of(fit, probability), {}
    for name, parameter in fit.parameters.named.items():
        if name.startswith(("gains", "noise", "observation")) and not parameter.derived:
            table = parameter_intervals(fit, summary, name).transpose(..., "mode", "bound")
            dims, values = table.dims[:-2], table.to_numpy()
            for index in np.ndindex(table.shape[:-2]):
                place = dict(zip(dims, index, strict=True))
                # The first of two categories only mirrors the second.
                mirrored = any(
                    str(d).startswith("category") and table.sizes[d] == 2 and not i for d, i in place.items()
                )
                # Each axis's law holds zeros for the terms of the others.
                if not mirrored and values[index].any():
                    cells[(name, *(str(table[dim].item(i)) for dim, i in place.items()))] = values[index]
    return cells


def _term(cell: _Cell) -> str:
    return cell[-1] if cell[0].startswith("gains") else cell[0]


def _heading(fit: Estimate, cell: _Cell) -> list[str]:
    """The lines of a panel's title."""
    name, *coordinates = cell
    own = name.partition("_")[2]
    if name.startswith("observation"):
        response = own or next(each.response for each in fit.layout.blocks if each.softmax and each.response)
        return [f"{response} = {coordinates[-1]}", *(f"given {value}" for value in coordinates[:-1])]
    last = "noise" if name == "noise" else coordinates.pop()
    return [*filter(None, [own]), *coordinates, "constant" if last == "1" else last]
