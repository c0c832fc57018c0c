"""A model's terms and responses as numbers, at the samples that can be scored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steersman.inference.kernels import terms as machine
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.models.terms.program import Columns, Program, Vocabulary, codes_of, column_in, numbers_of


@dataclass(frozen=True, eq=False)
class Design:
    """Arrays for one set of runs.

    Attributes:
        terms: The program's outputs at every row of the frame, of shape (output, row).
        rows: The frame's rows that the chain passes through.
        restart: For each of them, whether the chain starts afresh there.
        responses: Their responses and known modes, of shape (sample, column). Categories are codes; NaN is missing.
        runs: Those whose frame the rows count, if there are any.
    """

    terms: np.ndarray
    rows: np.ndarray
    restart: np.ndarray
    responses: np.ndarray
    runs: Runs | None = None

    @property
    def scored(self) -> np.ndarray:
        """Which samples hold anything to score."""
        return ~np.isnan(self.responses).all(axis=1)

    def take(self, keep: np.ndarray) -> "Design":
        """Some of the samples, by ascending position. The chain restarts after each cut."""
        restart = self.restart[keep] | (np.diff(keep, prepend=-2) > 1)
        return replace(self, rows=self.rows[keep], restart=restart, responses=self.responses[keep])


def evaluate_terms(program: Program, frame: pd.DataFrame, stretches: np.ndarray) -> np.ndarray:
    """Every output at every row, of shape (output, row). Lags do not reach across the edges of `stretches`."""
    ages = np.full(len(frame), program.history, dtype=np.int16)
    for age in range(program.history - 1, -1, -1):
        rows = stretches[:-1] + age
        ages[rows[rows < stretches[1:]]] = age
    code, out = program.code, np.empty((program.outputs, len(frame)))
    machine.run(code, np.array(program.numbers), program.read(frame), ages, 0, 1, np.empty((len(code), 256)), out)
    return out


class Designer:
    """A resolved model's terms, compiled once and applied to any runs."""

    def __init__(self, model: Model, vocabulary: Vocabulary, categories: Mapping[str, Sequence]) -> None:
        self.model, self.categories = model, categories
        self.program = program = Program(vocabulary)
        compiled = {terms: program.add_regression(terms) for terms in dict.fromkeys(model.contexts)}
        self.contexts: list[Columns] = [compiled[terms] for terms in model.contexts]
        self.emissions: list[Columns] = [program.add_regression(emission.terms) for emission in model.emissions]
        self.noises = [program.add_regression(each.sizes) if each.sizes else None for each in model.emissions]
        # The outputs that each emission reads.
        self.needs = [
            columns.outputs + (noise.outputs if noise else ())
            for columns, noise in zip(self.emissions, self.noises, strict=True)
        ]
        self.conditions = [
            None if emission.where is None else program.add(emission.where) for emission in model.emissions
        ]

    def responses(self, frame: pd.DataFrame) -> list[np.ndarray]:
        """Each of the model's observed columns as numbers."""
        columns = [column_in(frame, name) for name in self.model.responses]
        if known := self.model.known:
            columns.append(frame[known] if known in frame else pd.Series(np.nan, frame.index))
        return [self.response(name, values) for name, values in zip(self.model.observed, columns, strict=True)]

    def response(self, name: str, values: pd.Series) -> np.ndarray:
        """One observed column as numbers: codes for categories and known modes, and NaN where it is missing."""
        if name == self.model.known:
            codes, found = pd.factorize(values)
            return np.array([*map(self.model.mode_index, found.tolist()), np.nan])[codes]
        return codes_of(values, self.categories[name]) if name in self.categories else numbers_of(values)

    def refuse_impossible(self, responses: Sequence[np.ndarray] | np.ndarray, place: Callable[[int], str]) -> None:
        """Raise if a response is one that its family cannot give. `place` describes a row."""
        for emission in self.model.emissions:
            for name in emission.responses:
                values = responses[self.model.responses.index(name)]
                if (found := emission.impossible(values)) and found[0].any():
                    row = int(found[0].argmax())
                    raise ValueError(f"{name!r} is {values[row]:g}{place(row)}, but {emission.FAMILY} needs {found[1]}")

    def design(self, runs: Runs) -> Design:
        """Evaluate the terms, and find the samples that have what they need."""
        terms = evaluate_terms(self.program, runs.frame, runs.stretches)
        responses = self.responses(runs.frame)
        _refuse_infinite(runs, self.model.observed, responses)
        gaps = [np.flatnonzero(~np.isfinite(values)) for values in terms]
        for columns in [*dict.fromkeys(self.contexts), *self.emissions, *filter(None, self.noises)]:
            for label, output in zip(columns.labels, columns.outputs, strict=True):
                if len(gaps[output]):
                    _refuse_infinite(runs, [label], [terms[output, gaps[output]]], gaps[output])

        def lacking(outputs: Iterable[int]) -> np.ndarray:
            return np.unique(np.concatenate([gaps[output] for output in outputs]))

        usable = np.ones(len(runs.frame), dtype=bool)
        for emission, needs, condition in zip(self.model.emissions, self.needs, self.conditions, strict=True):
            incomplete = lacking(needs)
            if condition is not None:
                idle = ~(np.abs(terms[condition]) > 0)
                incomplete = incomplete[~idle[incomplete]]
                for name in emission.responses:
                    index = self.model.responses.index(name)
                    responses[index] = np.where(idle, np.nan, responses[index])
            usable[incomplete] = False
        self.refuse_impossible(responses, lambda row: _place(runs, row))

        first = np.zeros_like(usable)
        first[runs.stretches[:-1]] = True
        adrift = lacking({output for columns in self.contexts for output in columns.outputs})
        for row in adrift[usable[adrift] & ~first[adrift]].tolist():  # Only a segment's first sample needs no context.
            usable[row] = not usable[row - 1]
        first[1:] |= ~usable[:-1]
        rows = np.flatnonzero(usable)
        if not len(rows):
            longest = int(np.diff(runs.stretches).max())
            raise ValueError(
                f"no sample has all of the model's terms: they look back {self.program.history} samples, "
                f"and the longest unbroken stretch has {longest}; check also for empty columns"
            )
        kept = np.empty((len(rows), len(responses)))
        for column, values in zip(kept.T, responses, strict=True):
            values.take(rows, out=column, mode="clip")  # Any other mode copies twice.
        return Design(terms, rows, first[usable], kept, runs)


def _refuse_infinite(
    runs: Runs, names: Sequence[str], columns: Sequence[np.ndarray], rows: np.ndarray | None = None
) -> None:
    for name, column in zip(names, columns, strict=True):
        infinite = np.isinf(column)
        if infinite.any():
            row = int(infinite.argmax() if rows is None else rows[infinite.argmax()])
            raise ValueError(f"{name} is infinite{_place(runs, row)}")


def _place(runs: Runs, row: int) -> str:
    return f" at row {row} (operator {runs.frame['operator'].iloc[row]}, run {runs.frame['run'].iloc[row]})"
