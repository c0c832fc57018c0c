"""Add the columns of a second table, such as conditions or ages, to the runs that it describes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS, Runs, brief_list, check_size
from steersman.reading.categories import as_categories, plain_columns
from steersman.reading.labels import label_text, refuse_empty_labels
from steersman.reading.source_table import SourceTable


def join_table(runs: Runs, table: SourceTable) -> Runs:
    """The runs with the table's columns, matched on whichever of operator and run it has."""
    keys = [key for key in KEYS if key in table.frame]
    if not keys:
        raise ValueError(
            f"it has no operator or run column to join by, only {brief_list(table.frame)}; "
            "name one as in the recordings, or with columns= (--column operator=NAME)"
        )
    for key in keys:
        refuse_empty_labels(table, key)
    facts = plain_columns(table.frame.assign(**{key: as_categories(table.frame[key]) for key in keys}))
    facts = facts.assign(**{key: facts[key].map(label_text) for key in keys}).drop_duplicates()
    theirs, ours = _labels(facts[keys]), _labels(runs.keys[keys].astype(object).map(label_text))
    if theirs.has_duplicates:
        raise ValueError(f"{theirs[theirs.duplicated()][0]} has several rows that differ; keep one")

    rows = theirs.get_indexer(ours)
    lacking, unused = ours[rows < 0].unique(), theirs.difference(ours, sort=False)
    if len(lacking) and len(unused):
        raise ValueError(
            f"it has no row for {brief_list(lacking, 5)}, but has {brief_list(unused, 5)}, which the recordings lack; "
            "spell the labels alike, or add rows with empty cells"
        )
    notes = list(table.notes)
    if len(facts) < len(table.frame):
        notes.append(f"Left out {len(table.frame) - len(facts):,} repeated row(s).")
    if len(lacking):
        notes.append(f"It has no row for {brief_list(lacking, 40)}, so their cells are empty.")
    if len(unused):
        notes.append(f"Left out its rows for {brief_list(unused, 40)}, which the recordings lack.")

    facts = facts.drop(columns=keys)
    check_size(len(runs.frame), len(runs.frame) * (runs.frame.shape[1] + facts.shape[1]))
    rows = np.repeat(rows, np.diff(runs.bounds))
    columns = {name: pd.Series(facts[name].array.take(rows, allow_fill=len(lacking) > 0)) for name in facts}
    for name in [name for name in columns if name in runs.frame]:
        values, own = columns.pop(name).astype(object), runs.frame[name].astype(object).reset_index(drop=True)
        if (values.notna() & (values != own)).any():
            raise ValueError(f"its column {name!r} is also in the recordings, with other values; rename one")
    frame = runs.frame.assign(**{name: values.array for name, values in columns.items()})
    return replace(runs, frame=frame, notes=(*runs.notes, *(f"{table.name}: {note}" for note in notes)))


def _labels(keys: pd.DataFrame) -> pd.Index:
    return pd.Index([" ".join(f"{key} {row[key]!r}" for key in row) for row in keys.to_dict("records")])
