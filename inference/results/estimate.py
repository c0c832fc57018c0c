"""The one contract of written-down parameters, fits, posteriors, populations and their members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.effects import groups_of_samples
from steersman.inference.encoding.encoding import Encoding, plain_encoding
from steersman.inference.parameters.labels import Labels
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.named import Parameters
from steersman.inference.problem import Problem
from steersman.inference.results import summaries
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.entries import Entry, parameter_entries
from steersman.inference.results.moves import is_tabular
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.training import Training
from steersman.inference.results.variability import Variability
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.models.notes import Note

DRAWS = 200  # from a posterior, when averaging over it
NOT_IDENTIFIED, FILTERED = "not identified", "hidden by a filter"
_OF_A_LAW, FROM_GAINS = ("gains", "noise", "noise_gains", "dof"), ("static_gain", "pole_radius", "pole_angle")
FROM_MOVES = ("time_in_mode", "dwell_time")


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A model with values for its parameters.

    Attributes:
        points: The free parameters in unconstrained coordinates, of shape (draw, free). A fit has one draw.
        diagnostics: Those of its own chains, or None.
        unidentified: Labels of the parameters that the training data cannot determine.
        filtered: The responses whose laws are hidden, because they were low-pass filtered after recording.
        training: What is remembered of the training runs, or None.
        variability: How a new run's parameters differ from `points`, or None if they do not.
    """

    layout: Layout
    points: np.ndarray

    # Not fields here, so that a kind of result may hold them as fields of its own.
    diagnostics = cast(Diagnostics | None, None)
    unidentified = cast(tuple[str, ...], ())
    filtered = cast(tuple[str, ...], ())
    training = cast(Training | None, None)
    variability = cast(Variability | None, None)

    @property
    def encoding(self) -> Encoding:
        return self.layout.encoding

    @property
    def model(self) -> Model:
        """The model as resolved for the training data: lags in samples, axes by name."""
        return self.layout.model

    @property
    def dt(self) -> float | None:
        return self.encoding.dt

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.layout)

    @cached_property
    def params(self) -> xr.Dataset:
        """The parameters in the user's units."""
        return self._without_hidden(self.parameters.dataset(self.points[0]))

    @property
    def optimum(self) -> Any:
        """The `Fit` behind it. Written-down parameters and a population's members have None."""
        return None

    @property
    def individual(self) -> "Estimate":
        """One person's parameters: itself, or for a population a new operator's."""
        return self

    @property
    def breakdown(self) -> "dict[Any, Estimate]":
        """Everyone whose parameters it holds, by a name to show. Only a population has several."""
        return {"": self}

    @property
    def headline(self) -> str:
        return f"A model with {self.layout.modes} mode(s) and given parameters"

    @property
    def notes(self) -> list[Note]:
        """What a reader should know before trusting the numbers, in plain words. Each has a `code`."""
        return []

    def summary(self, probability: float = 0.9) -> pd.DataFrame:
        """Estimates with central intervals. A row that the data cannot support is empty, and its `note` says why."""
        return self.table(probability).drop(columns="entry")

    def table(self, probability: float = 0.9) -> pd.DataFrame:
        """`summary`, with a column `entry` that gives each row's parameter and coordinates."""
        if checks.share(probability, "probability") not in self._tables:
            table = self._table(probability)
            if self.diagnostics is not None:
                checked = self.diagnostics.table  # Odd names can give two rows one label.
                checked = checked[~checked.index.duplicated()].reindex(table.index)
                table = table.assign(**{name: column.to_numpy() for name, column in checked.items()})
            self._tables[probability] = table
        return self._tables[probability].copy()

    def why_empty(self, entry: Entry) -> str:
        """Why the data support no number for an entry of the table, or "" if they do."""
        if entry in self._empty:
            return self._empty[entry]
        if entry.name in FROM_GAINS:
            return self._empty_laws.get(entry.cell[:-1], "")
        return NOT_IDENTIFIED * (entry.name in FROM_MOVES and not self.modes_identified)

    @cached_property
    def modes_identified(self) -> bool:
        """Whether the data settle which mode a sample is in."""
        return not any(entry.name.startswith(("initial", "observation")) for entry in self._empty)

    @property
    def averages_moves(self) -> bool:
        """Whether the table's `transition` holds on average. If not, it holds only at the mean context."""
        return is_tabular(self.layout)

    def plausible_points(self, draws: int = DRAWS, seed: int | None = 0) -> np.ndarray:
        """Points at which to evaluate a quantity, whose values `band` then sums up."""
        return self.draws(checks.whole(draws, "draws"))

    def band(self, values: np.ndarray, probability: float = 0.9) -> np.ndarray:
        """The estimate, lower and upper bound, along the first axis, from values at the `plausible_points`."""
        return np.array([values.mean(axis=0), *np.quantile(values, summaries.tails(probability), axis=0)])

    def _table(self, probability: float) -> pd.DataFrame:
        return self._finished(pd.concat(self._rows(probability)))

    def _rows(self, probability: float) -> list[pd.DataFrame]:
        return [summaries.rows_of(self.entries, self.parameters.flat(self.points), probability)]

    def _finished(self, table: pd.DataFrame, averaged: bool = True) -> pd.DataFrame:
        table = summaries.finished(table, self.why_empty)
        if not is_tabular(self.layout):
            how = "average on the training runs" if averaged and self.averages_moves else "at the mean context"
            moves = np.array([entry.name == "transition" for entry in table["entry"]], dtype=bool)
            table["note"] = table["note"].mask(moves & (table["note"] == "").to_numpy(), how)
        return table

    @cached_property
    def _tables(self) -> dict[float, pd.DataFrame]:
        return {}

    @cached_property
    def _empty(self) -> dict[Entry, str]:
        loose = set(self.unidentified)
        empty = {entry: NOT_IDENTIFIED for entry in self.entries if entry.label in loose} if loose else {}
        if self.filtered:
            step = np.random.default_rng(0).standard_normal(self.layout.free)
            before, after = self.parameters.flat(np.array([self.points[0], self.points[0] + step]))
            for entry, estimated in zip(self.entries, np.abs(after - before) > 0, strict=True):
                if (
                    estimated
                    and entry.name in _OF_A_LAW
                    and entry.coords.get("response", self.filtered[0]) in self.filtered
                ):
                    empty[entry] = FILTERED
        return empty

    @cached_property
    def _empty_laws(self) -> dict[tuple, str]:
        """By mode, and by response if there are several."""
        return {entry.cell[:-1]: reason for entry, reason in self._empty.items() if entry.name == "gains"}

    def _without_hidden(self, variables: xr.Dataset, kinds: Sequence[str] = ("",)) -> xr.Dataset:
        """With NaN for what a filter hides, in the variables named for a parameter after any of these prefixes."""
        if not self.filtered:
            return variables
        hidden = self.parameters.unflatten(np.array([self._empty.get(entry) == FILTERED for entry in self.entries]))
        return variables.assign(
            {
                f"{kind}{name}": variables[f"{kind}{name}"].where(~each)
                for name, each in hidden.items()
                for kind in kinds
            }
        )

    @cached_property
    def entries(self) -> list[Entry]:
        """What each column of `parameters.flat` is."""
        return parameter_entries(self.parameters)

    @property
    def interchangeable(self) -> list[list[int]]:
        """The positions of the modes, in sets that the model treats alike. A rank tells modes apart."""
        return [[mode] for mode in range(self.layout.modes)] if self.model.ranked_by else self._labels.groups

    def renumbered(self, order: Sequence[int] | np.ndarray) -> Self:
        """The same result with old mode `order[k]` as mode k. The modes' names stay where they are."""
        order, modes = np.asarray(order), list(range(self.layout.modes))
        if order.ndim != 1 or order.dtype.kind not in "iu" or sorted(order) != modes:
            raise ValueError(f"order must hold each of {modes} once, not {order.tolist()}")
        if order.tolist() == modes:
            return self
        if any(sorted(order[alike]) != sorted(alike) for alike in self.interchangeable):
            raise ValueError(f"modes can change places only within {self.interchangeable}, not as {order.tolist()}")
        return replace(self, **self._renumbered_fields(Renumbering(self._labels, order)))

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        return {"points": change.points(self.points)}

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.layout)

    def draws(self, count: int = DRAWS) -> np.ndarray:
        """At most `count` evenly spaced points."""
        return self.points[np.linspace(0, len(self.points) - 1, min(count, len(self.points))).astype(int)]

    def run_draws(self, count: int = DRAWS) -> np.ndarray:
        """The same, each moved as a new run's would be. They are the same at every call."""
        if self.variability is None or not self.variability.runs.spreads.size:
            return self.draws(count)
        chosen = np.linspace(0, len(self.points) - 1, min(count, max(len(self.points), DRAWS))).astype(int)
        return self.points[chosen] + self.variability.runs.deviations(np.random.default_rng(0), chosen)

    @property
    def learns(self) -> bool:
        """Whether a run has values of its own, which its earlier samples tell about."""
        return bool(self.variability and (self.variability.stranger or self.variability.runs.spreads.size))

    def given(self, labels: pd.DataFrame) -> "Estimate":
        """For runs with the labels in this one row. Itself, if no label has an effect."""
        if (variability := self.variability) is None or not variability.acting.any():
            return self
        points = self.points + variability.shift(variability.values(labels))
        return Conditioned(self.layout, points, replace(variability, slopes=np.zeros_like(variability.slopes)))

    def on(self, runs: Runs) -> tuple[Runs, Problem]:
        """The runs at this estimate's rate, and their likelihood."""
        runs = self.encoding.conform(checked_runs(runs))
        return runs, Problem(self.layout, self.encoding.designer.design(runs))

    def parts(self, runs: Runs) -> "tuple[Runs, list[tuple[Estimate, Problem]]]":
        """`on`, with the samples divided by the parameters that apply to them."""
        runs = self.encoding.conform(checked_runs(runs))
        return runs, self.parts_of(self.encoding.designer.design(runs))

    def parts_of(self, design: Design) -> "list[tuple[Estimate, Problem]]":
        """The same for a design of its own encoding."""
        if self.variability is None or not self.variability.acting.any():
            return [(self, Problem(self.layout, design))]
        assert design.runs is not None
        labels = design.runs.frame.reindex(columns=self.variability.effects.sources)
        return [
            (self.given(labels.iloc[design.rows[own[:1]]]), Problem(self.layout, design.take(own)))
            for own in groups_of_samples(labels, design.rows)
        ]

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.params.data_vars}"


