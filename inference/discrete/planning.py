"""What a robot's planner needs from a trust model: its tables, and what each person will do next."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from steersman.inference.encoding.design import Design, evaluate_terms
from steersman.inference.parameters.labels import is_ranked
from steersman.inference.problem import Problem
from steersman.inference.results.entries import entries_of
from steersman.inference.results.estimate import DRAWS, Estimate, checked_estimate
from steersman.inference.simulation.predictive import Predictor
from steersman.models import checks, limits
from steersman.models.data.runs import Runs
from steersman.models.notes import Note
from steersman.models.terms.program import Program

_NUMBERS = ["estimate", "lower", "upper"]
_AXES = {"input": "outcome", "given": "action", "category": "response"}
_ANY = "any"  # the one action or outcome of a model that has none
_DOUBTFUL_NAMES = 0.05
_MOST_FORECASTS = 10**8


@dataclass(frozen=True, eq=False, repr=False)
class TrustTables:
    """Probabilities with columns `estimate`, `lower`, `upper` and `note`. Those not identified have no numbers.

    Attributes:
        initial: The belief before the first trial, by `mode`.
        transition: T, by `outcome`, `from_mode`, `to_mode`.
        observation: M, by `action`, `mode`, `response`.
        notes: What a reader should know before planning with them.
    """

    initial: pd.DataFrame
    transition: pd.DataFrame
    observation: pd.DataFrame
    notes: list[Note]

    @property
    def named(self) -> dict[str, pd.DataFrame]:
        return {"initial": self.initial, "transition": self.transition, "observation": self.observation}

    def arrays(self) -> dict[str, np.ndarray]:
        """The estimates, with one axis for each level of a table's index, in the table's order."""
        for name, table in self.named.items():
            if table["estimate"].isna().any():
                raise ValueError(f"these data cannot identify all of the {name} table, so it is not safe to plan with")
        return {name: table["estimate"].to_numpy().reshape(table.index.levshape) for name, table in self.named.items()}

    def __repr__(self) -> str:
        shown = [f"{name}\n{table.round(3).to_string(na_rep='')}" for name, table in self.named.items()]
        return "\n\n".join([*filter(None, ["\n".join(self.notes)]), *shown])

    def _repr_html_(self) -> str:
        shown = [f"<h4>{name}</h4>{table.round(3).to_html(na_rep='')}" for name, table in self.named.items()]
        return "".join([*(f"<p>{escape(note)}</p>" for note in self.notes), *shown])


def trust_tables(fit: Estimate, *, probability: float = 0.9) -> TrustTables:
    """T, M and the initial belief of a fit or posterior, with central intervals. A population's are a new person's."""
    _check_tabular(fit)
    summary, notes = fit.individual.table(probability), list(fit.notes)
    if len(fit.points) > 1 and fit.model.ranked_by:
        reversed_share = 1 - is_ranked(fit.layout, fit.points).mean()
        if reversed_share > _DOUBTFUL_NAMES:
            text = f"In {reversed_share:.0%} of the draws a less trusting mode gives the more trusting responses."
            notes.append(Note("misnamed_modes", text))
    tables = {}
    for name, leading in {"initial": None, "transition": "input", "observation": "given"}.items():
        coords = fit.parameters.named[name].coords
        axes = ({leading: (_ANY,)} if leading else {}) | dict(coords)
        index = pd.MultiIndex.from_product(list(axes.values()), names=[_AXES.get(dim, dim) for dim in axes])
        tables[name] = summary.loc[[entry.name == name for entry in summary["entry"]], [*_NUMBERS, "note"]].set_axis(
            index
        )
    return TrustTables(**tables, notes=notes)


def trust_forecast(
    fit: Estimate, runs: Runs, *, probability: float = 0.9, draws: int = DRAWS, seed: int | None = 0
) -> pd.DataFrame:
    """The chance that each person intervenes in the trial after their last, under each action of the robot.

    To intervene is to give any response but the trusting one. Returns `operator`, `run`, `action`, the chance as
    `estimate`, `lower` and `upper`, the belief in each mode as `belief_<mode>`, and a `note` where there is no number.
    """
    _check_tabular(fit)
    if not fit.model.ranked_by:
        raise ValueError("the forecast needs to know which response shows trust; use trust_model, or set `ranked_by`")
    response, trusting = fit.model.ranked_by
    category = checks.position(trusting, fit.encoding.categories[response], "the trusting response")
    actions = list(fit.parameters.named["observation"].coords.get("given", (_ANY,)))
    runs, parts = fit.parts(runs)
    ahead, usable = _next_trials(fit, runs)
    ends, numbers = runs.bounds[1:] - 1, np.full((len(runs), len(actions), 3 + fit.layout.modes), np.nan)
    for estimate, problem in parts:
        own = np.flatnonzero(usable & np.isin(ends, problem.rows))
        points = estimate.plausible_points(draws, seed)
        limits.check("draws times runs", len(points) * len(own), _MOST_FORECASTS // (len(actions) + fit.layout.modes))
        beliefs = _next_beliefs(problem, points, np.searchsorted(problem.rows, ends[own]), ahead.take(own))
        trusts = fit.parameters.arrays(points)["observation"][..., category].reshape(len(points), len(actions), -1)
        chances = 1 - np.einsum("drk,dak->dra", beliefs, trusts)
        numbers[own, :, :3] = np.moveaxis(estimate.band(chances, probability), 0, -1)
        numbers[own, :, 3:] = estimate.band(beliefs)[0][:, None]

    columns = [*_NUMBERS, *(f"belief_{mode}" for mode in fit.model.mode_names)]
    table = pd.DataFrame(numbers.reshape(-1, len(columns)), columns=columns).assign(note="")
    table.loc[table["estimate"].isna(), "note"] = "the last trial lacks an action or outcome"
    loose = np.tile(_rests_on_prior(fit, actions), len(runs))
    table.loc[loose, table.columns != "note"] = np.nan
    table.loc[loose, "note"] = "not identified"
    return pd.concat([runs.keys.merge(pd.DataFrame({"action": actions}), how="cross"), table], axis=1)


def _check_tabular(fit: Estimate) -> None:
    named, layout = checked_estimate(fit).parameters.named, fit.layout
    plain = all(block.terms == len(block.basis.anchors) for block in layout.blocks if block.softmax)
    if not (plain and {"transition", "observation"} <= named.keys()):
        raise ValueError("tables need one categorical response and no terms but one discrete column, as in trust_model")


def _next_trials(fit: Estimate, runs: Runs) -> tuple[Design, np.ndarray]:
    """The context of the trial after each run's last, and whether it is complete."""
    contexts, program = Program(fit.encoding.vocabulary), fit.encoding.designer.program
    for terms in fit.model.contexts:
        contexts.add_regression(terms)
    if any(lag == 0 for _, lag in contexts.reads):
        raise ValueError("the model's context reads the next trial itself, so it cannot look ahead; lag it")
    # A copy of each run's last row stands for the next trial, of which only lagged values are used.
    longer = runs.rows(np.sort(np.concatenate([np.arange(len(runs.frame)), runs.bounds[1:] - 1])))
    values, rows = evaluate_terms(program, longer.frame, longer.stretches), longer.bounds[1:] - 1
    outputs = [output for block in fit.layout.moves for output in block.columns.outputs]
    ahead = Design(values, rows, np.zeros(len(rows), dtype=bool), np.full((len(rows), len(fit.model.observed)), np.nan))
    return ahead, np.isfinite(values[np.ix_(outputs, rows)]).all(axis=0)


def _next_beliefs(problem: Problem, points: np.ndarray, last: np.ndarray, ahead: Design) -> np.ndarray:
    """P(mode in the trial after each of the `last` samples), as (draw, run, mode)."""
    layout, beliefs = problem.layout, []
    predictor = Predictor.of(layout, ahead)
    for point, natural in zip(points, layout.natural(points), strict=True):
        moves = predictor.laws(layout.moves, natural)
        beliefs.append(np.einsum("ri,rij->rj", problem.smooth(point, "filtered").filtered[last], moves))
    return np.array(beliefs)


def _rests_on_prior(fit: Estimate, actions: list) -> list[bool]:
    """For each action, whether the forecast uses a probability that the training data could not identify."""
    chain = any(entry.name in ("initial", "transition") and fit.why_empty(entry) for entry in fit.entries)
    loose = [
        bool(fit.why_empty(entry)) for entry in entries_of("observation", fit.parameters.named["observation"].coords)
    ]
    return [chain or row.any() for row in np.reshape(loose, (len(actions), -1))]
