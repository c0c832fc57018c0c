"""Turn a time column into seconds."""

import re

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS
from steersman.reading.settings import Settings, Table

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "min": 1 / 60, "days": 1 / 86400}
# Seconds since 1970 of the years 1989 to 2096.
_EPOCH = (6e8, 4e9)
_DAY_OR_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")


def read_clock(table: Table, settings: Settings) -> None:
    """Put the table's time in seconds, or make it from the rate."""
    frame = table.frame
    if "time" not in frame:
        if settings.rate is not None:
            frame["time"] = frame.groupby(KEYS, sort=False, observed=True).cumcount() / settings.rate
        elif settings.dt is not None:
            raise ValueError(
                "dt is set but there is no time column; name it with columns= (--column time=NAME), "
                "or give the samples per second with rate= (--rate)"
            )
        elif clocks := [name for name in frame if re.fullmatch(r"t|clock|(date)?time.*", name)]:
            table.notes.append(f"No time column; if it is {clocks[0]}, set columns= (--column time={clocks[0]}).")
        return
    if settings.rate is not None:
        raise ValueError("it has a time column; drop rate= (--rate), or set time aside with columns= (--column time=)")
    if (absent := frame["time"].isna()).any():
        if absent.all():
            raise ValueError("the time column is empty; name another with columns= (--column time=NAME)")
        table.notes.append(f"Left out {absent.sum():,} row(s) with no time.")
        table.frame = frame = frame[~absent].copy(deep=False)

    time = frame["time"]
    if time.dtype.kind not in "iufmM":
        time = _parse(table)
    if time.dtype.kind in "mM":
        frame["time"] = (time - time.min()).dt.total_seconds()
        table.calendar = True
        return
    values = time.to_numpy()
    step, earliest = _typical_step(frame), values.min()
    epoch = next((u for u in ("s", "ms", "us", "ns") if _EPOCH[0] < earliest / _PER_SECOND[u] < _EPOCH[1]), None)
    unit = settings.time_unit or table.time_unit or _evident_unit(step, epoch, settings.dt)
    table.calendar = unit in (epoch, "days")
    # Subtracting first keeps the digits of large integers.
    if table.calendar or unit != "s" or values.dtype.kind != "f":
        frame["time"] = (values - earliest if table.calendar else values) / _PER_SECOND[unit]


def _typical_step(frame: pd.DataFrame) -> float:
    """The usual step within the first runs, or NaN if they have none."""
    head = frame[[*KEYS, "time"]].head(20_000).sort_values("time")
    steps = head.groupby(KEYS, sort=False, observed=True)["time"].diff()
    return float(steps[steps > 0].median())


def _evident_unit(step: float, epoch: str | None, dt: float | None) -> str:
    unit = epoch or "s"
    seconds = step / _PER_SECOND[unit]
    # People are recorded at between 1 Hz and 10 kHz; other steps are more likely milliseconds, frames or days.
    if np.isnan(step) or 0.99e-4 < seconds < 0.999 or (dt is not None and np.isclose(seconds, dt)):
        return unit
    raise ValueError(
        f"time rises in steps of {step:.6g}, so its unit is unclear; set time_unit= (--time-unit) to one of "
        f"{', '.join(_PER_SECOND)}, or for trials set time aside with columns={{'time': None}} (--column time=)"
    )


def _parse(table: Table) -> pd.Series:
    """Text as dates or durations."""
    text = table.frame["time"].str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    first = text.iloc[0]
    if re.fullmatch(r"\d+:\d\d(:\d\d)?(\.\d+)?", first):
        parsed = pd.to_timedelta(text if first.count(":") == 2 else "0:" + text, errors="coerce")
    elif re.match(r"\d{4}-\d\d-\d\d_", first):
        parsed = pd.to_datetime(text, format="%Y-%m-%d_%H-%M-%S", errors="coerce")
    elif _DAY_OR_MONTH.match(first):
        parsed = _day_or_month_first(text)
    else:
        parsed = _dates(text)
    if parsed.hasnans:
        position = int(parsed.isna().to_numpy().argmax())
        raise ValueError(
            f"{table.place(position, 'time')}: {text.iloc[position][:60]!r} is neither a number nor a time such as "
            "2024-01-31 12:00:00.25; mend it, or name another column with columns= (--column time=NAME)"
        )
    return parsed


def _dates(text: pd.Series) -> pd.Series:
    parsed = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if pd.isna(parsed.iloc[0]) and re.search(r"\d{4}.*\d:\d\d", text.iloc[0]):
        return pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    return parsed


def _day_or_month_first(text: pd.Series) -> pd.Series:
    """Dates such as 01/02/2024, read in the order that makes the study shortest.

    Only the time within a run is kept, and the wrong order could only turn a run's midnight into a month.
    """
    readings = [_dates(text.str.replace(_DAY_OR_MONTH, order, regex=True)) for order in (r"\4-\3-\1", r"\4-\1-\3")]
    return min(readings, key=lambda dates: (dates.isna().sum(), dates.diff().abs().sum()))
