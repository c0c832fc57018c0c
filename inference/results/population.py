"""The posterior of a population: its operators, its typical values, its spread, and what it expects of a stranger."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.effects import groups_of_samples
from steersman.inference.hierarchy.units import Units
from steersman.inference.problem import Problem
from steersman.inference.results import contrasts, summaries
from steersman.inference.results import population_draws as variables
from steersman.inference.results.entries import Entry, variable_entries
from steersman.inference.results.estimate import Conditioned, Estimate
from steersman.inference.results.operator_posterior import OperatorPosterior
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.sampled import Sampled, chains_in_words
from steersman.inference.results.trees import arviz_tree
from steersman.inference.results.variability import Variability
from steersman.models import checks
from steersman.models.data.runs import brief_list
from steersman.models.notes import Note

_FEW_OPERATORS = 5  # in a group
_RARE = 0.01  # of an operator's samples


@dataclass(frozen=True, eq=False, repr=False)
class People(Estimate):
    """A population's draws, as they predict: each run by its operator's values, and a stranger's by a newcomer's."""

    sampled: variables.Draws

    def parts_of(self, design: Design) -> list[tuple[Estimate, Problem]]:
        assert design.runs is not None
        labels, known, parts = (
            design.runs.frame[["operator"]],
            {str(name): name for name in self.sampled.units.operators},
            [],
        )
        stranger = cache(lambda: self.sampled.newcomers(None))
        for own in groups_of_samples(labels, design.rows):
            name = known.get(str(labels["operator"].iloc[design.rows[own[0]]]))
            draws = stranger() if name is None else self.sampled.operator(name)
            parts += Conditioned(self.layout, *draws).parts_of(design.take(own))
        return parts


@dataclass(frozen=True, eq=False, repr=False)
class Population(Sampled):
    """NUTS draws under partial pooling. Its own `points` are new operators, one for each draw.

    `score`, `decode` and `residuals` give each run its own operator's parameters, and a stranger a new operator's.

    Attributes:
        usage: The mean number of each unit's samples in each mode.
    """

    sampled: variables.Draws
    usage: np.ndarray

    @cached_property
    def operators(self) -> dict[Any, OperatorPosterior]:
        """Each operator's posterior. If anyone was in several groups of `by`, the keys are (operator, group)."""
        return {
            (name, group) if self.sampled.repeated else name: self._member(name, group)
            for name, group in self.sampled.members
        }

    @cached_property
    def variability(self) -> Variability:  # type: ignore[override]
        return self.sampled.newcomers(None)[1]

    @property
    def individual(self) -> OperatorPosterior:
        return self.new_operator()

    @property
    def breakdown(self) -> dict[Any, Estimate]:
        groups = {"(typical)" if each is None else f"(typical, {each})": each for each in self._units.groups}
        people = {
            ", ".join(map(str, key)) if isinstance(key, tuple) else key: own for key, own in self.operators.items()
        }
        return {**{label: self.typical_operator(group) for label, group in groups.items()}, **people}

    def new_operator(self, group: Any = None) -> OperatorPosterior:
        """Someone not yet seen, from this group or from any. Each draw is a different person."""
        group = self._group(group)
        return self._posterior(
            *self.sampled.newcomers(group), f"a new operator{self._within(group)}", self._typical_in(group)
        )

    def typical_operator(self, group: Any = None) -> OperatorPosterior:
        """The population's own values, around which people vary."""
        if group is None and self._units.by is not None:
            raise ValueError(f"each {self._units.by} has a typical operator; name one of {self._units.groups}")
        group = self._group(group)
        return self._posterior(
            *self.sampled.typical(group), f"the typical operator{self._within(group)}", self._typical_in(group)
        )

    def contrast(self, first: Any, second: Any, *, by: str | None = None, probability: float = 0.9) -> pd.DataFrame:
        if str(first) == str(second) or (by or self._column_holding(first, second)) != "operator":
            return super().contrast(first, second, by=by, probability=probability)
        draws, operators = self.sampled, self._units.operators
        pair = [operators[checks.position(name, operators, "the operator")] for name in (first, second)]
        # Two people are compared in the conditions that both were in.
        shared = [each for each in self._units.groups if all((name, each) in draws.members for name in pair)]
        if draws.repeated and not shared:
            raise ValueError(f"operators {first!r} and {second!r} share no value of {self._units.by!r}")
        groups = shared if draws.repeated else [None]
        points = [np.mean([draws.operator(name, group)[0] for group in groups], axis=0) for name in pair]
        tables = [contrasts.difference_rows(self, points[0], points[1], probability)]
        if len(self.counts) and self.layout.modes > 1:
            one, other = (sum(self._counts_of(name, group) for group in groups) for name in pair)
            tables.append(contrasts.stay_rows(self, np.asarray(one), np.asarray(other), np.zeros((1, 1)), probability))
        checked = [self._own_in(name, group) for name in pair for group in groups]
        return self._contrasted(tables, lambda entry: [each for watched in checked for each in watched(entry)])

    def parts_of(self, design: Design) -> list[tuple[Estimate, Problem]]:
        return People(self.layout, self.points, self.sampled).parts_of(design)

    @cached_property
    def params(self) -> xr.Dataset:
        """The draws in the user's units: `gains` by operator, `population_gains`, `spread_gains`, and so on."""
        return self._without_hidden(self._variables, ("", variables.POPULATION, variables.SPREAD))

    @cached_property
    def _variables(self) -> xr.Dataset:
        return variables.dataset(self.parameters, self.sampled, len(self.statistics["diverging"]))

    @cached_property
    def idata(self) -> xr.DataTree:
        """For ArviZ. It has no `log_likelihood` group: leaving out single samples is invalid for these models."""
        return arviz_tree({"posterior": self.params}, self.statistics)

    @property
    def notes(self) -> list[Note]:
        return list(self._notes)

    @cached_property
    def _notes(self) -> list[Note]:
        notes = self.diagnostics.problems + self.fit.mode_notes
        members, by = self.sampled.members, self._units.by
        if (fewest := min(sum(group == each for _, group in members) for each in self._units.groups)) < _FEW_OPERATORS:
            where = f" in one {by}" if by else ""
            text = f"With only {fewest} operator(s){where}, the population's numbers lean on their prior."
            notes.append(Note("few_operators", text))
        usage = np.array([self.usage[self.sampled.units_of(*member)].sum(axis=0) for member in members])
        keys = members if self.sampled.repeated else self._units.operators
        for mode, share in zip(self.model.mode_names, usage.T / usage.sum(axis=1), strict=True):
            if rare := [key for key, each in zip(keys, share, strict=True) if each < _RARE]:
                text = f"Mode {mode} is almost unused by {brief_list(rare)}, whose numbers for it are borrowed."
                notes.append(Note("borrowed_mode", text))
        return notes

    @property
    def headline(self) -> str:
        units = self._units
        groups = f" by {units.by} ({brief_list(units.groups)})" if units.by else ""
        return (
            f"Population of {len(units.operators)} operators{groups}, with {self.layout.modes} mode(s), on "
            f"{self.fit.samples:,} samples{self._varying}: {chains_in_words(self.statistics, self.diagnostics)}"
        )

    @property
    def _units(self) -> Units:
        return self.sampled.units

    @property
    def _average(self) -> tuple[np.ndarray, Variability | None, Units | None]:
        return *self.sampled.typical(None), self._units

    @property
    def _nameable(self) -> dict[str, list]:
        return super()._nameable | {"operator": self._units.operators}

    @property
    def _watched(self) -> list[Entry]:
        return [*variable_entries(self._variables, self.model.mode_names), *super()._watched]

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        own = {"sampled": self.sampled.renumbered(change), "usage": self.usage[:, change.order]}
        return super()._renumbered_fields(change) | own

    def _brief(self) -> pd.DataFrame:
        """One row a parameter, with the spread between people beside the population's value."""
        spread, tables = self._kind(variables.SPREAD, None, 0.9)["estimate"].to_numpy(), []
        for group in self._units.groups:
            table = self._kind(variables.POPULATION, group, 0.9).assign(spread=spread)
            tables.append(summaries.standing_for(table, [_of_kind(entry, "", group) for entry in table["entry"]]))
        table = pd.concat(tables)
        if len(table) > 30:
            table = table[[entry.name != "transition_weights" for entry in table["entry"]]]
        return table[[*summaries.NUMBERS, "spread", *["note"] * bool((table["note"] != "").any())]]

    def _table(self, probability: float) -> pd.DataFrame:
        """The population's values and the spread between people. Each operator has a summary of their own."""
        tables = []
        for kind, group in [
            *((variables.POPULATION, group) for group in self._units.groups),
            (variables.SPREAD, None),
        ]:
            table = self._kind(kind, group, probability)
            tables.append(summaries.standing_for(table, [_of_kind(entry, kind, group) for entry in table["entry"]]))
        return pd.concat(tables)

    def _kind(self, kind: str, group: Any, probability: float) -> pd.DataFrame:
        """One kind of variable, under the model's own entries."""
        part = self._variables[[kind + name for name in self.parameters.named]]
        _, values = variables.flattened(part if group is None else part.isel(group=[self._units.groups.index(group)]))
        values = values.reshape(-1, len(self.entries))
        exists = np.isfinite(self.parameters.flat(self.points[:1])[0])
        table = self._finished(summaries.rows_of(self.entries, values, probability)[exists])
        return summaries.without_intervals(
            table, self._disagreeing(table, lambda entry: [_of_kind(entry, kind, group)])
        )

    def _group(self, group: Any) -> Any:
        if group is not None and self._units.by is None:
            raise ValueError(f"this population has no groups, so none is {group!r}; sample with by= to get them")
        groups = self._units.groups
        return None if group is None else groups[checks.position(group, groups, f"the {self._units.by}")]

    def _within(self, group: Any) -> str:
        return "" if group is None else f" of {self._units.by} {group!r}"

    def _counts_of(self, name: Any, group: Any) -> np.ndarray:
        return self.counts[:, self.sampled.units_of(name, group)].sum(axis=1)

    def _own_in(self, name: Any, group: Any) -> Callable[[Entry], list[Entry]]:
        """What the chains were checked on for each of a member's entries."""
        cell = (name, group) if self.sampled.repeated else (name,)
        return lambda entry: [entry._replace(cell=(*cell, *entry.cell))]

    def _typical_in(self, group: Any) -> Callable[[Entry], list[Entry]]:
        groups = self._units.groups if group is None else [group]
        return lambda entry: [_of_kind(entry, variables.POPULATION, each) for each in groups]

    def _member(self, name: Any, group: Any) -> OperatorPosterior:
        who = f"operator {(name, group) if self.sampled.repeated else name!r}"
        return self._posterior(
            *self.sampled.operator(name, group), who, self._own_in(name, group), self._counts_of(name, group)
        )

    def _posterior(
        self,
        points: np.ndarray,
        variability: Variability,
        who: str,
        watched: Callable[[Entry], list[Entry]],
        counts: np.ndarray | None = None,
    ) -> OperatorPosterior:
        chains, labels = len(self.statistics["diverging"]), self._failed
        failed = tuple(
            entry.label for entry in self.entries if labels and any(e.label in labels for e in watched(entry))
        )
        from_the_data = self.unidentified, self.filtered, self.training
        return OperatorPosterior(
            self.layout, points, chains, who, tuple(self.notes), *from_the_data, variability, counts, failed
        )


def _of_kind(entry: Entry, kind: str, group: Any) -> Entry:
    if group is None:
        return entry._replace(name=kind + entry.name)
    return Entry(kind + entry.name, ("group", *entry.dims), (group, *entry.cell))
