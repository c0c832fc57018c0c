"""Find the header and the first data row among the titles, comments and units at the top of a sheet or file."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from steersman.models.data.missing import is_missing
from steersman.reading.cells import NUMBER_LIKE
from steersman.reading.names import is_ours, our_names, stated_time_unit, tidy_name
from steersman.reading.source_table import ReadingOptions

HEAD_ROWS = 300
_RULE = re.compile(r"[-=_*:+ ]{3,}")


@dataclass(frozen=True)
class Heading:
    """Our column names, the further names of columns mapped twice, and the first data row, counted from 0."""

    names: list[str]
    copies: dict[str, int]
    start: int
    time_unit: str | None
    notes: list[str]
    row_names: bool


def find_heading(rows: list[list[str]], options: ReadingOptions, *, row_names: bool = False) -> Heading:
    """The heading of a table, from its first rows. With `row_names`, R may have left the first column unnamed."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [index for index, row in enumerate(rows) if any(row)]
    usual = Counter(len(rows[index]) for index in filled[len(filled) // 2 :]).most_common(1)
    # A row with the table's cells is data, whatever it starts with.
    full = {index for index in filled if len(rows[index]) == usual[0][0] and any(rows[index][1:])}
    marked = {index for index in full if _numbers(rows[index]) or not re.match(r"[#%]+\s", rows[index][0])}
    content = [index for index in filled if index in marked or not is_comment(rows[index])]
    if not content:
        raise ValueError("it holds no data")
    body = [rows[index] for index in content[len(content) // 2 :]]
    width = max(max(position for position, cell in enumerate(row) if cell) + 1 for row in body)
    header = _find_header(rows, content, width, options)

    headers = [] if header is None else [rows[header][0].lstrip("#% "), *rows[header][1:]]
    unnamed_first = False
    if header is not None and len(headers) < width and not is_comment(rows[header]):
        lengths = sorted(len(row) for row in body)
        if row_names and lengths[0] == lengths[-1] == len(headers) + 1:
            headers, unnamed_first = ["", *headers], True
        elif lengths[len(lengths) // 2] > len(headers):
            raise ValueError(
                f"the header on line {header + 1} has {len(headers)} names, but rows have {width} cells; "
                "name every column, or set separator= (--separator) or header= (--header)"
            )
        width = len(headers)
    while len(headers) > width and not headers[-1]:
        headers.pop()
    headers += [""] * (width - len(headers))
    names, copies = our_names(headers, options)

    notes: list[str] = []
    below = [index for index in content if header is None or index > header]
    below = [index for index in below if not all(_RULE.fullmatch(cell) for cell in rows[index] if cell)]
    if header is None and options.header is None:
        titles = next((n for n, index in enumerate(below) if len(rows[index]) >= width), 0)
        below = below[titles:]
        notes += [f"Left out the {titles:,} short row(s) at the top."] * bool(titles)
    if not below:
        raise ValueError("it has a header but no data")
    stated = [headers]
    if header is not None and len(below) > 2 and _holds_questions(*(rows[index] for index in below[:3])):
        notes.append("Took the two rows under the header for a survey's questions or for units.")
        stated += [rows[below.pop(0)] + [""] * len(names) for _ in range(2)]
    elif header is not None and len(below) > 1 and _holds_units(rows[below[0]], rows[below[1]]):
        notes.append("Took the row under the header for units.")
        stated.append(rows[below.pop(0)] + [""] * len(names))
    if header is not None and any(map(is_comment, rows[header + 1 : below[0]])):
        notes.append("Left out the comments under the header.")
    if header is not None and content[0] < header:
        notes.append(f"Left out the {sum(index < header for index in content):,} row(s) above the header.")
    time = names.index("time") if "time" in names else copies.get("time")
    units = [] if time is None else [unit for row in stated if (unit := stated_time_unit(row[time]))]
    return Heading(names, copies, below[0], units[0] if units else None, notes, unnamed_first)


def is_comment(row: list[str]) -> bool:
    """Whether a row is a comment. `#N/A` and the label `#1` are cells."""
    return bool(row) and re.match(r"[#%](?!N/A|[A-Z/0]+[!?]|\d)", row[0].lstrip()) is not None


def _find_header(rows: list[list[str]], content: list[int], width: int, options: ReadingOptions) -> int | None:
    if options.header is not None:
        if not 0 <= options.header <= len(rows) or (options.header and not rows[options.header - 1]):
            raise ValueError(f"line {options.header} holds no header; header= (--header) counts lines from 1")
        return options.header - 1 if options.header else None

    wanted = {tidy_name(theirs) for theirs in options.columns.values() if isinstance(theirs, str)}
    scores = {}
    for index, row in enumerate(rows):
        cells = [cell for cell in row if cell]
        numbers = _numbers(cells)
        if len(cells) < 0.6 * width:
            continue
        known = sum(is_ours(cell) or tidy_name(cell) in wanted for cell in cells if not NUMBER_LIKE.fullmatch(cell))
        if not numbers or known > 1:
            comment = is_comment(row)
            scores[index] = (known, not comment, min(len(set(cells)), width), index if comment else -index)
        elif len(cells) > max(2, width / 2) and index in content and scores:
            break
    # A row of text below the first full row of numbers is data, unless it has our names.
    data = next((i for i in content if sum(map(bool, rows[i])) >= width and _numbers(rows[i])), len(rows))
    scores = {index: score for index, score in scores.items() if index < data or score[0]}
    if scores:
        return max(scores, key=scores.__getitem__)
    if not any(str(theirs).isdecimal() for theirs in options.columns.values()):
        raise ValueError(
            "found no header; name columns by position from 0 with columns= (--column control=1), "
            "or give the header's line with header= (--header)"
        )
    return None


def _numbers(cells: Iterable[str]) -> int:
    return sum(NUMBER_LIKE.fullmatch(cell) is not None for cell in cells)


def _holds_units(row: list[str], following: list[str]) -> bool:
    over_numbers = [cell for cell, other in zip(row, following, strict=False) if NUMBER_LIKE.fullmatch(other)]
    return not _numbers(row) and any(not is_missing(cell) for cell in over_numbers)


def _holds_questions(first: list[str], second: list[str], following: list[str]) -> bool:
    """Survey tools put each question's wording and then its identifier under the header."""
    if second[0].startswith('{"ImportId"'):
        return True
    return all(first) and _holds_units(first, following) and _holds_units(second, following) and first[0] != second[0]
