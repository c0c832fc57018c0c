"""A switching model: its modes, what is done in each, and what moves a person between them."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from typing import Any

import numpy as np

from steersman.models import checks, limits
from steersman.models.families.emission import FAMILIES, Categorical, Emission, Linear
from steersman.models.priors import VirtualCounts
from steersman.models.terms import syntax


@dataclass(frozen=True)
class Model:
    """A person is in one hidden mode at a time, and `P(j now | i before) = softmax_j(weights[i, j] · context)`.

    Attributes:
        modes: How many, or their names.
        emissions: One regression for each response. A later one may use the current value of an earlier one's response.
        context: The terms that drive a switch, or `{mode: terms}` for each mode of origin.
        prior: None is maximum likelihood.
        forbidden: Pairs `(from, to)` that never happen.
        known: A column that holds the mode where it is known, and is empty elsewhere.
        categories: The values of discrete columns that terms use. A numeric column listed here becomes indicators.
            An empty list finds the values in the data, with "(empty)" for empty cells.
        ranked_by: `(response, category)`: the modes are listed by falling chance of this categorical response's value.
        exogenous: Columns that are settled before the responses, and so are not checked for giving them away.
        prune: Drop terms whose columns the training data lacks, or which repeat the terms before them.
    """

    modes: Any
    emissions: Sequence[Emission]
    context: Any = ("1",)
    prior: VirtualCounts | None = VirtualCounts()
    _: KW_ONLY
    forbidden: Sequence[Sequence] = ()
    known: str | None = None
    categories: Mapping[str, Sequence] = field(default_factory=dict)
    ranked_by: Sequence | None = None
    exogenous: Sequence[str] = ()
    prune: bool = False

    def __post_init__(self) -> None:
        named = isinstance(self.modes, list | tuple)
        self._set("modes", checks.labels(self.modes, "modes") if named else checks.whole(self.modes, "modes"))
        limits.check("modes", self.mode_count, limits.MODES)
        self._check_emissions()
        if isinstance(self.context, Mapping):
            given = {self.mode_index(mode): syntax.checked(terms, "context") for mode, terms in self.context.items()}
            self._set("context", {name: given.get(index, ("1",)) for index, name in enumerate(self.mode_names)})
        else:
            self._set("context", syntax.checked(self.context, "context"))
        if not isinstance(self.prior, VirtualCounts | None):
            raise ValueError(f"prior must be VirtualCounts(...) or None, not {self.prior!r}")
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in self.forbidden):
            raise ValueError(f"forbidden must list pairs (from, to), not {self.forbidden!r}")
        self._set("forbidden", tuple(map(tuple, self.forbidden)))
        for name, row in zip(self.mode_names, self.allowed, strict=True):
            if not row.any():
                raise ValueError(f"every move out of mode {name!r} is forbidden, staying included")
        declared = {
            name: ()
            if isinstance(values, Sized) and not len(values)
            else checks.labels(values, f"the categories of {name!r}")
            for name, values in self.categories.items()
        }
        self._set("categories", declared)
        self._set("exogenous", checks.labels(self.exogenous, "exogenous") if self.exogenous else ())
        if self.ranked_by is not None:
            choices = [each.response for each in self.emissions if isinstance(each, Categorical)]
            if not isinstance(self.ranked_by, list | tuple) or len(self.ranked_by) != 2:
                raise ValueError(f"ranked_by must be (response, category), not {self.ranked_by!r}")
            checks.position(self.ranked_by[0], choices, "in ranked_by, the categorical response")
            self._set("ranked_by", tuple(self.ranked_by))

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check_emissions(self) -> None:
        emissions = [self.emissions] if isinstance(self.emissions, Emission) else self.emissions
        if not isinstance(emissions, list | tuple) or not all(type(each) in FAMILIES.values() for each in emissions):
            raise ValueError(f"emissions must be a list of {', '.join(FAMILIES)}, not {emissions!r}")
        self._set("emissions", tuple(emissions))
        if not isinstance(self.known, str | None):
            raise ValueError(f"known must be a column's name, not {self.known!r}")
        checks.labels(self.observed, "the model's responses")
        for emission in emissions:
            for gains in emission.fixed.values() if isinstance(emission, Linear) else ():
                for mode in gains if isinstance(gains, Mapping) else ():
                    self.mode_index(mode)

    @property
    def mode_count(self) -> int:
        return self.modes if isinstance(self.modes, int) else len(self.modes)

    @property
    def mode_names(self) -> tuple:
        """The modes' names, or their numbers from 0."""
        return tuple(range(self.modes)) if isinstance(self.modes, int) else self.modes

    def mode_index(self, mode: object) -> int:
        return checks.position(mode, self.mode_names, "the mode")

    @property
    def contexts(self) -> list[tuple[str, ...]]:
        """The context terms of each mode of origin. A single mode has nowhere to go, and needs none."""
        if self.mode_count == 1:
            return [("1",)]
        return list(self.context.values()) if isinstance(self.context, Mapping) else [self.context] * self.mode_count

    @property
    def allowed(self) -> np.ndarray:
        """Which moves can happen, of shape (from, to)."""
        allowed = np.ones((self.mode_count, self.mode_count), dtype=bool)
        for origin, destination in self.forbidden:
            allowed[self.mode_index(origin), self.mode_index(destination)] = False
        return allowed

    @property
    def responses(self) -> list[str]:
        return [name for emission in self.emissions for name in emission.responses]

    @property
    def observed(self) -> list[str]:
        """The columns that the likelihood explains: the responses, then the known modes."""
        return self.responses + ([self.known] if self.known else [])

    @property
    def terms(self) -> list[str]:
        """Every distinct term."""
        lists = [*self.contexts, *([*each.terms, *filter(None, [each.where])] for each in self.emissions)]
        return list(dict.fromkeys(term for terms in lists for term in terms))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as JSON or TOML would hold them."""
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        plain["emissions"] = [{"family": type(emission).__name__, **asdict(emission)} for emission in self.emissions]
        plain["prior"] = asdict(self.prior) if self.prior else "none"
        return plain

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Model":
        """The inverse of `to_dict`. Keys with defaults may be left out."""
        try:
            emissions = []
            for given in plain.get("emissions", []):
                family = list(FAMILIES)[checks.position(given.get("family", "Normal"), FAMILIES, "the family")]
                emissions.append(FAMILIES[family](**{key: value for key, value in given.items() if key != "family"}))
            prior = plain.get("prior", {})
            return cls(
                **{**plain, "emissions": emissions, "prior": None if prior == "none" else VirtualCounts(**prior)}
            )
        except (TypeError, AttributeError) as error:
            raise ValueError(f"not a valid model: {str(error).replace('.__init__()', '')}") from None
