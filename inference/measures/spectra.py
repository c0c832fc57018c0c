"""Power spectra by Welch's method."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from steersman.inference.measures.signals import AxisSignals, quotient
from steersman.models.data.runs import Runs


@dataclass(frozen=True, eq=False)
class Segments:
    """The half-overlapping segments, under a Hann window, that fit where some signals have no gap."""

    pieces: list[tuple[int, slice]]
    length: int
    dt: float

    @classmethod
    def of(cls, signals: AxisSignals, columns: np.ndarray, seconds: float) -> "Segments":
        """Segments that last `seconds`, or as long as the median run allows."""
        if not 4 * signals.dt <= seconds < np.inf:
            raise ValueError(f"seconds must cover at least four samples, not {seconds!r}")
        pieces = signals.pieces(*columns)
        longest = np.zeros(len(signals.runs), dtype=int)
        for run, rows in pieces:
            longest[run] = max(longest[run], rows.stop - rows.start)
        usual = np.median(longest[longest > 0] if pieces else np.diff(signals.runs.bounds))
        length = max(4, round(min(seconds / signals.dt, int(usual))))
        return cls([(run, rows) for run, rows in pieces if rows.stop - rows.start >= length], length, signals.dt)

    @property
    def frequencies(self) -> np.ndarray:
        """In Hz."""
        return np.fft.rfftfreq(self.length, self.dt)

    @property
    def hop(self) -> int:
        """The samples from one segment's start to the next one's."""
        return self.length - self.length // 2

    @property
    def window(self) -> np.ndarray:
        """With a sum of squares of 1."""
        window = np.hanning(self.length + 1)[:-1]
        return window / np.linalg.norm(window)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """One piece's (signal, sample) as (signal, segment, frequency), whose squares are one-sided densities."""
        segments = np.lib.stride_tricks.sliding_window_view(values, self.length, axis=1)[:, :: self.hop]
        transforms = np.fft.rfft((segments - segments.mean(axis=2, keepdims=True)) * self.window)
        transforms[..., 1 : (self.length + 1) // 2] *= np.sqrt(2)
        return transforms * np.sqrt(self.dt)


def spectra(runs: Runs, *, axis: str | None = None, seconds: float = 20.0) -> xr.Dataset:
    """The power spectral densities of `error` and `control`, (run, frequency), in units² per Hz, by Welch's method.

    Segments last `seconds`, or as long as the median run allows. A run with no room for one is NaN.
    """
    signals = AxisSignals.of(runs, axis)
    columns = np.array([signals["error"], signals["control"]])
    segments = Segments.of(signals, columns, seconds)
    sums, counts = np.zeros((2, len(runs), len(segments.frequencies))), np.zeros((len(runs), 1))
    for run, rows in segments.pieces:
        transforms = segments.transform(columns[:, rows])
        sums[:, run] += np.sum(np.abs(transforms) ** 2, axis=1)
        counts[run] += transforms.shape[1]
    error, control = quotient(sums, counts)
    dims = ("run", "frequency")
    return xr.Dataset(
        {"error": (dims, error), "control": (dims, control)},
        {**signals.coordinates(), "frequency": segments.frequencies},
    )
