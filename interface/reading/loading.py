"""Turn sources into clean tables, and account for every file among them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from steersman.models.data.runs import brief_list
from steersman.reading.cells import clean_cells
from steersman.reading.delimited import read_delimited
from steersman.reading.frames import read_frame, read_parquet
from steersman.reading.json_records import read_json
from steersman.reading.matlab import read_matlab
from steersman.reading.names import is_ours
from steersman.reading.source_table import ReadingOptions, SourceTable, blame
from steersman.reading.sources import find_files
from steersman.reading.streams import chunks, unpacked_name
from steersman.reading.workbooks import read_workbook

type Source = str | os.PathLike | pd.DataFrame

_READERS: dict[str, Callable[[Path, ReadingOptions], list[SourceTable]]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".tab", ".log"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    ".mat": read_matlab,
}
# In a folder, these are as often a read-me or a program's settings as a recording.
_DOUBTFUL = (".txt", ".dat", ".log", ".json")


def load_tables(
    sources: Source | Iterable[Source], options: ReadingOptions, excluded: Collection[Path] = ()
) -> tuple[list[SourceTable], list[str]]:
    """Each source's tables with their cells clean, and notes on the files of a folder that are no recordings."""
    parts, strangers = _parts(sources, {path.resolve() for path in excluded})
    tables: list[tuple[SourceTable, bool]] = []
    failures: dict[Path, ValueError] = {}
    for index, (part, labels, doubtful) in enumerate(parts):
        name = str(part) if isinstance(part, Path) else "DataFrame" + f" {index + 1}" * (len(parts) > 1)
        try:
            loaded = _load(part, name, labels, options)
        except ValueError as error:
            if not doubtful:
                raise
            failures[part] = error
            continue
        for table in loaded:
            tables.append((table, doubtful))
            rows, cells = options.rows_read + len(table.frame), options.cells_read + table.frame.size
            options = replace(options, rows_read=rows, cells_read=cells)
    if failures and all(doubtful and not any(map(is_ours, table.frame)) for table, doubtful in tables):
        # Nothing shows what a recording looks like here, so the largest file is taken for one.
        largest = max((part for part, _, _ in parts if isinstance(part, Path)), key=lambda path: path.stat().st_size)
        if largest in failures:
            raise failures[largest]

    usual = _usual_columns([table for table, doubtful in tables if not doubtful] or [table for table, _ in tables])
    for path, failure in failures.items():
        if _starts_with_names(path, usual):
            raise failure
        strangers.append(path)
    kept = []
    for table, doubtful in tables:
        if doubtful and table.path and 2 * len(usual & set(table.frame)) <= len(usual):
            strangers.append(table.path)
        else:
            kept.append(table)
    note = f"Left out {len(strangers):,} file(s) that are not recordings like the rest: {brief_list(strangers, 40)}."
    return kept, [note] if strangers else []


def _parts(
    sources: Source | Iterable[Source], excluded: set[Path]
) -> tuple[list[tuple[Path | pd.DataFrame, dict[str, str], bool]], list[Path]]:
    """Each file or DataFrame, its path's labels, and whether it may be no recording. Then the files that are none."""
    parts: list[tuple[Path | pd.DataFrame, dict[str, str], bool]] = []
    strangers = []
    single = isinstance(sources, str | os.PathLike | pd.DataFrame) or not isinstance(sources, Iterable)
    for source in [sources] if single else sources:  # type: ignore[union-attr]
        if isinstance(source, pd.DataFrame):
            parts.append((source, {}, False))
            continue
        if not isinstance(source, str | os.PathLike):
            raise ValueError(f"expected a path or a DataFrame, not {type(source).__name__}")
        in_folder, before = Path(source).expanduser().is_dir(), len(parts)
        files = find_files(source)
        for path, labels in files:
            kind = unpacked_name(path).suffix.lower()
            if in_folder and kind not in _READERS:
                strangers.append(path)
            elif len(files) == 1 or path.resolve() not in excluded:
                parts.append((path, labels, in_folder and kind in _DOUBTFUL))
        if len(parts) == before:
            raise ValueError(f"{source}: no text table, workbook, JSON, Parquet or MATLAB file in this folder")
    if not parts:
        raise ValueError("no files were given")
    paths = Counter(part.resolve() for part, _, _ in parts if isinstance(part, Path))
    if twice := [path for path, count in paths.items() if count > 1]:
        raise ValueError(f"{twice[0]}: the file is given twice")
    return parts, strangers


def _load(part: Path | pd.DataFrame, name: str, labels: dict[str, str], options: ReadingOptions) -> list[SourceTable]:
    with blame(name):
        tables = _read_file(part, options) if isinstance(part, Path) else [read_frame(part, options)]
    for table in tables:
        table.name = f"{name}, sheet {table.sheet!r}" if table.sheet else name
        table.path, table.labels = part if isinstance(part, Path) else None, labels | table.labels
        with blame(table.name):
            options.check_size(*table.frame.shape)
            clean_cells(table, options)
    return tables


def _read_file(path: Path, options: ReadingOptions) -> list[SourceTable]:
    kind = unpacked_name(path).suffix.lower()
    if kind in (".zip", ".nc"):
        raise ValueError(f"{kind} files are not read as recordings; use CSV, a workbook, JSON, Parquet or .mat")
    try:
        return _READERS.get(kind, read_delimited)(path, options)
    except UnicodeError:
        expected = options.encoding.removesuffix("-sig")
        raise ValueError(
            f"it is not {expected} text, or holds NUL bytes; set encoding= (--encoding), such as cp1252 or utf-16"
        ) from None
    except (ValueError, MemoryError):
        raise
    # Each library has its own exceptions for a damaged file, with no common base.
    except Exception as error:
        raise ValueError(f"it cannot be read ({error or type(error).__name__})") from error


def _usual_columns(tables: list[SourceTable]) -> frozenset[str]:
    counts = Counter(frozenset(table.frame) for table in tables)
    return max(counts, key=lambda names: (any(map(is_ours, names)), counts[names], sum(map(is_ours, names))))


def _starts_with_names(path: Path, names: frozenset[str]) -> bool:
    """Whether a file that could not be read begins as the recordings do, and so is a damaged one."""
    try:
        start = next(chunks(path), b"")[:4096].replace(b"\0", b"").decode("ascii", "ignore").lower()
    except (OSError, EOFError):
        return True
    start = start if start.lstrip().startswith("[") else start.strip().partition("\n")[0]
    return 2 * len(names & set(re.findall(r"\w+", start))) > len(names)
