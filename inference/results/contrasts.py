"""Differences between two conditions, groups or operators, draw by draw."""

import numpy as np
import pandas as pd

from steersman.inference.hierarchy.units import Units
from steersman.inference.results import stays, summaries
from steersman.inference.results.entries import entries_of
from steersman.inference.results.inferred import Inferred

_TOO_FEW = "too few runs or people"


def difference_rows(result: Inferred, first: np.ndarray, second: np.ndarray, probability: float) -> pd.DataFrame:
    """Every parameter that differs at two sets of points, then the static gains and poles."""
    parameters, every = result.parameters, slice(None, None, -(-len(first) // 1000))
    tables = [_rows(result.entries, parameters.flat(first) - parameters.flat(second), probability)]
    laws = (result.law_values(points[every], probability) for points in (first, second))
    for (entries, one, reasons), (_, other, other_reasons) in zip(*laws, strict=True):
        table = _rows(entries, one - other, probability, np.median(one - other, axis=0))
        tables.append(summaries.emptied(table, np.where(reasons == "", other_reasons, reasons)))
    table = pd.concat(tables)
    return table[~(table["sd"] <= 1e-12 * table["estimate"].abs() + 1e-14)]


def stay_rows(
    result: Inferred, first: np.ndarray, second: np.ndarray, noise: np.ndarray, probability: float
) -> pd.DataFrame:
    """Time in each mode and the length of a stay, at two sets of counts. `noise` is added to their differences."""
    with np.errstate(invalid="ignore"):
        differences = _stays(first, result.dt) - _stays(second, result.dt) + noise
    modes = {"mode": result.model.mode_names}
    table = _rows([*entries_of("time_in_mode", modes), *entries_of("dwell_time", modes)], differences, probability)
    reasons = np.where(
        np.isfinite(differences).all(axis=0), "", np.where(np.isnan(noise).any(axis=0), _TOO_FEW, "never left")
    )
    return summaries.emptied(table, reasons)


def regressed(
    units: Units, counts: np.ndarray, values: tuple[np.ndarray, np.ndarray], dt: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (draw, unit, ...) counts of moves, fitted at two values of the effects, and the doubt in their difference.

    Stays depend on the contexts that each run met, so they cannot be read from the parameters. The doubt from
    having only these people, or only these runs of one person, is Student-t, with a scale from leaving each out.
    """
    clusters = units.operator_of if len(units.operators) > 1 else np.arange(len(units.labels))
    terms, ends = np.column_stack([np.ones(len(clusters)), units.values]), np.column_stack([[1, 1], values])
    shares = counts / counts.sum(axis=(-2, -1), keepdims=True)

    def fitted(chosen: np.ndarray, shares: np.ndarray) -> np.ndarray:
        whole = np.linalg.matrix_rank(terms[chosen]) == terms.shape[1]
        return (
            np.einsum("eu,du...->ed...", ends @ np.linalg.pinv(terms[chosen]), shares[:, chosen])
            if whole
            else np.nan * shares[:, :2].swapaxes(0, 1)
        )

    mean, count = shares.mean(axis=0, keepdims=True), clusters.max() + 1
    left_out = np.array([np.subtract(*_stays(fitted(clusters != each, mean), dt))[0] for each in range(count)])
    with np.errstate(invalid="ignore"):
        scale = np.sqrt(count - 1) * left_out.std(axis=0)
    noise = scale * np.random.default_rng(0).standard_t(count - 1, (len(counts), 1))
    return *fitted(clusters >= 0, shares), noise  # type: ignore[return-value]


def _stays(counts: np.ndarray, dt: float | None) -> np.ndarray:
    return np.concatenate(stays.of_counts(counts, dt), axis=-1)


def _rows(
    entries: list, differences: np.ndarray, probability: float, estimates: np.ndarray | None = None
) -> pd.DataFrame:
    with np.errstate(invalid="ignore"):
        table = summaries.rows_of(entries, differences, probability, estimates)
    table.insert(4, "positive", (differences > 0).mean(axis=0))
    return table
