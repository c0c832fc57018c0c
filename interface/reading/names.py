"""Give a file's columns our names."""

import re
import unicodedata
from collections.abc import Sequence

from steersman.models import limits
from steersman.models.data.axes import SIGNALS
from steersman.models.data.runs import KEYS, brief_list
from steersman.reading.source_table import ReadingOptions
from steersman.reading.units import UNIT_OF
from steersman.storage.writing import restore_text

SIGNAL = re.compile(rf"({'|'.join(SIGNALS)})(_(?:[xyz]|\d+|roll|pitch|yaw))?")
_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
_MOST_COLUMNS = 5000


def tidy_name(header: object) -> str:
    """A header as a term can use it: `Trust Before (1-7)` is `trust_before`, and `time_ms` is `time`."""
    name = _full_name(unit[1] if (unit := _UNIT.fullmatch(str(header).strip())) else header)
    return "time" if name.startswith("time_") and name[5:] in UNIT_OF else name


def _full_name(header: object) -> str:
    text = unicodedata.normalize("NFKC", restore_text(str(header))).lower()
    return re.sub(r"\W+", "_", text).strip("_")


def is_ours(header: object) -> bool:
    """Whether a header names a column that has a meaning here."""
    name = tidy_name(header)
    return name in (*KEYS, "time", "trial") or SIGNAL.fullmatch(name) is not None


def stated_time_unit(text: object) -> str | None:
    """The unit that ends a header such as `Time (ms)` or `t_ms`, or fills a cell in a row of units."""
    return UNIT_OF.get(_full_name(text).rpartition("_")[2])


def our_names(
    headers: Sequence[object], options: ReadingOptions, *, keep_spelling: bool = False
) -> tuple[list[str], dict[str, int]]:
    """Name the columns, following the user's mapping. An unnamed one is `column_` and its position.

    Args:
        headers: The file's headers, with "" for none.
        options: Its `columns` give our name for a header or a position; None sets aside the column that has our name.
        keep_spelling: Leave alone the headers that have no meaning here.

    Returns:
        A distinct name for each column, and the position of each further name for a column mapped twice.
    """
    limits.check("columns", len(headers), _MOST_COLUMNS)
    tidy = [tidy_name(header) or f"column_{position}" for position, header in enumerate(headers)]
    columns = options.columns
    if options.joining:
        columns = {ours: theirs for ours, theirs in columns.items() if theirs and tidy_name(theirs) in tidy}
    names = []
    for header, name in zip(headers, tidy, strict=True):
        if keep_spelling and not is_ours(header):
            name = str(header)
        elif tidy.count(name) > 1:
            # Tidying must not merge `x (px)` with `x (mm)`, nor `X` with `x`.
            full = _full_name(header)
            name = full if sum(_full_name(other) == full for other in headers) == 1 else str(header).strip()
        names.append(f"{name}_original" if name in columns else name)

    mapped, copies = set(), {}
    for ours, theirs in columns.items():
        if theirs is not None:
            position = _position(ours, theirs, headers, tidy)
            if position in mapped:
                copies[ours] = position
            else:
                names[position] = ours
                mapped.add(position)
    for name in names:
        if names.count(name) > 1:
            positions = [position for position, other in enumerate(names) if other == name]
            raise ValueError(
                f"columns {brief_list(positions)} (from 0) are all named {name!r}; "
                f"name them by position with columns= (--column {name}={positions[0]})"
            )
    if "time" in tidy and "time" not in names and "time" not in columns and tidy.index("time") not in mapped:
        raise ValueError(f"several columns hold time; choose one with columns= (--column time={tidy.index('time')})")
    return names, copies


def _position(ours: str, theirs: str | int, headers: Sequence[object], tidy: list[str]) -> int:
    text = str(theirs)
    spellings = [([str(header) for header in headers], text), (tidy, tidy_name(text))]
    for candidates, wanted in spellings if isinstance(theirs, str) else []:
        if candidates.count(wanted) == 1:
            return candidates.index(wanted)
    if text.isdecimal() and int(text) < len(headers):
        return int(text)
    listed = brief_list((header or name for header, name in zip(headers, tidy, strict=True)), 40)
    raise ValueError(f"no single column {theirs!r} to read as {ours!r} (columns=, --column); the columns are {listed}")
