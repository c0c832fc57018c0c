"""Results as they show themselves in a terminal or a notebook."""

import math
from collections.abc import Callable, Iterable
from html import escape

import pandas as pd

from steersman.inference.parameters.named import labels_of
from steersman.inference.results.estimate import Estimate

_COLUMNS = ("estimate", "sd", "lower", "upper", "note")


def as_html(lines: Iterable[str], table: pd.DataFrame, digits: str = ".4g") -> str:
    """Sentences, then a table, with users' text escaped."""
    body = table.to_html(float_format=lambda value: format(value, digits), na_rep="")
    return "".join(f"<p>{escape(line)}</p>" for line in lines) + body


def by_mode(estimate: Estimate, summary: pd.DataFrame, cell: Callable[..., str] | None = None) -> pd.DataFrame:
    """The main rows of a summary as `estimate ± sd`, with a column for each mode. A move is under its origin.

    `cell(estimate, sd, lower, upper, note)` words a number in another way.
    """
    modes = estimate.model.mode_names
    rows: dict[str, list[str]] = {}
    # With a continuous context, `transition` holds only at the mean context, where a mode may never be.
    tabular = all(block.terms == len(block.basis.anchors) for block in estimate.layout.moves)
    hidden = {"transition_weights", *["transition"] * (not tabular), *["transition", "initial"] * (len(modes) == 1)}
    for name, parameter in estimate.parameters.named.items():
        own = next((dim for dim in parameter.coords if dim in ("mode", "from_mode")), None)
        if own and name not in hidden:
            others = [
                [f"to {n}" for n in names] if dim == "to_mode" else names
                for dim, names in parameter.coords.items()
                if dim != own
            ]
            columns = [labels_of(name, list({**parameter.coords, own: [mode]}.values())) for mode in modes]
            rows |= zip(labels_of(name, others), map(list, zip(*columns, strict=True)), strict=True)
    for name in ("static_gain", "pole_radius", "time_in_mode", "dwell_time"):
        start = f"{name}[{modes[0]}"
        for rest in (
            label.removeprefix(start) for label in summary.index if label.startswith((f"{start}, ", f"{start}]"))
        ):
            if name != "pole_radius" or rest.endswith(", 1]"):  # The largest pole decides whether a law is stable.
                rows[f"{name}[{rest.removeprefix(', ')}"] = [f"{name}[{mode}{rest}" for mode in modes]

    cells = dict(zip(summary.index, map(cell or _cell, *(summary[column] for column in _COLUMNS)), strict=True))
    table = pd.DataFrame(
        [[cells.get(label, "") for label in labels] for labels in rows.values()],
        [row.removesuffix("[]") for row in rows],
        pd.Index(modes, name="mode"),
    )
    # Each axis's law holds zeros for the terms of the others.
    return table[~table.isin(["", "0"]).all(axis=1)]


def _cell(estimate: float, sd: float, lower: float, upper: float, note: str) -> str:
    """Two digits of the standard deviation, and the estimate to the same place."""
    if math.isnan(estimate):
        return note
    if not (math.isfinite(estimate) and 1e-9 * abs(estimate) < sd < math.inf):
        return f"{estimate:.3g}"
    if sd > upper - lower:  # A ratio such as a static gain can have tails that make its sd meaningless.
        return f"{estimate:.2g} ({lower:.2g} to {upper:.2g})"
    places = 1 - math.floor(math.log10(sd))
    if not -4 <= places <= 7:
        return f"{estimate:.3g} ± {sd:.2g}"
    return f"{estimate:z.{max(places, 0)}f} ± {sd:.{max(places, 0)}f}"
