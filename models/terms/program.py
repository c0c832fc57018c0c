"""Compile terms into a straight-line program over lagged columns. Discrete columns become indicators."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steersman.models import limits
from steersman.models.terms import syntax
from steersman.models.terms.operations import OPERATIONS

EMPTY = "(empty)"  # Where a column has this level, its empty cells take it.


@dataclass(frozen=True)
class Vocabulary:
    """What terms need to know about a data set, kept so that other data is read the same way."""

    dt: float | None
    levels: Mapping[str, Sequence]  # the values of each discrete column
    means: Mapping[str, float]  # of each column used in `centred`

    def is_text(self, column: str) -> bool:
        """Whether a column's values are replaced by their positions among its levels."""
        return any(isinstance(level, str) for level in self.levels.get(column, ()))


@dataclass(frozen=True)
class Columns:
    """A list of terms as the columns of one regression."""

    labels: tuple[str, ...]
    outputs: tuple[int, ...]  # rows of the program's result
    terms: tuple[str, ...]  # the term that each column came from
    constant: tuple[int, ...]  # columns that sum to one: the intercept, or a full set of indicators
    indicators: tuple[int, ...]  # columns of the first discrete term
    values: tuple  # that term's values; one more than its columns when the constant stands for the first


def codes_of(values: pd.Series, levels: Sequence, *, strict: bool = True) -> np.ndarray:
    """Each value's position among the levels: NaN where missing, and an error (or -1) where unknown."""
    codes, found = pd.factorize(values)
    position = {level: index for index, level in enumerate(levels)}
    unknown = [value for value in found.tolist() if value not in position]
    if unknown and strict:
        raise ValueError(
            f"column {values.name!r} holds {unknown[0]!r}, which is not among its categories {list(levels)}; "
            "declare it with `categories` when making the model"
        )
    return np.array([position.get(value, -1) for value in found.tolist()] + [position.get(EMPTY, np.nan)])[codes]


def numbers_of(values: pd.Series) -> np.ndarray:
    """A column as floats, with NaN where it is missing."""
    if not pd.api.types.is_numeric_dtype(values):
        wrong = values[pd.to_numeric(values, errors="coerce").isna() & values.notna()]
        if len(wrong):
            raise ValueError(f"column {values.name!r} must hold numbers, but holds {wrong.iloc[0]!r}")
    return values.to_numpy(dtype=float, na_value=np.nan)


def column_in(frame: pd.DataFrame, name: str) -> pd.Series:
    """A column that the model needs."""
    if name not in frame:
        raise ValueError(f"the model needs a column {name!r}, but the data has {', '.join(map(str, frame.columns))}")
    return frame[name]


