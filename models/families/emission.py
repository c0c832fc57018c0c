"""What a person does in a mode: one regression for each response."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any

from steersman.models import checks, limits
from steersman.models.terms import syntax


@dataclass(frozen=True)
class Emission:
    """What all emissions share.

    Attributes:
        response: The column to explain.
        terms: What it is regressed on, such as `"lag(error, 2)"`. `"1"` is the intercept.
        where: A term; samples where it is zero say nothing about this response.
    """

    response: Any
    terms: Sequence[str] = ("1",)
    _: KW_ONLY
    where: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.response, str):
            self._set("response", checks.labels(self.response, "the response"))
        if not all(isinstance(name, str) for name in self.responses):
            raise ValueError(f"a response is a column's name, not {self.response!r}")
        if len(self.responses) > 1 and not isinstance(self, Continuous):
            raise ValueError(f"{type(self).__name__} takes one response; make one emission for each of {self.response}")
        self._set("terms", syntax.checked(self.terms, f"the terms of {self.response!r}"))
        if self.where is not None:
            syntax.checked([self.where], "where")

    @property
    def responses(self) -> tuple[str, ...]:
        return (self.response,) if isinstance(self.response, str) else self.response

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class Linear(Emission):
    """An emission with one gain for each mode and term.

    Attributes:
        fixed: Gains that are not estimated: `{term: value}`, or `{term: {mode: value}}` for some modes.
        shared: Terms whose gain is the same in every mode.
    """

    fixed: Mapping[str, Any] = field(default_factory=dict)
    shared: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("shared", syntax.checked(self.shared, "shared") if self.shared else ())
        if not isinstance(self.fixed, Mapping):
            raise ValueError(f"fixed must map terms to gains, not {self.fixed!r}")
        for term in (*self.fixed, *self.shared):
            checks.position(term, self.terms, "the fixed or shared term")
        for term, gains in self.fixed.items():
            for gain in gains.values() if isinstance(gains, Mapping) else [gains]:
                checks.positive(
                    abs(gain) if isinstance(gain, Real) else gain, f"the size of {term}'s gain", or_zero=True
                )


@dataclass(frozen=True, kw_only=True)
class Continuous(Linear):
    """A linear law with noise. `response` may list several axes, each of which gets its own gains on the same terms.

    Attributes:
        shared_noise: One noise for all the listed axes, as in the 1998 paper.
        resolution: The device's step, which sets the noise floor. By default it is found from the data; 0 is no floor.
        limits: The stick's lower and upper stop. By default they are found from samples piling up there.
        censored: Score a sample by the probability of its cell on the device's grid, or of all beyond a stop.
            By default this is on for coarse devices and for sticks that reach their stops.
    """

    shared_noise: bool = False
    resolution: float | None = None
    limits: Sequence[float] | None = None
    censored: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resolution is not None:
            self._set("resolution", checks.positive(self.resolution, "resolution", or_zero=True))
        if self.limits is not None:
            stops = checks.labels(self.limits, "limits")
            if len(stops) != 2 or any(isinstance(stop, str) for stop in stops) or not stops[0] < stops[1]:
                raise ValueError(f"limits must be (lower, upper), not {self.limits!r}")
            self._set("limits", stops)


@dataclass(frozen=True, kw_only=True)
class Normal(Continuous):
    """A linear law with normal noise: `Normal("control", ["lag(error, 2)", "lag(control, 1)"])`."""


@dataclass(frozen=True, kw_only=True)
class StudentT(Continuous):
    """A linear law with heavy-tailed noise. Each mode's degrees of freedom are estimated, unless `dof` fixes them."""

    dof: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dof is not None and not 1 <= checks.positive(self.dof, "dof") <= 1e5:
            raise ValueError(f"dof must be from 1 to 100,000, not {self.dof}")


@dataclass(frozen=True, kw_only=True)
class Discrete(Emission):
    """A response from a list. `categories` declares it; by default it is the sorted values of the training data."""

    categories: Sequence | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.categories is not None:
            self._set("categories", checks.labels(self.categories, f"the categories of {self.response!r}"))
            limits.check(f"categories of {self.response!r}", len(self.categories), limits.CATEGORIES)


@dataclass(frozen=True, kw_only=True)
class Categorical(Discrete):
    """A choice. With the default terms it is an observation matrix; with others, a softmax regression on them."""


@dataclass(frozen=True, kw_only=True)
class Ordinal(Discrete, Linear):
    """A rating, by ordered logit. The modes share cutpoints, centred on zero, and differ in their gains."""


FAMILIES: dict[str, type[Emission]] = {kind.__name__: kind for kind in (Normal, StudentT, Categorical, Ordinal)}
