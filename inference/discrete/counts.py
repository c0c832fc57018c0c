"""Counts of first modes, moves and responses: Baum-Welch's expected ones, and the posterior when they are seen."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.em.fitting import training_problem
from steersman.inference.encoding.design import Design
from steersman.inference.families.family import Block
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.named import Parameters, labels_of
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import DRAWS, Estimate, checked_estimate
from steersman.inference.simulation.predictive import Predictor
from steersman.models import checks
from steersman.models.data.runs import Runs
from steersman.models.model import Model


@dataclass(frozen=True)
class _Table:
    """One block for each mode, with their counts as (value of the discrete term, block, outcome)."""

    name: str
    blocks: list[Block]
    counts: np.ndarray
    coords: dict

    def labelled(self, values: np.ndarray) -> xr.DataArray:
        coords = {dim: pd.Index(names).to_numpy() for dim, names in self.coords.items()}
        return xr.DataArray(values.reshape([len(names) for names in coords.values()]), coords, tuple(coords))


def expected_counts(fit: Estimate, runs: Runs, *, draws: int = DRAWS) -> xr.Dataset:
    """The E-step: how often each thing is expected to have happened in the runs. Virtual counts are not included.

    Returns `initial`, `transition` and `observation` in the shapes of `fit.params`, with a matrix for each value of a
    discrete term. An ordinal response is counted in `rating`. Several of a kind add `_` and the response's name.
    """
    runs, parts = checked_estimate(fit).parts(runs)
    drawn = [(problem, estimate.draws(checks.whole(draws, "draws"))) for estimate, problem in parts]
    tables = _tables(fit.layout, fit.encoding.designer.design(runs), drawn)
    return xr.Dataset({table.name: table.labelled(table.counts) for table in tables})


def conjugate_posterior(model: Model, runs: Runs, *, probability: float = 0.9) -> pd.DataFrame:
    """The exact posterior of every table of probabilities, when the mode of every sample is known.

    Each row of a table is Dirichlet in its cells' `alpha`, which is `count` plus the virtual count. So each cell is
    Beta(`alpha`, `beta`), which gives its `estimate` (the mean), `sd`, `lower` and `upper`.
    """
    from scipy.stats import beta as beta_law

    if not 0 < probability < 1:
        raise ValueError(f"probability must be between 0 and 1, not {probability}")
    problem = training_problem(model, runs)
    layout, design = problem.layout, problem.design
    problem.prior.require_proper("an exact posterior")
    if layout.modes > 1 and (not model.known or np.isnan(design.responses[:, -1]).any()):
        raise ValueError("an exact posterior needs the mode of every sample in the model's `known` column; use sample")
    # A row that is a Dirichlet of its own has one cell behind each free logit, and one behind the rest.
    plain = [cell for row in layout.simplexes if row.table and max(map(len, row.cells)) == 1 for (cell,) in row.cells]
    virtual = np.where(np.isin(np.arange(len(layout.index)), plain), layout.virtual, np.nan)
    named, rows = Parameters(layout).named, []
    for table in _tables(layout, design, [(problem, np.zeros((1, layout.free)))]):
        anchors = len(table.counts)
        if table.name not in named or any(not b.softmax or b.terms != anchors for b in table.blocks):
            continue
        counts = table.counts.round()
        alpha = counts + np.stack([virtual[block.natural].T for block in table.blocks], axis=1)
        columns = {"count": counts, "alpha": alpha, "beta": np.nansum(alpha, axis=-1, keepdims=True) - alpha}
        labels = labels_of(table.name, list(table.coords.values()))
        rows.append(pd.DataFrame({name: values.ravel() for name, values in columns.items()}, labels))
    cells = pd.concat(rows or [pd.DataFrame(columns=["alpha", "beta"])]).query(
        "alpha > 0 and beta > 0"
    )  # The others are forbidden, certain, fixed or shared.
    if cells.empty:
        raise ValueError("this model has no table of probabilities, and only those have an exact posterior; use sample")
    law = beta_law(cells["alpha"], cells["beta"])
    lower, upper = law.interval(probability)
    return cells.assign(estimate=law.mean(), sd=law.std(), lower=lower, upper=upper)


def _tables(layout: Layout, design: Design, parts: list[tuple[Problem, np.ndarray]]) -> Iterator[_Table]:
    """The counts of a design, each part of which is averaged over its own points."""
    modes, shape = layout.model.mode_names, (len(design.rows), layout.modes)
    smoothed, switches = np.zeros(shape), np.zeros((*shape, layout.modes))
    for problem, points in parts:
        here = np.searchsorted(design.rows, problem.rows)
        for point in points:
            passed = problem.smooth(point, "smoothed", "switches")
            smoothed[here] += passed.smoothed / len(points)
            switches[here] += passed.switches / len(points)
    if not np.isfinite(smoothed).all():
        raise ValueError("these runs are impossible under the model; see its `forbidden` and `known`")

    predictor = Predictor.of(layout, design)

    def table(name: str, blocks: list[Block], shares: np.ndarray, given: str, coords: dict) -> _Table:
        values, indicators = _by_value(blocks, predictor)
        counts = np.tensordot(indicators, shares, (0, 0))
        return _Table(name, blocks, counts, ({given: values} if values else {}) | coords)

    yield _Table("initial", layout.blocks[:1], smoothed[design.restart].sum(axis=0)[None, None], {"mode": modes})
    yield table("transition", layout.moves, switches, "input", {"from_mode": modes, "to_mode": modes})
    for response, categories in layout.encoding.categories.items():
        blocks, (name, given, dim) = layout.blocks_of(response), _names(layout, response)
        chosen = design.responses[:, [layout.model.observed.index(response)]] == np.arange(len(categories))
        yield table(name, blocks, smoothed[:, :, None] * chosen[:, None], given, {"mode": modes, dim: categories})


def _names(layout: Layout, response: str) -> tuple[str, str, str]:
    """Of a response's table, its discrete term's dimension and its categories' dimension."""
    families = {name: layout.blocks_of(name)[0].family for name in layout.encoding.categories}
    suffix = f"_{response}" * (list(families.values()).count(families[response]) > 1)
    name, dim = ("observation", "category") if layout.blocks_of(response)[0].softmax else ("rating", "level")
    return name + suffix, f"given{suffix}", dim + suffix


def _by_value(blocks: list[Block], predictor: Predictor) -> tuple[tuple, np.ndarray]:
    """The values of the discrete term that the blocks share, if any, and its indicators as (sample, value)."""
    values = tuple(blocks[0].basis.anchors)
    if values in ((), (None,)) or any(block.columns != blocks[0].columns for block in blocks):
        return (), np.ones((len(predictor.columns), 1))
    return values, predictor.terms_of(blocks[0])[:, : len(values)]
