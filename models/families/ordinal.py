"""Ratings on a short scale."""

from dataclasses import dataclass

from steersman.models.families.emission import Discrete


@dataclass(frozen=True, kw_only=True)
class Ordinal(Discrete):
    """A rating, by ordered logit. The modes share cutpoints, centred on zero, and differ in their gains."""

    FAMILY = "Ordinal"
    PARAMETERS = ("cutpoints",)
    ORDERED = True
