"""Terms in the labels of runs and people, whose effects move a model's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from steersman.inference.encoding import moments
from steersman.inference.encoding.design import evaluate_terms
from steersman.inference.encoding.resolving import vocabulary_of
from steersman.models.terms import syntax
from steersman.models.terms.program import Columns, Program, Vocabulary


@dataclass(frozen=True, eq=False)
class Effects:
    """A text column becomes an indicator for each value but its first.

    Attributes:
        means, scales: Of each column, with every operator counting once. A scale is two standard deviations, or one
            for an indicator.
        within: Whether each column takes several values for some operator.
    """

    terms: Sequence[str]
    vocabulary: Vocabulary
    means: np.ndarray
    scales: np.ndarray
    within: np.ndarray

    @classmethod
    def of(cls, terms: Sequence[str], labels: pd.DataFrame, discrete: Sequence[str] = ()) -> "Effects":
        """From a row of labels for each run. The numbers in `discrete` columns are only names."""
        none = np.zeros(0)
        plain = cls(terms, vocabulary_of(terms, labels, None, dict.fromkeys(discrete, ())), none, none, none > 0)
        values = pd.DataFrame(plain._raw(labels), columns=plain.labels)
        for label in values.columns[~np.isfinite(values).all()]:
            operator, run = labels[["operator", "run"]].iloc[int(np.isfinite(values[label]).argmin())]
            raise ValueError(f"the effect {label!r} has no value for operator {operator}, run {run}")
        if len(plain.columns.constant) != 1 or set(plain.columns.terms[1:]) != set(terms):
            raise ValueError(f"each effect needs several values in these runs, but not all of {list(terms)} have them")
        for column in moments.redundant(np.column_stack([np.ones(len(values)), values])):
            raise ValueError(
                f"the effect {plain.labels[column - 1]!r} is the same in every run, or follows from those before it"
            )
        people = values.groupby(pd.factorize(labels["operator"])[0])
        scales = np.where(values.isin([0, 1]).all(), 1.0, 2 * values.std(ddof=0))
        within = (people.max() > people.min()).any().to_numpy(dtype=bool)
        return cls(terms, plain.vocabulary, people.mean().mean().to_numpy(), scales, within)

    @property
    def columns(self) -> Columns:
        """With a constant first."""
        return self._compiled[1]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.columns.labels[1:]

    @property
    def sources(self) -> list[str]:
        """The columns of the data that the terms read."""
        return self._compiled[0].signals

    def reading(self, source: str) -> np.ndarray:
        """Which of the effects depend on one column of the data."""
        return np.array([source in syntax.columns_in(term) for term in self.columns.terms[1:]], dtype=bool)

    def values(self, labels: pd.DataFrame) -> np.ndarray:
        """Centred and scaled, as (row, effect). NaN where a label is empty or its column is absent."""
        return (self._raw(labels) - self.means) / self.scales

    def _raw(self, labels: pd.DataFrame) -> np.ndarray:
        program, columns = self._compiled
        found = evaluate_terms(program, labels.reindex(columns=program.signals), np.array([0, len(labels)]))
        return found[list(columns.outputs[1:])].T

    @cached_property
    def _compiled(self) -> tuple[Program, Columns]:
        program = Program(self.vocabulary)
        columns = program.add_regression(["1", *self.terms])
        if program.history:
            raise ValueError("an effect is a label of a whole run, so it cannot have a lag")
        return program, columns


def groups_of_samples(labels: pd.DataFrame, rows: np.ndarray) -> list[np.ndarray]:
    """The positions in `rows` that share all their labels, in order of first appearance. Empty labels are alike."""
    codes = np.zeros(len(rows), dtype=np.int64)
    for _, column in labels.items():
        own, found = pd.factorize(column)
        codes = pd.factorize(codes * (len(found) + 1) + own[rows])[0]
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
