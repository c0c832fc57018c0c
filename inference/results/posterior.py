"""Draws from a posterior, as an ArviZ tree and as a summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.results import summaries
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.entries import Entry, entries_of
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.sampled import Sampled, chains_in_words
from steersman.inference.results.trees import arviz_tree
from steersman.models.notes import Note


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Sampled):
    """NUTS draws around the best optimum.

    Attributes:
        statistics: The sampler's, each of shape (chain, draw).
        behaviour: `time_in_mode` along mode sequences drawn for the training runs, as (draw, mode). A posterior saved
            in format 1 has no other source for the spread of `dwell_time`, and keeps that here too.
        rivals: Draws of shape (chain, draw, free) around each nearby optimum whose chains stayed apart.
    """

    statistics: Mapping[str, np.ndarray]
    diagnostics: Diagnostics = field()
    behaviour: Mapping[str, np.ndarray]
    rivals: Sequence[np.ndarray]

    @property
    def averages_moves(self) -> bool:
        return self.fit.averages_moves

    def why_empty(self, entry: Entry) -> str:
        return self.fit.why_empty(entry)

    @cached_property
    def params(self) -> xr.Dataset:
        """The draws in the user's units, with `chain` and `draw` first."""
        shape = (*self.statistics["diverging"].shape, self.layout.free)
        return self._named(self.points.reshape(shape))

    @cached_property
    def idata(self) -> xr.DataTree:
        """For ArviZ. It has no `log_likelihood` group: leaving out single samples is invalid for these models."""
        rivals = {f"rival_{n}": self._named(each) for n, each in enumerate(self.rivals, 1)}
        return arviz_tree({"posterior": self.params, **rivals}, self.statistics)

    @property
    def notes(self) -> list[Note]:
        notes = [*self.diagnostics.problems, *self.fit.pooling_notes, *self.fit.mode_notes]
        if self.rivals:
            text = (
                f"{len(self.rivals)} other optimum(s) explain the data almost as well, and their chains stayed apart. "
                "These numbers describe the best alone; the others are the `rival_` groups of `idata`."
            )
            notes.append(Note("rival_optima", text))
        return notes

    @property
    def headline(self) -> str:
        chains = chains_in_words(self.statistics, self.diagnostics)
        return f"Posterior of {self.layout.modes} mode(s) on {self.fit.source}: {chains}"

    def _named(self, chains: np.ndarray) -> xr.Dataset:
        return self._without_hidden(self.parameters.dataset(chains, ("chain", "draw")))

    def _rows(self, probability: float) -> list[pd.DataFrame]:
        tables = [summaries.rows_of(self.entries, self.fit.tabled(self.points), probability)]
        tables += self._law_rows(self.draws(1000), probability)
        for name, draws in self.behaviour.items():
            tables.append(summaries.rows_of(entries_of(name, {"mode": self.model.mode_names}), draws, probability))
        if "dwell_time" not in self.behaviour:
            tables.append(self.fit.dwell_rows(self, self.points, probability))
        return tables

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        return super()._renumbered_fields(change) | {
            "fit": self.fit.renumbered(change.order),
            "diagnostics": change.diagnostics(self.diagnostics, self.entries),
            "behaviour": {name: draws[:, change.order] for name, draws in self.behaviour.items()},
            "rivals": [change.points(draws) for draws in self.rivals],
        }
