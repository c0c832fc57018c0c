"""The prior, stated as data that we pretend to have seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.models import checks

DEFAULT_COUNT = 1.0


@dataclass(frozen=True, kw_only=True)
class VirtualCounts:
    """One proper prior for both EM and NUTS. α virtual counts are a Dirichlet(α): estimates are (n + α)/(N + Σα).

    Counts are one number for every cell, or nested by name. Cells left out count 1.

    Attributes:
        transitions: `{from: {to: count}}`, where `to` may also be "stay" or "leave", and a count may be
            `{value: count}` for each value of a discrete context.
        initial: `{mode: count}`.
        observations: `{mode: {category: count}}`; with several categorical responses, `{response: {mode: ...}}`.
        gains: Virtual samples in each mode that follow the single law which best fits all the data.
        slope_sd: Of a transition or category logit, for one standard deviation of its term.
        noise_spread: The standard deviation of the log noise.
        gain_sd: Instead of `gains`, independent normals around zero in the user's units.
        noise_scale: The median noise above the floor, instead of half the single law's.
        context_scale: The unit of every softmax term, instead of its mean and standard deviation.
    """

    transitions: Any = DEFAULT_COUNT
    initial: Any = DEFAULT_COUNT
    observations: Any = DEFAULT_COUNT
    gains: float = 0.1
    slope_sd: float = 2.0
    noise_spread: float = 2.0
    gain_sd: float | None = None
    noise_scale: float | None = None
    context_scale: float | None = None

    def __post_init__(self) -> None:
        for name in ("transitions", "initial", "observations"):
            _check_counts(getattr(self, name), name)
        for name in ("gains", "slope_sd", "noise_spread"):
            checks.positive(getattr(self, name), name, or_zero=name == "gains")
        for name in ("gain_sd", "noise_scale", "context_scale"):
            if getattr(self, name) is not None:
                checks.positive(getattr(self, name), name)
        if self.gain_sd is not None and self.gains != VirtualCounts.gains:
            raise ValueError("gains and gain_sd are two priors for the same thing; give one")


def _check_counts(counts: Any, what: str) -> None:
    if isinstance(counts, Mapping):
        for key, inner in counts.items():
            _check_counts(inner, f"{what}[{key!r}]")
    else:
        checks.positive(counts, f"the virtual count {what}", or_zero=True)


def count_table(counts: Any, *axes: tuple[str, Sequence]) -> np.ndarray:
    """Nested counts as an array, given the name and labels of each axis."""
    shape = [len(names) for _, names in axes]
    if not isinstance(counts, Mapping):
        return np.full(shape, float(counts))
    if not axes:
        raise ValueError(f"virtual counts are nested too deeply at {dict(counts)}")
    (what, names), *inner = axes
    table = np.full(shape, DEFAULT_COUNT)
    for name, value in counts.items():
        table[checks.position(name, names, f"in the virtual counts, the {what}")] = count_table(value, *inner)
    return table


def transition_counts(counts: Any, modes: Sequence, origin: int, allowed: np.ndarray, values: Sequence) -> np.ndarray:
    """The counts out of one mode, of shape (to, value). "leave" is split evenly among the allowed other modes."""
    if isinstance(counts, Mapping):
        by_origin = {
            checks.position(name, modes, "in the virtual counts, the mode"): row for name, row in counts.items()
        }
        counts = by_origin.get(origin, DEFAULT_COUNT)
    by_value = ("context value", values)
    words = {
        word: counts[word]
        for word in ("stay", "leave")
        if isinstance(counts, Mapping) and word in counts.keys() - modes
    }
    if words:
        counts = {name: value for name, value in counts.items() if name not in words}
    table = count_table(counts, ("mode", modes), by_value)
    for word, value in words.items():
        cells = allowed & ((np.arange(len(modes)) == origin) == (word == "stay"))
        cells[[checks.position(name, modes, "mode") for name in counts]] = False
        table[cells] = count_table(value, by_value) / max(cells.sum(), 1)
    return table * allowed[:, None]
