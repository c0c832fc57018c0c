"""Divide the samples into *units*, each of which has one set of parameters: runs, operators, or everything."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.effects import Effects, groups_of_samples
from steersman.inference.hierarchy.levels import Choice, Levels
from steersman.models.data.runs import KEYS, brief_list
from steersman.models.terms import syntax

_MOST_GROUPS = 24


@dataclass(frozen=True, eq=False)
class Units:
    """The units of the training runs.

    Attributes:
        labels: A row for each: its `operator`, its first `run`, and the columns that the effects read.
        by: The column whose values are shown as groups.
    """

    labels: pd.DataFrame
    effects: Effects
    by: str | None = None

    @cached_property
    def values(self) -> np.ndarray:
        """The effects' columns, as (unit, effect)."""
        return self.effects.values(self.labels)

    @cached_property
    def operators(self) -> list:
        return self.labels["operator"].drop_duplicates().tolist()

    @cached_property
    def operator_of(self) -> np.ndarray:
        return pd.factorize(self.labels["operator"])[0]

    @cached_property
    def groups(self) -> list:
        """The values of `by` in order of appearance, or just None."""
        return [None] if self.by is None else self.labels[self.by].drop_duplicates().tolist()

    @cached_property
    def group_of(self) -> np.ndarray:
        return np.zeros(len(self.labels), dtype=int) if self.by is None else pd.factorize(self.labels[self.by])[0]

    def average(self, **given: object) -> np.ndarray:
        """The effects' columns for the average operator, with some labels set to these values."""
        values = self.effects.values(self.labels.assign(**given))
        return pd.DataFrame(values).groupby(self.operator_of).mean().mean().to_numpy()


def has_several_runs(design: Design) -> bool:
    """Whether any operator has samples in more than one run."""
    if design.runs is None or len(design.runs) < 2:
        return False
    used = np.diff(np.searchsorted(design.rows, design.runs.bounds)) > 0
    return bool(design.runs.frame["operator"].iloc[design.runs.bounds[:-1][used]].duplicated().any())


def divided(design: Design, levels: Levels) -> tuple[Units, list[np.ndarray], list[Choice]]:
    """The units, each one's positions in the design, and the parameters that each of the effects' columns moves."""
    assert design.runs is not None
    frame, by = design.runs.frame, levels.by
    if by is not None and (not isinstance(by, str) or by not in frame):
        raise ValueError(f"by must name a column, not {by!r}; the columns are {', '.join(frame.columns)}")
    moved = {syntax.reference_to(by): True} if by else {}
    moved |= {syntax.reference_to(term) if term in frame else term: choice for term, choice in levels.effects}
    terms = syntax.checked(list(moved), "effects") if moved else ()
    sources = list(dict.fromkeys(name for term in terms for name in syntax.columns_in(term)))
    for name in sources:
        _check_label(design, name, by)
    keys = KEYS if levels.runs_vary and has_several_runs(design) else KEYS[: bool(levels.operators_vary or terms)]
    samples = groups_of_samples(frame[list(dict.fromkeys([*keys, *sources]))], design.rows)
    labels = frame[list(dict.fromkeys([*KEYS, *sources]))].iloc[[design.rows[own[0]] for own in samples]]
    labels = labels.reset_index(drop=True)
    if by is not None:
        _check_groups(labels, by)
    effects = Effects.of(terms, labels, [by] if by else [])
    return Units(labels, effects, by), samples, [moved[term] for term in effects.columns.terms[1:]]


def _check_label(design: Design, name: str, by: str | None) -> None:
    assert design.runs is not None
    frame, bounds = design.runs.frame, design.runs.bounds
    if name not in frame:
        raise ValueError(f"an effect needs a column {name!r}, but the data has {', '.join(map(str, frame.columns))}")
    if name == "operator" and by != name:
        raise ValueError('operators are no effect; pooling="partial" gives each their own parameters')
    run = design.runs.run_of(design.rows)
    changes = np.flatnonzero((np.diff(pd.factorize(frame[name])[0][design.rows]) != 0) & (np.diff(run) == 0))
    if len(changes) and name != by:
        operator, label = frame[KEYS].iloc[bounds[run[changes[0]]]]
        raise ValueError(
            f"an effect must label whole runs, but {name!r} changes within run {label} of operator {operator}; "
            "make it a term or a context of the model instead"
        )


def _check_groups(labels: pd.DataFrame, by: str) -> None:
    if labels[by].hasnans:
        raise ValueError(f"by={by!r} needs a value at every sample, but some are empty")
    groups, members = labels[by].unique(), labels[list({"operator", by})].drop_duplicates()
    if not 1 < len(groups) <= _MOST_GROUPS or len(groups) == len(members) > 1 < labels["operator"].nunique():
        raise ValueError(f"by={by!r} must name a few groups that operators share, not {brief_list(groups)}")
