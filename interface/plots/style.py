"""The colours, wording and options that every figure shares."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from os.path import commonprefix
from typing import Any

from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from steersman.models import checks
from steersman.models.data.axes import on_axis, split_axis

# Okabe and Ito's colours, then Paul Tol's. No set of twelve suits every eye, so points also differ in shape.
MODE_COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#F0E442", "#117733", "#661100"),
)
MODE_MARKERS = "osD^vP<>Xph*"
INK, GREY, PALE, SIMULATED = "#1A1A1A", "#8C8C8C", "#D9D9D9", "#7A5CB8"
BAND = 0.22  # the opacity of an interval

Units = Mapping[str, str] | None


def literal(text: object, width: int = 40, lines: int = 2) -> str:
    """Users' text as matplotlib will show it unchanged, wrapped, and without its middle if it is still too long."""
    plain = "".join(character if character.isprintable() else " " for character in str(text))
    if len(plain) > width * lines:
        half = (width * lines - 1) // 2
        plain = f"{plain[:half]}…{plain[-half:]}"  # Labels often differ only at one end.
    return "\n".join(textwrap.wrap(plain, width, break_on_hyphens=False)).replace("$", r"\$")


def tick_labels(names: Iterable, width: int = 24) -> list[str]:
    """One line for each name. Long ones lose the words that all of them begin or end with."""
    texts = [str(name) for name in names]
    if len(set(texts)) > 1 and max(map(len, texts)) > width:
        start = len(re.sub(r"[^\W_]+$", "", commonprefix(texts)))
        end = len(re.sub(r"[^\W_]+$", "", commonprefix([text[start:][::-1] for text in texts])))
        texts = ["…" * bool(start) + text[start : len(text) - end] + "…" * bool(end) for text in texts]
    return [literal(text, width, 1) for text in texts]


def unit_of(column: str, units: Units) -> str:
    """A column's unit, or nothing. `control` stands for `control_x`; reference, output and error share one unit."""
    if not isinstance(units, Mapping | None):
        raise ValueError(f"units must be like {{'control': 'rad'}}, not {units!r}")
    signal, axis = split_axis(column)
    alike = [signal, "output", "reference", "error"] if signal in ("output", "reference", "error") else [signal]
    names = [column, *(on_axis(name, axis) for name in alike), *alike]
    return next((str(units[name]) for name in names if units and name in units), "")


def with_unit(column: str, units: Units, width: int = 18) -> str:
    """An axis label such as `control (rad)`."""
    unit = unit_of(column, units)
    return literal(f"{column} ({unit})" if unit else column, width, 3)


def chosen(wanted: Sequence[str] | str, known: Iterable[str], what: str) -> list[str]:
    """An option that is one name or several, checked against those that can be drawn."""
    names, wanted = (
        list(dict.fromkeys(known)),
        checks.labels([wanted] if isinstance(wanted, str) else wanted, f"{what}s"),
    )
    return [names[checks.position(name, names, f"the {what}")] for name in wanted]


def mode_label(name: object, width: int = 30, lines: int = 2) -> str:
    return literal(name if isinstance(name, str) else f"mode {name}", width, lines)


def line_key(label: str, colour: str, **style: Any) -> Line2D:
    """A legend's entry for a line or a point."""
    return Line2D([], [], color=colour, label=label, **style)


def band_key(label: str, colour: str = GREY, opacity: float = BAND) -> Patch:
    """A legend's entry for an interval."""
    return Patch(facecolor=colour, alpha=opacity, label=label)


def mode_keys(names: Sequence, *, points: bool = False) -> list[Line2D]:
    """A legend's entry for each mode."""
    styles: list[dict] = [{"marker": each, "markersize": 5} if points else {"linewidth": 3} for each in MODE_MARKERS]
    return [line_key(mode_label(name), MODE_COLOURS[mode], **styles[mode]) for mode, name in enumerate(names)]
