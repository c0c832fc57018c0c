"""Say which operator and run each row belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS, brief_list
from steersman.reading.categories import as_categories, relabel
from steersman.reading.names import tidy_name
from steersman.reading.source_table import ReadingOptions, SourceTable, blame
from steersman.reading.streams import unpacked_name

_PERSON = "subject|subj|sub|sbj|participant|pp|ppt|pilot|person|operator|worker|respondent|user|driver|player|observer"
_PERSON_COLUMN = re.compile(
    rf"({_PERSON})_?(id|code|no|nr|num|number|name)?|id_?({_PERSON})|(prolific_?)?pid|prolific_?id|[su]id|vp"
)
_PERSON_NAME = re.compile(rf"(?<![a-z])({_PERSON}|p|vp)[-_ ]?\d+", re.IGNORECASE)
_RUN_NAME = re.compile(r"(run|trial|session|block|day|round|week|part|cond(ition)?|train(ing)?|test)(?![a-z])", re.I)
_VERSION_NAME = re.compile(r"sheet|tabelle|feuil|hoja|raw|clean|copy|data|final|filter|summary|backup|\(\d\)", re.I)


def label_tables(tables: list[SourceTable], options: ReadingOptions) -> list[str]:
    """Give every table an operator and a run, as categories of text. Returns notes on what was assumed."""
    notes = _label_sheets([table for table in tables if table.sheet and not table.labels.keys() >= {*KEYS}], options)
    nameless = [table for table in tables if table.path and not _has(table, "operator")]
    if len(nameless) == len(tables) > 1 and not options.sets_aside("operator"):
        notes += _label_people_by_path(tables)
    stems = [unpacked_name(path).stem for path in dict.fromkeys(table.path for table in tables) if path]
    sources = {source: index for index, source in enumerate(dict.fromkeys(t.path or t.name for t in tables))}
    named = len(set(stems)) == len(sources) > 1
    for table in tables:
        index = sources[table.path or table.name]
        with blame(table.name):
            _add_labels(table, stems[index] if named else str(index + 1), options)
    return notes


def _has(table: SourceTable, key: str) -> bool:
    return key in table.frame or key in table.labels


def _label_sheets(sheets: list[SourceTable], options: ReadingOptions) -> list[str]:
    """A sheet's name is its person, or its run if the person is known or the name says so."""
    notes = []
    for path in dict.fromkeys(table.path for table in sheets if options.sheet is None):
        book = [table for table in sheets if table.path == path]
        names, first = [str(table.sheet) for table in book], book[0]
        if all(map(_RUN_NAME.match, names)) and not _has(first, "run"):
            key = "run"
        elif any("operator" in table.frame for table in book):
            continue
        elif _has(first, "operator") or any(map(_VERSION_NAME.search, names)) or any(map(_RUN_NAME.match, names)):
            raise ValueError(
                f"{path}: the sheets {brief_list(names)} all hold data; choose one with sheet= (--sheet), "
                "or say what their names are with sheet='{operator}' or sheet='{run}'"
            )
        else:
            key = "operator"
        for table, name in zip(book, names, strict=True):
            table.labels[key] = name
        notes.append(f"Took each sheet's name for its {key}; sheet='{{run}}' or '{{operator}}' (--sheet) settles it.")
    return list(dict.fromkeys(notes))


def _label_people_by_path(tables: list[SourceTable]) -> list[str]:
    """Files that name nobody inside must not become one person if their paths tell several apart."""
    if any(is_person_column(name) for table in tables for name in table.frame):
        return []
    paths = [table.path.absolute() for table in tables if table.path]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    found = [{match[0] for match in _PERSON_NAME.finditer(str(path.relative_to(root)))} for path in paths]
    if all(len(names) == 1 for names in found) and len(people := set().union(*found)) > 1:
        for table, (name,) in zip(tables, found, strict=True):
            table.labels["operator"] = name
        listed = brief_list(sorted(people), 3)
        return [f"Took the operators from the paths ({listed}); columns={{'operator': None}} makes them one."]
    folders = {path.parent.relative_to(root) for path in paths}
    by_run = all(_RUN_NAME.match(part) for folder in folders for part in folder.parts)
    labelled = any(name != "run" for table in tables for name in table.labels)
    if len(folders) > 1 and not by_run and not labelled:
        raise ValueError(
            f"{root}: the files name no operator but lie in {len(folders)} folders; label them with a pattern such as "
            f"'{root.name}/{{operator}}/{{run}}{paths[0].suffix}', or for one person set columns={{'operator': None}} "
            "(--column operator=)"
        )
    return []


