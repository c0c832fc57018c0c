"""What a person does in a mode: one regression for each response."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

from steersman.models import checks, limits
from steersman.models.terms import syntax


@dataclass(frozen=True)
class Emission:
    """What all emissions share.

    Attributes:
        response: The column to explain. A list of numeric columns gives each its own gains on the same terms.
        terms: What it is regressed on, such as `"lag(error, 2)"`. `"1"` is the intercept.
        where: A term; samples where it is zero say nothing about this response.
        fixed: What is not estimated: `{name: value}`, or `{name: {mode: value}}` for some modes. A name is a term,
            for its gain, or another of the family's parameters, such as "noise".
        shared: The names, likewise, of what is the same in every mode.
    """

    response: Any
    terms: Sequence[str] = ("1",)
    _: KW_ONLY
    where: str | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    shared: Sequence[str] = ()

    # What files call the family, and the arguments that they hold. Both belong to the saved format.
    FAMILY: ClassVar[str]
    SAVED: ClassVar[tuple[str, ...]] = ("response", "terms", "where", "fixed", "shared")
    PARAMETERS: ClassVar[tuple[str, ...]] = ()  # besides the gains

    def __post_init__(self) -> None:
        if not isinstance(self.response, str):
            self._set("response", checks.labels(self.response, "the response"))
        if not all(isinstance(name, str) for name in self.responses):
            raise ValueError(f"a response is a column's name, not {self.response!r}")
        self._set("terms", syntax.checked(self.terms, f"the terms of {self.response!r}"))
        if self.where is not None:
            syntax.checked([self.where], "where")
        fixed, shared = checks.ties(self.fixed, self.shared, (*self.terms, *self.PARAMETERS))
        self._set("fixed", fixed)
        self._set("shared", shared)

    @property
    def responses(self) -> tuple[str, ...]:
        return (self.response,) if isinstance(self.response, str) else self.response

    @property
    def sizes(self) -> Sequence[str]:
        """The terms whose sizes the noise grows with."""
        return ()

    @property
    def all_terms(self) -> tuple[str, ...]:
        return (*self.terms, *self.sizes, *filter(None, [self.where]))

    def reworded(self, reword: Callable[[Sequence[str]], Sequence[str]], **changes: Any) -> Self:
        """With each list of terms put through `reword`, which may rename or drop them."""
        terms = list(reword(self.terms)) or ["1"]
        others = [name for name in self.PARAMETERS if name not in self.terms]
        names = {name: [name] for name in others} | {
            term: [new for new in reword([term]) if new in terms] for term in {*self.fixed, *self.shared} - set(others)
        }
        return replace(
            self,
            terms=terms,
            where=self.where and next(iter(reword([self.where])), self.where),
            fixed={new: value for name, value in self.fixed.items() for new in names[name]},
            shared=list(dict.fromkeys(new for name in self.shared for new in names[name])),
            **changes,
        )

    def impossible(self, values: Any) -> tuple[Any, str] | None:
        """Which of an array of responses the family cannot give, and what it expects; None if it can give any."""
        return None

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class Discrete(Emission):
    """A response from a list. `categories` declares it; by default it is the sorted values of the training data."""

    categories: Sequence | None = None

    SAVED = (*Emission.SAVED, "categories")
    ORDERED: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.responses) > 1:
            raise ValueError(f"{self.FAMILY} takes one response; make one emission for each of {self.response}")
        self._set("response", self.responses[0])
        if self.categories is not None:
            self._set("categories", checks.labels(self.categories, f"the categories of {self.response!r}"))
            limits.check(f"categories of {self.response!r}", len(self.categories), limits.CATEGORIES)


@dataclass(frozen=True, kw_only=True)
class Measured(Emission):
    """A response that comes through a device.

    Attributes:
        resolution: The device's step, which sets the noise floor. By default it is found from the data; 0 is no floor.
        limits: Its lower and upper stop.
    """

    resolution: float | None = None
    limits: Sequence[float] | None = None

    SAVED = (*Emission.SAVED, "resolution", "limits")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resolution is not None:
            self._set("resolution", checks.positive(self.resolution, "resolution", or_zero=True))
        if self.limits is not None:
            stops = checks.labels(self.limits, "limits")
            if len(stops) != 2 or any(isinstance(stop, str) for stop in stops) or not stops[0] < stops[1]:
                raise ValueError(f"limits must be (lower, upper), not {self.limits!r}")
            self._set("limits", stops)


@cache
def families() -> dict[str, type[Emission]]:
    """Each family in this folder, by its saved name."""
    modules = [import_module(f"{__package__}.{each.name}") for each in pkgutil.iter_modules([Path(__file__).parent])]
    classes = [each for module in modules for each in vars(module).values() if isinstance(each, type)]
    return {each.FAMILY: each for each in classes if issubclass(each, Emission) and "FAMILY" in vars(each)}


def family_named(name: Any) -> type[Emission]:
    known = families()
    return list(known.values())[checks.position(name, known, "the family")]
