"""Refuse terms that contain the response they are meant to predict: that is not a probability model."""

import numpy as np
import pandas as pd

from steersman.inference.encoding import moments
from steersman.inference.encoding.design import Designer
from steersman.models.data.axes import error_sources
from steersman.models.data.runs import KEYS
from steersman.models.model import Model
from steersman.models.terms.program import Program, Vocabulary, numbers_of

_LOOKED_AT = 50_000
_FEWEST = 5  # samples of each kind, below which agreement may be chance


def _current_columns(model: Model, vocabulary: Vocabulary) -> list[tuple[str, str, list[str]]]:
    """Each unlagged use of a column: the term, the column, and the observed columns that are not yet drawn."""
    users = [(terms, model.observed) for terms in dict.fromkeys(model.contexts)]
    for emission in model.emissions:
        later = model.observed[model.observed.index(emission.responses[0]) :]
        users.append((emission.all_terms, later))
    uses = []
    for terms, pending in users:
        for term in terms:
            program = Program(vocabulary)
            program.add_regression([term])
            uses += [(term, column, pending) for column, lag in sorted(program.reads) if lag == 0]
    return uses


def refuse_leaks(designer: Designer, frame: pd.DataFrame) -> None:
    """Raise if a term reads a current response, by name or through a column that gives it away."""
    model, frame = designer.model, frame.iloc[:_LOOKED_AT]
    if all(lag for _, lag in designer.program.reads):
        return
    responses = dict(zip(model.observed, designer.responses(frame), strict=True))
    for term, column, pending in _current_columns(model, designer.program.vocabulary):
        # The error is made from the reference and the output, so it holds whatever they hold.
        sources = [column, *(error_sources(column) or ())[1:]]
        for response in pending:
            if column == response:
                raise ValueError(f"the term {term!r} uses the current {response!r}, which it is to predict; lag it")
            if response == model.known or column in model.exogenous or column in model.observed:
                continue
            gives_away = _determines if response in designer.categories else _is_copy
            for source in sources:
                if source in frame and gives_away(frame[source], responses[response]) and not _is_trait(frame, source):
                    raise ValueError(
                        f"the term {term!r} uses the current {response!r} in disguise, "
                        f"since {source!r} gives it away on every sample; "
                        "lag it, or declare it exogenous if it comes first"
                    )


def _is_copy(source: pd.Series, response: np.ndarray) -> bool:
    if not pd.api.types.is_numeric_dtype(source):
        return False
    values = numbers_of(source)
    rows = np.flatnonzero(np.isfinite(values + response))
    triangle = moments.triangle([values, response], rows)
    spread = np.linalg.norm(triangle[1:, 2])
    return bool(len(rows) > _FEWEST and spread > 1e-12 * abs(triangle[0, 2]) and abs(triangle[2, 2]) < 1e-5 * spread)


def _is_trait(frame: pd.DataFrame, column: str) -> bool:
    """Whether a column is constant along runs, as a person's group is. It cannot then follow each response."""
    later = frame.duplicated(KEYS)
    return bool(later.any() and later.equals(frame.duplicated([*dict.fromkeys([*KEYS, column])])))


def _determines(source: pd.Series, response: np.ndarray) -> bool:
    """Whether each value of the source goes with one response. Being empty may itself be such a value."""
    pairs = pd.DataFrame({"source": pd.factorize(source)[0], "response": response}).dropna()
    for chosen in (pairs[pairs["source"] >= 0], pairs):
        values, common = chosen["source"].nunique(), (chosen["response"].value_counts() >= _FEWEST).sum()
        if common > 1 and len(chosen.drop_duplicates()) == values and len(chosen) >= _FEWEST * values:
            return True
    return False
