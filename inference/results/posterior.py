"""Draws from a posterior, as an ArviZ tree and as a summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.parameters.named import labels_of
from steersman.inference.results import summaries
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.fit import Fit
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.trees import arviz_tree


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(summaries.Summarised, Estimate):
    """NUTS draws around the best optimum. `points` holds the chains end to end.

    Attributes:
        fit: The optimum that the chains started from and are labelled by.
        statistics: The sampler's, each of shape (chain, draw).
        behaviour: `time_in_mode` and `dwell_time` along mode sequences drawn for the training runs, as (draw, mode).
        rivals: Draws of shape (chain, draw, free) around each nearby optimum whose chains stayed apart.
    """

    fit: Fit
    statistics: Mapping[str, np.ndarray]
    diagnostics: Diagnostics
    behaviour: Mapping[str, np.ndarray]
    rivals: Sequence[np.ndarray]

    @cached_property
    def params(self) -> xr.Dataset:
        """The draws in the user's units, with `chain` and `draw` first."""
        shape = (*self.statistics["diverging"].shape, self.layout.free)
        return self.parameters.dataset(self.points.reshape(shape), ("chain", "draw"))

    @cached_property
    def idata(self) -> xr.DataTree:
        """For ArviZ. It has no `log_likelihood` group: leaving out single samples is invalid for these models."""
        rivals = {
            f"rival_{n}": self.parameters.dataset(each, ("chain", "draw")) for n, each in enumerate(self.rivals, 1)
        }
        return arviz_tree({"posterior": self.params, **rivals}, self.statistics)

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        """Means, central intervals and diagnostics; then static gains, poles, time in mode and dwell times."""
        tables = [
            summaries.interval_table(self.parameters.labels, self.parameters.flat(self.points), probability),
            summaries.law_table(self, self.draws(1000), probability),
        ]
        for name, draws in self.behaviour.items():
            tables.append(summaries.interval_table(labels_of(name, [self.model.mode_names]), draws, probability))
        return summaries.finished(pd.concat(tables), self.fit.unidentified).join(self.diagnostics.table)

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the numbers, in plain words."""
        notes = self.diagnostics.problems + summaries.mode_notes(self.fit)
        if self.rivals:
            notes.append(
                f"{len(self.rivals)} other optimum(s) explain the data almost as well, and their chains stayed apart. "
                "These numbers describe the best alone; the others are the `rival_` groups of `idata`."
            )
        return notes

    @property
    def headline(self) -> str:
        chains, draws = self.statistics["diverging"].shape
        verdict = repr(self.diagnostics) if self.diagnostics.ok else "Not every check passed."
        subject = f"Posterior of {self.layout.modes} mode(s) on {self.fit.samples:,} samples"
        return f"{subject}: {chains} chains of {draws:,} draws. {verdict}"

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        return super()._renumbered_fields(change) | {
            "fit": self.fit.renumbered(change.order),
            "diagnostics": change.diagnostics(self.diagnostics, self.entries),
            "behaviour": {name: draws[:, change.order] for name, draws in self.behaviour.items()},
            "rivals": [change.points(draws) for draws in self.rivals],
        }
