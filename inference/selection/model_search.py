"""A search for a pilot's structure: a cheap climb by BIC, then a careful one by cross-validation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd

from steersman.inference.parallel.resuming import Ledger
from steersman.inference.selection.comparison import Comparison, criteria, cross_validated, without_hopeless
from steersman.inference.selection.cross_validation import ComparisonOptions, CrossValidation
from steersman.inference.selection.ranking import NEGLIGIBLE
from steersman.models import checks, limits
from steersman.models.data.runs import Runs
from steersman.models.families.normal import Normal, StudentT
from steersman.models.model import Model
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
_MOST_VALUES = 1000  # of each option
_LONGEST_DELAY = 0.6  # seconds
_WITHIN_NOISE = 2.0  # standard errors of a difference
_COSTS = (1.0, 5.0)  # held-out nats that a parameter may cost: AIC's figure, and a generous one for a wrong model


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
class SearchSpace:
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

    def steps(self, centre: Structure) -> list[list[Structure]]:
        """A structure's neighbours by the kind of change, in the order worth trying them."""
        # A shorter delay with one more lag holds the same law, so those two fields must be able to move together.
        traded = [
            each
            for shifted in self.near(centre, "delay")
            for each in self.near(shifted, "lags")
            if (each.delay - centre.delay) * (each.lags - centre.lags) < 0
        ]
        timing = [*self.near(centre, "delay"), *self.near(centre, "lags"), *traded]
        return [self.near(centre, "modes"), self.along(centre, "context"), timing, self.along(centre, "noise")]


@dataclass(frozen=True, eq=False, repr=False)
class ModelSearch:
    """What `search_models` found.

    Attributes:
        structure: The chosen `modes`, `delay`, `lags`, `context` and `noise`.
        comparison: Of the structures that were cross-validated.
        screened: `parameters`, `aic` and `bic` of every structure tried, by BIC.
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
) -> SearchSpace:
    """Check the options of `search_models`."""

    def listed(values: Any, what: str) -> tuple:
        first = list(islice(values, _MOST_VALUES + 1)) if pd.api.types.is_list_like(values) else [values]
        if len(first) > _MOST_VALUES:
            raise ValueError(f"{what}: a search can try at most {_MOST_VALUES:,} values, which is its limit")
        return checks.labels(first, what)

    def counts(values: Any, what: str, largest: int) -> list[int]:
        ordered = sorted(checks.whole(value, f"each of {what}") for value in listed(values, what))
        limits.check(what, ordered[-1], largest)
        return ordered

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
    if delays is None:
        delays = range(1, max(2, round(_LONGEST_DELAY / dt)) + 1)
    values = {
        "modes": counts(modes, "modes", limits.MODES),
        "delay": counts(delays, "delays", limits.LAG),
        "lags": counts(lags, "lags", limits.TERMS // 2),
        "context": list(listed(list(contexts), "contexts")),
        "noise": names(noise, NOISES, "noise"),
    }
    return SearchSpace(values, contexts, terms)


def search_structures(space: SearchSpace, runs: Runs, options: ComparisonOptions, ledger: Ledger) -> ModelSearch:
    """See `search_models`."""
    values = space.values
    largest = Structure(*(choices[-1] for choices in values.values()))
    validation = CrossValidation(space.named(space.along(largest, "context")), runs, options, ledger)
    screen, groups = _Screen(space, validation), len(validation.groups)
    current = screen.climb()

    entered: dict[str, Structure] = {}
    while fresh := {str(each): each for each in screen.rivals(current) if str(each) not in entered}:
        entered |= fresh
        comparison = cross_validated(validation, space.named(entered.values()))
        current = entered[simplest_within_noise(comparison.table, groups)]

    leader = comparison.table.index[0]
    reason = "it predicts best" if leader == str(current) else f"it is the simplest within noise of {leader}"
    notes = [f"Chose {current} from {len(screen.seen)} structures tried: {reason}."]
    notes += [
        f"{axis}={values[axis][-1]} is the largest value tried; a larger one may do better."
        for axis in ("modes", "delay", "lags")
        if len(values[axis]) > 1 and getattr(current, axis) == values[axis][-1]
    ]
    return ModelSearch(current, comparison, screen.table, space.named(screen.seen.values()), notes)


def simplest_within_noise(table: pd.DataFrame, fits: int = 1) -> str:
    """The best of the candidates with the fewest parameters, among those within noise of the leader.

    That is four nats, or two standard errors but no more than a nat for each parameter saved over all the `fits`.
    Without that cap, a candidate that fails badly on one block would be excused by the error that its failure causes.
    """
    saved = fits * (table["parameters"].iloc[0] - table["parameters"])
    allowed = (_WITHIN_NOISE * table["dse"]).clip(upper=saved).fillna(0).clip(lower=NEGLIGIBLE)
    return str(table[-table["elpd_diff"] <= allowed].sort_values("parameters", kind="stable").index[0])


class _Screen:
    """Information criteria, which cost one fit a structure where cross-validation costs one more for each fold."""

    def __init__(self, space: SearchSpace, validation: CrossValidation) -> None:
        self.space, self.validation = space, validation
        self.seen: dict[str, Structure] = {}
        self.table = pd.DataFrame()

    def climb(self) -> Structure:
        """Improve BIC one kind of step at a time, until no neighbour is better."""
        space, values = self.space, self.space.values
        # Two modes are cheap, and already free the delay from the noise of a person who sometimes rests.
        modes, lags = (min(values[axis], key=lambda value: abs(value - 2)) for axis in ("modes", "lags"))
        current = Structure(modes, values["delay"][0], lags, values["context"][0], values["noise"][0])
        current = self._best_with(space.along(current, "delay"))
        while steps := [step for step in space.steps(current) if any(str(each) not in self.seen for each in step)]:
            current = self._best_with(steps[0])
        return current

    def rivals(self, centre: Structure) -> list[Structure]:
        """The centre, and the neighbours that would match it at any plausible cost of a parameter."""
        neighbours = [each for step in self.space.steps(centre) for each in step]
        self._best_with(neighbours)
        ahead = self.table - self.table.loc[str(centre)]
        extra = len(self.validation.groups) * ahead["parameters"]
        gain = extra - ahead["aic"] / 2
        hopeful = gain - extra * extra.gt(0).map({True: _COSTS[0], False: _COSTS[1]}) > -NEGLIGIBLE
        return [centre, *(each for each in neighbours if hopeful[str(each)])]

    def _best_with(self, structures: list[Structure]) -> Structure:
        self.seen |= {str(each): each for each in structures}
        wholes = [fit for fit in self.validation.fits if fit.whole]
        results, notes = without_hopeless(self.validation.run(self.space.named(self.seen.values()), wholes))
        self.table = criteria(results).sort_values("bic", kind="stable").rename_axis("model")
        if self.table["bic"].isna().all():
            raise ValueError(f"no structure could be fitted. {[*notes, *self.validation.notes, ''][0]}".strip())
        return self.seen[self.table.index[0]]
