"""A ready-made model of a person's trust in a robot, for tables with one row a trial."""

from collections.abc import Mapping, Sequence

from steersman.models import checks, limits
from steersman.models.families.categorical import Categorical
from steersman.models.families.emission import Emission
from steersman.models.families.ordinal import Ordinal
from steersman.models.model import Model
from steersman.models.priors import VirtualCounts
from steersman.models.terms.syntax import reference_to

_DEFAULT_PRIOR = VirtualCounts()
_TRUSTING = {"intervened": 0, "followed": 1}
_NAMES = {1: ("everyone",), 2: ("trust", "distrust"), 3: ("trust", "doubt", "distrust")}


def trust_model(
    response: str = "intervened",
    *,
    trusting: str | int | None = None,
    action: str | None = None,
    outcome: str | None = None,
    rating: str | None = None,
    where: str | None = None,
    known: str | None = None,
    modes: int | Sequence = 2,
    categories: Mapping[str, Sequence] | None = None,
    exogenous: bool = False,
    prior: VirtualCounts | None = _DEFAULT_PRIOR,
) -> Model:
    """Hidden trust, which shows in each trial's response and moves with each trial's outcome. All people share it.

    Args:
        response: The column of what the person did.
        trusting: The response that shows trust. It is 0 for a column named `intervened` and 1 for one named `followed`.
        action: The column of what the robot set out to do. Each value gets its own observation matrix.
        outcome: The column of how the trial ended. Each value gets its own matrix for the move into the next trial.
        rating: The column of an ordered rating, given before the trial's outcome is known.
        where: A term; trials where it is zero say nothing about the response.
        known: The column of the mode's name, where it is known.
        modes: How many levels of trust, or their names, most trusting first.
        categories: The values of any of these columns, if the data might lack some, or a rating is text.
        exogenous: Accept an action that predicts every response, which is otherwise taken for a leak.
        prior: None is maximum likelihood.
    """
    roles = {"response": response, "action": action, "outcome": outcome, "rating": rating}
    for role, column in roles.items():
        if not isinstance(column, str) and (column is not None or role == "response"):
            raise ValueError(f"{role} must be a column's name, not {column!r}")
    if trusting is None and response not in _TRUSTING:
        raise ValueError(f"say which value of {response!r} shows trust with `trusting`, such as 0 or 'followed'")
    declared = dict(categories or {})
    for column in declared:
        checks.position(column, filter(None, roles.values()), "in categories, the column")
    if not isinstance(modes, list | tuple):
        count = checks.whole(modes, "modes")
        limits.check("modes", count, limits.MODES)
        modes = _NAMES.get(count) or ("trust", *(f"doubt_{level}" for level in range(1, count - 1)), "distrust")

    terms = [reference_to(action) if action else "1"]
    emissions: list[Emission] = [Categorical(response, terms, where=where, categories=declared.get(response))]
    if rating:
        emissions.append(Ordinal(rating, categories=declared.get(rating)))
    return Model(
        modes,
        emissions,
        [f"lag({reference_to(outcome)}, 1)" if outcome else "1"],
        prior,
        known=known,
        categories={column: declared.get(column, ()) for column in (action, outcome) if column},
        ranked_by=(response, _TRUSTING[response] if trusting is None else trusting),
        exogenous=[action] if action and exogenous else [],
    )
