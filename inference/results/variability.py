"""How a new run's parameters differ from a result's own: by the effects of its labels, and by chance."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steersman.inference.encoding.effects import Effects
from steersman.inference.results.renumbering import Renumbering


@dataclass(frozen=True, eq=False)
class Spread:
    """Independent normal deviations along the columns of `directions`, with `spreads` of shape (draw, direction)."""

    directions: np.ndarray
    spreads: np.ndarray

    def deviations(self, rng: np.random.Generator, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        """One for each of these draws."""
        spreads = self.spreads[draws]
        return (spreads * rng.standard_normal(spreads.shape)) @ self.directions.T

    def renumbered(self, change: Renumbering) -> "Spread":
        return replace(self, directions=change.directions(self.directions))


@dataclass(frozen=True, eq=False)
class Variability:
    """All of its draws go with those of the result.

    Attributes:
        slopes: Of a point along each of the effects' columns, as (draw, effect, free).
        at: The columns' values at which the result's own points hold, as (draw or 1, effect).
        required: The columns that runs must give. Those that they lack otherwise stay as they are.
        stranger: Whether each draw is a different person.
    """

    effects: Effects
    slopes: np.ndarray
    at: np.ndarray
    required: np.ndarray
    runs: Spread
    stranger: bool = False

    @property
    def acting(self) -> np.ndarray:
        """Which of the effects move anything."""
        return self.slopes[0].any(axis=1)

    def shift(self, values: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Of these draws' points, to values of the effects' columns that are one row or a row for each draw."""
        at = self.at if len(self.at) == 1 else self.at[draws]
        return (np.nan_to_num(values - at)[:, None] @ self.slopes[draws])[:, 0]

    def values(self, labels: pd.DataFrame) -> np.ndarray:
        """The effects' columns at these rows, of which only those that act are read."""
        sources = [name for name in self.effects.sources if (self.effects.reading(name) & self.acting).any()]
        values = self.effects.values(labels.reindex(columns=sources))
        for column in np.flatnonzero(np.isnan(values).any(axis=0) & self.required & self.acting):
            raise ValueError(
                f"the parameters depend on {self.effects.columns.terms[1 + column]!r}, so the runs must give it"
            )
        return values

    def renumbered(self, change: Renumbering) -> "Variability":
        return replace(self, slopes=change.steps(self.slopes), runs=self.runs.renumbered(change))
