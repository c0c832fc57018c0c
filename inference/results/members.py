"""Who has parameters of their own: each operator, or each operator in each group or condition."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.encoding.design import Design
from steersman.models.data.runs import Runs, brief_list

Member = tuple[Any, Any]  # an operator and a value of the grouping column, or None without one
_MOST_GROUPS = 24


def samples_by_member(runs: Runs, design: Design, by: str | None) -> dict[Member, np.ndarray]:
    """The positions in the design of each member's samples, in order of first appearance."""
    operator_codes, operators = pd.factorize(runs.frame["operator"])
    group_codes, groups = np.full(len(runs.frame), -1), []
    if by is not None and by in runs.frame:
        group_codes, found = pd.factorize(runs.frame[by])
        groups = found.tolist()
    groups, operators = [None, *groups], operators.tolist()
    codes, pairs = pd.factorize((operator_codes * len(groups) + group_codes + 1)[design.rows])
    positions = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {
        (operators[pair // len(groups)], groups[pair % len(groups)]): own
        for pair, own in zip(pairs.tolist(), positions, strict=True)
    }


@dataclass(frozen=True)
class Members:
    """The members of a population, and the column that sorts them into groups."""

    pairs: tuple[Member, ...]
    by: str | None = None

    def __post_init__(self) -> None:
        if len(self.operators) < 2:
            raise ValueError(
                f"partial pooling needs at least two operators, but only {self.operators[0]!r} has samples"
            )
        if self.by is not None and None in self.groups:
            raise ValueError(f"by={self.by!r} needs a value at every sample, but some are empty")
        if len(self.groups) > _MOST_GROUPS or len(self.groups) == len(self.pairs):
            raise ValueError(
                f"by={self.by!r} must name a few groups that operators share, not {brief_list(self.groups)}"
            )

    @cached_property
    def operators(self) -> list:
        return list(dict.fromkeys(operator for operator, _ in self.pairs))

    @cached_property
    def groups(self) -> list:
        """The values of the grouping column, or just None."""
        return list(dict.fromkeys(group for _, group in self.pairs))

    @cached_property
    def group_of(self) -> np.ndarray:
        """Each member's position in `groups`."""
        return np.array([self.groups.index(group) for _, group in self.pairs])

    @property
    def repeated(self) -> bool:
        """Whether anyone is in several groups, which are then conditions."""
        return len(self.pairs) > len(self.operators)

    @property
    def keys(self) -> list:
        """What users call each member: the operator, or (operator, condition)."""
        return list(self.pairs) if self.repeated else self.operators

    def find(self, operator: Any, group: Any) -> int | None:
        """A member's position, or None for a stranger. Someone who was in one group need not say which."""
        matches = [
            position
            for position, pair in enumerate(self.pairs)
            if str(pair[0]) == str(operator) and (group is None or pair[1] == group)
        ]
        if len(matches) > 1:
            raise ValueError(f"operator {operator!r} has parameters for each {self.by!r}, so the runs must give it")
        return matches[0] if matches else None
