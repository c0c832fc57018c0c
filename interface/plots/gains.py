"""Each mode's gains with their intervals, for one operator or many."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from steersman.inference.results.display import parameter_words
from steersman.inference.results.entries import Entry, entries_of
from steersman.inference.results.estimate import Estimate, checked_estimate
from steersman.models import checks, limits
from steersman.plots.intervals import draw_forest, parameter_intervals
from steersman.plots.panels import Drawn, Panels, Target
from steersman.plots.style import GREY, Units, chosen, literal, mode_keys, tick_labels, unit_of

_MOST_COLUMNS = 5
_MOST_ROWS, _MOST_PANELS = 500, 200


def plot_gains(
    fits: Estimate | Mapping[Any, Estimate],
    *,
    terms: Sequence[str] | str | None = None,
    response: str | None = None,
    probability: float = 0.9,
    units: Units = None,
    ax: Target = None,
) -> Drawn:
    """A panel for each term's gain, the noise and any other parameter of a mode, with a row for each operator.

    A categorical response shows its probabilities instead. The numbers are those of `summary()`.

    Args:
        fits: A fit, a posterior, a population, or `{operator: fit}`.
        terms: Only these terms; a parameter with none, such as "noise", goes by its name.
        response: Only this one, of several responses.
    """
    named = dict(fits) if isinstance(fits, Mapping) else checked_estimate(fits).breakdown
    limits.check("operators in one figure", len(named), _MOST_ROWS)
    if not named:
        raise ValueError("expected a fit or {operator: fit}, but got none")
    first = max(map(checked_estimate, named.values()), key=lambda fit: fit.layout.modes)
    tables = [_cells(fit.individual, probability) for fit in named.values()]
    # Each panel is worded by the first fit that has it.
    homes = {cell: fit for fit, table in reversed(list(zip(named.values(), tables, strict=True))) for cell in table}
    cells = list(dict.fromkeys(cell for table in tables for cell in table))
    responses = first.model.responses
    cells.sort(key=lambda cell: [name != cell.coords.get("response") for name in responses])
    if response is not None:
        checks.position(response, responses, "the response")
        cells = [cell for cell in cells if _owner(homes[cell], cell) == response]
    if terms is not None:
        cells = [cell for term in chosen(terms, map(_term, cells), "term") for cell in cells if _term(cell) == term]
    limits.check("panels in one figure (choose some with terms=)", len(cells), _MOST_PANELS)

    modes, labels = first.layout.modes, tick_labels(named)
    columns = math.ceil(len(cells) / math.ceil(len(cells) / _MOST_COLUMNS))
    headings = ["\n".join(literal(part, 26) for part in _heading(homes[cell], cell)) for cell in cells]
    height = 0.15 + 0.14 * modes if len(named) == 1 else len(named) * max(0.08 + 0.06 * modes, 0.2)
    size = (2.0 if columns > 2 else 3.2, height + 0.9 + 0.16 * max(each.count("\n") for each in headings))
    margin = (0.3 + 0.07 * max(map(len, labels)), 0.8)
    panels = Panels(ax, len(cells), columns, size=size, margin=margin, sharey=True)
    for axes, cell, heading in zip(panels.axes, cells, headings, strict=True):
        values, notes = np.full((len(tables), modes, 3), np.nan), np.full((len(tables), modes), "", dtype=object)
        for row, table in enumerate(tables):
            if (own := table.get(cell)) is not None:
                values[row, : len(own)], notes[row, : len(own)] = own.to_numpy(), own["note"].to_numpy()
        fit = homes[cell]
        kind, owner = fit.parameters.kinds[cell.name], _owner(fit, cell)
        draw_forest(axes, labels, values, notes)
        axes.locator_params(axis="x", nbins=3, min_n_ticks=3)
        axes.ticklabel_format(axis="x", scilimits=(-4, 4))
        axes.set_title(heading, fontsize="small" if columns > 2 else "medium")
        if np.isnan(values).all():
            axes.set_xticks([])
        elif kind == "observation":
            axes.set(xlim=(-0.03, 1.03), xlabel="probability")
        elif kind == "noise":
            unit = unit_of(owner, units) if owner in fit.encoding.linear else ""
            axes.set(xlim=(0, None), xlabel=literal(f"scale ({unit})" if unit else "scale"))
        elif _has_terms(cell) or np.nanmin(values) < 0:
            axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
            if _has_terms(cell):
                axes.set_xlabel(fit.layout.blocks_of(owner)[0].family.GAINS_ARE)
    return panels.finish(mode_keys(first.model.mode_names, points=True), f"Estimates with {probability:.0%} intervals")


def _cells(fit: Estimate, probability: float) -> dict[Entry, xr.DataArray]:
    """The (mode, bound) values of each panel, by its entry without the mode."""
    cells = {}
    for name, parameter in fit.parameters.named.items():
        if "mode" in parameter.coords and fit.parameters.responses[name] and not parameter.derived:
            table = parameter_intervals(fit, name, probability)
            others = {dim: list(names) for dim, names in parameter.coords.items() if dim != "mode"}
            for cell, index in zip(entries_of(name, others), np.ndindex(*map(len, others.values())), strict=True):
                place = dict(zip(others, index, strict=True))
                values = table.isel(place)
                # The first of two categories only mirrors the second.
                mirrored = any(d.startswith("category") and len(others[d]) == 2 and not i for d, i in place.items())
                # Each axis's law holds zeros for the terms of the others, and a value that is given is no estimate.
                exists = np.nan_to_num(values.to_numpy()).any() or (values["note"] != "").any()
                given = name == "dof" and (values.to_numpy()[:, 1] == values.to_numpy()[:, 2]).all()
                if exists and not mirrored and not given:
                    cells[cell] = values
    return cells


def _has_terms(cell: Entry) -> bool:
    return bool(cell.dims) and "term" in cell.dims[-1].split("_")[:2]


def _term(cell: Entry) -> str:
    return str(cell.cell[-1]) if _has_terms(cell) else cell.name


def _owner(fit: Estimate, cell: Entry) -> str:
    """The response that a panel is about."""
    return cell.coords.get("response", fit.parameters.responses[cell.name][0])


def _heading(fit: Estimate, cell: Entry) -> list[str]:
    """The lines of a panel's title."""
    owner, lines = _owner(fit, cell), [str(value) for value in cell.cell]
    if (name := fit.parameters.kinds[cell.name]) == "observation":
        return [f"{owner} = {lines[-1]}", *(f"given {value}" for value in lines[:-1])]
    words, own = parameter_words(name), [owner] * (name != cell.name)
    if not _has_terms(cell):
        return [*own, *lines, words]
    return [*own, *[words] * (name != "gains"), *lines[:-1], "constant" if lines[-1] == "1" else lines[-1]]
