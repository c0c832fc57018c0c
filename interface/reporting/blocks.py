"""What a page is made of. Text stays plain here; the template escapes all of it."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

# Text left as text is quicker to draw and can be searched in a PDF. A fixed salt gives the same page every time.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "steersman"}


@dataclass(frozen=True)
class Text:
    """A "paragraph", a "note" that warns, or "code"."""

    text: str
    kind: str = "paragraph"


@dataclass(frozen=True)
class Table:
    """Cells as they are shown. The first `labels` columns name the row, and `file` has the numbers in full."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int
    file: str | None
    kind: str = "table"


@dataclass(frozen=True)
class Picture:
    """A figure as a data address. `inches` is its natural width."""

    caption: str
    source: str
    inches: float
    kind: str = "picture"


type Block = Text | Table | Picture | Section


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)
    kind: str = "section"


def notes(texts: Sequence[str]) -> list[Block]:
    return [Text(text, "note") for text in texts]


def table(frame: pd.DataFrame, caption: str, file: str | None = None) -> Table:
    """The index names the rows, and a label that repeats the one above is left blank."""
    rows = []
    above: tuple = ()
    for key, values in zip(frame.index, frame.astype(object).to_numpy(), strict=True):
        key = key if isinstance(frame.index, pd.MultiIndex) else (key,)
        labels = ["" if key[: level + 1] == above[: level + 1] else str(part) for level, part in enumerate(key)]
        rows.append([*labels, *map(number, values)])
        above = key
    header = [str(name or "").replace("_", " ") for name in frame.index.names]
    return Table(caption, [*header, *map(str, frame.columns)], rows, frame.index.nlevels, file)


def picture(caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> Picture | Text:
    """One of the library's plots, or a note of why it refused."""
    figure, drawn = Figure(), io.BytesIO()
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The reader's browser supplies the fonts.
        try:
            plot(*arguments, ax=figure, **options)
        except ValueError as error:
            return Text(f"A figure is left out: {error}.", "note")
        # Left to `savefig`, laying out would draw the whole figure twice.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()
    return Picture(caption, source, round(figure.get_figwidth(), 2))


def number(value: Any) -> str:
    """Three significant digits, or whole numbers from 100. What is missing is blank, and text is kept."""
    if isinstance(value, int | np.integer):
        return f"{value:,}".replace("-", "−")
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    value = float(value)
    if not math.isfinite(value):
        return "" if math.isnan(value) else "−∞" if value < 0 else "∞"
    return format(value, "z,.0f" if 99.95 <= abs(value) < 1e7 or not value else "z#.3g").replace("-", "−")


def interval(estimate: float, lower: float, upper: float, note: str = "") -> str:
    """`0.52 (0.48 to 0.56)`, to the place of the width's second digit."""
    if math.isnan(estimate):
        return note
    if not 1e-9 * abs(estimate) < upper - lower < math.inf:
        return number(estimate)
    # One far bound must not round away the estimate and the near one.
    nearer = min(estimate - lower, upper - estimate)
    width = max(2 * nearer, (upper - lower) / 100) if nearer > 0 else upper - lower
    places = max(1 - math.floor(math.log10(width)), 0)
    form = f"z,.{places}f" if places <= 6 and upper - lower < 1e7 else ".3g"
    return f"{estimate:{form}} ({lower:{form}} to {upper:{form}})".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def spread(values: Any, show: Callable[[Any], str] = number) -> str:
    """`low to high`, or one value if they look the same."""
    return " to ".join(dict.fromkeys(show(each) for each in (np.nanmin(values), np.nanmax(values))))
