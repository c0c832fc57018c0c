"""Work on a column's distinct values, which are usually few, and not on its millions of rows."""

import numpy as np
import pandas as pd


def as_categories(column: pd.Series) -> pd.Categorical:
    """The column's distinct values, and a code for each row."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise ValueError(f"column {column.name!r} holds lists or arrays; give each sample a row") from None
    return pd.Categorical.from_codes(codes, values, validate=False)


def relabel(column: pd.Categorical, values: pd.Index | pd.Series) -> pd.Categorical:
    """The column with a new value for each category. Equal values merge, and missing ones become missing."""
    merged, categories = pd.factorize(values)
    codes = column.codes
    if len(categories) < len(values):
        codes = np.append(merged, -1).astype(codes.dtype)[codes]
    return pd.Categorical.from_codes(codes, categories, validate=False)


def plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with categories written out, as ordinary text or integers."""
    columns = {name: frame[name].array for name in frame if frame[name].dtype == "category"}
    return frame.assign(
        **{name: c.categories.array.take(c.codes, allow_fill=bool(c.codes.min() < 0)) for name, c in columns.items()}
    )
