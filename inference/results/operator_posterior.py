"""The posterior of one set of parameters within a population: an operator's, a typical one's or a new one's."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import xarray as xr

from steersman.inference.results import summaries
from steersman.inference.results.estimate import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class OperatorPosterior(summaries.Summarised, Estimate):
    """It goes wherever a fit goes. `points` holds the chains end to end.

    Attributes:
        who: Whose parameters these are, in words.
        notes, unidentified: The population's.
    """

    chains: int
    who: str
    notes: list[str]
    unidentified: tuple[str, ...]

    @property
    def interchangeable(self) -> list[list[int]]:
        """Each mode alone, since it is the population that numbers them."""
        return [[mode] for mode in range(self.layout.modes)]

    @cached_property
    def params(self) -> xr.Dataset:
        """The draws in the user's units, with `chain` and `draw` first."""
        return self.parameters.dataset(self.points.reshape(self.chains, -1, self.layout.free), ("chain", "draw"))

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        """Means and central intervals, then static gains and poles."""
        table = summaries.interval_table(self.parameters.labels, self.parameters.flat(self.points), probability)
        table = pd.concat([table, summaries.law_table(self, self.draws(1000), probability)])
        return summaries.finished(table, self.unidentified)

    @property
    def headline(self) -> str:
        return f"Partly pooled posterior of {self.layout.modes} mode(s) for {self.who}: {len(self.points):,} draws."
