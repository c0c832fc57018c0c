"""The sampler's white coordinates: the kernel's constants from a normal approximation, and the way to and from them."""

import math
from collections.abc import Iterator

import numpy as np

from steersman.inference.em.curvature import whitening
from steersman.inference.encoding.moments import power
from steersman.inference.hierarchy.approximation import Approximation, Conditional
from steersman.inference.hierarchy.hierarchy import Hierarchy, State, Tier, block_diagonal
from steersman.inference.kernels.hierarchy import KNEE, Node, WhiteDensity
from steersman.inference.kernels.transform import SparseMap

type Ridges = tuple[np.ndarray, np.ndarray]  # orthonormal rows in white coordinates, and how much longer each is made

_TOLD = 0.08  # Along axes where the data add less than this to the prior's precision, they are ignored.


class Geometry:
    """One hierarchy, whitened around one approximation.

    Attributes:
        axes: The top moves by `white @ axes`.
        blocks: The top's part of a white vector, and each node's.
    """

    def __init__(
        self, hierarchy: Hierarchy, near: Approximation, axes: np.ndarray | None = None, ridges: Ridges | None = None
    ) -> None:
        self.hierarchy, self.near, mean = hierarchy, near, near.mean
        self._spreads = [np.exp(mean.log_spreads[place]) for place in hierarchy.spread_places]
        if axes is None:
            values = np.zeros((len(near.precision), mean.top.size))
            values[:, hierarchy.moved.ravel()] = whitening(near.precision).T
            axes = block_diagonal([values, 2 * math.log(2) * power(near.information, -0.5)])
        self.axes = axes.astype(np.float32).astype(float)
        self._centre, self._stretch = np.r_[mean.top.ravel(), mean.log_spreads], self._stretches()
        self._nodes = [list(self._nodes_of(number)) for number in range(len(hierarchy.tiers))]
        ends = np.cumsum([len(self.axes), *(len(node.mean) for tier in self._nodes for node in tier)])
        self.blocks = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False) if end > start]
        self._ridges = ridges or (np.empty((0, ends[-1])), np.empty(0))
        self.density = WhiteDensity(
            mean.top.shape[1],
            self._centre,
            self.axes,
            SparseMap.of(self._stretch, 1 - self._stretch.sum(axis=1)),
            SparseMap.of(hierarchy.to_prior, np.zeros(hierarchy.prior.size)),
            hierarchy.prior.density,
            [node for tier in self._nodes for node in tier],
            self._ridges,
        )

    def state(self, placed: np.ndarray) -> State:
        """From placed vectors along the last axis, or from their heads."""
        mean, leading = self.near.mean, placed.shape[:-1]
        shapes = [each.shape for each in mean.arrays]
        whole, tiers = placed.shape[-1] == self.density.placed_size, len(mean.positions)
        shapes = shapes if whole else shapes[: 2 + self.hierarchy.people]
        parts = np.split(placed, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=-1)
        top, log_spreads, *rest = (part.reshape(*leading, *shape) for part, shape in zip(parts, shapes, strict=True))
        deviations = tuple(own * spreads for own, spreads in zip(rest[tiers:], self._spreads, strict=False))
        return State(top, log_spreads, tuple(rest[:tiers]), deviations)

    def placed(self, state: State) -> np.ndarray:
        """The inverse of `state`, for one leading axis."""
        deviations = tuple(own / spreads for own, spreads in zip(state.deviations, self._spreads, strict=False))
        return np.hstack([each.reshape(len(each), -1) for each in state._replace(deviations=deviations).arrays])

    def white(self, state: State) -> np.ndarray:
        """The white vectors of states with one leading axis. Given all above it, a tier is linear in its own."""
        ratios = np.exp(2 * (state.log_spreads - self.near.mean.log_spreads))
        top = np.hstack([state.top.reshape(len(ratios), -1), state.log_spreads]) - self._centre
        top[:, : len(self._stretch)] /= np.sqrt(1 + (ratios - 1) @ self._stretch.T)
        soft = math.log(2) * ratios ** (KNEE / 2)
        top[:, len(self._stretch) :] = (soft + np.log(-np.expm1(-soft))) / KNEE
        white, filled = np.zeros((len(top), self.density.size)), len(self.axes)
        used = self.axes.any(axis=0)
        white[:, :filled] = np.linalg.solve(self.axes[:, used].T, top[:, used].T).T
        for number, nodes in enumerate(self._nodes):
            expected = self.state(self.density.place(self._shortened(white))).deviations[number]
            gaps = (state.deviations[number] - expected) / self._spreads[number]
            ratio = ratios[:, self.hierarchy.spread_places[number]]
            for node, gap in zip(nodes, gaps.swapaxes(0, 1), strict=True):
                rest = gap * np.sqrt(node.conditional / ratio + 1 - node.conditional)
                own = rest + (rest @ node.axes.T * node.narrow / (1 - node.narrow)) @ node.axes
                white[:, filled : (filled := filled + own.shape[1])] = own
        return self._shortened(white)

    def _shortened(self, white: np.ndarray) -> np.ndarray:
        axes, factors = self._ridges
        return white + (white @ axes.T * (1 / factors - 1)) @ axes

    @property
    def log_jacobian(self) -> float:
        """What the density leaves out of the log posterior, but for a constant that no approximation changes."""
        narrowing = sum(np.log1p(-node.narrow).sum() for tier in self._nodes for node in tier)
        return float(
            np.linalg.slogdet(self.axes[:, self.axes.any(axis=0)])[1] + narrowing + np.log(self._ridges[1]).sum()
        )

    def _stretches(self) -> np.ndarray:
        """The share of each of the top's variances, with its other values held, that each spread accounts for."""
        hierarchy, near = self.hierarchy, self.near
        tier, given = hierarchy.tiers[0], near.tiers[0]
        count, slots, _ = tier.weights.shape
        pulls = (given.lean.reshape(count, -1, slots, near.mean.top.shape[1]), tier.weights)
        squares = (np.einsum("njsk,nsa->njak", *pulls) ** 2).sum(axis=0).reshape(-1, near.mean.top.size).T
        shares, moved = np.zeros((len(squares), len(near.mean.log_spreads))), hierarchy.moved.ravel()
        shares[moved, hierarchy.spread_places[0]] = squares[moved] / (near.precision.diagonal()[:, None] + 1e-12)
        return np.where(shares > 0.02, 0.98 * shares, 0.0)

    def _nodes_of(self, number: int) -> Iterator[Node]:
        hierarchy = self.hierarchy
        tier: Tier = hierarchy.tiers[number]
        given: Conditional = self.near.tiers[number]
        directions, last = tier.directions * self._spreads[number], tier is hierarchy.tiers[-1]
        sparse, first_spread = (
            SparseMap.of(directions, np.zeros(len(directions))),
            hierarchy.spread_places[number].start,
        )
        centres = tier.centres(self.near.mean.positions[number - 1] if number else self.near.mean.top[None])
        for n, centre in enumerate(centres.reshape(len(centres), -1)):
            told = directions.T @ given.below.curvature[n] @ directions
            values, vectors = np.linalg.eigh(told)
            values, axes = values[values > _TOLD], vectors.T[values > _TOLD]
            reach = -axes @ given.lean[n]
            yield Node(
                parent=tier.parent[n] if number else -1,
                weights=tier.weights[n],
                directions=sparse,
                spread=first_spread,
                mean=given.own[n] - given.lean[n] @ centre - (reach @ centre) @ axes,
                reach=reach,
                axes=axes,
                shrink=values / (1 + values),
                conditional=1 / (1 + values @ axes**2),
                likelihood=hierarchy.likelihoods[n] if last else None,
            )
