"""Read tables whose columns already have names and types: DataFrames and Parquet files."""

from pathlib import Path

import pandas as pd

from steersman.reading.names import our_names, stated_time_unit
from steersman.reading.source_table import ReadingOptions, SourceTable


def read_frame(frame: pd.DataFrame, options: ReadingOptions, *, keep_spelling: bool = True) -> SourceTable:
    """A DataFrame's columns, and its named index levels, under our names. The original is left as it is."""
    options.check_size(*frame.shape)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    headers = list(frame.columns)
    names, copies = our_names(headers, options, keep_spelling=keep_spelling)
    positions = {name: position for position, name in enumerate(names)} | copies
    frame = pd.DataFrame({name: frame.iloc[:, position].array for name, position in positions.items()})
    unit = stated_time_unit(headers[positions["time"]]) if "time" in positions else None
    return SourceTable(frame, unit, options.decimal or ".", typed=True)


def read_parquet(path: Path, options: ReadingOptions) -> list[SourceTable]:
    """The cells of a Parquet file."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        options.check_size(file.metadata.num_rows, file.metadata.num_columns)
        return [read_frame(file.read().to_pandas(), options, keep_spelling=False)]
