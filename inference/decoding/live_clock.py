"""Pick, as they arrive, the samples that resampling would pick from the finished recording."""

import math
from collections import deque
from statistics import median_low

_REMEMBERED = 15  # intervals between arrivals


class LiveClock:
    """Ticks every `dt` seconds from the first sample."""

    def __init__(self, dt: float) -> None:
        self._dt = dt
        self._intervals: deque[float] = deque(maxlen=_REMEMBERED)
        self._latest = self._tick = math.nan

    def advance(self, time: float) -> int:
        """The ticks since the last sample used: 0 if this one falls between ticks, and more than 1 after a gap."""
        if not math.isfinite(time) or time < self._latest:
            raise ValueError(
                f"time must be finite and rise, but {time} came after {self._latest}; reset() starts a run"
            )
        if math.isnan(self._latest):
            self._latest = self._tick = time
            return 1
        if time == self._latest:
            return 0
        self._intervals.append(time - self._latest)
        self._latest, dt = time, self._dt
        if len(self._intervals) == _REMEMBERED and min(self._intervals) > 1.25 * dt:
            raise ValueError(
                f"the fit was made with a sample every {dt:g} s, but these come every {min(self._intervals):.3g} s"
            )
        interval = median_low(self._intervals)
        if interval > 0.9 * dt:
            # At the fit's own rate the device is the clock, so that its drift never adds up to a gap.
            ticks = round((time - self._tick) / dt)
            self._tick = time if ticks else self._tick
            return ticks
        ticks = math.floor((time - self._tick + 0.500001 * interval) / dt)
        # Half an interval would be exact. The rest allows for jitter, yet still tells a dropped sample.
        if ticks < 1 or time - self._tick - ticks * dt > 0.75 * interval:
            return 0
        self._tick += ticks * dt
        return ticks
