"""Standardised bases for terms, and the single law that sets the scale of the prior."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steersman.inference.encoding import moments
from steersman.inference.encoding.design import Design
from steersman.models.terms.program import Columns

GAIN_LIMIT = 10.0  # standard deviations of the response for one of a term; it holds up collinear terms


@dataclass(frozen=True, eq=False)
class Basis:
    """`standardised terms = terms @ matrix`, and so `user's weights = matrix @ standardised weights`.

    Attributes:
        anchors: For a softmax, the values of its discrete input, or just None for an intercept. The first standardised
            terms are their indicators, and the virtual counts sit on them.
        centred: Whether the terms were centred on their means.
    """

    matrix: np.ndarray
    anchors: Sequence = ()
    centred: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "matrix", np.asarray(self.matrix, dtype=float))
        object.__setattr__(self, "anchors", tuple(self.anchors))


@dataclass(frozen=True, eq=False)
class Baseline:
    """One linear law fitted to all samples, in standardised terms and for `(response - centre) / unit`."""

    centre: float
    unit: float
    gains: np.ndarray
    noise: float
    gram: np.ndarray  # the mean of x xᵀ

    def __post_init__(self) -> None:
        for name in ("gains", "gram"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype=float))

    @cached_property
    def root(self) -> np.ndarray:
        """Takes standard normals to a change in the gains that moves the law by about its noise."""
        values, vectors = np.linalg.eigh(self.gram)
        return self.noise * vectors / np.sqrt(np.maximum(values, self.noise**2) * len(values))


def _size(column: np.ndarray, centred: bool) -> float:
    """A `moments.triangle` column's standard deviation or root mean square. A constant keeps its own size."""
    spread, whole = float(np.linalg.norm(column[1:])), float(np.linalg.norm(column))
    return spread if centred and spread > 1e-12 * whole else whole or 1.0


def _standardise(
    columns: Columns, terms: np.ndarray, rows: np.ndarray, centred: bool, unit: float | None
) -> np.ndarray:
    matrix = np.eye(len(columns.outputs))
    others = [index for index in range(len(matrix)) if index not in columns.constant]
    triangle = moments.triangle([terms[columns.outputs[index]] for index in others], rows if others else rows[:0])
    for index, column in zip(others, triangle.T[1:], strict=True):
        if centred:
            matrix[list(columns.constant), index] = -column[0]
        matrix[:, index] /= unit or _size(column, centred)
    return matrix


def _is_centred(columns: Columns, unit: float | None, tied: Collection[str]) -> bool:
    """Centring would mix slopes into an intercept that is fixed or shared."""
    return (
        bool(columns.constant) and unit is None and not any(columns.terms[index] in tied for index in columns.constant)
    )


def linear_basis(
    columns: Columns, terms: np.ndarray, rows: np.ndarray, unit: float | None, tied: Collection[str]
) -> Basis:
    """The basis of one linear predictor. `tied` are the terms that are fixed or shared."""
    centred = _is_centred(columns, unit, tied)
    return Basis(_standardise(columns, terms, rows, centred, unit), centred=centred)


def size_basis(columns: Columns, terms: np.ndarray, rows: np.ndarray, unit: float | None) -> Basis:
    """The basis of terms whose sizes matter, which are only scaled."""
    return Basis(_standardise(columns, terms, rows, False, unit))


def softmax_basis(
    columns: Columns, terms: np.ndarray, rows: np.ndarray, unit: float | None, tied: Collection[str]
) -> Basis:
    """The basis of a softmax: an indicator for each value of its first discrete term, then the other terms."""
    centred = _is_centred(columns, unit, tied)
    matrix = _standardise(columns, terms, rows, centred, unit)
    if not columns.constant:
        return Basis(matrix)
    single = np.eye(len(matrix))
    ones = single[list(columns.constant)].sum(axis=0)
    used, values = list(columns.indicators), list(columns.values)
    anchors = [single[index] for index in used]
    for index in (index for index in range(len(matrix)) if not values and index not in columns.constant):
        if pair := _two_values(terms[columns.outputs[index]], rows):
            used, values, anchors = [index], pair, [(single[index] - pair[0] * ones) / (pair[1] - pair[0])]
    if len(anchors) < len(values) and any(columns.terms[index] in tied for index in (*used, *columns.constant)):
        used, values, anchors = [], [], []  # Indicators would mix the tied term with the intercept.
    if len(anchors) < max(len(values), 1):
        anchors.insert(0, ones - sum(anchors))
    others = [matrix[:, index] for index in range(len(matrix)) if index not in (*used, *columns.constant)]
    return Basis(np.column_stack(anchors + others), tuple(values) or (None,), centred)


def _two_values(column: np.ndarray, rows: np.ndarray) -> list:
    if len(np.unique(column[rows[:64]])) > 2:
        return []
    values = np.unique(column[rows]).tolist()
    return [int(value) if value.is_integer() else value for value in values] if len(values) == 2 else []


def single_laws(
    columns: Columns,
    basis: Basis,
    design: Design,
    responses: Mapping[str, np.ndarray],
    floors: Mapping[str, float],
    *,
    one_unit: bool,
) -> dict[str, Baseline]:
    """Fit each of an emission's responses with one law, whose noise is at least its floor."""
    triangles = {}
    for name, values in responses.items():
        response = np.empty(design.terms.shape[1])
        response[design.rows] = values
        chosen = [*(design.terms[output] for output in columns.outputs), response]
        triangles[name] = moments.triangle(chosen, design.rows[values == values])
    units = {name: _size(triangle[:, -1], basis.centred) for name, triangle in triangles.items()}
    laws = {}
    for name, triangle in triangles.items():
        unit = float(np.mean(list(units.values()))) if one_unit else units[name]
        centre = float(triangle[0, -1]) if basis.centred else 0.0
        terms, response = triangle[:, 1:-1] @ basis.matrix, (triangle[:, -1] - centre * triangle[:, 0]) / unit
        gains = np.linalg.lstsq(terms, response, rcond=1e-7)[0]
        left, spread = float(np.linalg.norm(response - terms @ gains)), float(np.linalg.norm(response)) or 1.0
        # A law that fits exactly has too few samples to tell us the noise.
        noise = max(left if left > 1e-9 * spread else spread, floors[name] / unit)
        ridge = np.eye(len(gains)) * noise / (GAIN_LIMIT * np.sqrt(max(np.isfinite(responses[name]).sum(), 1)))
        gains = np.linalg.lstsq(np.vstack([terms, ridge]), np.r_[response, np.zeros(len(gains))], rcond=None)[0]
        laws[name] = Baseline(centre, unit, gains, noise, terms.T @ terms)
    return laws
