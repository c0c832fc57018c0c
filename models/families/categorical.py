"""Choices."""

from dataclasses import dataclass

from steersman.models.families.emission import Discrete


@dataclass(frozen=True, kw_only=True)
class Categorical(Discrete):
    """A choice. With the default terms it is an observation matrix; with others, a softmax regression on them.

    Gains are log odds against the first category. A fixed one is a number for every later category, or a list with one
    for each. `fixed={"observation": {mode: probabilities}}` fixes all of a mode's choices, whatever the terms.
    """

    FAMILY = "Categorical"
    PARAMETERS = ("observation",)
    ORDERED = False
