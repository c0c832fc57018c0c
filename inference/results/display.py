"""Results as they show themselves in a terminal or a notebook."""

import math
from collections.abc import Callable, Iterable
from html import escape

import pandas as pd

from steersman.inference.results.entries import Entry
from steersman.inference.results.estimate import Estimate

_COLUMNS = ("estimate", "sd", "lower", "upper", "note")


def as_html(lines: Iterable[str], table: pd.DataFrame, digits: str = ".4g") -> str:
    """Sentences, then a table, with users' text escaped."""
    body = table.to_html(float_format=lambda value: format(value, digits), na_rep="")
    return "".join(f"<p>{escape(line)}</p>" for line in lines) + body


def by_mode(
    estimate: Estimate, cell: Callable[..., str] | None = None, heading: Callable[[Entry], str | None] | None = None
) -> pd.DataFrame:
    """The main rows of a summary as `estimate ± sd`, with a column for each mode. A move is under its origin.

    Args:
        cell: Words `(estimate, sd, lower, upper, note)` in another way.
        heading: Words a row, given its entry without the mode. None leaves the row out.
    """
    modes, summary = estimate.model.mode_names, estimate.table()
    hidden = {"transition_weights", "pole_angle", *["transition"] * (not estimate.averages_moves)}
    hidden |= {"transition", "initial", "dwell_time"} if len(modes) == 1 else set()
    rows: dict[str, dict[Entry, dict]] = {}
    for entry, text in zip(summary["entry"], map(cell or _cell, *(summary[name] for name in _COLUMNS)), strict=True):
        coords = entry.coords
        own = next((dim for dim in coords if dim in ("mode", "from_mode")), None)
        # The largest pole decides whether a law is stable.
        if own and entry.name not in hidden and coords.get("pole", 1) == 1:
            mode = coords.pop(own)
            row = Entry(
                entry.name, tuple(coords), tuple(f"to {n}" if dim == "to_mode" else n for dim, n in coords.items())
            )
            rows.setdefault(entry.name, {}).setdefault(row, {})[mode] = text
    worded = [((heading or _heading)(row), texts) for group in rows.values() for row, texts in group.items()]
    table = pd.DataFrame(
        [[texts.get(mode, "") for mode in modes] for words, texts in worded if words],
        [words for words, _ in worded if words],
        pd.Index(modes, name="mode"),
    )
    # Each axis's law holds zeros for the terms of the others.
    return table[~table.isin(["", "0"]).all(axis=1)]


def parameter_words(name: str) -> str:
    """A parameter's name as a page or a figure words it."""
    words = {"gains": "gain", "dof": "degrees of freedom", "pole_radius": "largest pole radius"}
    return words.get(name, name.replace("_", " "))


def _heading(row: Entry) -> str:
    return row.label if row.cell else row.name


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
