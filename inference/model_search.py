"""A search for a pilot's structure: a cheap climb by BIC, then a careful one by cross-validation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from steersman.inference.comparison import Comparison, criteria, cross_validated, possible
from steersman.inference.contest import Contest, Rules
from steersman.inference.ranking import NEGLIGIBLE
from steersman.models import checks
from steersman.models.emissions import Normal, StudentT
from steersman.models.model import Model
from steersman.models.runs import Runs
from steersman.models.terms import syntax

_SIDE = "sign(lag(centred(control), 1))"
CONTEXTS: Mapping[str, Sequence[str]] = {
    "none": ("1",),
    "paper": ("1", "lag(rate(error), {delay})", "abs(lag(error, {delay}))"),
    "sizes": ("1", "abs(lag(rate(error), {delay}))", "abs(lag(error, {delay}))"),
    "symmetric": (
        "1",
        "abs(lag(rate(error), {delay}))",
        "abs(lag(error, {delay}))",
        "abs(lag(diff(control), 1))",
        "abs(lag(centred(control), 1))",
        _SIDE + " * lag(error, {delay})",
        _SIDE + " * lag(rate(error), {delay})",
    ),
}
NOISES = {"normal": Normal, "student": StudentT}
_LONGEST_DELAY = 0.6  # seconds
_WITHIN_NOISE = 2.0  # standard errors of a difference


@dataclass(frozen=True)
class Structure:
    """One point of the search. `delay` is in samples, and `lags` counts those of both the error and the control."""

    modes: int
    delay: int
    lags: int
    context: str
    noise: str

    def __str__(self) -> str:
        context = f" context={self.context}" * (self.modes > 1)
        return f"modes={self.modes} delay={self.delay} lags={self.lags}{context} noise={self.noise}"


@dataclass(frozen=True)
class Space:
    """The values that each field of `Structure` may take, and the terms that they stand for."""

    values: Mapping[str, Sequence]
    contexts: Mapping[str, Sequence[str]]
    terms: Sequence[str]

    def model(self, structure: Structure) -> Model:
        def delayed(terms: Iterable[str]) -> list[str]:
            return [term.replace("{delay}", str(structure.delay)) for term in terms]

        errors = [f"lag(error, {structure.delay + lag})" for lag in range(structure.lags)]
        controls = [f"lag(control, {1 + lag})" for lag in range(structure.lags)]
        law = NOISES[structure.noise]("control", [*errors, *controls, *delayed(self.terms)])
        return Model(structure.modes, [law], delayed(self.contexts[structure.context]))

    def named(self, structures: Iterable[Structure]) -> dict[str, Model]:
        return {str(structure): self.model(structure) for structure in structures}

    def along(self, centre: Structure, axis: str) -> list[Structure]:
        """Every value of one field."""
        return [replace(centre, **{axis: value}) for value in self.values[axis]]

    def near(self, centre: Structure, axis: str) -> list[Structure]:
        """One step either way in a field."""
        place = self.values[axis].index(getattr(centre, axis))
        return self.along(centre, axis)[max(place - 1, 0) : place + 2]

    def neighbours(self, centre: Structure) -> list[Structure]:
        found = [each for axis in ("modes", "delay", "lags") for each in self.near(centre, axis)]
        # A shorter delay with one more lag holds the same law, so those two fields must be able to move together.
        found += [
            each
            for shifted in self.near(centre, "delay")
            for each in self.near(shifted, "lags")
            if (each.delay - centre.delay) * (each.lags - centre.lags) < 0
        ]
        return found + self.along(centre, "context") + self.along(centre, "noise")


@dataclass(frozen=True, eq=False, repr=False)
class ModelSearch:
    """What `search_models` found.

    Attributes:
        structure: The chosen `modes`, `delay`, `lags`, `context` and `noise`.
        comparison: Of the structures that were cross-validated.
        screened: `parameters`, `aic` and `bic` of those that the first stage tried, best first.
        models: Every structure tried, by name.
    """

    structure: Structure
    comparison: Comparison
    screened: pd.DataFrame
    models: Mapping[str, Model]
    notes: list[str]

    @property
    def name(self) -> str:
        return str(self.structure)

    @property
    def model(self) -> Model:
        """The chosen model, ready for `fit` or `sample`."""
        return self.models[self.name]

    @property
    def table(self) -> pd.DataFrame:
        """As from `compare`. The chosen model need not be first."""
        return self.comparison.table

    def __repr__(self) -> str:
        return "\n".join([repr(self.comparison), *self.notes])


def search_space(
    dt: float | None, modes: Any, delays: Any, lags: Any, contexts: Any, noise: Any, terms: Sequence[str]
) -> Space:
    """Check the options of `search_models`."""

    def listed(values: Any, what: str) -> tuple:
        return checks.labels(values if pd.api.types.is_list_like(values) else [values], what)

    def counts(values: Any, what: str) -> list[int]:
        return sorted(checks.whole(value, f"each of {what}") for value in listed(values, what))

    def names(values: Any, known: Iterable[str], what: str) -> list[str]:
        return [list(known)[checks.position(value, known, f"the {what}")] for value in listed(values, what)]

    if dt is None:
        raise ValueError("the search is for tracking runs, which have a time column; use compare for trials")
    if not isinstance(contexts, Mapping):
        contexts = {name: CONTEXTS[name] for name in names(contexts, CONTEXTS, "context")}
    for given in [*contexts.values(), *([terms] if terms else [])]:
        if isinstance(given, str):
            raise ValueError(f"terms and contexts are lists, such as [{given!r}]")
        syntax.checked([str(term).replace("{delay}", "1") for term in given], "a context")
    values = {
        "modes": counts(modes, "modes"),
        "delay": counts(range(1, max(2, round(_LONGEST_DELAY / dt)) + 1) if delays is None else delays, "delays"),
        "lags": counts(lags, "lags"),
        "context": list(listed(list(contexts), "contexts")),
        "noise": names(noise, NOISES, "noise"),
    }
    return Space(values, contexts, terms)


def search_structures(space: Space, runs: Runs, rules: Rules) -> ModelSearch:
    """See `search_models`."""
    values = space.values
    largest = Structure(*(choices[-1] for choices in values.values()))
    contest = Contest(space.named(space.along(largest, "context")), runs, rules)
    current, screened, seen = _screen(space, contest)

    entered: dict[str, Structure] = {}
    while fresh := {str(each): each for each in space.neighbours(current) if str(each) not in entered}:
        entered |= fresh
        comparison = cross_validated(contest, space.named(entered.values()))
        current = entered[simplest_within_noise(comparison.table)]

    leader = comparison.table.index[0]
    notes = [
        f"Chose {current}: "
        + ("it predicts best." if leader == str(current) else f"the simplest that is within noise of {leader}.")
    ]
    notes += [
        f"{axis}={values[axis][-1]} is the largest value tried; a larger one may do better."
        for axis in ("modes", "delay", "lags")
        if len(values[axis]) > 1 and getattr(current, axis) == values[axis][-1]
    ]
    return ModelSearch(current, comparison, screened, space.named((seen | entered).values()), notes)


def simplest_within_noise(table: pd.DataFrame) -> str:
    """Of the candidates within two standard errors, or four nats, of the best: the best with the fewest parameters."""
    close = table[-table["elpd_diff"] <= (_WITHIN_NOISE * table["dse"].fillna(0)).clip(lower=NEGLIGIBLE)]
    return str(close.sort_values("parameters", kind="stable").index[0])


def _screen(space: Space, contest: Contest) -> tuple[Structure, pd.DataFrame, dict[str, Structure]]:
    """Climb by BIC, which costs one fit a structure where cross-validation costs one more for each fold."""
    wholes, values = [task for task in contest.tasks if task.whole], space.values
    seen: dict[str, Structure] = {}

    def best_with(structures: list[Structure]) -> tuple[Structure, pd.DataFrame]:
        seen.update({str(each): each for each in structures})
        results, notes = possible(contest.run(space.named(seen.values()), wholes, "point"))
        table = criteria(results).sort_values("bic", kind="stable").rename_axis("model")
        if table["bic"].isna().all():
            raise ValueError(f"no structure could be fitted. {[*notes, *contest.notes, ''][0]}".strip())
        return seen[table.index[0]], table

    # Two modes are cheap, and already free the delay from the noise of a person who sometimes rests.
    modes, lags = (min(values[axis], key=lambda value: abs(value - 2)) for axis in ("modes", "lags"))
    current = Structure(modes, values["delay"][0], lags, values["context"][0], values["noise"][0])
    current, table = best_with(space.along(current, "delay"))
    while any(str(each) not in seen for each in space.neighbours(current)):
        current, table = best_with(space.neighbours(current))
    return current, table, seen
