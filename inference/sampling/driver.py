"""Run chains on a target until they can be trusted. One operator and a population both come through here."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from steersman.inference.kernels.whitened import Sampled
from steersman.inference.results.diagnostics import R_HAT_LIMIT, Diagnostics, diagnose
from steersman.inference.sampling.nuts import TARGET_ACCEPT, Chains, ChainSettings, run_nuts
from steersman.models import limits

ATTEMPTS = 3
_COSTLY = 128  # gradients a kept draw, past which more thinning is slow and unlikely to settle a disagreement


class Target(Protocol):
    """A posterior, in coordinates where it is close to a standard normal."""

    @property
    def sampled(self) -> Sampled:
        """Its log density in those coordinates."""

    def placed(self, white: np.ndarray) -> np.ndarray:
        """Draws of shape (chain, draw, size) in the posterior's own coordinates, which may have more axes."""

    def labelled(self, draws: np.ndarray) -> tuple[list[str], np.ndarray]:
        """What users read of placed draws, as (chain, draw, label), with the modes numbered alike throughout."""

    def improved(self, draws: np.ndarray) -> tuple[Self, bool]:
        """The target whitened again from placed draws, and whether it has moved to a better optimum."""


@dataclass(frozen=True)
class Attempt[T: Target]:
    target: T
    chains: Chains
    diagnostics: Diagnostics


def run_chains(target: Target, settings: ChainSettings, rng: np.random.Generator, thinning: int = 1) -> Chains:
    """Placed draws from one unchecked run."""
    chains = run_nuts(target.sampled, settings, thinning, rng)
    return replace(chains, draws=target.placed(chains.draws))


def converge[T: Target](target: T, settings: ChainSettings, rng: np.random.Generator) -> Attempt[T]:
    """The last attempt. Divergences call for smaller steps, and disagreement for longer chains.

    With a `target_accept` of the user's own there is only one.
    """
    # Short chains disagree by chance, and running them again would not help.
    allowed = 1 + (R_HAT_LIMIT - 1) * max(1, ChainSettings.draws / settings.draws)
    accept, thinning = settings.target_accept or TARGET_ACCEPT, 1
    for left in reversed(range(1 if settings.target_accept else ATTEMPTS)):
        chains = run_chains(target, replace(settings, target_accept=accept), rng, thinning)
        divergences = int(chains.statistics["diverging"].sum())
        diagnostics = diagnose(*target.labelled(chains.draws), divergences, settings.cores)
        if not left or not (divergences or diagnostics.r_hat > allowed):
            break
        better, moved = target.improved(chains.draws)
        if divergences:
            accept = 1 - (1 - accept) / 5
        elif not moved:
            costly = chains.statistics["n_steps"].mean() * thinning > _COSTLY
            if costly or settings.numbers(target.sampled.size, 2 * thinning) > limits.NUMBERS:
                break
            accept, thinning = 1 - (1 - accept) / 1.5, 2 * thinning
        target = better
    return Attempt(target, chains, diagnostics)