def _add_labels(table: SourceTable, default_run: str, options: ReadingOptions) -> None:
    frame = table.frame
    for name, label in table.labels.items():
        if name in frame:
            raise ValueError(
                f"both the path and a column give {name!r}; put * in the path, "
                f"or set the column aside with columns={{{name!r}: None}} (--column {name}=)"
            )
        frame[name] = _constant(label, len(frame))
    for key, default in zip(KEYS, ("1", default_run), strict=True):
        if key in frame:
            refuse_empty_labels(table, key)
            labels = as_categories(frame[key])
            frame[key] = relabel(labels, labels.categories.astype(str))
        else:
            frame[key] = _constant(default, len(frame))
            table.defaults.append(key)
    others = ("session", "block", "trial") if options.rate else ("session", "block")
    for other in (name for name in others if name in frame and "run" in table.defaults):
        table.notes.append(f"No run column; if it is {other}, set columns= (--column run={other}).")


def refuse_empty_labels(table: SourceTable, key: str) -> None:
    """Refuse a row that does not say whose it is."""
    if table.frame[key].hasnans:
        place = table.place(int(table.frame[key].isna().to_numpy().argmax()), key)
        raise ValueError(f"{place}: the label is empty; every row needs its {key}")


def is_person_column(name: str) -> bool:
    """Whether a column's name is one that labs give to people's labels."""
    return _PERSON_COLUMN.fullmatch(tidy_name(name)) is not None


def refuse_unnamed_people(frame: pd.DataFrame) -> None:
    """Refuse a frame that was read as one person's, if a column seems to name several."""
    for name in frame.columns.difference(KEYS, sort=False):
        if not is_person_column(name) and tidy_name(name) not in ("id", "name"):
            continue
        count = frame[name].nunique()
        # Bare ids may be of stimuli, which recur, or of rows.
        together = (frame[name] != frame[name].shift()).sum() == count <= len(frame) / 2
        labels = frame[name].dtype.kind != "f" or not np.any(frame[name].dropna() % 1)
        if count > 1 and labels and (together or (is_person_column(name) and count <= len(frame) / 2)):
            raise ValueError(
                f"there is no operator column, but {name!r} seems to name {count:,} people; set "
                f"columns={{'operator': {name!r}}} (--column operator={name}), "
                "or columns={'operator': None} (--column operator=) for one person"
            )


def label_text(label: object) -> str:
    """A label as text, with one spelling for each whole number."""
    number = _whole_number(unicodedata.normalize("NFKC", str(label)))
    return str(label if number is None else number)


def _constant(label: str, rows: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(rows, dtype=np.int8), [label])


def natural_labels(labels: pd.Categorical) -> pd.Categorical:
    """Categories of text as integers if all are whole numbers written plainly, or else as text: 007 is not 7."""
    texts = labels.categories
    whole = [_whole_number(unicodedata.normalize("NFKC", text)) for text in texts]
    if None in whole and any(number is not None for number in whole):
        # The only text may have been in a row that was dropped, such as a row of totals.
        used = labels.remove_unused_categories()
        return natural_labels(used) if len(used.categories) < len(texts) else labels
    return labels if None in whole else relabel(labels, pd.Index(whole))


def _whole_number(text: str) -> int | None:
    if match := re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0+|,00?)?", text):
        return int(match[1])
    # As numpy.savetxt and MATLAB write them. A label such as 1E3 does not match.
    if re.fullmatch(r"[0-9](\.[0-9]+)?[eE]\+0?[0-9]", text) and float(text).is_integer():
        return int(float(text))
    return None


def spelling_notes(frame: pd.DataFrame) -> list[str]:
    """A warning for each text column with values so alike, as in all but case, that one may be a slip."""
    notes = []
    for name in frame:
        if frame[name].dtype == "category":
            spellings = defaultdict(list)
            for value in frame[name].cat.categories[:10_000]:
                spellings[unicodedata.normalize("NFKC", str(value)).casefold().rstrip(".")].append(repr(value))
            if alike := next((values for values in spellings.values() if len(values) > 1), None):
                notes.append(f"In {name}, {' and '.join(alike)} look alike, but were kept distinct.")
    return notes
