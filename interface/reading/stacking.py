"""Make one frame of several tables, once it is clear that they belong together and that none comes twice."""

from itertools import combinations

import pandas as pd
from pandas.api.types import union_categoricals

from steersman.models.data.runs import KEYS, Runs, brief_list, check_size
from steersman.reading.categories import as_categories
from steersman.reading.labels import natural_labels
from steersman.reading.names import is_ours
from steersman.reading.source_table import SourceTable
from steersman.reading.streams import unpacked_name


def stack_tables(tables: list[SourceTable]) -> tuple[pd.DataFrame, list[str]]:
    """All the rows with their labels first, and notes on the columns that only some tables have."""
    notes = []
    if len(tables) > 1:
        notes = _check_columns(tables)
        _check_runs_differ(tables)
        _check_contents_differ(tables)
    frame = _stack([table.frame for table in tables])
    for name in {*KEYS, *(name for table in tables for name in table.labels)}:
        frame[name] = natural_labels(as_categories(frame[name]))
    first = [name for name in (*KEYS, "time") if name in frame]
    return frame[first + [name for name in frame if name not in first]], notes


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    names, rows = list(dict.fromkeys(name for f in frames for name in f)), sum(map(len, frames))
    check_size(rows, rows * len(names))
    texts = [name for name in frames[0] if all(name in f and f[name].dtype == "category" for f in frames)]
    frame = pd.concat([f.drop(columns=texts) for f in frames], ignore_index=True)
    frame = frame.assign(**{name: union_categoricals([f[name] for f in frames]) for name in texts})
    return frame.astype({name: "category" for name in frame if frame[name].dtype == object})[names]


def _check_columns(tables: list[SourceTable]) -> list[str]:
    kinds: dict[str, tuple[bool, str]] = {}
    for table in tables:
        for column in table.frame.columns[table.frame.notna().any()]:
            is_text = table.frame[column].dtype.kind == "O"
            was_text, home = kinds.setdefault(column, (is_text, table.name))
            if was_text != is_text:
                raise ValueError(
                    f"column {column!r} is text in only one of {home} and {table.name}; set text= (--text)"
                )

    columns = {table.name: set(table.frame) - {"operator"}.intersection(table.defaults) for table in tables}
    everywhere, notes = set.intersection(*columns.values()), []
    for column in sorted(set.union(*columns.values()) - everywhere, key=lambda name: (name.startswith("error"), name)):
        lacking = [name for name in columns if column not in columns[name]]
        having = next(name for name in columns if column in columns[name])
        instead = sorted(columns[lacking[0]] - columns[having])
        orders = column in ("time", "operator") or (column == "trial" and "time" not in everywhere)
        if orders or (is_ours(column) and not all(map(is_ours, instead))):
            hint = f" (it has {brief_list(instead)})" * bool(instead)
            raise ValueError(f"{lacking[0]} has no {column} column{hint}, but other files have; name them alike")
        notes.append(f"Column {column} is empty for {brief_list(lacking, 3)}, which lack(s) it.")
    return notes


def _check_runs_differ(tables: list[SourceTable]) -> None:
    homes: dict[tuple, str] = {}
    for table in tables:
        for operator, run in Runs(table.frame).keys.drop_duplicates().itertuples(index=False):
            if (home := homes.setdefault((operator, run), table.name)) != table.name:
                remedy = (
                    "choose one with sheet= (--sheet), or label them with sheet='{run}'"
                    if table.sheet
                    else "label the files with a pattern such as 'data/{operator}/{run}.csv'"
                )
                raise ValueError(f"operator {operator}, run {run} is in both {home} and {table.name}; {remedy}")


def _check_contents_differ(tables: list[SourceTable]) -> None:
    """A file's name is its run's label, so a copy under another name would count as a further run."""
    alike: dict[tuple, list[tuple[SourceTable, str]]] = {}
    for table in tables:
        if table.path and "run" in table.defaults and len(table.frame) > 2:
            ends = table.frame.drop(columns="run").iloc[[0, -1]].to_numpy().tolist()
            alike.setdefault((len(table.frame), str(ends)), []).append((table, unpacked_name(table.path).stem))
    for (one, stem), (other, other_stem) in (pair for group in alike.values() for pair in combinations(group, 2)):
        # Files that name nobody may be two people who answered alike.
        suspect = "operator" not in one.defaults or stem in other_stem or other_stem in stem
        if suspect and one.frame.drop(columns="run").astype(object).equals(
            other.frame.drop(columns="run").astype(object)
        ):
            raise ValueError(f"{one.name} and {other.name} hold the same rows; remove one")
