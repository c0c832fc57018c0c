"""Give each axis its error, and check an error that came with the data against the signals."""

import numpy as np

from steersman.models.data import axes
from steersman.models.data.runs import Runs
from steersman.reading.source_table import SourceTable, run_at

_MOST_ROWS = 200_000
_MISMATCH = 0.1  # of the error's mean square. Rounding, display noise and filters stay well under it.


def add_errors(table: SourceTable) -> list[str]:
    """Add the errors that the table lacks, and name those that it has."""
    frame, given = table.frame, []
    for name in axes.derivable_errors(name for name in frame if frame[name].dtype.kind in "if"):
        if name in frame and frame[name].dtype.kind in "if" and frame[name].first_valid_index() is not None:
            given.append(name)
            continue
        if name in frame:
            frame[f"{name}_original"] = frame[name]
            table.notes.append(f"Column {name} holds no numbers, so it is kept as {name}_original.")
        frame[name] = axes.derive_error(name, frame)
    return given


def check_error(runs: Runs, name: str) -> None:
    """Refuse an error that is neither reference - output nor, throughout, its opposite.

    It may be a sample late or early, as loggers write it, or an angle wrapped to a half turn.
    """
    rows = np.arange(0, len(runs.frame), len(runs.frame) // _MOST_ROWS + 1)
    owners = np.searchsorted(runs.bounds, rows, side="right") - 1
    sources = list(axes.error_sources(name) or ())
    given, signals = runs.frame[name].to_numpy()[rows], {each: runs.frame[each].to_numpy() for each in sources}

    def derived(shift: int) -> np.ndarray:
        shifted = np.clip(rows + shift, runs.bounds[owners], runs.bounds[owners + 1] - 1)
        return axes.derive_error(name, {each: values[shifted] for each, values in signals.items()})

    def by_run(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, np.where(known & np.isfinite(values), values, 0) ** 2)

    with np.errstate(all="ignore"):
        now = derived(0)
        known = np.isfinite(given + now)
        size = by_run(now)
        allowed = _MISMATCH * size + 1e-3 * np.bincount(owners) * size.sum() / len(rows)
        readings = [now, derived(-1), derived(1), *((now + half) % (2 * half) - half for half in (180, np.pi))]
        misses = min((by_run(given - sign * each) for each in readings for sign in (1, -1)), key=np.sum)
        unsigned = by_run(given - np.abs(now)).sum() < 0.25 * misses.sum()
    if unsigned or (misses > allowed).any():
        run = int(np.argmax(misses - allowed))
        raise ValueError(
            f"{name} is not {' - '.join(sources)}{' but its size' * bool(unsigned)}, as in "
            f"{run_at(runs.frame, runs.bounds[run])}; set it aside with columns={{{name!r}: None}} (--column {name}=) "
            f"to have it worked out, or set {sources[0]} aside to keep it"
        )
