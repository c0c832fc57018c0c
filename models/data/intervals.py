"""Measure a recording's own clock from its time stamps, through jitter, rounding and lost samples."""

import numpy as np

SAME_RATE = 0.01
_FEWEST_INTERVALS = 8
_NEIGHBOURS = np.arange(31)


def own_intervals(clocks: list[np.ndarray], fallback: float | None) -> tuple[list[float], bool]:
    """Each run's sampling interval, and whether the rows came from a clock at all."""
    medians = np.full(len(clocks), np.nan)
    for run, clock in enumerate(clocks):
        if len(clock) > _FEWEST_INTERVALS:
            medians[run] = _middle(np.diff(clock[:2000]))
    if np.isnan(medians).all():
        steps = np.concatenate([np.diff(clock) for clock in clocks])
        if len(steps):
            medians[:] = _middle(steps)
        elif fallback is not None:
            return [fallback] * len(clocks), True
        else:
            raise ValueError("every run has one sample, so the rate is unknown; set dt= (--dt)")
    medians[np.isnan(medians)] = _middle(medians[~np.isnan(medians)])

    # Runs at one rate are measured together. Rounded stamps (16, 17, 17 ms) move a median by several percent.
    order = np.argsort(medians)
    own = np.empty(len(clocks))
    regular = True
    for group in np.split(order, np.flatnonzero(np.diff(np.log(medians[order])) > 0.15) + 1):
        own[group], steady = _interval([clocks[run] for run in group[:: len(group) // 50 + 1]], _middle(medians[group]))
        regular &= steady
    # One clean rate must not relabel a run that was recorded at a slightly different one.
    for run, clock in enumerate(clocks):
        if regular and len(clock) > 100 and abs((clock[-1] - clock[0]) / (len(clock) - 1) / own[run] - 1) > 0.03:
            alone, _ = _interval([clock], medians[run])
            if abs(alone / own[run] - 1) > 0.03:
                own[run] = alone
    return own.tolist(), regular


def _middle(values: np.ndarray) -> float:
    """The lower median, which is always one of the values."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _interval(clocks: list[np.ndarray], guess: float) -> tuple[float, bool]:
    """The clean interval near a guess, and whether most steps agree with it."""
    clocks = [clock[:100_000] for clock in clocks]
    steps = np.concatenate([np.diff(clock) for clock in clocks])
    if not len(steps):
        return guess, True
    ratios = steps / guess
    single = np.abs(ratios - 1) < 0.51
    skipped = (ratios > 1.5) & (np.abs(ratios - np.rint(ratios)) < 0.2)
    if np.mean(single | skipped) < 0.75 and len(steps) >= _FEWEST_INTERVALS:
        return guess, False
    # Jitter cancels along an unbroken stretch, so only the ends of stretches add error.
    guess = steps[single].mean() if single.any() else guess
    unbroken = np.concatenate([_advances(clock, guess) for clock in clocks]) == 1
    if not unbroken.any():
        return guess, True
    mean = float(steps[unbroken].mean())
    stretches = len(clocks) + np.count_nonzero(~unbroken)
    slack = 5e-4 * mean + min(3 * steps[unbroken].std() * np.sqrt(stretches) / unbroken.sum(), 0.03 * mean)
    return clean_interval(mean, slack), True


def clean_interval(measured: float, slack: float) -> float:
    """The interval or rate of fewest digits within `slack` seconds of a measured interval."""
    for digits in (1, 2, 3, 4):
        rounded = 1 / float(f"{1 / measured:.{digits}g}"), float(f"{measured:.{digits}g}")
        clean = min(rounded, key=lambda interval: abs(interval - measured))
        if abs(clean - measured) <= slack:
            break
    return clean


def is_steady(clock: np.ndarray, interval: float) -> bool:
    """Whether each row is one tick of the device after the last."""
    steps = clock[1:] - clock[:-1]
    return not len(steps) or (steps.min() > 0.5 * interval and steps.max() < 1.5 * interval)


def _advances(clock: np.ndarray, interval: float) -> np.ndarray:
    """How many of the device's ticks passed between each row and the next."""
    steps = np.diff(clock) / interval
    if steps.sum() > 2**52:
        raise ValueError(f"time jumps to {clock[-1]:g} s, too far to count in samples; mend or remove that row")
    advances = np.ones(len(steps), dtype=np.int64)
    odd = np.flatnonzero(np.abs(steps - 1) >= 0.5)
    if len(odd):
        # A late stamp is made up by the next ones, whereas a lost or extra sample shifts all that follow.
        lateness = (clock - clock[0]) / interval - np.arange(len(clock))
        before = lateness[np.maximum(odd[:, None] - _NEIGHBOURS, 0)]
        after = lateness[np.minimum(odd[:, None] + 1 + _NEIGHBOURS, len(steps))]
        # The wide view sees through jitter, and the narrow one past other gaps nearby.
        shifts = [np.median(after[:, :span], axis=1) - np.median(before[:, :span], axis=1) for span in (7, None)]
        lasting = odd[np.all(np.sign(steps[odd] - 1) * shifts > 0.6, axis=0) | (steps[odd] > 4)]
        advances[lasting] = np.rint(steps[lasting])
    return advances


def device_ticks(clock: np.ndarray, interval: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a tick of the device to themselves, and those ticks."""
    advances = _advances(clock, interval)
    kept = np.flatnonzero(np.concatenate([[1], advances]))
    return kept, np.concatenate([[0], advances.cumsum()])[kept]