@dataclass(frozen=True, eq=False, repr=False)
class Conditioned(Estimate):
    """Draws that serve only to predict."""

    variability: Variability | None = None


def specify(model: Model, *, dt: float | None = None, **params: Any) -> Estimate:
    """A model with parameters written down, such as a simulated operator. It goes wherever a fit goes.

    `params` have the names and shapes of `fit.params`. Transitions and the initial distribution default to uniform.
    Labelled arrays go by their labels. A fit's own `model` brings its categories, centring and devices, so
    `specify(fit.model, dt=fit.dt, **fit.params)` predicts as the fit does.
    """
    if not isinstance(model, Model):
        raise ValueError(f"expected a model such as controller(), not {type(model).__name__}")
    dt = None if dt is None else checks.positive(dt, "dt")
    parameters = Parameters(Layout(plain_encoding(model, dt)))
    return Estimate(parameters.layout, parameters.point(params)[None])


def checked_runs(runs: object) -> Runs:
    if not isinstance(runs, Runs):
        raise ValueError(f"expected runs from read_runs(...), not {type(runs).__name__}")
    return runs


def checked_estimate(estimate: object) -> Estimate:
    if not isinstance(estimate, Estimate):
        raise ValueError(f"expected one fit or posterior, not {type(estimate).__name__}")
    return estimate
