"""Read JSON and JSON lines."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from steersman.reading.frames import read_frame
from steersman.reading.source_table import ReadingOptions, SourceTable
from steersman.reading.streams import chunks, open_text


def read_json(path: Path, options: ReadingOptions) -> list[SourceTable]:
    """Records, columns, or any layout that pandas writes. Values beside a list of records go into each of them."""
    size = 0
    for chunk in chunks(path):
        size += len(chunk)
        # As Python's objects, a byte of JSON takes about the memory of a cell.
        options.check_size(1, size)
    with open_text(path, options) as stream:
        values, notes = _values(stream.read())
    records = _records(values)
    if not records:
        raise ValueError("it holds no data")
    options.check_size(len(records), len({name for record in records for name in record}))
    table = read_frame(pd.DataFrame(records), options, keep_spelling=False)
    table.notes += notes
    return [table]


def _values(text: str) -> tuple[list, list[str]]:
    """Each value in the text, whether it holds one or one a line."""
    decoder, position = json.JSONDecoder(object_pairs_hook=_distinct), 0
    values: list = []
    while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if values and not {"\n", "\r"} & set(text[position:]):
                return values, [f"Left out line {error.lineno:,}, the last, which is cut short."]
            raise ValueError(f"line {error.lineno}, character {error.colno} is not JSON ({error.msg})") from None
        values.append(value)
    return values, []


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"an object names {next(n for n in found if names.count(n) > 1)!r} twice; keep one")
    return found


def _records(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, list):
        if len(value) == 1 and isinstance(value[0], dict) and (columns := _as_columns(value[0])):
            return columns
        return [record for item in value for record in _records(item)]
    if not isinstance(value, dict):
        raise ValueError(f'it holds {json.dumps(value)[:40]} where a record was expected, such as {{"trial": 1}}')
    nested = [name for name, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if len(nested) > 1:
        raise ValueError(f"{nested[0]!r} and {nested[1]!r} both hold records; save one list, with a label in each row")
    shared = _flat({name: item for name, item in value.items() if name not in (*nested, "schema")})
    return [shared | record for record in _records(value[nested[0]])] if nested else [shared]


def _as_columns(value: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of a whole table that is written column by column, or none if it is not."""
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [_flat(dict(zip(value["columns"], row, strict=True))) for row in value["data"]]
    if value and all(name.isdecimal() and isinstance(item, dict) for name, item in value.items()):
        return _records(list(value.values()))
    if value and all(isinstance(item, dict) and all(map(str.isdecimal, item)) for item in value.values()):
        return pd.DataFrame(value).to_dict("records")
    lists = {name: item for name, item in value.items() if isinstance(item, list) and item}
    if not lists or any(isinstance(item[0], dict) for item in lists.values()):
        return []
    if len({len(item) for item in lists.values()}) > 1:
        raise ValueError(f"its columns differ in length: {', '.join(f'{n} {len(v):,}' for n, v in lists.items())}")
    shared = {name: item for name, item in value.items() if name not in lists}
    return [_flat(shared | dict(zip(lists, row, strict=True))) for row in zip(*lists.values(), strict=True)]


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A record with each inner object's fields as its own, and each list as text."""
    flat: dict[str, Any] = {}
    for name, item in record.items():
        if isinstance(item, dict):
            flat |= _flat(item, f"{prefix}{name}_")
        else:
            flat[f"{prefix}{name}"] = json.dumps(item, ensure_ascii=False) if isinstance(item, list) else item
    return flat
