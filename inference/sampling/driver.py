"""Run chains on a target until they can be trusted. Every posterior comes through here."""

from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.results.diagnostics import ESS_LIMIT, Diagnostics, chance_r_hat, diagnose
from steersman.inference.sampling.nuts import Chains, ChainSettings
from steersman.inference.sampling.readings import Reading, heaviest, scout, scouted
from steersman.inference.sampling.target import Target

ATTEMPTS = 6
_COSTLY = 300  # gradients a kept draw, past which longer chains are slow and unlikely to settle a disagreement
_BURNT = 1.1  # Chains with a higher R-hat were still finding their way, so their draws are not kept.
_ACCEPT = {False: 0.8, True: 0.88}  # by whether there are spreads, whose tails need shorter steps
_MOST_ACCEPT = 0.99


@dataclass(frozen=True)
class Attempt:
    """`others` are the readings that the chains were taken away from."""

    target: Target
    chains: Chains
    diagnostics: Diagnostics
    others: list[Reading]


def converge(target: Target, settings: ChainSettings, rng: np.random.Generator) -> Attempt:
    """Chains that disagree go on for as long again, and keep every second draw. Those that diverge take smaller steps.

    With a `target_accept` of the user's own they are run once.
    """
    others = list[Reading]()
    if target.uncertain:
        target, others = heaviest(*scout(target, settings, rng), settings, rng)
        target = scouted(target, settings, rng)
    accept, thinning, earlier = settings.target_accept or _ACCEPT[target.has_spreads], 1, None
    for left in reversed(range(1 if settings.target_accept else ATTEMPTS)):
        draws = settings.draws - (settings.draws // 2 if earlier else 0)
        chains = target.run(replace(settings, draws=draws, target_accept=accept), rng, thinning)
        chains = earlier.followed_by(chains) if earlier else chains
        diagnostics = diagnose(*target.labelled(chains), int(chains.statistics["diverging"].sum()), settings.cores)
        if not left or not (diagnostics.divergences or _unsettled(diagnostics, settings)):
            break
        found, earlier = list[Reading](), None
        if diagnostics.r_hat > _BURNT:
            better, found = heaviest(target, chains, settings, rng)
        else:
            better = target.improved(chains)
        if found:
            others += found
        elif diagnostics.divergences and accept < _MOST_ACCEPT:
            accept = min(1 - (1 - accept) / 3, _MOST_ACCEPT)
            thinning *= 1 + _unsettled(diagnostics, settings)
        elif 2 * chains.statistics["n_steps"].mean() > _COSTLY or not _unsettled(diagnostics, settings):
            break
        else:
            thinning, earlier = 2 * thinning, None if diagnostics.r_hat > _BURNT else target.carried(chains, better)
        target = better
    return Attempt(target, chains, diagnostics, others)


def _unsettled(diagnostics: Diagnostics, settings: ChainSettings) -> bool:
    enough = ESS_LIMIT * min(1, settings.chains * settings.draws / (ChainSettings.chains * ChainSettings.draws))
    return diagnostics.r_hat > chance_r_hat(settings.draws) or min(diagnostics.ess_bulk, diagnostics.ess_tail) < enough
