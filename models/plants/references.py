"""Signals for a person or a model to track."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Protocol

import numpy as np

from steersman.models import limits
from steersman.models.data.runs import MAX_SAMPLES

SINES = 200
_CHANGES = 2 * 10**6  # steps and ramps in one run
_CHUNK = 10_000  # samples of every sine that are held at once


class Reference(Protocol):
    """Anything that can make a signal to track."""

    def generate(self, samples: int, dt: float, rng: np.random.Generator) -> np.ndarray:
        """One run's signal, (samples,), at `dt` seconds a sample."""
        ...


def _times(samples: int, dt: float) -> np.ndarray:
    if samples < 1 or not 0 < dt < math.inf:
        raise ValueError(f"a reference needs at least one sample and a positive dt, not {samples} and {dt}")
    limits.check("samples of a reference", samples, MAX_SAMPLES)
    return np.arange(samples) * dt


@dataclass(frozen=True, kw_only=True)
class StepsAndRamps:
    """The reference of Murray-Smith (1998): occasional large steps, frequent small ones and occasional ramps.

    The paper gives no numbers. These keep the flying brick's gain within 30% of its level value. The signal starts at
    zero, and a seed gives the same signal at any sampling rate.

    Attributes:
        limit: The signal stays within this of zero. A large step or a ramp moves by 0.5 to 1 times it.
        small_step: A small step moves by 0.3 to 1 times this.
        interval: The mean seconds from the end of one change to the next. Each wait is a third of it plus an
            exponential time, so the next change cannot be foreseen.
        large_share: The share of changes that are large steps.
        ramp_share: The share that are ramps.
        ramp_seconds: A ramp lasts 0.5 to 1.5 times this.
    """

    limit: float = 0.3
    small_step: float = 0.06
    interval: float = 3.0
    large_share: float = 0.2
    ramp_share: float = 0.15
    ramp_seconds: float = 4.0

    def __post_init__(self) -> None:
        for name in ("limit", "small_step", "interval", "ramp_seconds"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)!r}")
        if self.small_step > self.limit:
            raise ValueError(f"small_step ({self.small_step}) must not exceed limit ({self.limit})")
        if not (self.large_share >= 0 and self.ramp_share >= 0 and self.large_share + self.ramp_share <= 1):
            raise ValueError("large_share and ramp_share must be zero or more, and add up to at most 1")

    def generate(self, samples: int, dt: float, rng: np.random.Generator) -> np.ndarray:
        """One run's signal, (samples,), at `dt` seconds a sample."""
        times = _times(samples, dt)
        limits.check(f"changes at interval={self.interval:g}", times[-1] // self.interval, _CHANGES)
        signal, filled = np.empty(samples), 0
        now = level = 0.0
        while (now := now + self.interval * (1 + 2 * rng.exponential()) / 3) <= times[-1]:
            kind = rng.random()
            large = kind < self.large_share + self.ramp_share
            change = self.limit * rng.uniform(0.5, 1) if large else self.small_step * rng.uniform(0.3, 1)
            change *= rng.choice([-1, 1])
            if abs(level + change) > self.limit:
                change = -change
            first = int(np.searchsorted(times, now))
            signal[filled:first], filled = level, first
            if kind < self.ramp_share:
                seconds = self.ramp_seconds * rng.uniform(0.5, 1.5)
                filled = int(np.searchsorted(times, now + seconds))
                signal[first:filled] = level + change * ((times[first:filled] - now) / seconds)
                now += seconds
            level += change
        signal[filled:] = level
        return signal


@dataclass(frozen=True)
class SumOfSines:
    """Sines with random phases: unpredictable to a person, and the usual way to measure a describing function.

    Attributes:
        frequencies: In Hz. The defaults are prime multiples of 0.05 Hz, so none is a harmonic of another and the
            signal repeats every 20 s.
        amplitudes: One a frequency. By default they fall as 1 / frequency.
        rms: The signal's root mean square when `amplitudes` is not given. The default, 0.1, suits the flying brick.
    """

    frequencies: Sequence[float] = (0.1, 0.15, 0.25, 0.35, 0.55, 0.65, 0.85, 0.95, 1.15, 1.45)
    amplitudes: Sequence[float] | None = None
    rms: float | None = None

    def __post_init__(self) -> None:
        if self.amplitudes is not None and self.rms is not None:
            raise ValueError("give amplitudes or rms, not both")
        for name in ("frequencies", "amplitudes", "rms"):
            if (given := getattr(self, name)) is None:
                continue
            limits.check(name, length_hint(given), SINES)
            values = np.ravel(np.asarray(given, dtype=float))
            if not (values.size and np.isfinite(values).all() and (values > 0).all()):
                raise ValueError(f"{name} must be positive, not {given!r}")
            if name != "rms":
                object.__setattr__(self, name, tuple(values.tolist()))
        if len(set(self.frequencies)) < len(self.frequencies):
            raise ValueError(f"the frequencies must differ, not {self.frequencies}")
        if self.amplitudes is not None and len(self.amplitudes) != len(self.frequencies):
            raise ValueError(f"got {len(self.amplitudes)} amplitudes for {len(self.frequencies)} frequencies")

    def generate(self, samples: int, dt: float, rng: np.random.Generator) -> np.ndarray:
        """One run's signal, (samples,), at `dt` seconds a sample."""
        times, frequencies = _times(samples, dt), np.array(self.frequencies)
        if frequencies.max() >= 0.5 / dt:
            raise ValueError(f"samples {dt:g} s apart cannot show a sine of {frequencies.max():g} Hz")
        if self.amplitudes is None:
            amplitudes = (self.rms or 0.1) / frequencies / np.sqrt(np.sum(frequencies**-2.0) / 2)
        else:
            amplitudes = np.array(self.amplitudes)
        phases, chunks = rng.random(len(frequencies)), np.split(times, range(_CHUNK, samples, _CHUNK))
        return np.hstack([np.sin(2 * np.pi * (np.outer(each, frequencies) + phases)) @ amplitudes for each in chunks])
