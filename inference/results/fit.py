"""A point estimate, with what its curvature and its search say."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.parameters.labels import is_ranked
from steersman.inference.results import stays, summaries
from steersman.inference.results.entries import Entry, entries_of
from steersman.inference.results.estimate import DRAWS, NOT_IDENTIFIED, Estimate
from steersman.inference.results.inferred import Inferred
from steersman.inference.results.moves import Moves, is_constant, is_tabular
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.training import Training
from steersman.models import checks, limits
from steersman.models.notes import Note

_NORMAL_DRAWS = 2000
_MOST_DRAWS = 20_000
_PEOPLE_AS_MODES = 0.7  # of `Training.by_operator`


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Inferred):
    """The best optimum found.

    Attributes:
        root: `root @ root.T` is the covariance of the point, from the curvature.
        trace: The log posterior after each step of the best start.
        optima: Each distinct optimum's `log_posterior` and how often it was `found`, best first.
        rivals: The points of other optima within a few nats.
        samples, unscored: How many samples were scored, and how many lacked a term or a response.
        switches: The expected number of moves, of shape (from, to); `starts` counts first samples by mode.
        moves: The average chances of moves. None if they are constant, or if the fit was saved in format 1.
        runs_vary: Whether `root` allows for how runs differ.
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
    unidentified: tuple[str, ...] = ()
    filtered: tuple[str, ...] = ()
    training: Training | None = None
    moves: Moves | None = None
    runs_vary: bool = False

    @property
    def optimum(self) -> "Fit":
        return self

    @property
    def averages_moves(self) -> bool:
        return self.moves is not None or is_tabular(self.layout)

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
        return self._without_hidden(self.parameters.unflatten(self._errors))

    @cached_property
    def _errors(self) -> np.ndarray:
        return np.linalg.norm(_slopes(self, self.root), axis=0)

    def normal_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points from the normal approximation to the posterior, in mirrored pairs."""
        limits.check("draws", checks.whole(count, "draws"), _MOST_DRAWS)
        half = rng.standard_normal(((count + 1) // 2, self.layout.free)) @ self.root.T
        return self.point + np.vstack([half, -half])[:count]

    def plausible_points(self, draws: int = DRAWS, seed: int | None = 0) -> np.ndarray:
        """The optimum, and then draws from its normal approximation."""
        return np.vstack([self.points, self.normal_draws(draws, np.random.default_rng(seed))])

    def band(self, values: np.ndarray, probability: float = 0.9) -> np.ndarray:
        return np.array([values[0], *super().band(values[1:], probability)[1:]])

    def tabled(self, points: np.ndarray) -> np.ndarray:
        """`parameters.flat` near the optimum, with `transition` as tables show it: averaged over the training runs."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.parameters.flat(points)
        if (columns := self._averaged).any():
            assert self.moves is not None
            averages = self.moves.at(self.layout, self.point, points)
            met = self.moves.visits[..., None] > 1e-100  # An input that never occurred has nothing to average over.
            values[:, columns] = np.where(met, averages, values[:, columns].reshape(averages.shape)).reshape(
                len(points), -1
            )
        return values

    @cached_property
    def _averaged(self) -> np.ndarray:
        averaged = self.moves is not None and not is_tabular(self.layout)
        return np.array([averaged and entry.name == "transition" for entry in self.entries])

    def move_chances(self, points: np.ndarray) -> np.ndarray:
        """The average chance of each move on the training runs, at points near the optimum, as (draw, from, to)."""
        if self.moves is not None:
            return self.moves.overall(self.moves.at(self.layout, self.point, points))
        if is_constant(self.layout):
            return self.parameters.arrays(points)["transition"].reshape(len(points), *self.switches.shape)
        return np.tile(stays.move_shares(self.switches), (len(points), 1, 1))

    def dwell_rows(self, estimate: Estimate, points: np.ndarray, probability: float) -> pd.DataFrame:
        """The mean stays that go with `transition`, at the plausible points of this fit or of its posterior."""
        chances = self.move_chances(points)
        centre = stays.dwell_times(estimate.band(chances)[0], self.dt)
        entries = entries_of("dwell_time", {"mode": self.model.mode_names})
        rows = summaries.rows_of(entries, stays.dwell_times(chances, self.dt), probability, centre)
        if self.moves is None and not is_constant(self.layout):
            rows[["sd", "lower", "upper"]] = np.nan
        return rows

    def why_empty(self, entry: Entry) -> str:
        reason = super().why_empty(entry)
        if reason or entry.name != "dwell_time":
            return reason
        if stays.never_left(self.switches)[self.model.mode_index(entry.cell[0])]:
            return "never left"
        staying = [each for each in self.entries if each.name == "transition" and each.cell[-2:] == entry.cell * 2]
        return NOT_IDENTIFIED if staying and all(map(self.why_empty, staying)) else ""

    @property
    def notes(self) -> list[Note]:
        notes = [*self.pooling_notes, *self.mode_notes]
        if not self.converged:
            text = f"The best start had not converged after {len(self.trace) - 1} steps; allow more iterations."
            notes.insert(0, Note("not_converged", text))
        if len(self.rivals):
            gap = self.log_posterior - self.optima["log_posterior"].iloc[1]
            text = f"Another optimum is only {gap:.1f} nats lower, so the modes may have more than one reading."
            notes.append(Note("rival_optima", text))
        return notes

    @property
    def pooling_notes(self) -> list[Note]:
        """What giving everyone the same parameters has done to the modes."""
        if self.training is None or self.training.by_operator < _PEOPLE_AS_MODES:
            return []
        text = (
            "These modes are people, not states that a person moves between: each operator keeps to their own. "
            'Fit each operator alone with fit_each, or sample with pooling="partial".'
        )
        return [Note("modes_are_people", text)]

    @cached_property
    def mode_notes(self) -> list[Note]:
        """What the data cannot say about the modes."""
        names, notes = self.model.mode_names, []
        for response in self.filtered:
            text = (
                f"{response} seems to have been low-pass filtered after recording. Its gains and noise would describe "
                "the filter, so they are left empty, and the modes and scores are not the person's either. Fit the "
                "unfiltered recording, or read it with a dt at which half the sample rate is below the filter's cutoff."
            )
            notes.append(Note("filtered", text))
        loose = set(self.unidentified)
        if groups := ", ".join(dict.fromkeys(entry.name for entry in self.entries if entry.label in loose)):
            text = f"These data cannot identify some or all of {groups}: other values explain them exactly as well."
            notes.append(Note("not_identified", text))
        if self.model.ranked_by and not is_ranked(self.layout, self.point):
            response, category = self.model.ranked_by
            text = (
                f"The modes belie their names: {response} = {category} does not get rarer from the first to the last. "
                "The known modes or the virtual counts forced this."
            )
            notes.append(Note("misnamed_modes", text))
        used = self.starts + self.switches.sum(axis=0)
        unused = [mode for mode in range(len(names)) if used[mode] < min(0.02 * used.sum(), 20)]
        for mode in unused:
            text = f"Mode {names[mode]} is almost unused ({used[mode]:.1f} samples), so its numbers rest on the prior."
            notes.append(Note("unused_mode", text))
        for first, second in () if self.model.known else combinations(sorted(set(range(len(names))) - set(unused)), 2):
            if _indistinct(self, first, second):
                text = f"Modes {names[first]} and {names[second]} cannot be told apart; one of them may be unused."
                notes.append(Note("indistinct_modes", text))
        return notes

    @property
    def source(self) -> str:
        """The training data in a few words."""
        people = self.training.operators if self.training else 1
        return f"{self.samples:,} samples" + f" pooled from {people:,} operators" * (people > 1)

    @property
    def headline(self) -> str:
        kind = "Maximum-likelihood fit" if self.model.prior is None else "Fit"
        return (
            f"{kind} of {self.layout.modes} mode(s) to {self.source} ({self.unscored:,} more unscored): "
            f"log-likelihood {self.log_likelihood:,.2f}. {self.optima['found'].iloc[0]} of "
            f"{self.optima['found'].sum()} finished starts reached this optimum, the best of {len(self.optima)}."
        )

    def _rows(self, probability: float) -> list[pd.DataFrame]:
        parameters, points = self.parameters, self.plausible_points(_NORMAL_DRAWS)
        values = self.tabled(points)
        table = summaries.rows_of(self.entries, values[1:], probability, values[0])
        table["sd"] = np.where(self._averaged, table["sd"], self._errors)
        # Linear parameters have exact normal intervals; the others keep those of the draws, which respect their bounds.
        linear = [parameters.named[entry.name].linear for entry in self.entries]
        reach = NormalDist().inv_cdf((1 + probability) / 2) * self._errors
        for bound, exact in (("lower", values[0] - reach), ("upper", values[0] + reach)):
            table[bound] = np.where(linear, exact, table[bound])
        times = pd.DataFrame({"estimate": stays.time_shares(self.starts, self.switches), "note": ""})
        return [
            table,
            *self._law_rows(points[1::4], probability, self.point),
            summaries.standing_for(times, entries_of("time_in_mode", {"mode": self.model.mode_names})),
            self.dwell_rows(self, points, probability),
        ]

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        return super()._renumbered_fields(change) | {
            "root": change.directions(self.root),
            "rivals": change.points(self.rivals),
            "starts": self.starts[change.order],
            "switches": self.switches[np.ix_(change.order, change.order)],
            "moves": self.moves and self.moves.renumbered(change.order),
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


def _indistinct(fit: Fit, first: int, second: int) -> bool:
    """A Wald test, with BIC's threshold, that two modes have the same law."""
    layout, laws = fit.layout, fit.layout.laws[[first, second]]
    natural, spread = layout.natural(fit.point), (layout.natural(fit.root.T) - layout.natural(0 * fit.point)).T
    gap, root = natural[laws[0]] - natural[laws[1]], spread[laws[0]] - spread[laws[1]]
    whitened, _, rank, _ = np.linalg.lstsq(root, gap, rcond=None)
    return bool(np.allclose(root @ whitened, gap, atol=1e-6) and whitened @ whitened < rank * np.log(fit.samples))
