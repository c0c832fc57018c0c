"""Find the step of the device that recorded a signal."""

import numpy as np

_MOST_VALUES = 20_000
_MOST_LEVELS = 100_000
_MOST_RUNS = 15
_LONG_RUN = 100


def grid_step(values: np.ndarray) -> float | None:
    """The step of the grid that the values lie on, or None for a continuous or constant signal.

    The grid may have any offset, the values may have been rounded as text, and a few may stray (a stick's stops).
    """
    values = np.asarray(values).ravel()
    values = values[:: len(values) // _MOST_VALUES + 1].astype(float)
    levels = np.unique(values[np.isfinite(values)])
    if len(levels) < 2:
        return None
    gaps = np.diff(levels)
    span = levels[-1] - levels[0]
    whole = float(np.gcd.reduce(gaps.astype(np.int64))) if span < 2**53 and not np.any(levels % 1) else None
    # Arithmetic can leave one level as several neighbouring floats.
    gaps = gaps[gaps > 1e-7 * span]
    if len(gaps) < 2:
        return whole

    # A grid too fine to have many neighbouring levels occupied is only the rounding of the file's digits.
    smallest = np.quantile(gaps, 0.2, method="lower")
    step = gaps[np.abs(gaps / smallest - 1) < 0.3].mean()
    multiples = np.maximum(np.rint(gaps / step), 1)
    # Few gaps can fit a loose grid by chance, and long gaps magnify the error of the first guess.
    many = len(gaps) >= 20
    telling = multiples <= (10 if many else 100)
    fits = telling & (np.abs(gaps / step - multiples) < (0.15 if many else 1e-3))
    if fits.sum() < max(2, 0.95 * telling.sum()) or span > _MOST_LEVELS * step:
        return whole
    return float(f"{gaps[fits].sum() / multiples[fits].sum():.9g}")


def shared_step(values: np.ndarray, bounds: np.ndarray) -> float | None:
    """The typical step of a signal's runs, given the first row of each and then the number of rows.

    Runs are judged apart because each may have its own zero, which pooled looks like a finer grid or none.
    """
    long = np.flatnonzero(np.diff(bounds) >= _LONG_RUN)
    judged = long[:: len(long) // _MOST_RUNS + 1]
    steps = sorted(step for run in judged if (step := grid_step(values[bounds[run] : bounds[run + 1]])))
    if 2 * len(steps) > len(judged):
        return steps[(len(steps) - 1) // 2]
    return grid_step(values)
