"""A hierarchy's posterior as the sampler sees it, with a start for each chain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from steersman.inference.hierarchy.approximation import Parabolas, approximate, settled
from steersman.inference.hierarchy.geometry import Geometry
from steersman.inference.hierarchy.hierarchy import Hierarchy, State
from steersman.inference.hierarchy.optimum import Optima
from steersman.inference.parameters.labels import rank_keys
from steersman.inference.sampling.gathering import labelled_draws
from steersman.inference.sampling.metric import refined
from steersman.inference.sampling.nuts import Chains, ChainSettings, run_nuts

_JITTER = 0.5  # standard deviations around a start
_PARABOLA_DRAWS, _METRIC_DRAWS = 64, 1000
_STEEP = 2.0  # nats that the density may fall one standard deviation from its peak


@dataclass(frozen=True, eq=False)
class Target:
    """`starts` are white, and `parallel` is a `map` over threads. Modes are numbered as in the geometry's mean.

    Attributes:
        dispersed: Whether the chains start at several optima.
    """

    geometry: Geometry
    starts: np.ndarray
    parallel: Callable = map
    dispersed: bool = False

    @classmethod
    def at_optima(
        cls,
        hierarchy: Hierarchy,
        points: Sequence[np.ndarray],
        chains: int,
        rng: np.random.Generator,
        parallel: Callable = map,
    ) -> "Target":
        """Around the first of some optima of the pooled runs. Chains start at each of them in turn."""
        tops = np.zeros((chains, *hierarchy.moved.shape))
        tops[:, 0] = hierarchy.variation.coordinates(np.array(points))[np.arange(chains) % len(points)]
        positions = np.tile(tops[0, 0], (len(hierarchy.problems), 1))
        geometry = _around(hierarchy, positions, tops[0], hierarchy.usual_spreads(tops[0]), parallel)
        return replace(cls._starting(geometry, tops, [], rng, parallel), dispersed=min(len(points), chains) > 1)

    @classmethod
    def at_operators(
        cls, hierarchy: Hierarchy, optima: Optima, chains: int, rng: np.random.Generator, parallel: Callable
    ) -> "Target":
        """Around each operator's best optimum. In the other chains, they start at any of theirs."""
        tops = np.zeros((chains, *hierarchy.moved.shape))
        tops[:, 0] = optima.centre
        log_spreads = np.r_[optima.log_spreads, hierarchy.usual_spreads(tops[0])[len(optima.log_spreads) :]]
        people = np.stack(
            [own[np.r_[0, 1 + rng.permutation(chains - 1)] % len(own)] for own in optima.operators], axis=1
        )
        geometry = _around(hierarchy, people[0, hierarchy.units.operator_of], tops[0], log_spreads, parallel)
        tier, spreads = hierarchy.tiers[0], np.exp(geometry.near.mean.log_spreads[hierarchy.spread_places[0]])
        gaps = np.zeros((*people.shape[:2], len(tier.directions)))
        gaps[..., : people.shape[2]] = people - optima.centre
        return cls._starting(
            geometry, tops, [gaps @ np.linalg.pinv(tier.directions * spreads).T * spreads], rng, parallel
        )

    @classmethod
    def _starting(
        cls,
        geometry: Geometry,
        tops: np.ndarray,
        deviations: list[np.ndarray],
        rng: np.random.Generator,
        parallel: Callable,
    ) -> "Target":
        mean = geometry.near.mean
        deviations += [np.zeros((len(tops), *each.shape)) for each in mean.deviations[len(deviations) :]]
        white = geometry.white(geometry.hierarchy.state(tops, np.tile(mean.log_spreads, (len(tops), 1)), deviations))
        return cls(geometry, white + _JITTER * rng.standard_normal(white.shape), parallel)

    @property
    def hierarchy(self) -> Hierarchy:
        return self.geometry.hierarchy

    @property
    def has_spreads(self) -> bool:
        return bool(len(self.hierarchy.spreads.mean))

    @property
    def uncertain(self) -> bool:
        """Whether its geometry may be far off, so that short chains should scout first."""
        return self.dispersed or len(self.hierarchy.problems) > 1

    def run(self, settings: ChainSettings, rng: np.random.Generator, thinning: int = 1, depth: int = 10) -> Chains:
        return run_nuts(self.geometry.density, self.starts, self.hierarchy.kept_size, settings, rng, thinning, depth)

    def state(self, placed: np.ndarray) -> State:
        """Of (chain, draw, size) draws, end to end."""
        return self.in_order(self.geometry.state(placed.reshape(-1, placed.shape[-1])))

    def carried(self, chains: Chains, other: "Target") -> Chains:
        """The same draws as another target of this hierarchy would have placed them."""
        return replace(chains, whole=other.geometry.placed(self.state(chains.whole)).reshape(chains.whole.shape))

    def in_order(self, state: State) -> State:
        """Wherever the top's modes have changed places, all change back together."""
        labels, basis, near = self.hierarchy.labels, self.hierarchy.variation.basis, self.geometry.near
        points, free = state.top[:, 0] @ basis.T, len(basis)
        if labels.layout.model.ranked_by and len(labels.groups) == 1:
            orders = np.argsort(rank_keys(labels.layout, points), axis=1)
        else:
            root = self.geometry.axes[:, :free] @ basis.T
            orders = labels.orders(points, basis @ near.mean.top[0], root.T @ root)
        for order in np.unique(orders[(orders != np.arange(orders.shape[1])).any(axis=1)], axis=0):
            chosen, state = (orders == order).all(axis=1), state.apply(np.copy)
            turned = self.hierarchy.renumbered(state.apply(lambda array, chosen=chosen: array[chosen]), order)
            for array, own in zip(state.arrays, turned.arrays, strict=True):
                array[chosen] = own
        return state

    def labelled(self, chains: Chains) -> tuple[list[str], np.ndarray]:
        """All that users read of the draws, as (chain, draw, label)."""
        return labelled_draws(self.hierarchy, self.state(chains.heads), len(chains.heads))

    def strayed(self, chains: Chains) -> bool:
        """Whether the draws lie far from where the geometry expects them."""
        return bool(np.mean(self.geometry.white(self.state(chains.whole)) ** 2) > 2.5)

    def improved(self, chains: Chains, count: int | None = None) -> "Target":
        """Whitened again from these draws, to go on from where they ended. Further chains start along the way."""
        state, geometry, count = self.state(chains.whole), self.geometry, count or len(chains.whole)
        if len(self.hierarchy.problems) > 1 or len(state.top) < 2 * len(geometry.axes) or self.strayed(chains):
            # Averaged parabolas suit a skewed posterior better than its peak does.
            positions = state.positions[-1][:: max(len(state.top) // _PARABOLA_DRAWS, 1), :, 0]
            parabolas = Parabolas.around(self.hierarchy, positions, self.parallel)
            mean = state.top.mean(axis=0), state.log_spreads.mean(axis=0)
            geometry = Geometry(self.hierarchy, approximate(self.hierarchy, parabolas, *mean, steps=1))
        if len(state.top) >= 2 * len(geometry.axes):
            geometry = refined(
                geometry, state.apply(lambda array: array[:: -(-len(array) // _METRIC_DRAWS)]), self.parallel
            )
        ends = state.apply(lambda array: array[np.arange(1, count + 1) * len(array) // count - 1])
        return replace(self, geometry=geometry, starts=geometry.white(ends))


def _around(
    hierarchy: Hierarchy, positions: np.ndarray, top: np.ndarray, log_spreads: np.ndarray, parallel: Callable
) -> Geometry:
    near = settled(hierarchy, positions, top, log_spreads, parallel)[1]
    geometry = Geometry(hierarchy, near)
    if len(hierarchy.problems) > 1:
        return geometry
    # With no scouting to come, shrink any axis along which the density falls much faster than its curvature says.
    lengths, peak = np.ones(len(geometry.axes)), geometry.density.gradient(np.zeros((1, len(geometry.axes))))[0]
    for _ in range(8):
        ends = (geometry.density.gradient(sign * np.diag(lengths))[0] for sign in (1, -1))
        if not (steep := ~(peak - np.minimum(*ends) < _STEEP)).any():
            break
        lengths[steep] /= 2
    return geometry if lengths.min() == 1 else Geometry(hierarchy, near, lengths[:, None] * geometry.axes)
