"""The rows of a summary. Each has its label as index, and says in the column `entry` what it is."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from steersman.inference.results.entries import Entry
from steersman.models import checks

DISAGREE = "chains disagree"
NUMBERS = ["estimate", "sd", "lower", "upper"]


def tails(probability: float) -> list[float]:
    """The levels of a central interval's ends."""
    probability = checks.share(probability, "probability")
    return [(1 - probability) / 2, (1 + probability) / 2]


def interval_table(
    labels: list[str], draws: np.ndarray, probability: float, estimates: np.ndarray | None = None
) -> pd.DataFrame:
    """A row for each column of (draw, label) draws, with its central interval."""
    with np.errstate(invalid="ignore", over="ignore"):
        lower, upper = np.quantile(draws, tails(probability), axis=0)
        columns = {"estimate": draws.mean(axis=0) if estimates is None else estimates, "sd": draws.std(axis=0)}
    return pd.DataFrame({**columns, "lower": lower, "upper": upper, "note": ""}, index=labels)


def rows_of(
    entries: Sequence[Entry], draws: np.ndarray, probability: float, estimates: np.ndarray | None = None
) -> pd.DataFrame:
    """`interval_table` for entries."""
    return standing_for(interval_table([""] * len(entries), draws, probability, estimates), entries)


def standing_for(table: pd.DataFrame, entries: Sequence[Entry]) -> pd.DataFrame:
    column = np.fromiter(entries, dtype=object, count=len(entries))
    return table.set_axis([entry.label for entry in entries]).assign(entry=column)


def emptied(table: pd.DataFrame, reasons: Sequence[str] | np.ndarray) -> pd.DataFrame:
    """With the reason in place of the numbers, in each row that has one."""
    empty = np.asarray(reasons, dtype=object) != ""
    numbers = {name: np.where(empty, np.nan, table[name]) for name in NUMBERS}
    return table.assign(**numbers, note=table["note"].mask(empty, np.asarray(reasons, dtype=object)))


def without_intervals(table: pd.DataFrame, failed: np.ndarray) -> pd.DataFrame:
    """With only an estimate in the rows on which the chains disagree."""
    failed = failed & table["estimate"].notna().to_numpy()
    numbers = {name: table[name].mask(failed) for name in NUMBERS[1:]}
    return table.assign(**numbers, note=table["note"].mask(failed, DISAGREE))


def finished(table: pd.DataFrame, why_empty: Callable[[Entry], str]) -> pd.DataFrame:
    """Without entries that do not exist, and with no number for those that the data cannot support."""
    table = table[table["estimate"].notna() | (table["note"] != "")]
    return emptied(table, [why_empty(entry) for entry in table["entry"]])
