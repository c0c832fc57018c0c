"""What results learnt from data share: quantities derived from their laws, and how they show themselves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steersman.inference.results import summaries
from steersman.inference.results.display import as_html, by_mode
from steersman.inference.results.entries import entries_of
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.laws import laws_at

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

    def _law_rows(self, points: np.ndarray, probability: float, at: np.ndarray | None = None) -> list[pd.DataFrame]:
        """Static gains and poles. Estimates are medians, or the values at the point `at`."""

        def rows(name: str, coords: dict, values: np.ndarray) -> pd.DataFrame:
            values = values.reshape(len(values), -1)
            estimates = np.median(values, axis=0) if at is None else values[0]
            return summaries.rows_of(entries_of(name, coords), values, probability, estimates)

        tables = []
        for response, law in laws_at(self.layout, points if at is None else np.vstack([at, points])).items():
            own = {"mode": self.model.mode_names} | ({"response": [response]} if len(self.encoding.linear) > 1 else {})
            lower, upper = np.quantile(law.leak, summaries.tails(probability), axis=0)
            poles = law.poles()
            unstable = np.median(np.abs(poles).max(axis=-1, initial=0.0), axis=0) > 1
            reasons = np.where(
                (lower <= 1e-9) & (upper >= -1e-9), "integrates", np.where(unstable, "unstable if held", "")
            )
            for column in law.inputs:
                tables.append(
                    summaries.emptied(rows("static_gain", own | {"source": [column]}, law.static_gain(column)), reasons)
                )
            if poles.size:
                numbered = own | {"pole": range(1, poles.shape[-1] + 1)}
                tables += [
                    rows("pole_radius", numbered, np.abs(poles)),
                    rows("pole_angle", numbered, np.abs(np.angle(poles))),
                ]
        return tables
