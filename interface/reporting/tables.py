"""A report's results as the tables that are saved beside it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from steersman.inference.operators.classifying import count_answers
from steersman.reporting.analysis import Analysis
from steersman.studies import facts_of

NAMES = (
    *("runs", "comparison", "comparison_by_operator", "parameters", "diagnostics", "residuals", "tracking"),
    *("classified", "confusion", "cross_scores", "closed_loop", "initial", "transition", "observation", "forecast"),
)


def tables_of(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Those of `NAMES` that this study has."""
    comparison, classified, scores = analysis.comparison, analysis.classified, analysis.cross_scores
    tables = {
        "runs": _runs(analysis),
        "parameters": _stacked({name: each.rename_axis("parameter") for name, each in analysis.summaries.items()}),
        "diagnostics": _diagnostics(analysis),
        "residuals": _stacked({name: each.summary() for name, each in analysis.residuals.items()}),
        "tracking": analysis.tracking,
        "closed_loop": _stacked({name: each.table for name, each in analysis.loops.items()}),
        "forecast": analysis.forecast,
        **(analysis.trust.named if analysis.trust else {}),
    }
    if comparison is not None:
        tables |= {"comparison": comparison.table, "comparison_by_operator": comparison.by("operator")}
    if classified is not None and scores is not None:
        confusion = count_answers(classified["operator"], classified["predicted"], list(scores.columns))
        tables |= {"classified": classified, "confusion": confusion, "cross_scores": scores}
    return {name: table for name, table in tables.items() if table is not None}


def _stacked(tables: Mapping[Any, pd.DataFrame]) -> pd.DataFrame | None:
    return pd.concat(tables, names=["operator"]) if tables else None


def _runs(analysis: Analysis) -> pd.DataFrame:
    plan = analysis.plan
    parts = {"samples": plan.runs, "fitted": plan.training, "held_out": plan.test}
    sizes = {
        name: runs.frame.groupby(["operator", "run"], sort=False, observed=True).size()
        for name, runs in parts.items()
        if runs is not None
    }
    return pd.DataFrame(sizes, index=sizes["samples"].index).fillna(0).astype(int)


def _diagnostics(analysis: Analysis) -> pd.DataFrame:
    rows = []
    for name, estimate in analysis.estimates.items():
        found = analysis.fits[name].optima["found"]
        rows.append(facts_of(estimate) | {"best_found": found.iloc[0], "starts": found.sum()})
    return pd.DataFrame(rows, pd.Index(list(analysis.estimates), name="operator"))
