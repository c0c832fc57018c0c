"""What posteriors and populations share: chains that started from a fit, and what the labels of runs change."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.hierarchy.units import Units
from steersman.inference.results import contrasts, summaries
from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.entries import Entry
from steersman.inference.results.fit import Fit
from steersman.inference.results.inferred import Inferred
from steersman.inference.results.renumbering import Renumbering
from steersman.inference.results.training import Training
from steersman.inference.results.variability import Variability
from steersman.inference.results.watched import RUN_SPREAD, effect_name, run_spreads
from steersman.models import checks
from steersman.models.terms import syntax


@dataclass(frozen=True, eq=False, repr=False)
class Sampled(Inferred):
    """`points` holds the chains end to end.

    Attributes:
        fit: The optimum of all the runs together, which the chains started from and which numbers the modes.
        statistics: The sampler's, each of shape (chain, draw).
        counts: Along some drawn sequences of modes, each unit's first samples and then its moves from each mode, as
            (draw, unit, 1 + from, to). A file of format 1 has no draws of them.
    """

    fit: Fit
    statistics: Mapping[str, np.ndarray]
    diagnostics: Diagnostics = field()
    counts: np.ndarray

    @property
    def optimum(self) -> Fit:
        return self.fit

    @property
    def unidentified(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.fit.unidentified

    @property
    def filtered(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.fit.filtered

    @property
    def training(self) -> Training | None:  # type: ignore[override]
        return self.fit.training

    @property
    @abstractmethod
    def _average(self) -> tuple[np.ndarray, Variability | None, Units | None]:
        """The points at the average labels, what moves them, and the training runs' labels."""

    def contrast(self, first: Any, second: Any, *, by: str | None = None, probability: float = 0.9) -> pd.DataFrame:
        """`first` minus `second` in every parameter and derived quantity, and the probability that it is `positive`.

        Other labels stay as they were in the training runs.

        Args:
            by: A column that an effect reads or, for a population, "operator". By default, whichever holds both values.
        """
        if str(first) == str(second):
            raise ValueError(f"a contrast needs two different names, not {first!r} twice")
        by, units = by or self._column_holding(first, second), self._average[2]
        if units is None or by not in units.effects.sources:
            # Pooled around one centre, groups are drawn together, and their difference would be understated.
            raise ValueError(f"to contrast values of {by!r}, sample with by={by!r} or effects=[{by!r}]")
        levels = units.effects.vocabulary.levels.get(by)
        if not levels and not all(isinstance(value, Real) for value in (first, second)):
            raise ValueError(f"{by!r} holds numbers, so contrast two numbers, not {first!r} and {second!r}")
        values = [levels[checks.position(value, levels, f"the {by}")] if levels else value for value in (first, second)]
        one, other = (units.average(**{by: value}) for value in values)
        return self._between(one, other, units.effects.reading(by), probability)

    def effect(self, term: str, *, probability: float = 0.9) -> pd.DataFrame:
        """The table of `contrast`, for one more unit of a term, around its average."""
        if (units := self._average[2]) is None or not units.effects.labels:
            raise ValueError(f"there is no effect of {term!r}; sample with effects=[{term!r}]")
        effects = units.effects
        origins = np.array(effects.columns.terms[1:])
        found = (np.array(effects.labels) == term, origins == term, effects.reading(term))
        chosen = next((each for each in found if each.any()), found[0])
        if chosen.sum() != 1:
            raise ValueError(
                f"{term!r} must be one of the effects {list(effects.labels)}; for values of a column, use contrast"
            )
        half = chosen / effects.scales / 2
        return self._between(half, -half, chosen, probability)

    def effects(self, probability: float = 0.9) -> pd.DataFrame:
        """Every effect's table: each value of a text column against its first, and one unit of any other term."""
        if (units := self._average[2]) is None or not units.effects.labels:
            raise ValueError("there are no effects; sample with effects=[...]")
        tables, levels = dict[str, pd.DataFrame](), units.effects.vocabulary.levels
        for label, term in zip(units.effects.labels, units.effects.columns.terms[1:], strict=True):
            if (name := syntax.column_of(syntax.parse(term))) and name in levels:
                first, *others = levels[name]
                names = {f"{name}: {other} - {first}": other for other in others}
                tables |= {
                    key: self.contrast(names[key], first, by=name, probability=probability)
                    for key in names
                    if key not in tables
                }
            else:
                tables[label] = self.effect(label, probability=probability)
        return pd.concat(tables, names=["effect", "parameter"])

    def run_spreads(self, probability: float = 0.9) -> pd.DataFrame:
        """The standard deviation of each parameter from one of an operator's runs to the next."""
        points, variability, _ = self._average
        if variability is None or not variability.runs.spreads.size:
            raise ValueError("the runs do not vary here: that needs runs_vary, and an operator with several")
        table = summaries.rows_of(self.entries, run_spreads(self.parameters, points, variability.runs), probability)
        table = summaries.finished(table[table["estimate"] > 0], self.why_empty)
        failed = self._disagreeing(table, lambda entry: [entry._replace(name=RUN_SPREAD + entry.name)])
        return summaries.without_intervals(table, failed).drop(columns="entry")

    def _column_holding(self, first: Any, second: Any) -> str:
        labels = self._nameable
        found = [name for name, values in labels.items() if {str(first), str(second)} <= set(map(str, values))]
        if len(found) > 1:
            raise ValueError(f"{first!r} and {second!r} are values of both {found[0]!r} and {found[1]!r}; give by=")
        if not found and not labels:
            raise ValueError("there is nothing to contrast; sample with effects=[...]")
        return next(iter(found or labels))

    @property
    def _nameable(self) -> dict[str, list]:
        """The values that a contrast can be between, by column."""
        units = self._average[2]
        return {} if units is None else {name: units.labels[name].tolist() for name in units.effects.sources}

    def _between(self, first: np.ndarray, second: np.ndarray, moving: np.ndarray, probability: float) -> pd.DataFrame:
        points, variability, units = self._average
        assert variability and units
        one, other = (points + variability.shift(values[None]) for values in (first, second))
        tables = [contrasts.difference_rows(self, one, other, probability)]
        if len(self.counts) and self.layout.modes > 1:
            fitted = contrasts.regressed(units, self.counts, (first, second), self.dt)
            tables.append(contrasts.stay_rows(self, *fitted, probability))
        labels = np.array(units.effects.labels)[moving].tolist()
        return self._contrasted(tables, lambda entry: [effect_name(entry, label) for label in labels])

    def _contrasted(self, tables: list[pd.DataFrame], watched: Any) -> pd.DataFrame:
        table = self._finished(pd.concat(tables), averaged=False)
        table = summaries.without_intervals(table, self._disagreeing(table, watched)).drop(columns="entry")
        return table.assign(positive=table["positive"].where(table["lower"].notna()))

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        return super()._renumbered_fields(change) | {
            "fit": self.fit.renumbered(change.order),
            "diagnostics": change.diagnostics(self.diagnostics, self._watched),
            "counts": self.counts[..., np.r_[0, 1 + change.order], :][..., change.order],
        }

    @property
    def _watched(self) -> list[Entry]:
        """The entries that the diagnostics may hold, besides those of `params`."""
        units = self._average[2]
        effects = [
            effect_name(entry, label) for label in (units.effects.labels if units else ()) for entry in self.entries
        ]
        return [*effects, *(entry._replace(name=RUN_SPREAD + entry.name) for entry in self.entries)]


def chains_in_words(statistics: Mapping[str, np.ndarray], diagnostics: Diagnostics) -> str:
    chains, draws = statistics["diverging"].shape
    return f"{chains} chains of {draws:,} draws. {repr(diagnostics) if diagnostics.ok else 'Not every check passed.'}"
