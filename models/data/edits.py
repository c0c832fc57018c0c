"""Follow edits that are made in place to the frame of some runs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from steersman.models.data import axes
from steersman.models.data.resolution import shared_step

READ_ANEW = "read it anew with read_runs(runs.frame)"


class FrameWatch:
    """Tells in a microsecond whether a frame may have been edited.

    Attributes:
        before: The frame as it was. It shares the frame's memory, so pandas gives the frame a new array at any write.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.before, self._parts = frame.copy(deep=False), _parts(frame)

    def sees_change(self, frame: pd.DataFrame) -> bool:
        """Whether the frame has other rows, columns or arrays than it had."""
        parts = _parts(frame)
        return len(parts) != len(self._parts) or any(a is not b for a, b in zip(parts, self._parts, strict=False))


def _parts(frame: pd.DataFrame) -> list:
    # Every public route to a column's array builds a Series, at a hundred times the cost.
    manager = frame._mgr
    return [*manager.axes, *[block.values for block in manager.blocks]]


def check_order(frame: pd.DataFrame, bounds: np.ndarray, dt: float | None) -> None:
    """Refuse a frame whose times or trials no longer rise within each run as they must."""
    name = "time" if "time" in frame or dt is not None else "trial"
    if name not in frame or frame[name].dtype.kind not in "iuf":
        if dt is None:
            return
        raise ValueError(f"runs.frame was edited, and has lost its times; {READ_ANEW}")
    steps = np.delete(np.diff(frame[name].to_numpy(dtype=float)), bounds[1:-1] - 1)
    if len(steps) and not (steps.min() > 0 if dt is None else abs(steps.min() / dt - 1) < 0.01):
        pace = "" if dt is None else f" by {dt:g} s a row"
        raise ValueError(f"runs.frame was edited, and {name} no longer rises{pace}; {READ_ANEW}")


def check_errors(before: pd.DataFrame, after: pd.DataFrame) -> None:
    """Refuse a frame whose reference or output was changed under the error that came from them."""

    def agrees(frame: pd.DataFrame, name: str) -> bool:
        given, derived = frame[name].to_numpy(dtype=float), axes.derive_error(name, frame).to_numpy(dtype=float)
        known = np.isfinite(given) & np.isfinite(derived)
        given, derived = given[known], derived[known]
        slack = 1e-3 * np.abs(derived).max(initial=0)
        return any(np.abs(given - sign * derived).max(initial=0) <= slack for sign in (1, -1))

    frames = [frame.select_dtypes("number") for frame in (before, after)]
    for name in axes.derivable_errors(frames[1]):
        comparable = all(name in frame and name in axes.derivable_errors(frame) for frame in frames)
        if comparable and agrees(before, name) and not agrees(after, name):
            raise ValueError(
                f"runs.frame was edited, and {name} is no longer {' - '.join(axes.error_sources(name) or ())}; "
                f"change all three alike, or drop {name} and {READ_ANEW}"
            )


def steps_after(
    before: pd.DataFrame, after: pd.DataFrame, bounds: np.ndarray, steps: Mapping[str, float]
) -> dict[str, float]:
    """Each numeric column's resolution: kept if it has no new values, scaled if it was, and else found afresh."""
    found = {}
    for name in after.select_dtypes("number"):
        values, step = after[name].to_numpy(dtype=float), steps.get(name)
        old = before[name].to_numpy(dtype=float) if name in before and before[name].dtype.kind in "iuf" else values[:0]
        if not np.isin(values[np.isfinite(values)], old).all():
            scale = _scale(old, values) if step else None
            step = step * scale if step and scale else shared_step(values, bounds)
        if step:
            found[name] = step
    return found


def _scale(old: np.ndarray, new: np.ndarray) -> float | None:
    """The size of the factor, if the new values are the old ones in other units."""
    if len(old) != len(new) or not (known := np.isfinite(old) & np.isfinite(new)).any():
        return None
    old, new = old[known] - old[known].mean(), new[known] - new[known].mean()
    factor = float(old @ new / (old @ old)) if old.any() else 0.0
    return abs(factor) if np.abs(new - factor * old).max() <= 1e-9 * np.abs(new).max() else None
