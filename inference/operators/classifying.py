"""Who made a run, or under which condition: the candidate whose model predicts it best."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steersman.inference.operators.evidence import checked_candidates, conformed, row_evidence, run_evidence, run_labels
from steersman.inference.operators.familiarity import refuse_other_units, trained_on, training_note
from steersman.inference.results.estimate import DRAWS, Estimate, checked_runs
from steersman.inference.results.population import Population
from steersman.models.data.runs import KEYS, Runs

if TYPE_CHECKING:
    from steersman.inference.operators.calibration import Calibration

type Candidates = Mapping[Any, Estimate] | Population

STRANGER = "none of these"


def classify(
    fits: Candidates,
    runs: Runs,
    *,
    calibration: "Calibration | None" = None,
    check_units: bool = True,
    draws: int = DRAWS,
    cores: int | None = None,
) -> pd.DataFrame:
    """Give each run to the candidate that predicts it best, on the samples that all of them can score.

    The candidates are `{name: fit}`, or a population's operators.

    Returns `operator`, `run`, `predicted`, then each candidate's evidence: the run's log predictive density.
    `predicted` is missing for a run too short to score. A name that another column has gains " (candidate)".

    With a `calibration` from `calibrate`, `P(name)` follows for each candidate, then `typicality`, a p-value for the
    run being its best candidate's own. Where that is low, `predicted` is "none of these".

    Runs in other units than the training runs are refused, unless `check_units` is false. Runs that a candidate was
    trained on are warned of, and the table's `attrs` count them as `trained_on`.
    """
    fits, runs = _comparable(fits, runs, check_units)
    return _marked(_classified(fits, runs, calibration, draws, cores), fits, runs)


def evidence_over_time(
    fits: Candidates,
    runs: Runs,
    *,
    calibration: "Calibration | None" = None,
    check_units: bool = True,
    draws: int = DRAWS,
    cores: int | None = None,
) -> pd.DataFrame:
    """What `classify` would say if each run stopped at each sample: its columns, with `time` (or `trial`, from 1)."""
    fits, runs = _comparable(fits, runs, check_units)
    evidence = row_evidence(_scorers(fits, calibration), runs, draws, cores)
    frame = evidence.runs.frame
    if "time" in frame:
        keys = frame[[*KEYS, "time"]]
    else:
        keys = frame[KEYS].assign(trial=frame.groupby(KEYS, observed=True).cumcount() + 1)
    return _marked(_table(keys, list(fits), *evidence.so_far(), calibration), fits, runs)


def cross_scores(
    fits: Candidates,
    runs: Runs,
    *,
    by: str = "operator",
    check_units: bool = True,
    draws: int = DRAWS,
    cores: int | None = None,
) -> pd.DataFrame:
    """How well each candidate (column) predicts the runs of each value of `by` (row), in log density a sample.

    Compare within a row: some people are easier for every model to predict.
    """
    codes, labels = pd.factorize(run_labels(checked_runs(runs), by))
    fits, runs = _comparable(fits, runs, check_units)
    totals, samples = run_evidence(fits, runs, draws, cores)
    with np.errstate(invalid="ignore"):
        means = [totals[codes == code].sum(axis=0) / samples[codes == code].sum() for code in range(len(labels))]
    return _marked(pd.DataFrame(means, _index(list(labels), by), _index(list(fits), "candidate")), fits, runs)


def confusion(
    fits: Candidates,
    runs: Runs,
    *,
    by: str = "operator",
    calibration: "Calibration | None" = None,
    check_units: bool = True,
    draws: int = DRAWS,
    cores: int | None = None,
) -> pd.DataFrame:
    """How many runs of each value of `by` (row) `classify` gives to each candidate (column)."""
    labels = run_labels(checked_runs(runs), by)
    fits, runs = _comparable(fits, runs, check_units)
    table = _classified(fits, runs, calibration, draws, cores)
    return _marked(count_answers(labels, table["predicted"], list(fits)), fits, runs)


def count_answers(labels: pd.Series, predicted: pd.Series, names: Sequence) -> pd.DataFrame:
    """A confusion matrix. Rows follow the candidates' order, so that right answers lie on the diagonal."""
    answers = list(dict.fromkeys([*names, *predicted.dropna()]))
    order = {str(name): position for position, name in enumerate(names)}
    truths = sorted(labels.dropna().drop_duplicates(), key=lambda label: order.get(str(label), len(order)))
    rows, columns = _index(truths, labels.name), _index(answers, "predicted")
    row, column = rows.get_indexer(labels.tolist()), columns.get_indexer(_index(predicted.tolist(), None))
    counts, known = np.zeros((len(rows), len(columns)), dtype=int), (row >= 0) & (column >= 0)
    np.add.at(counts, (row[known], column[known]), 1)
    return pd.DataFrame(counts, rows, columns)


