"""Which levels a user asks for, and which parameters vary at each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steersman.inference.parameters.named import Parameters
from steersman.models import checks

type Choice = bool | str | Sequence[str]  # every parameter, none, or those named
type EffectTerms = str | Sequence[str] | Mapping[str, Choice]

# A name stands for all that users would count as part of it.
_PARTS = {"noise": ("noise_gains",), "transition": ("transition_weights",)}


@dataclass(frozen=True)
class Levels:
    """The options of `sample` that shape the hierarchy. `effects` holds each term with the parameters that it moves."""

    runs_vary: Choice = False
    operators_vary: Choice = False
    effects: Any = ()
    by: str | None = None

    @property
    def needs_chains(self) -> bool:
        """Whether the optimum of the pooled runs would be no stand-in for the posterior."""
        return bool(self.operators_vary or self.effects)

    @classmethod
    def of(
        cls,
        pooling: str = "complete",
        runs_vary: Choice = True,
        operators_vary: Choice | None = None,
        effects: EffectTerms | None = None,
        by: str | None = None,
    ) -> "Levels":
        partial = bool(checks.position(pooling, ("complete", "partial"), "pooling"))
        if by is not None and not partial:
            raise ValueError('by= needs pooling="partial"; for a separate posterior of each group, use sample_each')
        if operators_vary is not None and not partial:
            raise ValueError('operators_vary= needs pooling="partial"')
        people = partial and _checked(True if operators_vary is None else operators_vary, "operators_vary")
        if partial and not people:
            raise ValueError('with pooling="partial", some parameters must vary between operators')
        if not isinstance(effects, Mapping):
            listed = [effects] if isinstance(effects, str) else effects
            effects = dict.fromkeys(checks.labels(listed, "effects") if listed else (), True)
        if not all(isinstance(term, str) for term in effects):
            raise ValueError(f"effects are columns or terms, such as 'age' or 'centred(run)', not {list(effects)}")
        moved = tuple((term, _checked(choice, f"the effect of {term}")) for term, choice in effects.items())
        return cls(_checked(runs_vary, "runs_vary"), people, tuple(pair for pair in moved if pair[1]), by)


def _checked(choice: Any, what: str) -> bool | tuple[str, ...]:
    if isinstance(choice, bool | np.bool_):
        return bool(choice)
    names = [choice] if isinstance(choice, str) else choice
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{what} must be True, False or names of parameters, such as ['noise'], not {choice!r}")
    return tuple(names) or False


def chosen(parameters: Parameters, choice: Choice) -> np.ndarray:
    """Which entries of a point a choice stands for."""
    layout = parameters.layout
    if isinstance(choice, bool):
        return np.full(layout.free, choice)
    found = np.zeros(layout.free, dtype=bool)
    for wanted in choice:
        checks.position(wanted, dict.fromkeys([*parameters.named, *parameters.kinds.values()]), "the parameter")
        ending = wanted.removeprefix(kind := parameters.kinds.get(wanted, wanted))
        names = {wanted, *(part + ending for part in _PARTS.get(kind, ()))}
        reads = [each.reads for name, each in parameters.named.items() if {name, parameters.kinds[name]} & names]
        index = layout.index[np.any(reads, axis=0)]
        if not (index >= 0).any():
            raise ValueError(f"the model fixes {wanted!r}, so it cannot vary or have an effect")
        found[index[index >= 0]] = True
    return found
