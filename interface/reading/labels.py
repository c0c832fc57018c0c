"""Say which operator and run each row belongs to."""

import re
import unicodedata
from collections import defaultdict

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS
from steersman.reading.categories import as_categories, relabel
from steersman.reading.settings import Table

_LOOK_ALIKES = {
    "operator": ("subject", "participant", "pilot", "subject_id", "participant_id"),
    "run": ("session", "block"),
}


def add_labels(table: Table, default_run: str) -> None:
    """Add the labels of the file's path, then the defaults. The operator and run become categories of text."""
    frame = table.frame
    for name, label in table.from_path.items():
        if name in frame:
            raise ValueError(
                f"both the path and a column give {name!r}; put * in the path, "
                f"or set the column aside with columns={{{name!r}: None}} (--column {name}=)"
            )
        frame[name] = _constant(label, len(frame))
    for key, default in zip(KEYS, ("1", default_run), strict=True):
        if key not in frame:
            frame[key] = _constant(default, len(frame))
            for other in (name for name in _LOOK_ALIKES[key] if name in frame):
                table.notes.append(f"No {key} column; if it is {other}, set columns= (--column {key}={other}).")
        elif frame[key].hasnans:
            place = table.place(int(frame[key].isna().to_numpy().argmax()), key)
            raise ValueError(f"{place}: the label is empty; every row needs its {key}")
        else:
            labels = as_categories(frame[key])
            frame[key] = relabel(labels, labels.categories.astype(str))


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
