"""The posterior of one set of parameters within a population: an operator's, a typical one's or a new one's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.results import stays, summaries
from steersman.inference.results.entries import entries_of
from steersman.inference.results.inferred import Inferred
from steersman.inference.results.training import Training
from steersman.inference.results.variability import Variability
from steersman.models.notes import Note


@dataclass(frozen=True, eq=False, repr=False)
class OperatorPosterior(Inferred):
    """It goes wherever a fit goes. `points` holds the chains end to end.

    Attributes:
        who: Whose parameters these are, in words.
        inherited: The population's notes.
        counts: Of a recorded operator's first samples and moves, as (draw, 1 + from, to).
        failed: The labels on which the population's chains disagree too much for an interval.
    """

    chains: int
    who: str
    inherited: tuple[Note, ...]
    unidentified: tuple[str, ...] = ()
    filtered: tuple[str, ...] = ()
    training: Training | None = None
    variability: Variability | None = None
    counts: np.ndarray | None = None
    failed: tuple[str, ...] = ()

    @property
    def notes(self) -> list[Note]:
        return list(self.inherited)

    @property
    def interchangeable(self) -> list[list[int]]:
        """Each mode alone, since it is the population that numbers them."""
        return [[mode] for mode in range(self.layout.modes)]

    @cached_property
    def params(self) -> xr.Dataset:
        """The draws in the user's units, with `chain` and `draw` first."""
        chains = self.points.reshape(self.chains, -1, self.layout.free)
        return self._without_hidden(self.parameters.dataset(chains, ("chain", "draw")))

    @property
    def headline(self) -> str:
        return f"Partly pooled posterior of {self.layout.modes} mode(s) for {self.who}: {len(self.points):,} draws."

    def _rows(self, probability: float) -> list[pd.DataFrame]:
        tables = super()._rows(probability) + self._law_rows(self.draws(1000), probability)
        if self.counts is not None and len(self.counts):
            (shares, dwell), modes = stays.of_counts(self.counts, self.dt), {"mode": self.model.mode_names}
            endless = ~np.isfinite(dwell).all(axis=0)
            rows = summaries.rows_of(entries_of("dwell_time", modes), np.where(endless, 0.0, dwell), probability)
            tables.append(summaries.rows_of(entries_of("time_in_mode", modes), shares, probability))
            tables.append(summaries.emptied(rows, np.where(endless, "never left", "")))
        return tables

    @property
    def _failed(self) -> tuple[str, ...]:
        return self.failed
