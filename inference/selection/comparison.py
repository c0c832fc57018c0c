"""The result of a comparison, put together from its finished jobs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.results.display import as_html
from steersman.inference.selection import ranking
from steersman.inference.selection.cross_validation import CrossValidation, Scores
from steersman.inference.selection.folds import run_of_rows
from steersman.inference.selection.held_out import FoldScore
from steersman.models.data.runs import KEYS, brief_list
from steersman.models.model import Model

_COLUMNS = ["rank", "elpd_diff", "dse", "p_worse", "diag_diff", "diag_elpd", "p", "elpd", "se", "weight"]
_MORE_COLUMNS = ["samples", "parameters", "aic", "bic"]
_SHOWN = ["elpd_diff", "dse", "p_worse", "weight", "elpd", "parameters"]
_EXPONENT = 500.0  # nats; ArviZ takes exp() of each point, which overflows beyond 709
_LEFT_OUT = {"runs": "whole runs", "operators": "whole operators", "future": "the future of a run"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Candidates ranked by how well they predict samples that they did not learn from.

    Attributes:
        table: Best first, with the columns of `az.compare`, then `samples`, `parameters`, `aic` and `bic`.
        scores: Each candidate's held-out log density at each sample, indexed by `operator`, `run` and the frame's row.
        units: For each of those samples, a number for the run or operator that standard errors are taken over.
        folds: How many there were, over all the operators.
        headline: What was left out, in a sentence.
        notes: What a reader should know before trusting the table.
        complete: Whether every job succeeded.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    units: np.ndarray
    folds: int
    headline: str
    notes: list[str]
    complete: bool

    def by(self, *levels: str) -> pd.DataFrame:
        """Each candidate's total for each "operator", or each "operator" and "run"; empty where a fit failed."""
        if not levels or not set(levels) <= set(KEYS):
            raise ValueError(f"totals are by 'operator', 'run' or both, not {levels}")
        groups = self.scores.groupby(list(levels), sort=False, observed=True)
        return groups.sum().where(groups.count().eq(groups.size(), axis=0))

    def to_arviz(self) -> dict[str, Any]:
        """The ranked candidates as `az.compare` takes them, with a point for each run or block.

        `elpd`, `se` and `p` are the table's. A point too large for ArviZ's stacking is moved towards zero, by the same
        amount for every candidate, which changes no difference and no weight.
        """
        import xarray as xr
        from arviz_stats.utils import ELPDDataLOOKFold

        table = self.table.dropna(subset="elpd")
        totals = self.scores[table.index].groupby(ranking.blocks_of(self.units)).sum()
        best = totals.max(axis=1)
        return {
            name: ELPDDataLOOKFold(
                elpd=float(table.at[name, "elpd"]),
                se=float(table.at[name, "se"]),
                p=float(table.at[name, "p"]),
                n_samples=1,
                n_data_points=len(own),
                scale="log",
                warning=False,
                good_k=math.nan,
                n_folds=self.folds,
                elpd_i=xr.DataArray(own.to_numpy(), dims="block"),
            )
            for name, own in totals.sub(best - best.clip(-_EXPONENT, _EXPONENT), axis=0).items()
        }

    def __repr__(self) -> str:
        shown = self.table[_SHOWN].to_string(float_format="{:.2f}".format, na_rep="")
        return "\n".join([self.headline, shown, *self.notes])

    def _repr_html_(self) -> str:
        return as_html([self.headline, *self.notes], self.table[_SHOWN], ".2f")


