"""Durations."""

from dataclasses import dataclass
from typing import Any

from steersman.models.families.normal import Continuous


@dataclass(frozen=True, kw_only=True)
class LogNormal(Continuous):
    """A positive response, such as a reaction time, whose log follows a linear law with normal noise.

    Gains and noise are on the log scale. Scores are densities of the response itself, as every family's are.
    """

    FAMILY = "LogNormal"

    def impossible(self, values: Any) -> tuple[Any, str]:
        return values <= 0, "positive values; leave a trial with no response empty"
