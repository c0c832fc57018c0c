"""Read CSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from steersman.models.data.runs import KEYS
from steersman.reading.cells import find_decimal
from steersman.reading.layout import HEAD_ROWS, Layout, find_layout, is_comment
from steersman.reading.settings import Settings, Table

# Commas come late because they may be decimal marks, and spaces last because they occur in text.
_SEPARATORS = "\t;|, "
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2"}


def read_delimited(path: Path, settings: Settings) -> Table:
    """The cells of a text file, which may be compressed."""
    try:
        with _open_text(path, settings) as stream:
            lines = list(islice(iter(lambda: stream.readline(1 << 20), ""), HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise UnicodeError
        if lines and re.fullmatch(r"sep=.\s*", lines[0]):
            lines[0] = "\n"
        separator = settings.separator or _find_separator(lines)
        rows = [_split(line, separator) for line in lines]
        layout = find_layout(rows, settings)
        _check_size(path, layout, sum(map(len, lines)) / len(lines), settings)
        body = rows[layout.start :]
        decimal = settings.decimal or find_decimal(cell for row in body if not is_comment(row) for cell in row)
        cells = _parse(path, layout, len(body[0]), separator, decimal, settings)
    except UnicodeError:
        expected = settings.encoding.removesuffix("-sig")
        raise ValueError(
            f"it is not {expected} text, or holds NUL bytes; set encoding= (--encoding), such as cp1252 or utf-16"
        ) from None
    frame = cells.to_pandas(split_blocks=True, self_destruct=True)
    frame = frame.assign(**{name: frame.iloc[:, position] for name, position in layout.copies.items()})
    return Table(frame, layout.time_unit, decimal, layout.notes)


def _open(path: Path) -> pa.NativeFile:
    compression = _COMPRESSIONS.get(path.suffix.lower())
    return pa.input_stream(path, compression=compression) if compression else pa.memory_map(str(path))


def _open_text(path: Path, settings: Settings) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open(path), encoding=settings.encoding)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = re.sub(r"^([#%]) +", r"\1", line.strip())
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_separator(lines: list[str]) -> str:
    """The first separator that splits most rows into the same number of cells."""
    content = [line for line in lines if line.strip() and not is_comment([line])]
    body = content[len(content) // 2 :][:50]
    for separator in _SEPARATORS if body else "":
        if separator == " " and any("," in line for line in content[:1]):
            break
        width, count = Counter(len(_split(line, separator)) for line in body).most_common(1)[0]
        if width > 1 and 2 * count >= len(body):
            return separator
    return ","


def _check_size(path: Path, layout: Layout, line_length: float, settings: Settings) -> None:
    """Count the lines of any file that looks big enough to go over the limit."""
    most_bytes = path.stat().st_size * (100 if path.suffix.lower() in _COMPRESSIONS else 1)
    if 2 * most_bytes > settings.room * line_length:
        with _open(path) as stream:
            lines = sum(block.count(b"\n") for block in iter(lambda: stream.read(1 << 20), b""))
        settings.check_size(lines - layout.start)


def _parse(path: Path, layout: Layout, width: int, separator: str, decimal: str, settings: Settings) -> pa.Table:
    # A trailing separator makes the rows wider than the header.
    names = layout.names + [f"column_{position}" for position in range(len(layout.names), width)]
    text = pa.dictionary(pa.int32(), pa.string())
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys([*KEYS, *settings.text], text),
        null_values=["", "NA", "NaN", "nan"],
        true_values=[],
        false_values=[],
        decimal_point=decimal,
        timestamp_parsers=["never"],
        auto_dict_encode=True,
        auto_dict_max_cardinality=1000,
    )
    parse = pyarrow.csv.ParseOptions(delimiter=separator)
    encoding = "utf8" if settings.encoding == "utf-8-sig" else settings.encoding
    if separator != " ":
        read = pyarrow.csv.ReadOptions(column_names=names, skip_rows=layout.start, encoding=encoding)
        try:
            with _open(path) as stream:
                cells = pyarrow.csv.read_csv(stream, read, parse, convert)
            if not any("binary" in str(column.type) for column in cells.schema) and not _has_comments(cells):
                return cells
        except pa.ArrowInvalid:
            pass
    # Comments among the rows, padding or line breaks in cells need a pass in Python, which can also name a bad line.
    regular = _regular_rows(path, layout, len(names), separator, settings)
    parse.newlines_in_values = True
    return pyarrow.csv.read_csv(regular, pyarrow.csv.ReadOptions(column_names=names), parse, convert)


def _has_comments(cells: pa.Table) -> bool:
    """Whether a row that was commented out still had the right number of cells."""
    first = cells.column(0)
    if "string" not in str(first.type):
        return False
    texts = (getattr(chunk, "dictionary", chunk) for chunk in first.chunks)
    return any(is_comment([text]) for chunk in texts for text in chunk.to_pylist() if "#" in text or "%" in text)


def _regular_rows(path: Path, layout: Layout, width: int, separator: str, settings: Settings) -> io.BytesIO:
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="")
    writer = csv.writer(output, delimiter=separator)
    start, named, comments = layout.start, len(layout.names), 0
    with _open_text(path, settings) as stream:
        lines = islice(stream, start, None)
        reader = csv.reader(
            map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
        )
        for row in reader:
            if is_comment(row) or not "".join(row).strip():
                comments += is_comment(row)
                continue
            if len(row) < named or "".join(row[width:]).strip():
                raise ValueError(
                    f"line {start + reader.line_num} has {len(row)} cell(s) where {named} were expected; "
                    "mend it, or start it with '# ' to skip it"
                )
            writer.writerow(row[:width] + [""] * (width - len(row)))
    if comments:
        layout.notes.append(f"Left out {comments:,} comment line(s) among the rows.")
    return io.BytesIO(output.detach().getvalue())
