"""What results learnt from data share: quantities derived from their laws, and how they show themselves."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steersman.inference.results import summaries
from steersman.inference.results.display import as_html, by_mode
from steersman.inference.results.entries import Entry, entries_of
from steersman.inference.results.estimate import FROM_GAINS, FROM_MOVES, Estimate
from steersman.inference.results.laws import laws_at
from steersman.models.data.runs import brief_list

_MORE = "± is one standard deviation, and ranges hold 90%. summary() has every parameter."


@dataclass(frozen=True, eq=False, repr=False)
class Inferred(Estimate):
    """A fit, a posterior, a population or one of its members."""

    def __repr__(self) -> str:
        table = self._brief().to_string(float_format=lambda value: f"{value:.4g}", na_rep="")
        return "\n".join([self.headline, *self.notes, "", table, "", _MORE])

    def _repr_html_(self) -> str:
        return as_html([self.headline, *self.notes], self._brief()) + f"<p>{_MORE}</p>"

    def _brief(self) -> pd.DataFrame:
        return by_mode(self)

    def law_values(self, points: np.ndarray, probability: float) -> list[tuple[list[Entry], np.ndarray, np.ndarray]]:
        """Static gains and poles: their entries, their (draw, entry) values, and why any has none."""
        found = []

        def add(name: str, coords: dict, values: np.ndarray, reasons: np.ndarray | str = "") -> None:
            values = values.reshape(len(values), -1)
            found.append((entries_of(name, coords), values, np.broadcast_to(reasons, values.shape[1])))

        for response, law in laws_at(self.layout, points).items():
            own = {"mode": self.model.mode_names} | ({"response": [response]} if len(self.encoding.linear) > 1 else {})
            lower, upper = np.quantile(law.leak, summaries.tails(probability), axis=0)
            poles = law.poles()
            unstable = np.median(np.abs(poles).max(axis=-1, initial=0.0), axis=0) > 1
            reasons = np.where(
                (lower <= 1e-9) & (upper >= -1e-9), "integrates", np.where(unstable, "unstable if held", "")
            )
            for column in law.inputs:
                add("static_gain", own | {"source": [column]}, law.static_gain(column), reasons)
            if poles.size:
                numbered = own | {"pole": range(1, poles.shape[-1] + 1)}
                add("pole_radius", numbered, np.abs(poles))
                add("pole_angle", numbered, np.abs(np.angle(poles)))
        return found

    def _law_rows(self, points: np.ndarray, probability: float, at: np.ndarray | None = None) -> list[pd.DataFrame]:
        """Estimates are medians, or the values at the point `at`."""
        tables = []
        for entries, values, reasons in self.law_values(points if at is None else np.vstack([at, points]), probability):
            estimates = np.median(values, axis=0) if at is None else values[0]
            tables.append(summaries.emptied(summaries.rows_of(entries, values, probability, estimates), reasons))
        return tables

    @property
    def _failed(self) -> Collection[str]:
        """The labels on which the chains disagree too much for an interval."""
        return self.diagnostics.failed if self.diagnostics else ()

    def _table(self, probability: float) -> pd.DataFrame:
        table = super()._table(probability)
        return summaries.without_intervals(table, self._disagreeing(table))

    def _disagreeing(
        self, table: pd.DataFrame, watched: Callable[[Entry], list[Entry]] = lambda entry: [entry]
    ) -> np.ndarray:
        """The rows that rest on what the chains disagree on. `watched` gives what was checked in an entry's place."""
        if not (labels := self._failed):
            return np.zeros(len(table), dtype=bool)
        failed = {entry for entry in self.entries if any(each.label in labels for each in watched(entry))}
        laws = {entry.cell[:-1] for entry in failed if entry.name == "gains"}
        moves = any(entry.name.startswith("transition") for entry in failed)

        def rests_on_them(entry: Entry) -> bool:
            return entry.cell[:-1] in laws if entry.name in FROM_GAINS else moves and entry.name in FROM_MOVES

        return np.array([entry in failed or rests_on_them(entry) for entry in table["entry"]], dtype=bool)

    @property
    def _varying(self) -> str:
        """For a headline: what else the model allows for."""
        if (variability := self.variability) is None:
            return ""
        terms = f", with effects of {brief_list(variability.effects.terms)}" * bool(variability.effects.terms)
        return ", in runs that vary" * bool(variability.runs.spreads.size) + terms
