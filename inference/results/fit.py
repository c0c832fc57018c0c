"""A point estimate, with what its curvature and its search say."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.results import summaries
from steersman.inference.results.estimate import Estimate
from steersman.inference.results.renumbering import Renumbering


@dataclass(frozen=True, eq=False, repr=False)
class Fit(summaries.Summarised, Estimate):
    """The best optimum found.

    Attributes:
        root: `root @ root.T` is the covariance of the point, from the curvature.
        trace: The log posterior after each step of the best start.
        optima: Each distinct optimum's `log_posterior` and how often it was `found`, best first.
        rivals: The points of other optima within a few nats.
        samples, unscored: How many samples were scored, and how many lacked a term or a response.
        switches: The expected number of moves, of shape (from, to); `starts` counts first samples by mode.
        unidentified: Labels of the parameters that this design cannot determine.
    """

    root: np.ndarray
    log_likelihood: float
    converged: bool
    trace: np.ndarray
    optima: pd.DataFrame
    rivals: np.ndarray
    samples: int
    unscored: int
    starts: np.ndarray
    switches: np.ndarray
    unidentified: tuple[str, ...]

    @property
    def point(self) -> np.ndarray:
        return self.points[0]

    @property
    def log_posterior(self) -> float:
        return float(self.trace[-1])

    @property
    def aic(self) -> float:
        return 2 * self.layout.free - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.samples) * self.layout.free - 2 * self.log_likelihood

    @cached_property
    def standard_errors(self) -> xr.Dataset:
        """From the curvature, in the shape of `params`."""
        return self.parameters.unflatten(np.linalg.norm(_slopes(self, self.root), axis=0))

    def normal_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points from the normal approximation to the posterior, in mirrored pairs."""
        half = rng.standard_normal(((count + 1) // 2, self.layout.free)) @ self.root.T
        return self.point + np.vstack([half, -half])[:count]

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        """Estimates, with errors and intervals from the curvature; then static gains, poles and times."""
        return summaries.of_fit(self, probability)

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the numbers, in plain words."""
        return summaries.fit_notes(self)

    @property
    def headline(self) -> str:
        kind = "Maximum-likelihood fit" if self.model.prior is None else "Fit"
        return (
            f"{kind} of {self.layout.modes} mode(s) to {self.samples:,} samples ({self.unscored:,} more unscored): "
            f"log-likelihood {self.log_likelihood:,.2f}. {self.optima['found'].iloc[0]} of "
            f"{self.optima['found'].sum()} finished starts reached this optimum, the best of {len(self.optima)}."
        )

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        return super()._renumbered_fields(change) | {
            "root": change.directions(self.root),
            "rivals": change.points(self.rivals),
            "starts": self.starts[change.order],
            "switches": self.switches[np.ix_(change.order, change.order)],
            "unidentified": change.chosen(self.unidentified, self.entries),
        }


def _slopes(estimate: Estimate, directions: np.ndarray) -> np.ndarray:
    """How each labelled parameter changes along each column of `directions`."""
    lengths = np.maximum(np.abs(directions).max(axis=0, initial=0.0), 1.0)[:, None] * 1e5
    steps = np.vstack([directions.T / lengths, np.zeros((1, len(directions)))])
    ahead, behind = (
        estimate.parameters.flat(estimate.points[0] + steps),
        estimate.parameters.flat(estimate.points[0] - steps),
    )
    return (ahead - behind)[:-1] * lengths / 2
