"""The log density of a prior over coordinates: normals, Dirichlets in logit coordinates, and Student-t's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import linked
from steersman.inference.kernels.memory import Record, checked, doubles, positions

_PRIOR = Record("size couplings simplexes students couplings_at simplexes_at cells_at students_at", "log_normaliser")
_COUPLING = Record("row column", "row_mean column_mean precision")
_SIMPLEX = Record("first last", "rest_logit total")
_CELL = Record("index", "count")
_STUDENT = Record("index", "mean reach weight")  # -weight / 2 * log(1 + (x - mean)² / reach)
_prior_at, _coupling_at, _simplex_at, _cell_at, _student_at = (
    each.at for each in (_PRIOR, _COUPLING, _SIMPLEX, _CELL, _STUDENT)
)
_COUPLING_SIZE, _SIMPLEX_SIZE, _CELL_SIZE, _STUDENT_SIZE = (
    each.size for each in (_COUPLING, _SIMPLEX, _CELL, _STUDENT)
)


class PackedPrior:
    """Gathers a prior's terms. Each `add_` leaves out the term's normalising constant."""

    def __init__(self, size: int, log_normaliser: float) -> None:
        self.size, self._log_normaliser = size, log_normaliser
        self._tables: dict[Record, list[np.ndarray]] = {each: [] for each in (_COUPLING, _SIMPLEX, _CELL, _STUDENT)}
        self._cells = 0

    def add_normal(self, index: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> None:
        a, b = np.nonzero(precision)
        self._add(_COUPLING, [index[a], index[b], mean[a], mean[b], precision[a, b]])

    def add_dirichlet(self, index: np.ndarray, counts: np.ndarray, rest_count: float, rest_logit: float) -> None:
        first, self._cells = self._cells, self._cells + len(index)
        self._add(_SIMPLEX, [[first], [self._cells], [rest_logit], [counts.sum() + rest_count]])
        self._add(_CELL, [index, checked(counts, index.shape)])

    def add_student(self, index: np.ndarray, mean: np.ndarray, scale: np.ndarray, dof: float) -> None:
        self._add(_STUDENT, [index, mean, dof * scale**2, np.full(len(index), dof + 1)])

    def buffer(self) -> np.ndarray:
        couplings, simplexes, cells, students = (self._table(record) for record in self._tables)
        for index in (couplings["row"], couplings["column"], cells["index"], students["index"]):
            positions(index, self.size)
        return _PRIOR.pack(
            size=self.size, couplings=len(couplings), simplexes=len(simplexes), students=len(students),
            couplings_at=couplings, simplexes_at=simplexes, cells_at=cells, students_at=students,
            log_normaliser=self._log_normaliser,
        )  # fmt: skip

    def _add(self, record: Record, columns: Sequence[Any]) -> None:
        self._tables[record].append(np.array(columns, dtype=float))

    def _table(self, record: Record) -> np.ndarray:
        names = record.dtype.names or ()
        columns = np.concatenate([np.empty((len(names), 0)), *self._tables[record]], axis=1)
        table = np.empty(columns.shape[1], record.dtype)
        for name, column in zip(names, columns, strict=True):
            table[name] = column
        return table


@linked(types.float64(*[types.int64] * 4))
def log_prior(at: int, point: int, gradient: int, information: int) -> float:
    """The log density. Its gradient and a curvature that is never negative are added to any that are given."""
    prior, x, slope, curvature = _prior_at(at), doubles(point), doubles(gradient), doubles(information)
    value, size = prior.log_normaliser, prior.size
    for n in range(prior.couplings):
        pair = _coupling_at(at + prior.couplings_at + n * _COUPLING_SIZE)
        pull = pair.precision * (x[pair.column] - pair.column_mean)
        value -= 0.5 * pull * (x[pair.row] - pair.row_mean)
        if gradient:
            slope[pair.row] -= pull
        if information:
            curvature[pair.row * size + pair.column] += pair.precision
    for n in range(prior.simplexes):
        simplex, cells = _simplex_at(at + prior.simplexes_at + n * _SIMPLEX_SIZE), at + prior.cells_at
        top = simplex.rest_logit
        for m in range(simplex.first, simplex.last):
            top = max(top, x[_cell_at(cells + m * _CELL_SIZE).index])
        total = math.exp(simplex.rest_logit - top)
        for m in range(simplex.first, simplex.last):
            total += math.exp(x[_cell_at(cells + m * _CELL_SIZE).index] - top)
        log_total = top + math.log(total)
        value -= simplex.total * (log_total - simplex.rest_logit)
        for m in range(simplex.first, simplex.last):
            cell = _cell_at(cells + m * _CELL_SIZE)
            value += cell.count * (x[cell.index] - simplex.rest_logit)
            expected = simplex.total * math.exp(x[cell.index] - log_total)
            if gradient:
                slope[cell.index] += cell.count - expected
            for k in range(simplex.first, simplex.last if information else 0):
                other = _cell_at(cells + k * _CELL_SIZE).index
                curvature[cell.index * size + other] += expected * ((k == m) - math.exp(x[other] - log_total))
    for n in range(prior.students):
        term = _student_at(at + prior.students_at + n * _STUDENT_SIZE)
        deviation = x[term.index] - term.mean
        value -= 0.5 * term.weight * math.log1p(deviation * deviation / term.reach)
        precision = term.weight / (term.reach + deviation * deviation)
        if gradient:
            slope[term.index] -= precision * deviation
        if information:
            curvature[term.index * size + term.index] += precision
    return value
