"""Counts."""

from dataclasses import dataclass
from typing import Any

from steersman.models.families.emission import Emission


@dataclass(frozen=True, kw_only=True)
class Poisson(Emission):
    """A count, such as of interventions, whose log rate is linear in the terms.

    For trials of unequal length, add the term `"log(duration)"` with `fixed={"log(duration)": 1}`.
    """

    FAMILY = "Poisson"

    def impossible(self, values: Any) -> tuple[Any, str]:
        return (values < 0) | (values % 1 > 0), "counts: whole numbers from zero"
