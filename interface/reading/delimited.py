"""Read CSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from steersman.models.data import missing
from steersman.models.data.runs import KEYS
from steersman.reading.cells import NUMBER_LIKE, find_decimal
from steersman.reading.heading import HEAD_ROWS, Heading, find_heading, is_comment
from steersman.reading.source_table import ReadingOptions, SourceTable
from steersman.reading.streams import chunks, is_compressed, open_bytes, open_text

# Commas come late because they may be decimal marks, and spaces last because they occur in text.
_SEPARATORS = "\t;|, "
_LINE_ENDS = ("\n", "\r")
_WIDE_CELL = 32  # bytes. Longer text counts as several cells.


def read_delimited(path: Path, options: ReadingOptions) -> list[SourceTable]:
    """The cells of a text file, which may be compressed."""
    with open_text(path, options) as stream:
        lines = list(islice(iter(lambda: stream.readline(1 << 20), ""), HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise UnicodeError
    if lines and re.fullmatch(r"sep=.\s*", lines[0]):
        lines[0] = "\n"
    separator = options.separator or _find_separator(lines)
    rows: list[list[str]] = []
    for row, text in _records(lines, separator, 0):
        rows += [row, *([] for _ in text[1:])]
    if len(rows) > 2 and not lines[-1].endswith(_LINE_ENDS) and len(rows[-1]) < len(rows[-2]):
        rows.pop()  # A line that was cut short says nothing of the table's shape.
    heading = find_heading(rows, options, row_names=_may_have_row_names(lines, separator))
    body = rows[heading.start :]
    _check_size(path, heading, sum(map(len, lines)) / len(lines), options)
    decimal = options.decimal or find_decimal(cell for row in body for cell in row[is_comment(row) :])
    # A trailing separator makes the rows wider than the header, but only by empty cells.
    width = len(heading.names) if "".join(body[0][len(heading.names) :]).strip() else len(body[0])
    quoted = any('"' in line for line in lines[heading.start :])
    cells = _parse(path, heading, width, separator, decimal, quoted, options)
    if not any("cut short" in note for note in heading.notes) and _ends_in_a_cut_number(path, body, separator):
        heading.notes.append("Left out the last line, which is cut short.")
        cells = cells[:-1]
    frame = cells.to_pandas(split_blocks=True, self_destruct=True)
    frame = frame.assign(**{name: frame.iloc[:, position] for name, position in heading.copies.items()})
    if heading.row_names and frame.iloc[:, 0].dtype.kind == "i":
        frame = frame.drop(columns="column_0", errors="ignore")
    return [SourceTable(frame, heading.time_unit, decimal, heading.notes)]


def _trimmed(line: str, separator: str) -> str:
    return re.sub(r"^([#%]) +", r"\1", line.strip()) + "\n" if separator == " " else line


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([_trimmed(line, separator)], delimiter=separator, skipinitialspace=True), [])


def _records(lines: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[list[str], list[str]]]:
    """Each row with the lines that it came from. A quoted cell may hold line breaks, but not other rows."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            # A comment's quotes need not pair up.
            loose = len(taken) == 1 and line[:1] in "#%" and line.count('"') % 2 and line[1:2].isspace()
            yield _trimmed(line.replace('"', "") if loose else line, separator)

    try:
        for row in csv.reader(take(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1 and _are_rows(taken, len(row), separator):
                raise csv.Error
            yield row, taken[:]
            skipped += len(taken)
            taken.clear()
    except csv.Error:
        raise ValueError(
            f'line {skipped + 1} opens a quote (") that swallows the rows after it; close it or remove it'
        ) from None


def _are_rows(lines: list[str], width: int, separator: str) -> bool:
    """Whether the lines that a quote has joined into `width` cells are rows in their own right, and not one remark."""
    first, *others = (
        [NUMBER_LIKE.fullmatch(cell.strip()) is not None for cell in _split(line.replace('"', ""), separator)]
        for line in lines
    )

    def is_row(numbers: list[bool]) -> bool:
        if len(numbers) == len(first) and (len(first) > 3 or not any(first)):
            return True
        return len(numbers) >= width and any(a and b for a, b in zip(first, numbers, strict=False))

    return len(first) >= width and any(map(is_row, filter(None, others)))


def _find_separator(lines: list[str]) -> str:
    """The first separator that splits most rows into the same number of cells."""
    filled = [line for line in lines if line.strip()]
    content = [line for line in filled if not is_comment([line])] or filled
    body = content[len(content) // 2 :][:50]
    for separator in _SEPARATORS if body else "":
        if separator == " " and any("," in line for line in content[:1]):
            break
        width, count = Counter(len(_split(line, separator)) for line in body).most_common(1)[0]
        if width > 1 and 2 * count >= len(body):
            return separator
    return ","


def _may_have_row_names(lines: list[str], separator: str) -> bool:
    """Whether each row starts as R's `write.table` starts it: with a name of its own, quoted or a plain count."""
    rows = [line for line in lines[1:] if line.strip()]
    names = [line.partition(separator)[0] for line in rows]
    if len(set(names)) < len(names):
        return False
    if all(line.startswith('"') for line in lines[:1] + rows):
        return True
    counts = separator in " \t" and names == [str(number + 1) for number in range(len(names))]
    return counts and not re.match(r"(?i)trial|frame|sample|index|n\b", lines[0])


def _ends_in_a_cut_number(path: Path, body: list[list[str]], separator: str) -> bool:
    """Whether the file stops at a bare sign or exponent, or short of the decimals that the other rows all have."""
    above = [row[-1].strip() for row in body[:-1] if row]
    if is_compressed(path) or len(above) < 10 or not all(map(NUMBER_LIKE.fullmatch, above)):
        return False
    with open(path, "rb") as stream:
        stream.seek(max(path.stat().st_size - 64, 0))
        *_, cell = stream.read().decode("ascii", "replace").split(separator)
    if not re.fullmatch(r"[-+\d.,eE]+", cell):
        return False
    decimals = {len(match[1]) if (match := re.search(r"[.,](\d+)$", each)) else 0 for each in above}
    fixed = decimals.pop() if len(decimals) == 1 and any(each.endswith("0") for each in above) else 0
    return not cell[-1].isdigit() or (fixed > 1 and not re.search(rf"[.,]\d{{{fixed}}}", cell))


def _check_size(path: Path, heading: Heading, line_length: float, options: ReadingOptions) -> None:
    """Count the lines of any file that could go over the limit, and stop as soon as it does."""
    width = len(heading.names)
    if not is_compressed(path):
        with suppress(ValueError):
            return options.check_size(2 * path.stat().st_size / line_length, max(width, line_length / _WIDE_CELL))
    lines, size = 0, 0
    for chunk in chunks(path):
        lines, size = lines + (chunk.count(b"\n") or chunk.count(b"\r")), size + len(chunk)
        rows = max(lines - heading.start, 1)
        options.check_size(rows, max(width, size / rows / _WIDE_CELL))


def _parse(
    path: Path, heading: Heading, width: int, separator: str, decimal: str, quoted: bool, options: ReadingOptions
) -> pa.Table:
    names = heading.names + [f"column_{position}" for position in range(len(heading.names), width)]
    text = pa.dictionary(pa.int32(), pa.string())
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys([*KEYS, *options.text], text),
        null_values=sorted(missing.SPELLINGS),
        true_values=[],
        false_values=[],
        decimal_point=decimal,
        timestamp_parsers=["never"],
        auto_dict_encode=True,
        auto_dict_max_cardinality=1000,
    )
    encoding = "utf8" if options.encoding == "utf-8-sig" else options.encoding
    read = pyarrow.csv.ReadOptions(column_names=names, skip_rows=heading.start, encoding=encoding)
    # Parsing is an eighth faster with no thought of quotes, and any that come later show in the cells.
    for quote in [] if separator == " " else ['"'] if quoted else [False, '"']:
        parse = pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quote)
        with suppress(pa.ArrowInvalid), open_bytes(path) as stream:
            cells = pyarrow.csv.read_csv(stream, read, parse, convert)
            if not any(_holds(column, "[\r\n]" if quote else '^"') for column in cells.columns):
                return cells
    # Comments among the rows, padding or line breaks in cells need a pass in Python, which can also name a bad line.
    regular = _regular_rows(path, heading, len(names), separator, options)
    parse = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    return pyarrow.csv.read_csv(regular, pyarrow.csv.ReadOptions(column_names=names), parse, convert)


def _holds(column: pa.ChunkedArray, pattern: str) -> bool:
    """Whether a column has text that matches, or bytes that could not be decoded."""
    if "string" not in str(column.type):
        return "binary" in str(column.type)
    texts = pa.chunked_array(getattr(chunk, "dictionary", chunk) for chunk in column.chunks)
    return bool(pyarrow.compute.any(pyarrow.compute.match_substring_regex(texts, pattern)).as_py())


def _regular_rows(path: Path, heading: Heading, width: int, separator: str, options: ReadingOptions) -> io.BytesIO:
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="")
    writer = csv.writer(output, delimiter=separator)
    line, named, comments = heading.start, len(heading.names), 0
    with open_text(path, options) as stream:
        for row, text in _records(islice(stream, line, None), separator, line):
            line += len(text)
            if not "".join(row).strip(" \t\x1a"):
                continue
            fits = len(row) >= named and not "".join(row[width:]).strip()
            # Any short sentence has the right number of cells if spaces separate them.
            if is_comment(row) and (not fits or (separator == " " and re.match(r"\s*[#%]+\s", text[0]))):
                comments += 1
            elif fits:
                writer.writerow(row[:width] + [""] * (width - len(row)))
            elif len(row) < named and not text[-1].endswith(_LINE_ENDS):
                heading.notes.append(f"Left out line {line:,}, the last, which is cut short.")
            else:
                raise ValueError(
                    f"line {line} has {len(row)} cell(s) where {named} were expected; "
                    "mend it, or start it with '# ' to skip it"
                )
    if comments:
        heading.notes.append(f"Left out {comments:,} comment line(s) among the rows.")
    return io.BytesIO(output.detach().getvalue())
