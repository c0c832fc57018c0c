"""Decode an operator while they work."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from steersman.inference.decoding.live_clock import LiveClock
from steersman.inference.decoding.live_filter import LiveFilter
from steersman.inference.operators.evidence import checked_candidates
from steersman.inference.results.estimate import DRAWS, Estimate, checked_estimate
from steersman.models import checks
from steersman.models.data.missing import is_missing


@dataclass(frozen=True)
class Reading:
    """What is known after a sample. With several operators, `modes` and `next_action` are those of the likeliest.

    Attributes:
        modes: P(mode now | samples so far), by name. NaN until the lags are filled, at the start or after a gap.
        next_action: Each response at the next sample: its mean, or each category's probability. NaN if the model needs
            that sample's own inputs; give those to `LiveDecoder.predict`.
        evidence: Each operator's log predictive density so far, on the samples that all of them could score.
        operator: The one with the most evidence. None for a single fit, and before there is any.
        used: False if no tick of the fit's clock has passed since the last sample, so that nothing changed.
    """

    modes: Mapping[Any, float]
    next_action: Mapping[str, Any]
    evidence: Mapping[Any, float]
    operator: Any
    used: bool


class LiveDecoder:
    """Takes one sample at a time, in constant memory, and gives what `decode` and `classify` would give afterwards.

    Args:
        fits: A fit or posterior, or `{operator: fit}`.
        draws: How many of a posterior's draws to average over. The cost of a sample grows with them.

    Attributes:
        reading: The latest.
    """

    def __init__(self, fits: Estimate | Mapping[Any, Estimate], *, draws: int = DRAWS) -> None:
        fits = fits if isinstance(fits, Mapping) else {None: checked_estimate(fits)}
        self._filters = {
            name: LiveFilter(fits[name], checks.whole(draws, "draws")) for name in checked_candidates(fits)
        }
        first = next(iter(fits.values()))
        self._dt = first.dt
        self._steps = {name: device.step for name, device in first.encoding.devices.items() if device.gridded}
        self.reset()  # This also loads the compiled code, which would otherwise delay the first sample.

    def reset(self) -> None:
        """Start a new run, with no history and no evidence."""
        self._clock = LiveClock(self._dt, self._steps)
        self._evidence, self._leader = dict.fromkeys(self._filters, 0.0), None
        self._labelled = False
        for each in self._filters.values():
            each.reset()
        self.reading = self._reading()

    def interrupt(self) -> None:
        """Mark a gap, keeping the evidence. Samples with a `time` or a `trial` show their own gaps."""
        for each in self._filters.values():
            each.interrupt()
        self.reading = self._reading()

    def update(self, sample: Mapping[str, Any] | None = None, /, **signals: Any) -> Reading:
        """Take the next sample, as a mapping or as keywords. None, NaN and "NA" are missing values.

        With a `time` in seconds, samples may be dropped or come faster than the fit's rate. Without one, each is taken
        to follow the last at that rate. `error` defaults to `reference - output`. A run's first sample gives the
        labels that have effects.
        """
        sample = _merged(sample, signals)
        values = {name: each.read(sample) for name, each in self._filters.items()}
        for each in () if self._labelled else self._filters.values():
            each.label(sample)
        ticks, self._labelled = self._clock.take(sample), True
        if not ticks:
            self.reading = replace(self.reading, used=False)
            return self.reading
        for at_tick, after_gap in ticks:
            if after_gap:
                self.interrupt()
            read = values if at_tick is sample else {name: each.read(at_tick) for name, each in self._filters.items()}
            scores = {name: each.step(*read[name]) for name, each in self._filters.items()}
            if not math.isnan(sum(scores.values())):
                self._evidence = {name: total + scores[name] for name, total in self._evidence.items()}
                self._leader = max(self._evidence, key=self._evidence.__getitem__)
        self.reading = self._reading()
        return self.reading

    def predict(self, inputs: Mapping[str, Any] | None = None, /, **signals: Any) -> dict[str, Any]:
        """`Reading.next_action`, given what is already known of the next sample, such as the robot's next move."""
        leading = self._leading
        return leading.predict(leading.read(_merged(inputs, signals), complete=False)[0])

    def observer(self) -> Callable[[Mapping[str, Any]], dict[str, float] | None]:
        """For `record(..., observer=decoder.observer)`: starts a run, and shows its modes in the task's window."""
        self.reset()

        def observe(sample: Mapping[str, Any]) -> dict[str, float] | None:
            reading = self.update(sample)
            whose = "" if reading.operator is None else f"{reading.operator}: "
            labelled = {
                whose + (mode if isinstance(mode, str) else f"mode {mode}"): share
                for mode, share in reading.modes.items()
            }
            return None if math.isnan(sum(labelled.values())) else labelled

        return observe

    @property
    def _leading(self) -> LiveFilter:
        return self._filters.get(self._leader) or next(iter(self._filters.values()))

    def _reading(self) -> Reading:
        modes = dict(zip(self._leading.model.mode_names, self._leading.probabilities.tolist(), strict=True))
        return Reading(modes, self.predict(), dict(self._evidence), self._leader, True)


def _merged(sample: Any, signals: dict[str, Any]) -> dict[str, Any]:
    if sample is not None and not hasattr(sample, "keys"):
        raise ValueError(f"a sample maps column names to values, but this is a {type(sample).__name__}")
    merged = signals if sample is None else {**sample, **signals}
    return {name: None if is_missing(value) else value for name, value in merged.items()}