def cross_validated(validation: CrossValidation, models: Mapping[str, Model]) -> Comparison:
    """Run the models on all the planned fits, and rank them."""
    results, notes = without_hopeless(validation.run(models, validation.fits))
    fits = list(next(iter(results.values())))
    folds = [fit for fit in fits if not fit.whole]
    if not folds:
        raise ValueError(f"nothing could be held out and scored. {[*notes, *validation.notes, ''][0]}".strip())
    rows = np.sort(np.concatenate([fit.tested for fit in folds]))
    keys = validation.runs.frame[KEYS].iloc[rows]
    index = pd.MultiIndex.from_frame(keys.assign(sample=rows))
    scores = pd.DataFrame({name: _gathered(own, rows, whole=False) for name, own in results.items()}, index)
    left_out = list(dict.fromkeys(group.left_out for group in validation.groups))
    units = pd.factorize(keys["operator"])[0] if left_out == ["operators"] else run_of_rows(validation.runs)[rows]

    finished = scores.dropna(axis=1)
    if finished.columns.empty:
        raise ValueError(f"every candidate failed: {_trouble(next(iter(results.values())))}")
    table = ranking.ranked(finished, units)
    table = table.reindex([*table.index, *(name for name in models if name not in table.index)])
    table["rank"], table["samples"], table["diag_diff"] = range(len(table)), len(rows), table["diag_diff"].fillna("")
    table["p"] = pd.Series({name: _gathered(own, rows, whole=True).sum() for name, own in results.items()})
    table["p"] -= table["elpd"]
    table["diag_elpd"] = pd.Series({name: _trouble(own) for name, own in results.items()})
    table = table.join(criteria(results))[_COLUMNS + _MORE_COLUMNS].rename_axis("model")
    # These come from one optimum for all the runs, which says nothing of a model with more levels.
    table.loc[[name for name in models if validation.levels(name).needs_chains], ["p", "aic", "bic"]] = np.nan

    notes = [*validation.notes, *notes]
    notes += [f"{name!r}: {trouble}." for name, trouble in table["diag_elpd"].items() if trouble]
    if validation.method != "point":
        points = [name for name, own in results.items() if any(not each.proper for each in _succeeded(own))]
        notes += [f"Scored at the optimum, for want of a proper prior: {brief_list(points)}."] * bool(points)
    sharing = "one fit for each operator" if len(validation.groups) > 1 else "one fit for all the runs"
    if populations := [name for name in models if validation.levels(name).operators_vary]:
        sharing = "a population" + f" for {brief_list(map(repr, populations))}" * (len(populations) < len(models))
    headline = (
        f"Left out {' or '.join(_LEFT_OUT[each] for each in left_out)} in {len(folds)} folds, with {sharing}; "
        f"every candidate is scored on the same {len(rows):,} samples."
    )
    complete = all(len(_succeeded(own)) == len(validation.fits) for own in results.values())
    return Comparison(table, scores[table.index], units, len(folds), headline, notes, complete)


def without_hopeless(results: dict[str, Scores]) -> tuple[dict[str, Scores], list[str]]:
    """The results without the fits that no candidate could do, which are the data's fault, and a note for each."""
    first = next(iter(results.values()))
    hopeless = [fit for fit in first if all(isinstance(own[fit], str) for own in results.values())]
    notes = [f"Left out {fit.name}, where every candidate failed: {first[fit]}." for fit in hopeless]
    return {name: {fit: own[fit] for fit in own if fit not in hopeless} for name, own in results.items()}, notes


def criteria(results: dict[str, Scores]) -> pd.DataFrame:
    """The `parameters` of one fit, and `aic` and `bic` summed over the groups, from the fits that left nothing out."""
    rows = {}
    for name, own in results.items():
        wholes = {fit: score for fit, score in own.items() if fit.whole}
        done = _succeeded(wholes)
        if not done or len(done) < len(wholes):
            continue
        size, deviance = done[0].parameters, -2 * sum(score.log_likelihood for score in done)
        penalty = sum(math.log(fit.common.scored.sum()) for fit in wholes)
        rows[name] = (size, deviance + 2 * size * len(done), deviance + size * penalty)
    return pd.DataFrame(list(rows.values()), list(rows), ["parameters", "aic", "bic"]).reindex(list(results))


def _succeeded(own: Scores) -> list[FoldScore]:
    return [score for score in own.values() if isinstance(score, FoldScore)]


def _gathered(own: Scores, rows: np.ndarray, *, whole: bool) -> np.ndarray:
    """One candidate's scores at these rows, from its folds or from its fits to everything."""
    scores = np.full(max(fit.tested[-1] for fit in own) + 1, np.nan)
    for fit, score in own.items():
        if fit.whole == whole and isinstance(score, FoldScore):
            scores[fit.tested] = score.scores
    return scores[rows]


def _trouble(own: Scores) -> str:
    for fit, score in own.items():
        if isinstance(score, str):
            return f"failed on {fit.name}: {score}"
    unsound = sum(not score.sound for score in _succeeded(own))
    return f"{unsound} of {len(own)} fits did not converge" if unsound else ""
