"""Ratings on a slider."""

import math
from dataclasses import dataclass
from typing import Any

from steersman.models.families.emission import Measured


@dataclass(frozen=True, kw_only=True)
class Beta(Measured):
    """A rating on a slider that runs from 0 to 1, or between `limits`. Either end may be chosen exactly.

    Inside, it has a beta distribution with a `precision`, and the logit of its mean is linear in the terms. Each end
    has `end_odds` against the inside where that logit is zero. A rise in the logit raises the upper end's log odds by
    as much, and lowers the lower end's.
    """

    FAMILY = "Beta"
    PARAMETERS = ("precision", "end_odds")

    def __post_init__(self) -> None:
        if self.limits is None:
            self._set("limits", (0, 1))
        super().__post_init__()
        if not all(map(math.isfinite, self.limits or ())):
            raise ValueError(f"a slider's limits must be finite, not {self.limits!r}")

    def impossible(self, values: Any) -> tuple[Any, str]:
        lower, upper = self.limits or (0, 1)
        return (values < lower) | (values > upper), f"values from {lower} to {upper}; give the slider's ends as limits="
