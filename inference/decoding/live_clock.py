"""Give, as samples arrive, the rows that resampling would give from the finished recording."""

import math
from collections import deque
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from steersman.models.data.interpolation import WINDOW, control_grids, interpolate, is_later_nearer
from steersman.models.data.intervals import SAME_RATE, device_ticks, own_intervals
from steersman.models.data.resampling import ON_SAMPLE, bridges

type Sample = Mapping[str, Any]

_EARLY = 16  # stamps, after each of which the device's clock is measured again
_MEASURED = 1024  # stamps, after which it is known


class LiveClock:
    """Ticks every `dt` seconds from the first sample, or once a trial if `dt` is None.

    Args:
        steps: The step of each response that lies on a grid.
    """

    def __init__(self, dt: float | None, steps: Mapping[str, float]) -> None:
        self._dt, self._grids = dt, control_grids(steps)
        self._stamps, self._stamped = np.empty(_MEASURED), 0
        self._recent: deque[tuple[float, Sample]] = deque(maxlen=WINDOW)  # each with its time
        self._latest = self._trial = math.nan
        # The device's clock: its interval, its start as its latest stamps show it, and the recent samples' ticks.
        self._interval, self._regular, self._origin = math.nan, True, math.nan
        self._slots: deque[int] = deque(maxlen=WINDOW)
        self._tick, self._broken = 0, False

    def take(self, sample: Sample) -> list[tuple[Sample, bool]]:
        """The sample at each tick that has just passed, and whether a gap came before it.

        A sample with no `time` or `trial` is taken to follow the last.
        """
        if self._dt is None:
            last, self._trial = self._trial, _number(sample.get("trial"))
            return [(sample, self._trial - last > 1.5 or self._trial < last)]
        if "time" not in sample:
            return [(sample, False)]
        time, last = _number(sample["time"]), self._latest
        if not math.isfinite(time) or time < last:
            after = "" if math.isnan(last) else f" came after {last}"
            raise ValueError(f"time must be seconds that rise, but {sample['time']!r}{after}; reset() starts a run")
        if time == last:
            return []
        self._measure(time, self._dt)
        self._latest = time
        if math.isnan(last):
            self._remember(time, sample, 0)
            return [(sample, False)]
        if self._regular and self._dt / self._interval <= 1 + SAME_RATE:
            # At the fit's own rate the device is the clock, so that its drift never adds up to a gap.
            passed = round((time - self._recent[-1][0]) / self._dt)
            if passed:
                self._remember(time, sample, self._slots[-1] + passed)
                self._tick += passed
            return [(sample, passed > 1)] if passed else []
        slot = round((time - self._origin) / self._interval)
        if self._regular and slot <= self._slots[-1]:
            return []
        self._origin += 0.1 * (time - self._origin - slot * self._interval)
        self._remember(time, sample, slot)
        return self._passed(self._dt / self._interval)

    def _remember(self, time: float, sample: Sample, slot: int) -> None:
        self._recent.append((time, sample))
        self._slots.append(slot)

    def _measure(self, time: float, dt: float) -> None:
        """Measure the device's clock from the first stamps, as reading would."""
        if self._stamped == _MEASURED:
            return
        self._stamps[self._stamped] = time
        self._stamped = count = self._stamped + 1
        if count == 1 or (count > _EARLY and count & (count - 1)):
            return
        stamps = self._stamps[:count]
        steps = np.diff(stamps)
        if count >= _EARLY and steps[1 - _EARLY :].min() > 1.25 * dt:
            self._stamped -= 1
            raise ValueError(
                f"the fit was made with a sample every {dt:g} s, but these come every {steps[1 - _EARLY :].min():.3g} s"
            )
        (interval,), self._regular = own_intervals([stamps], None)
        # Until jitter has averaged out, a rate that could be a multiple of the fit's is taken to be one.
        multiple = max(round(dt / interval), 1)
        single = steps[steps < 1.5 * interval]
        doubt = 2 * np.ptp(single) / single.sum() if len(single) > 1 else 0.15 * (multiple == 1)
        self._interval = dt / multiple if abs(dt / multiple / interval - 1) <= doubt else interval
        kept, slots = device_ticks(stamps, self._interval)
        self._origin = float(np.median((stamps[kept] - slots * self._interval)[-_EARLY:]))
        times = [earlier for earlier, _ in self._recent]
        self._slots.clear()
        self._slots.extend(slots[np.searchsorted(stamps[kept], times, side="right") - 1].tolist())

    def _passed(self, spacing: float) -> list[tuple[Sample, bool]]:
        """The ticks up to the latest sample, by the rule of `find_ticks`."""
        first = self._stamps[0]
        positions = list(self._slots) if self._regular else [(t - first) / self._interval for t, _ in self._recent]
        position, span = positions[-1], positions[-1] - positions[-2]
        latest = math.floor((position + ON_SAMPLE) / spacing)
        due = range(self._tick + 1, latest + 1)
        if not bridges(span, spacing, self._regular):
            served = due[-1:] if position - latest * spacing <= ON_SAMPLE else due[:0]
            self._broken |= len(served) < len(due)
            due = served
        self._tick, ticks = max(latest, self._tick), []
        for number in due:
            short = position - number * spacing
            sample = self._recent[-1][1] if short <= ON_SAMPLE else self._between(positions, max(1 - short / span, 0))
            ticks.append((sample, self._broken))
            self._broken = False
        return ticks

    def _between(self, positions: list[Any], weight: float) -> Sample:
        window = [max(index, 0) for index in range(len(positions) - WINDOW, len(positions))]
        samples, weights = [self._recent[index][1] for index in window], np.array([weight])
        nearest = samples[-1 if is_later_nearer(weights)[0] else -2]
        columns = {
            name: np.array([[_number(each.get(name))] for each in samples])
            for name, value in nearest.items()
            if isinstance(name, str) and name != "time" and (isinstance(value, Real) or math.isfinite(_number(value)))
        }
        found = interpolate(columns, np.array(positions)[window, None], weights, self._grids)
        return {**nearest, **{name: value for name, (value,) in found.items() if value != _number(nearest[name])}}


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
