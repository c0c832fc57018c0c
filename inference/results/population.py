"""The posterior of a population: its operators, its typical values, its spread, and what it expects of a stranger."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.problem import Problem
from steersman.inference.results import contrasts, summaries
from steersman.inference.results import population_draws as variables
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.entries import Entry, variable_entries
from steersman.inference.results.estimate import Estimate, checked_runs
from steersman.inference.results.members import Members, samples_by_member
from steersman.inference.results.operator_posterior import OperatorPosterior
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.sampled import Sampled, chains_in_words
from steersman.inference.results.trees import arviz_tree
from steersman.models import checks
from steersman.models.data.runs import Runs, brief_list
from steersman.models.notes import Note

_FEW_OPERATORS = 5  # in a group
_RARE = 0.01  # of an operator's samples


@dataclass(frozen=True, eq=False, repr=False)
class Population(Sampled):
    """NUTS draws under partial pooling. Its own `points` are new operators, one for each draw.

    `score`, `decode` and `residuals` give each run its own operator's parameters, and a stranger a new operator's.

    Attributes:
        fit: The one model for everyone that the operators started from, and that numbers the modes.
        statistics: The sampler's, each of shape (chain, draw).
        usage: The expected number of each member's samples in each mode.
    """

    members: Members
    sampled: variables.Draws
    statistics: Mapping[str, np.ndarray]
    diagnostics: Diagnostics = field()
    usage: np.ndarray

    @cached_property
    def operators(self) -> dict[Any, OperatorPosterior]:
        """Each operator's posterior. If anyone was in several conditions, the keys are (operator, condition)."""
        return {
            key: self._posterior(np.ascontiguousarray(self.sampled.members[:, position]), f"operator {key!r}")
            for position, key in enumerate(self.members.keys)
        }

    @property
    def individual(self) -> OperatorPosterior:
        return self.new_operator()

    @property
    def breakdown(self) -> dict[Any, Estimate]:
        groups = {"(typical)" if each is None else f"(typical, {each})": each for each in self.members.groups}
        people = {
            ", ".join(map(str, key)) if isinstance(key, tuple) else key: own for key, own in self.operators.items()
        }
        return {**{label: self.typical_operator(group) for label, group in groups.items()}, **people}

    def new_operator(self, group: Any = None) -> OperatorPosterior:
        """Someone not yet seen, from this group or from any. Each draw is a different person."""
        position = None if group is None else self._group(group)
        return self._posterior(self.sampled.newcomers(position), f"a new operator{self._within(group)}")

    def typical_operator(self, group: Any = None) -> OperatorPosterior:
        """The population's own values, around which people vary."""
        if group is None and self.members.by is not None:
            raise ValueError(f"each {self.members.by} has a typical operator; name one of {self.members.groups}")
        centres = self.sampled.centres[:, 0 if group is None else self._group(group)]
        return self._posterior(np.ascontiguousarray(centres), f"the typical operator{self._within(group)}")

    def contrast(self, first: Any, second: Any, *, by: str | None = None, probability: float = 0.9) -> pd.DataFrame:
        """`first` minus `second` in every parameter, with its interval and the probability that it is `positive`.

        Args:
            by: "operator", or the column given to `sample`. By default, whichever holds both names.
        """
        members, names = self.members, {str(first), str(second)}
        if len(names) < 2:
            raise ValueError(f"a contrast needs two different names, not {first!r} twice")
        if by is None:
            by = members.by if members.by and not names <= set(map(str, members.operators)) else "operator"
            if by == "operator" and members.by and names <= set(map(str, members.groups)):
                raise ValueError(f"{first!r} and {second!r} are both operators and values of {members.by!r}; give by=")
        if by not in ("operator", members.by):
            # Pooled around one centre, groups are drawn together, and their difference would be understated.
            raise ValueError(f"to contrast values of {by!r}, sample with by={by!r}, which gives each its own centre")
        between = contrasts.between_operators if by == "operator" else contrasts.between_groups
        differences = between(self.parameters, members, self.sampled, first, second)
        table = summaries.rows_of(self.entries, differences, probability)
        table.insert(4, "positive", (differences > 0).mean(axis=0))
        table = self._finished(table[table["sd"] > 1e-12 * table["estimate"].abs()]).drop(columns="entry")
        return table.assign(positive=table["positive"].where(table["estimate"].notna()))

    def parts(self, runs: Runs) -> tuple[Runs, list[tuple[Estimate, Problem]]]:
        runs = self.encoding.conform(checked_runs(runs))
        design, known = self.encoding.designer.design(runs), list(self.operators.values())
        parts: list[tuple[Estimate, Problem]] = []
        for (operator, group), own in samples_by_member(runs, design, self.members.by).items():
            position = self.members.find(operator, group)
            estimate = self.new_operator(group) if position is None else known[position]
            parts.append((estimate, Problem(self.layout, design.take(own))))
        return runs, parts

    @cached_property
    def params(self) -> xr.Dataset:
        """The draws in the user's units: `gains` by operator, `population_gains`, `spread_gains`, and so on."""
        return self._without_hidden(self._variables, ("", variables.POPULATION, variables.SPREAD))

    @cached_property
    def _variables(self) -> xr.Dataset:
        return variables.dataset(self.parameters, self.members, self.sampled, len(self.statistics["diverging"]))

    @cached_property
    def idata(self) -> xr.DataTree:
        """For ArviZ. It has no `log_likelihood` group: leaving out single samples is invalid for these models."""
        return arviz_tree({"posterior": self.params}, self.statistics)

    @property
    def notes(self) -> list[Note]:
        notes = self.diagnostics.problems + self.fit.mode_notes
        if (fewest := np.bincount(self.members.group_of).min()) < _FEW_OPERATORS:
            where = f" in one {self.members.by}" if self.members.by else ""
            text = f"With only {fewest} operator(s){where}, the population's numbers lean on their prior."
            notes.append(Note("few_operators", text))
        for mode, share in zip(self.model.mode_names, self.usage.T / self.usage.sum(axis=1), strict=True):
            if rare := [key for key, each in zip(self.members.keys, share, strict=True) if each < _RARE]:
                text = f"Mode {mode} is almost unused by {brief_list(rare)}, whose numbers for it are borrowed."
                notes.append(Note("borrowed_mode", text))
        return notes

    @property
    def headline(self) -> str:
        groups = f" by {self.members.by} ({brief_list(self.members.groups)})" if self.members.by else ""
        return (
            f"Population of {len(self.members.operators)} operators{groups}, with {self.layout.modes} mode(s), on "
            f"{self.fit.samples:,} samples: {chains_in_words(self.statistics, self.diagnostics)}"
        )

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        centres, members = change.points(self.sampled.centres), change.points(self.sampled.members)
        return super()._renumbered_fields(change) | {
            "fit": self.fit.renumbered(change.order),
            "sampled": replace(
                self.sampled, basis=change.directions(self.sampled.basis), centres=centres, members=members
            ),
            "diagnostics": change.diagnostics(
                self.diagnostics, variable_entries(self._variables, self.model.mode_names)
            ),
            "usage": self.usage[:, change.order],
        }

    def _brief(self) -> pd.DataFrame:
        """One row a parameter, with the spread between people beside the population's value."""
        spread, tables = self._kind(variables.SPREAD, None, 0.9)["estimate"].to_numpy(), []
        for group in self.members.groups:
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
            *((variables.POPULATION, group) for group in self.members.groups),
            (variables.SPREAD, None),
        ]:
            table = self._kind(kind, group, probability)
            tables.append(summaries.standing_for(table, [_of_kind(entry, kind, group) for entry in table["entry"]]))
        return pd.concat(tables)

    def _kind(self, kind: str, group: Any, probability: float) -> pd.DataFrame:
        """One kind of variable, under the model's own entries."""
        part = self._variables[[kind + name for name in self.parameters.named]]
        _, values = variables.flattened(part if group is None else part.isel(group=[self._group(group)]))
        values = values.reshape(-1, len(self.entries))
        exists = np.isfinite(self.parameters.flat(self.points[:1])[0])
        return self._finished(summaries.rows_of(self.entries, values, probability)[exists])

    def _group(self, group: Any) -> int:
        if self.members.by is None:
            raise ValueError(f"this population has no groups, so none is {group!r}; sample with by= to get them")
        return checks.position(group, self.members.groups, f"the {self.members.by}")

    def _within(self, group: Any) -> str:
        return "" if group is None else f" of {self.members.by} {group!r}"

    def _posterior(self, points: np.ndarray, who: str) -> OperatorPosterior:
        chains = len(self.statistics["diverging"])
        return OperatorPosterior(
            self.layout, points, chains, who, tuple(self.notes), self.unidentified, self.filtered, self.training
        )


def _of_kind(entry: Entry, kind: str, group: Any) -> Entry:
    if group is None:
        return entry._replace(name=kind + entry.name)
    return Entry(kind + entry.name, ("group", *entry.dims), (group, *entry.cell))
