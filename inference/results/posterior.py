"""Draws from one operator's posterior, as an ArviZ tree and as a summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.hierarchy.units import Units
from steersman.inference.results import summaries
from steersman.inference.results.entries import Entry, entries_of
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.sampled import Sampled, chains_in_words
from steersman.inference.results.trees import arviz_tree
from steersman.inference.results.variability import Variability
from steersman.models.data.runs import brief_list
from steersman.models.notes import Note


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Sampled):
    """NUTS draws of the typical values, around which runs vary, in the heaviest reading of the modes.

    Attributes:
        behaviour: `time_in_mode` along mode sequences drawn for the training runs, as (draw, mode). A posterior saved
            in format 1 has no other source for the spread of `dwell_time`, and keeps that here too.
        rivals: Draws of shape (chain, draw, free) in each other reading.
        rival_weights: Their shares of the posterior. NaN in a file of format 1.
        units: The labels of the training runs, if there are effects or the runs vary.
    """

    behaviour: Mapping[str, np.ndarray]
    rivals: Sequence[np.ndarray]
    rival_weights: np.ndarray
    variability: Variability | None = None
    units: Units | None = None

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
        rivals = {
            f"rival_{n}": self._named(each).assign_attrs(weight=weight)
            for n, (each, weight) in enumerate(zip(self.rivals, self.rival_weights, strict=True), 1)
        }
        return arviz_tree({"posterior": self.params, **rivals}, self.statistics)

    def readings(self, probability: float = 0.9) -> pd.DataFrame:
        """Each reading of the modes, with its posterior `weight`. Reading 0 is the one that all else describes."""
        weights, tables = [1 - self.rival_weights.sum(), *self.rival_weights], {}
        for number, (points, weight) in enumerate(zip([self.points, *self.rivals], weights, strict=True)):
            rows = summaries.rows_of(
                self.entries, self.parameters.flat(points.reshape(-1, self.layout.free)), probability
            )
            tables[number] = self._finished(rows, averaged=False).drop(columns="entry").assign(weight=weight)
        return pd.concat(tables, names=["reading", "parameter"])

    @property
    def notes(self) -> list[Note]:
        notes = [*self.diagnostics.problems, *self.fit.pooling_notes, *self.fit.mode_notes]
        if self.rivals:
            shares = brief_list(f"{weight:.0%}" for weight in self.rival_weights)
            weighed = f"with {shares} of the posterior" if np.isfinite(self.rival_weights).all() else "nearly as good"
            text = (
                f"The modes have {len(self.rivals)} other reading(s), {weighed}. These numbers describe the first "
                "alone; readings() gives them all."
            )
            notes.append(Note("rival_optima", text))
        return notes

    @property
    def headline(self) -> str:
        chains = chains_in_words(self.statistics, self.diagnostics)
        return f"Posterior of {self.layout.modes} mode(s) on {self.fit.source}{self._varying}: {chains}"

    @property
    def _average(self) -> tuple[np.ndarray, Variability | None, Units | None]:
        return self.points, self.variability, self.units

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
            "behaviour": {name: draws[:, change.order] for name, draws in self.behaviour.items()},
            "rivals": [change.points(draws) for draws in self.rivals],
            "variability": self.variability and self.variability.renumbered(change),
        }

    @property
    def _watched(self) -> list[Entry]:
        return [*self.entries, *super()._watched]