def _comparable(fits: Candidates, runs: Runs, check_units: bool) -> tuple[Mapping[Any, Estimate], Runs]:
    fits = fits.operators if isinstance(fits, Population) else fits
    runs = conformed(fits, runs)
    if check_units:
        refuse_other_units(fits, runs)
    return fits, runs


def _marked(table: pd.DataFrame, fits: Mapping[Any, Estimate], runs: Runs) -> pd.DataFrame:
    """The table, having said which runs its candidates had already seen."""
    seen = trained_on(fits, runs)
    for note in training_note(seen):
        warnings.warn(note, stacklevel=3)
    table.attrs["trained_on"] = int(seen.sum())
    return table


def _classified(
    fits: Mapping[Any, Estimate], runs: Runs, calibration: "Calibration | None", draws: int, cores: int | None
) -> pd.DataFrame:
    totals, samples = run_evidence(_scorers(fits, calibration), runs, draws, cores)
    return _table(runs.keys, list(fits), totals, samples, calibration)


def _index(labels: list, name: Any) -> pd.Index:
    # A population's candidates may be (operator, condition) pairs, which must not become levels.
    return pd.Index(labels, name=name, tupleize_cols=False)


def _scorers(fits: Mapping[Any, Estimate], calibration: "Calibration | None") -> Mapping[Any, Estimate]:
    """The candidates, then the pooled fit if strangers are to be noticed."""
    names = checked_candidates(fits)
    if calibration is None:
        return fits
    from steersman.inference.operators.calibration import EVERYONE, Calibration

    if not isinstance(calibration, Calibration):
        raise ValueError(f"calibration must come from calibrate(...), not be {type(calibration).__name__}")
    if STRANGER in names:
        raise ValueError(f"{STRANGER!r} is the answer for a stranger, so no candidate can have that name")
    calibration.check(fits)
    return {**fits, EVERYONE: calibration.pooled}


def _table(
    keys: pd.DataFrame, names: list, totals: np.ndarray, samples: np.ndarray, calibration: "Calibration | None"
) -> pd.DataFrame:
    evidence = totals[:, : len(names)]
    answers = np.where((samples > 0) & (evidence.max(axis=1) > -np.inf), evidence.argmax(axis=1), -1)
    calibrated: dict[Any, np.ndarray] = {}
    if calibration is not None:
        calibrated |= zip([f"P({name})" for name in names], calibration.probabilities(evidence, samples).T, strict=True)
        calibrated["typicality"] = calibration.typicality(evidence, totals[:, -1], samples)
        answers[calibrated["typicality"] < calibration.false_alarms] = len(names)
    predicted = pd.Series([*names, STRANGER, None], dtype=object).take(answers).infer_objects().array

    reserved, columns = {*keys, "predicted", *calibrated}, {}
    for name, values in zip(names, evidence.T, strict=True):
        column = name
        while column in reserved or column in columns or (column != name and column in names):
            column = f"{column} (candidate)"
        columns[column] = values
    return pd.concat([keys, pd.DataFrame({"predicted": predicted, **columns, **calibrated})], axis=1)
