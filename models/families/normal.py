"""Linear laws with noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from steersman.models import checks
from steersman.models.families.emission import Measured
from steersman.models.terms import syntax


@dataclass(frozen=True, kw_only=True)
class Continuous(Measured):
    """A law with noise. Unless `limits` gives them, its stops are found from samples piling up there.

    Attributes:
        noise_terms: Each mode's noise grows with the size of these terms, by gains of its own.
        shared_noise: "modes" gives every mode the same noise. "axes", or True, gives every axis the same.
        correlated: Let the noises of the axes be correlated, differently in each mode.
        censored: Score a sample by the probability of its cell on the device's grid, or of all beyond a stop.
            By default this is on for coarse devices and for sticks that reach their stops.
    """

    noise_terms: Sequence[str] = ()
    shared_noise: bool | str = False
    correlated: bool = False
    censored: bool | None = None

    SAVED = (*Measured.SAVED, "noise_terms", "shared_noise", "correlated", "censored")
    PARAMETERS: ClassVar[tuple[str, ...]] = ("noise", "noise_gains", "correlation")

    def __post_init__(self) -> None:
        super().__post_init__()
        terms = syntax.checked(self.noise_terms, "noise_terms") if self.noise_terms else ()
        # There is always a constant.
        self._set("noise_terms", tuple(term for term in terms if syntax.columns_in(term)))
        if self.shared_noise not in (False, True, "axes", "modes"):
            raise ValueError(f'shared_noise must be "modes", "axes" or False, not {self.shared_noise!r}')
        self._set("shared_noise", "axes" if self.shared_noise is True else self.shared_noise or False)
        for name in ("correlated", "censored"):
            if getattr(self, name) not in (True, False, None):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")
        for name, needs in (("noise_gains", "noise_terms"), ("correlation", "correlated")):
            if name in {*self.fixed, *self.shared} - set(self.terms) and not getattr(self, needs):
                raise ValueError(f"{name!r} can be fixed or shared only with `{needs}`")

    @property
    def sizes(self) -> Sequence[str]:
        return self.noise_terms

    def reworded(self, reword: Callable[[Sequence[str]], Sequence[str]], **changes: Any) -> Self:
        return super().reworded(reword, noise_terms=reword(self.noise_terms) if self.noise_terms else (), **changes)


@dataclass(frozen=True, kw_only=True)
class Normal(Continuous):
    """A linear law with normal noise: `Normal("control", ["lag(error, 2)", "lag(control, 1)"])`."""

    FAMILY = "Normal"


@dataclass(frozen=True, kw_only=True)
class StudentT(Continuous):
    """A linear law with heavy-tailed noise. Each mode's degrees of freedom are estimated, unless `dof` fixes them."""

    dof: float | None = None

    FAMILY = "StudentT"
    SAVED = (*Continuous.SAVED, "dof")
    PARAMETERS = (*Continuous.PARAMETERS, "dof")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dof is not None and not 1 <= checks.positive(self.dof, "dof") <= 1e5:
            raise ValueError(f"dof must be from 1 to 100,000, not {self.dof}")
        if self.dof is not None and "dof" in self.fixed.keys() - set(self.terms):
            raise ValueError("dof and fixed both give the degrees of freedom; keep one")
