"""Turn what orders a table's rows into numbers: times into seconds, and trials into their counts."""

import re

import numpy as np
import pandas as pd

from steersman.models.data.runs import KEYS, has_trial_numbers
from steersman.reading.source_table import ReadingOptions, SourceTable, run_at
from steersman.reading.units import PER_SECOND

# Seconds since 1970 of the years 1989 to 2096.
_EPOCH = (6e8, 4e9)
_DAY_OR_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")


def read_clock(table: SourceTable, options: ReadingOptions) -> None:
    """Put the table's time in seconds, or make it from the rate."""
    frame = table.frame
    if "time" not in frame:
        if options.rate is not None:
            frame["time"] = frame.groupby(KEYS, sort=False, observed=True).cumcount() / options.rate
        elif options.dt is not None:
            raise ValueError(
                "dt is set but there is no time column; name it with columns= (--column time=NAME), "
                "or give the samples per second with rate= (--rate)"
            )
        elif clocks := [name for name in frame if re.fullmatch(r"t|clock|(date)?time.*", name)]:
            table.notes.append(f"No time column; if it is {clocks[0]}, set columns= (--column time={clocks[0]}).")
        if "trial" in frame and "time" not in frame and "trial" not in options.text:
            _number_trials(table)
        return
    if options.rate is not None:
        raise ValueError("it has a time column; drop rate= (--rate), or set time aside with columns= (--column time=)")
    _drop_unplaced(table, "time")
    frame = table.frame
    time = frame["time"]
    if time.dtype.kind not in "iufmM":
        time = _parse(table)
    if time.dtype.kind in "mM":
        frame["time"] = (time - time.min()).dt.total_seconds()
        _unwrap(table, dated=time.dtype.kind == "M")
        table.calendar = True
        return
    values = time.to_numpy()
    step, earliest = _typical_step(frame), values.min()
    epoch = next((u for u in ("s", "ms", "us", "ns") if _EPOCH[0] < earliest / PER_SECOND[u] < _EPOCH[1]), None)
    unit = options.time_unit or table.time_unit or _evident_unit(step, epoch, options.dt)
    table.calendar = unit in (epoch, "days")
    # Subtracting first keeps the digits of large integers.
    if table.calendar or unit != "s" or values.dtype.kind != "f":
        frame["time"] = (values - earliest if table.calendar else values) / PER_SECOND[unit]


def _drop_unplaced(table: SourceTable, name: str) -> None:
    """Leave out the rows with no time or trial, but never a whole run."""
    frame, absent = table.frame, table.frame[name].isna()
    if not absent.any():
        return
    if absent.all():
        raise ValueError(
            f"the {name} column is empty; name another with columns= (--column {name}=NAME), or none (--column {name}=)"
        )
    lost = absent.groupby([frame[key] for key in KEYS], observed=True).transform("all").to_numpy()
    if lost.any():
        raise ValueError(f"no row of {run_at(frame, int(lost.argmax()))} has a {name}; mend or remove them")
    table.notes.append(f"Left out {absent.sum():,} row(s) with no {name}.")
    table.frame = frame[~absent].copy(deep=False)


def _number_trials(table: SourceTable) -> None:
    trial = table.frame["trial"]
    if trial.dtype == "category":
        parts = trial.cat.categories.astype(str).str.extract(r"^(\D*)(\d{1,15})(\D*)$")
        if parts[1].hasnans or len(parts[[0, 2]].drop_duplicates()) > 1:
            table.notes.append("The trials are not numbered, so they are taken in the order of the rows.")
            return
        table.notes.append(f"Read trials such as {trial.cat.categories[0]!r} as their numbers.")
        table.frame["trial"] = np.append(parts[1].astype(float), np.nan)[trial.array.codes]
    if has_trial_numbers(table.frame):
        _drop_unplaced(table, "trial")
        if table.frame["trial"].dtype.kind == "f" and not np.any(table.frame["trial"] % 1):
            table.frame["trial"] = table.frame["trial"].astype(np.int64)


def _unwrap(table: SourceTable, *, dated: bool) -> None:
    """Carry on the runs in which a clock came round: at midnight, at one on a 12-hour dial, or on the hour.

    Such a run has times at both ends of the dial and none between, whatever the order of its rows.
    """
    time, groups = table.frame["time"].to_numpy(copy=True), table.frame.groupby(KEYS, sort=False, observed=True)
    wrapped = 0
    for rows in groups.indices.values() if np.ptp(time) > 1800 else ():
        if (span := np.ptp(time[rows])) <= 1800:
            continue
        stamps = np.sort(time[rows])
        hole = int(np.diff(stamps).argmax())
        for dial in (3600, 43200, 86400):
            # Only a day's dial is certain, so the others must join up almost at once.
            pause = dial / 4 if dial == 86400 and not dated else 5
            if 0 < dial - span < pause and stamps[hole + 1] - stamps[hole] > dial / 2:
                time[rows] += dial * (time[rows] <= stamps[hole])
                wrapped += 1
    if wrapped:
        table.frame["time"] = time
        table.notes.append(f"The clock came round, as at midnight, within {wrapped:,} run(s).")


def _typical_step(frame: pd.DataFrame) -> float:
    """The usual step within the first runs, or NaN if they have none."""
    head = frame[[*KEYS, "time"]].head(20_000).sort_values("time")
    steps = head.groupby(KEYS, sort=False, observed=True)["time"].diff()
    return float(steps[steps > 0].median())


def _evident_unit(step: float, epoch: str | None, dt: float | None) -> str:
    unit = epoch or "s"
    seconds = step / PER_SECOND[unit]
    # People are recorded at between 1 Hz and 10 kHz; other steps are more likely milliseconds, frames or days.
    if np.isnan(step) or 0.99e-4 < seconds < 0.999 or (dt is not None and np.isclose(seconds, dt)):
        return unit
    raise ValueError(
        f"time rises in steps of {step:.6g}, so its unit is unclear; set time_unit= (--time-unit) to one of "
        f"{', '.join(PER_SECOND)}, or for trials set time aside with columns={{'time': None}} (--column time=)"
    )


def _parse(table: SourceTable) -> pd.Series:
    """Text as dates or durations."""
    text = table.frame["time"].astype(str).str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    first = text.iloc[0]
    if re.fullmatch(r"\d+:\d\d(:\d\d)?(\.\d+)?", first):
        parsed = pd.to_timedelta(text if first.count(":") == 2 else "0:" + text, errors="coerce")
    elif re.fullmatch(r"(?i)\d\d?:\d\d:\d\d(\.\d+)? ?[ap]m", first):
        parsed = pd.to_datetime("2000-01-01 " + text, format="mixed", errors="coerce") - pd.Timestamp("2000-01-01")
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
