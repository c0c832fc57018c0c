"""Basins that chains do not cross between. Each is a *reading* of the modes, and is weighed by its posterior mass."""

from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.sampling.nuts import Chains, ChainSettings, run_nuts
from steersman.inference.sampling.target import Target

_SCOUTING = {"draws": 40, "tune": 50, "target_accept": 0.8}
_SCOUT_DEPTH, _MOST_SCOUTS = 6, 4
_APART = 5.0  # standard deviations between two chains, along the line that joins them
_RUNGS = 6  # heats between the posterior and a standard normal
_WEIGHING = {"draws": 150, "tune": 60, "target_accept": 0.8}
_NEGLIGIBLE = 0.01


@dataclass(frozen=True, eq=False)
class Reading:
    """A target whose chains start in one basin, and the log of that basin's mass, but for a common constant."""

    target: Target
    log_mass: float


def scout(target: Target, settings: ChainSettings, rng: np.random.Generator) -> tuple[Target, Chains]:
    """The target, and short chains on it."""
    return target, target.run(replace(settings, **_SCOUTING), rng, depth=_SCOUT_DEPTH)  # type: ignore[arg-type]


def scouted(target: Target, settings: ChainSettings, rng: np.random.Generator) -> Target:
    """Improved by short chains, until they lie where it expects them."""
    for _ in range(_MOST_SCOUTS):
        chains = scout(target, settings, rng)[1]
        strayed, target = target.strayed(chains), target.improved(chains)
        if not strayed:
            break
    return target


def heaviest(
    target: Target, chains: Chains, settings: ChainSettings, rng: np.random.Generator
) -> tuple[Target, list[Reading]]:
    """The target improved from its chains. If they lie in several basins, all move to the heaviest; the rest follow."""
    groups = _groups(_white_tops(target, target, chains))
    if len(groups) == 1:
        return target.improved(chains), []
    targets = [scouted(target.improved(chains.take(group), settings.chains), settings, rng) for group in groups]
    first, *others = sorted(
        (Reading(each, log_mass(each, settings, rng)) for each in targets), key=lambda r: -r.log_mass
    )
    return first.target, others


def log_mass(target: Target, settings: ChainSettings, rng: np.random.Generator) -> float:
    """By thermodynamic integration, from a standard normal in white coordinates to the posterior."""
    nodes, weights = np.polynomial.legendre.leggauss(_RUNGS)
    places, geometry = (nodes + 1) / 2, target.geometry  # The posterior's share is a place squared.
    starts, short = target.starts[np.arange(_RUNGS) % len(target.starts)], replace(settings, **_WEIGHING)  # type: ignore[arg-type]
    chains = run_nuts(geometry.density, starts, 0, short, rng, depth=_SCOUT_DEPTH, heats=1 - places**2)
    white = geometry.white(geometry.state(chains.whole.reshape(-1, chains.whole.shape[-1])))
    excess = geometry.density.gradient(white)[0] + (white**2).sum(axis=1) / 2
    return float(weights * places @ excess.reshape(_RUNGS, -1).mean(axis=1)) + geometry.log_jacobian


def rivals_of(
    target: Target, chains: Chains, others: list[Reading], settings: ChainSettings, rng: np.random.Generator
) -> list[tuple[Target, Chains, float]]:
    """A chain in each other reading that has any weight and stays apart, with its share of the posterior."""
    if not others:
        return []
    masses, found = [log_mass(target.improved(chains), settings, rng)], []
    tops = [np.concatenate(_white_tops(target, target, chains))]
    for reading in sorted(others, key=lambda each: -each.log_mass):
        if reading.log_mass > max(masses) + np.log(_NEGLIGIBLE):
            own = replace(reading.target, starts=reading.target.starts[:1])
            chain = own.run(replace(settings, target_accept=settings.target_accept or 0.9), rng)
            (top,) = _white_tops(target, own, chain)
            if all(_separation(top, other) > _APART for other in tops):
                found.append((own, chain))
                tops.append(top)
                masses.append(reading.log_mass)
    shares = np.exp(masses - np.logaddexp.reduce(masses))
    return [(own, chain, float(share)) for (own, chain), share in zip(found, shares[1:], strict=True)]


def _white_tops(frame: Target, target: Target, chains: Chains) -> list[np.ndarray]:
    """Each chain's values of the top, numbered and whitened as in `frame`."""
    tops = frame.in_order(target.state(chains.heads)).top
    axes = frame.geometry.axes[:, : tops[0].size]
    white = tops.reshape(len(tops), -1) @ np.linalg.pinv(axes)
    return np.split(white, len(chains.heads))


def _groups(tops: list[np.ndarray]) -> list[list[int]]:
    groups: list[list[int]] = []
    for chain, own in enumerate(tops):
        near = [group for group in groups if any(_separation(own, tops[other]) < _APART for other in group)]
        groups = [
            *(group for group in groups if group not in near),
            [*(each for group in near for each in group), chain],
        ]
    return groups


def _separation(first: np.ndarray, second: np.ndarray) -> float:
    """The line comes from half of the draws and the distance from the rest, or noise alone would part them."""
    if min(len(first), len(second)) < 20:
        return 0.0
    (a, b), (c, d) = (np.array_split(each, 2) for each in (first, second))
    line = (a.mean(axis=0) - c.mean(axis=0)) / (a.var(axis=0) + c.var(axis=0) + 1e-12)
    return float((b @ line).mean() - (d @ line).mean()) / np.sqrt(((b @ line).var() + (d @ line).var()) / 2 + 1e-300)
