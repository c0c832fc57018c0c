"""What the input device does to a response: its step, its stops, and whether they are coarse enough to model."""

import math
from dataclasses import dataclass

import numpy as np

from steersman.models.families.emission import Measured

_COARSE_LEVELS = 600  # A 9-bit stick or coarser.
_OFTEN_STILL = 0.2
_FULL_SCALES = (255, 256, 1024, 4096, 65536)  # A range of exactly this many levels has touched both stops.
_LOOKED_AT = 300_000
# A censored mode keeps this much noise, in steps. With none, a still hand's posterior is a box with vertical walls.
_LATENT_FLOOR = 0.15


@dataclass(frozen=True)
class Device:
    """The device behind one continuous response, in the user's units.

    Attributes:
        step: Its resolution; zero for a signal with no grid and no repeated values.
        gridded: Whether values lie on multiples of the step, counted from `lowest`.
        censored: Whether a sample is scored by its cell's probability.
        lower, upper: Its stops; infinite where none is known.
        lowest, highest: The range used in training.
    """

    step: float
    gridded: bool
    censored: bool
    lower: float
    upper: float
    lowest: float
    highest: float

    @property
    def rounding(self) -> float:
        """The standard deviation that rounding to the step adds."""
        return self.step / math.sqrt(12)

    @property
    def latent_floor(self) -> float:
        """The least scale that the likelihood uses: before rounding if censored, after it otherwise."""
        return _LATENT_FLOOR * self.step if self.censored else self.rounding

    @property
    def floor(self) -> float:
        """The least noise of the recorded response."""
        return math.hypot(self.latent_floor, self.rounding) if self.censored else self.rounding


def device_of(emission: Measured, values: np.ndarray, grid: float | None, censored: bool | None) -> Device:
    """Judge the device from a response alone, so that every model compared gets the same one."""
    values = values[np.isfinite(values)]
    known = emission.limits or (-math.inf, math.inf)
    lowest, highest = (float(values.min()), float(values.max())) if len(values) else known
    lower, upper = emission.limits or (_stop(values, lowest, -math.inf), _stop(values, highest, math.inf))
    if grid and not emission.limits and len(values) and round((highest - lowest) / grid) + 1 in _FULL_SCALES:
        lower, upper = lowest, highest
    stopped = lowest <= lower or highest >= upper
    changes = np.abs(np.diff(values[:_LOOKED_AT]))
    still = float(np.mean(changes == 0)) if len(changes) else 0.0

    step = (grid or 0.0) if emission.resolution is None else emission.resolution
    gridded = step > 0
    if emission.resolution is None and len(changes) and (stopped or still > 0.01 or _has_spike(values)):
        # Exact repeats with no grid to explain them would let a mode's noise shrink to nothing.
        small = float(np.quantile(changes[changes > 0], 0.05)) if still < 1 else 1e-6 * (abs(lowest) or 1.0)
        if step < small / 20:
            step, gridded = small, False
    coarse = gridded and len(values) > 0 and (highest - lowest < _COARSE_LEVELS * step or still > _OFTEN_STILL)
    censored = step > 0 and (coarse or stopped) if censored is None else censored
    if censored and not step:
        raise ValueError(f"censoring {emission.response!r} needs the device's step; give `resolution`")
    return Device(step, gridded, bool(censored), float(lower), float(upper), float(lowest), float(highest))


def _has_spike(values: np.ndarray) -> bool:
    return bool(
        np.unique(values[:_LOOKED_AT], return_counts=True)[1].max() > max(4, 0.01 * min(len(values), _LOOKED_AT))
    )


def _stop(values: np.ndarray, extreme: float, otherwise: float) -> float:
    """The extreme value if samples pile up on it. One pause at the far end of a movement is not a stop.

    A missed stop biases the gains, while a false one only blurs a few samples, so little evidence is asked for.
    """
    there = values == extreme
    count, visits = int(there.sum()), int((there[1:] & ~there[:-1]).sum())
    if count == len(values) or not (visits >= 2 or count > max(4, 0.05 * len(values))):
        return otherwise
    inner = np.unique(np.abs(values[~there][:_LOOKED_AT] - extreme), return_counts=True)[1][:3]
    return extreme if count > 1.5 * inner.mean() else otherwise
