"""Who made a run: the candidate whose model predicts it best."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from steersman.inference.estimate import DRAWS, Estimate
from steersman.inference.evidence import run_evidence
from steersman.models.runs import Runs


def classify(fits: Mapping[Any, Estimate], runs: Runs, *, draws: int = DRAWS, cores: int | None = None) -> pd.DataFrame:
    """Returns `operator`, `run`, `predicted`, then each candidate's evidence: its log predictive density."""
    totals, _ = run_evidence(fits, runs, draws, cores)
    names = list(fits)
    table = runs.keys.assign(predicted=[names[best] for best in totals.argmax(axis=1)])
    return pd.concat([table, pd.DataFrame(totals, columns=names)], axis=1)
