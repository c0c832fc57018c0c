"""A switching model: its modes, what is done in each, and what moves a person between them."""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import KW_ONLY, asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from steersman.models import checks, limits
from steersman.models.families.categorical import Categorical
from steersman.models.families.emission import Emission, families, family_named
from steersman.models.families.normal import Continuous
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
        initial: The mode of a run's first sample: estimated by default, "uniform", "stationary" (as in the long run,
            for constant transitions), or probabilities, as a list or by mode.
        transition: Probabilities that are not estimated, whatever the context: a matrix, or `{from: row}`.
        fixed: Weights of context terms that are not estimated, as log odds of a move against staying: `{term: value}`,
            `{term: {from: value}}` or `{term: {from: {to: value}}}`.
        shared: Context terms that pull towards each mode alike, whatever the mode left.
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
    initial: Any = None
    transition: Any = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    shared: Sequence[str] = ()
    # A fit's own model remembers its training data's scales, so that `specify` can rebuild the fit. Copies do not.
    encoding: Any = field(default=None, init=False, repr=False, compare=False)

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
        self._check_moves()
        self._check_initial()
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
        if not isinstance(emissions, list | tuple) or not all(type(each) in families().values() for each in emissions):
            raise ValueError(f"emissions must be a list of {', '.join(families())}, not {emissions!r}")
        self._set("emissions", tuple(emissions))
        if not isinstance(self.known, str | None):
            raise ValueError(f"known must be a column's name, not {self.known!r}")
        checks.labels(self.observed, "the model's responses")
        for emission in emissions:
            self.in_mode(emission.fixed, 0)

    def _check_moves(self) -> None:
        fixed, shared = checks.ties(self.fixed, self.shared, self._given_contexts)
        self._set("fixed", fixed)
        self._set("shared", shared)
        self.in_mode(fixed, 0)
        if shared and len(set(self.contexts)) > 1:
            raise ValueError("shared context terms need the same context for every mode")
        if self.transition is not None:
            rows = checks.numbers(self.transition, "transition")
            if isinstance(rows, tuple) and len(rows) == self.mode_count:
                rows = dict(zip(self.mode_names, rows, strict=True))
            if not isinstance(rows, Mapping):
                raise ValueError(f"transition must have a row for each mode, or be {{from: row}}, not {rows!r}")
            names = self.mode_names
            rows = {
                names[self.mode_index(name)]: checks.chances(row, names, "transition") for name, row in rows.items()
            }
            self._set("transition", rows)
            for origin, destination in self.forbidden:
                if (row := rows.get(names[self.mode_index(origin)])) and row[self.mode_index(destination)]:
                    raise ValueError(f"transition gives a chance to the forbidden move {origin!r} to {destination!r}")
        for name, row in zip(self.mode_names, self.allowed, strict=True):
            if not row.any():
                raise ValueError(f"every move out of mode {name!r} is forbidden, staying included")

    def _check_initial(self) -> None:
        if not isinstance(self.initial, str | None):
            self._set("initial", checks.chances(self.initial, self.mode_names, "initial"))
        elif self.initial is not None:
            checks.position(self.initial, ("stationary", "uniform"), "initial")
        if self.initial == "stationary":
            if any(terms != ("1",) for terms in self.contexts):
                raise ValueError('initial="stationary" needs constant transitions, so the context must be ["1"]')
            reach = np.linalg.matrix_power(self.allowed + np.eye(self.mode_count), self.mode_count)
            if not reach.all():
                raise ValueError('initial="stationary" needs every mode to be reachable from every other')

    @property
    def _given_contexts(self) -> list[str]:
        lists = self.context.values() if isinstance(self.context, Mapping) else [self.context]
        return list(dict.fromkeys(term for terms in lists for term in terms))

    def in_mode(self, fixed: Mapping[str, Any], mode: int) -> dict[str, Any]:
        """Those of some fixed values that hold in one mode."""
        found = {}
        for name, value in fixed.items():
            by_mode = (
                {self.mode_index(key): each for key, each in value.items()} if isinstance(value, Mapping) else None
            )
            if by_mode is None or mode in by_mode:
                found[name] = value if by_mode is None else by_mode[mode]
        return found

    def reworded(self, reword: Callable[[Sequence[str]], Sequence[str]], emissions: Sequence[Emission]) -> "Model":
        """With other emissions, and each context put through `reword`, which may rename, repeat or drop terms."""
        contexts = [list(reword(terms)) or ["1"] for terms in self.contexts]
        kept = {term for terms in contexts for term in terms} if self.mode_count > 1 else ()
        return replace(
            self,
            emissions=emissions,
            context=dict(zip(self.mode_names, contexts, strict=True))
            if isinstance(self.context, Mapping)
            else contexts[0],
            fixed={new: value for term, value in self.fixed.items() for new in reword([term]) if new in kept},
            shared=list(dict.fromkeys(new for term in self.shared for new in reword([term]) if new in kept)),
        )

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
        for origin, row in (self.transition or {}).items():
            allowed[self.mode_index(origin)] = np.array(row) > 0
        return allowed

    def noise_sharers(self, emission: Emission) -> tuple[str, ...]:
        """The responses that have an emission's noise: its own axes, or else all lone responses that share theirs."""
        sharing = [each for each in self.emissions if isinstance(each, Continuous) and each.shared_noise == "axes"]
        if emission not in sharing:
            return ()
        lone = tuple(each.responses[0] for each in sharing if len(each.responses) == 1)
        return emission.responses if len(emission.responses) > 1 else lone

    @property
    def correlated(self) -> list[str]:
        """The responses whose noises are correlated."""
        tied = [each for each in self.emissions if isinstance(each, Continuous) and each.correlated]
        return [name for emission in tied for name in emission.responses]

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
        lists = [*self.contexts, *(each.all_terms for each in self.emissions)]
        return list(dict.fromkeys(term for terms in lists for term in terms))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as JSON or TOML would hold them."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        plain["emissions"] = [{"family": emission.FAMILY, **asdict(emission)} for emission in self.emissions]
        plain["prior"] = asdict(self.prior) if self.prior else "none"
        return plain

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Model":
        """The inverse of `to_dict`. Keys with defaults may be left out."""
        try:
            emissions = []
            for given in plain.get("emissions", []):
                options = {key: value for key, value in given.items() if key != "family"}
                emissions.append(family_named(given.get("family", "Normal"))(**options))
            prior = plain.get("prior", {})
            return cls(
                **{**plain, "emissions": emissions, "prior": None if prior == "none" else VirtualCounts(**prior)}
            )
        except (TypeError, AttributeError) as error:
            raise ValueError(f"not a valid model: {str(error).replace('.__init__()', '')}") from None