class Program:
    """Instructions for the term machine. Each distinct subexpression is computed once."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.signals: list[str] = []  # the columns read, in the order of the machine's `signals`
        self.numbers: list[float] = []
        self.outputs = 0
        self.reads: set[tuple[str, int]] = set()  # (column, lag)
        self._expanded: set[str] = set()
        self._lines: dict[tuple[int, int, int], int] = {}
        self._stored: dict[int, int] = {}
        self._values: dict[tuple[ast.expr, int], int] = {}

    @property
    def code(self) -> np.ndarray:
        return np.array(list(self._lines), dtype=np.int64).reshape(-1, 3)

    @property
    def history(self) -> int:
        """The longest lag."""
        return max((lag for _, lag in self.reads), default=0)

    def add(self, term: str) -> int:
        """Add one numeric term, and return its row of the result."""
        return self._store(self._value(syntax.parse(term), 0))

    def add_regression(self, terms: Sequence[str]) -> Columns:
        """Add a list of terms. A discrete term loses its first indicator if the list already holds a constant."""
        labels: list[str] = []
        outputs: list[int] = []
        origins: list[str] = []
        constant: tuple[int, ...] = ()
        indicators: tuple[int, ...] = ()
        values: tuple = ()
        ones = [isinstance(tree, ast.Constant) and tree.value == 1 for tree in map(syntax.parse, terms)]
        for term, one in zip(terms, ones, strict=True):
            parts, discrete = self._parts(syntax.parse(term))
            names = [level[0] if len(level) == 1 else ", ".join(map(str, level)) for level, _ in parts]
            skip = int(discrete and (any(ones) or bool(constant)))
            span = tuple(range(len(labels), len(labels) + len(parts) - skip))
            if discrete and not values:
                indicators, values = span, tuple(names)
            if not constant and (one or (discrete and not skip)):
                constant = span
            for name, (level, line) in list(zip(names, parts, strict=True))[skip:]:
                label = f"{term}[{name}]" if level else term
                labels.append(label + "'" * sum(other.rstrip("'") == label for other in labels))
                outputs.append(self._store(line))
                origins.append(term)
            limits.check(f"columns up to the term {term!r}", len(labels), limits.TERMS)
        return Columns(tuple(labels), tuple(outputs), tuple(origins), constant, indicators, values)

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """The columns that the terms read, as numbers of shape (signal, row)."""
        signals = np.empty((len(self.signals), len(frame)))
        for row, name in zip(signals, self.signals, strict=True):
            row[:] = self.signal(name, column_in(frame, name))
        return signals

    def signal(self, name: str, values: pd.Series) -> np.ndarray:
        """One column's values as the terms read them."""
        text = self.vocabulary.is_text(name)
        if text or name in self._expanded:
            codes = codes_of(values, self.vocabulary.levels[name], strict=name in self._expanded)
        return codes if text else numbers_of(values)

    def _line(self, operation: str, left: int, right: int | None = None) -> int:
        limits.check("operations in the model's terms", len(self._lines), limits.OPERATIONS)
        line = (OPERATIONS.index(operation), left, left if right is None else right)
        return self._lines.setdefault(line, len(self._lines))

    def _store(self, line: int) -> int:
        if line not in self._stored:
            self._stored[line], self.outputs = self.outputs, self.outputs + 1
            self._line("store", line, self._stored[line])
        return self._stored[line]

    def _number(self, value: float) -> int:
        if value not in self.numbers:
            self.numbers.append(float(value))
        return self._line("number", self.numbers.index(value))

    def _column(self, name: str, lag: int) -> int:
        limits.check(f"samples of lag on {name!r}", lag, limits.LAG)
        if name not in self.signals:
            self.signals.append(name)
        self.reads.add((name, lag))
        return self._line("column", self.signals.index(name), lag)

    def _discrete(self, node: ast.expr, lag: int) -> tuple[str, int] | None:
        """The discrete column that a node is, perhaps lagged."""
        while isinstance(node, ast.Call) and ast.unparse(node.func) == "lag":
            lag += syntax.shift_of(node, self.vocabulary.dt)
            node = node.args[0]
        column = syntax.column_of(node)
        return (column, lag) if column is not None and column in self.vocabulary.levels else None

    def _is_level(self, column: str, lag: int, level: object) -> int:
        levels = list(self.vocabulary.levels[column])
        if level not in levels:
            raise ValueError(f"column {column!r} never holds {level!r}, only {levels}; declare it with `categories`")
        code = levels.index(level) if self.vocabulary.is_text(column) else levels[levels.index(level)]
        return self._line("equal", self._column(column, lag), self._number(code))

    def _parts(self, node: ast.expr) -> tuple[list[tuple[tuple, int]], bool]:
        """A term's columns as (levels, line), and whether they are a full set of indicators."""
        if found := self._discrete(node, 0):
            self._expanded.add(found[0])
            return [((level,), self._is_level(*found, level)) for level in self.vocabulary.levels[found[0]]], True
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            (left, left_full), (right, right_full) = self._parts(node.left), self._parts(node.right)
            limits.check(f"columns in {ast.unparse(node)!r}", len(left) * len(right), limits.TERMS)
            return [(a + b, self._line("multiply", x, y)) for a, x in left for b, y in right], left_full and right_full
        return [((), self._value(node, 0))], False

    def _value(self, node: ast.expr, lag: int) -> int:
        if (node, lag) not in self._values:  # Nested differences would otherwise double the work at each level.
            self._values[node, lag] = self._compile(node, lag)
        return self._values[node, lag]

    def _compile(self, node: ast.expr, lag: int) -> int:
        column, operands = syntax.column_of(node), syntax.operands(node)
        if column is not None:
            if self.vocabulary.is_text(column):
                examples = ", ".join(map(repr, self.vocabulary.levels[column][-3:]))
                raise ValueError(
                    f"column {column!r} holds text ({examples}), so it can only stand alone or be compared"
                )
            return self._column(column, lag)
        match node:
            case ast.Constant(value=int(value) | float(value)):
                return self._number(value)
            case ast.Compare(
                left=left, ops=[ast.Eq() | ast.NotEq() as op], comparators=[ast.Constant(value=str(text))]
            ):
                found = self._discrete(left, lag)
                if found is None:
                    raise ValueError(f"{ast.unparse(node)} compares text with something that is not a text column")
                line = self._is_level(*found, text)
                return line if isinstance(op, ast.Eq) else self._line("not", line)
            case ast.Call(func=ast.Name(id=name)) if name in syntax.SHIFTS:
                return self._shifted(name, operands[0], lag, syntax.shift_of(node, self.vocabulary.dt))
            case ast.Call(func=ast.Name(id="centred")):
                mean = self.vocabulary.means[str(syntax.column_of(operands[0]))]
                return self._line("subtract", self._value(operands[0], lag), self._number(mean))
            case ast.Call(func=ast.Name(id="clip")):
                inner, low, high = (self._value(operand, lag) for operand in operands)
                return self._line("min", self._line("max", inner, low), high)
            case ast.Call(func=ast.Name(id=name)):
                operation = name
            case ast.BinOp(op=sign) | ast.UnaryOp(op=sign) | ast.BoolOp(op=sign) | ast.Compare(ops=[sign]):
                operation = syntax.OPERATORS[type(sign)]
            case _:
                raise ValueError(f"the text {ast.unparse(node)} can only follow a text column and == or !=")
        result, *others = (self._value(operand, lag) for operand in operands)
        for other in others or [result]:
            result = self._line(operation, result, other)
        return result

    def _shifted(self, name: str, inner: ast.expr, lag: int, shift: int) -> int:
        earlier = self._value(inner, lag + shift)
        if name == "lag":
            return earlier
        change = self._line("subtract", self._value(inner, lag), earlier)
        if name == "diff":
            return change
        if self.vocabulary.dt is None:
            raise ValueError("rate() needs a time column; use diff() for trials")
        return self._line("divide", change, self._number(shift * self.vocabulary.dt))
