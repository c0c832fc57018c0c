"""A hierarchy's log posterior as nutpie calls it, in *white* coordinates, where it is near a standard normal.

The *top* holds the population's values and effects, then the log spreads. Each *node* below it, an operator or a run,
lies at a weighted sum of its parent's slots plus a deviation of its own. That deviation is shifted and scaled as its
posterior would be if the likelihoods were parabolas. This is centred where the data are strong and non-centred where
they are weak, so neither funnel appears. The Jacobian is exact, so poor constants cost only speed.

One set of parameters for all the data is the case with one node and no spreads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import compiled, entry, inline, linked
from steersman.inference.kernels.density import Density, blank_query, density_at, log_density
from steersman.inference.kernels.memory import (
    Record,
    allocate,
    checked,
    doubles,
    fill,
    positions,
    release,
    start_of,
    view_as,
)
from steersman.inference.kernels.transform import SparseMap, pull, push

# Counts, then addresses. `values` is the number of the top's entries that come before its log spreads.
_TREE = Record(
    "free values spreads top_white size placed room nodes ridges "
    "centre ridge_axes ridge_gains axes stretch to_prior prior node_at"
)
# Counts; offsets into the placed vector, the white one and the spreads; then addresses.
_NODE = Record(
    "slots parent_slots count rank parent position deviation white spread "
    "likelihood directions weights mean marginal conditional axes reach shrink narrow"
)
# What one chain keeps: the head of every `thinning`-th placed draw after `skipped`, and one whole in `every` of those.
# Its density is `heat` of the way from the posterior to a standard normal.
_CHAIN = Record("tree seen skipped thinning draws width kept every whole", "heat")
_tree_at, _node_at, _chain_at, _NODE_SIZE = _TREE.at, _NODE.at, _CHAIN.at, _NODE.size
_FIVE_ADDRESSES = types.int64(*[types.int64] * 5)
KNEE = 0.7  # how sharply a log spread's white coordinate bends
_LOG_2 = math.log(2)
_RECOVERABLE = 4  # nutpie counts the step as a divergence and carries on
_singles = view_as(types.CPointer(types.float32))


# Matrices are single precision, since reading them is most of the cost. Both directions read the same numbers.
@linked(types.void(*[types.int64] * 5), reordered=True)
def _project(matrix: int, rows: int, columns: int, vector: int, out: int) -> None:
    """out = matrix @ vector"""
    for i in range(rows):
        row, total = _singles(matrix + 4 * i * columns), 0.0
        for j in range(columns):
            total += row[j] * doubles(vector)[j]
        doubles(out)[i] = total


@linked(types.void(*[types.int64] * 5), reordered=True)
def _combine(matrix: int, rows: int, columns: int, weights: int, out: int) -> None:
    """out += weights @ matrix"""
    for i in range(rows):
        row, weight = _singles(matrix + 4 * i * columns), doubles(weights)[i]
        for j in range(columns):
            doubles(out)[j] += weight * row[j]


@inline
def _log_density(density: int, point: int, gradient: int) -> float:
    query = blank_query()
    query.point, query.gradient = point, gradient
    return log_density(density_at(density), query)


@linked(types.void(_TREE.type, _NODE.type, *[types.int64] * 5))
def _place(tree: Any, node: Any, white: int, ratios: int, placed: int, memo: int, scratch: int) -> None:
    """Write a node's deviation and position. `memo` keeps its expected deviation and the rest, for the way back.

    Deviations are in units of the spreads at which the constants were made, and `ratios` are of variances to those.
    """
    free, count, size = tree.free, node.count, node.slots * tree.free
    position, parent = placed + 8 * node.position, doubles(placed + 8 * node.parent)
    fill(position, size, 0.0)
    for slot in range(node.slots):
        for other in range(node.parent_slots):
            weight = doubles(node.weights)[slot * node.parent_slots + other]
            for k in range(free if weight else 0):
                doubles(position)[slot * free + k] += weight * parent[other * free + k]
    if not count:
        return
    ratio, marginal, conditional = doubles(ratios + 8 * node.spread), doubles(node.marginal), doubles(node.conditional)
    expected, rest, own = memo + 16 * node.white, memo + 16 * node.white + 8 * count, white + 8 * node.white
    first, second, shift = scratch, scratch + 8 * tree.room, scratch + 16 * tree.room
    for j in range(count):
        doubles(expected)[j] = doubles(node.mean)[j]
    _project(node.reach, node.rank, size, position, first)
    _combine(node.axes, node.rank, count, first, expected)
    # Each direction's mean moves with its own spread, and the others follow it by regression.
    for j in range(count):
        doubles(shift)[j] = (ratio[j] - 1.0) * doubles(expected)[j] / (marginal[j] + (1.0 - marginal[j]) * ratio[j])
        doubles(rest)[j] = doubles(own)[j] + (1.0 - marginal[j]) * doubles(shift)[j]
    _project(node.axes, node.rank, count, shift, first)
    _project(node.axes, node.rank, count, own, second)
    for r in range(node.rank):
        doubles(first)[r] = -doubles(node.shrink)[r] * doubles(first)[r] - doubles(node.narrow)[r] * doubles(second)[r]
    _combine(node.axes, node.rank, count, first, rest)
    deviation = placed + 8 * node.deviation
    for j in range(count):
        scale = math.sqrt(ratio[j] / (conditional[j] + (1.0 - conditional[j]) * ratio[j]))
        doubles(deviation)[j] = doubles(expected)[j] + marginal[j] * doubles(shift)[j] + scale * doubles(rest)[j]
    push(node.directions, deviation, first)
    for k in range(size):
        doubles(position)[k] += doubles(first)[k]


@linked(types.float64(_TREE.type, _NODE.type, *[types.int64] * 7))
def _return(
    tree: Any,
    node: Any,
    ratios: int,
    placed: int,
    memo: int,
    scratch: int,
    by_placed: int,
    by_ratios: int,
    by_white: int,
) -> float:
    """The way back through `_place`. Returns the deviation's log prior plus the log Jacobian."""
    free, count, size, value = tree.free, node.count, node.slots * tree.free, 0.0
    by_position, by_parent = by_placed + 8 * node.position, doubles(by_placed + 8 * node.parent)
    if count:
        ratio, by_ratio = doubles(ratios + 8 * node.spread), doubles(by_ratios + 8 * node.spread)
        marginal, conditional = doubles(node.marginal), doubles(node.conditional)
        expected, rest = doubles(memo + 16 * node.white), doubles(memo + 16 * node.white + 8 * count)
        first, second, by_shift = scratch, scratch + 8 * tree.room, scratch + 16 * tree.room
        deviation, by_deviation, own = (
            doubles(placed + 8 * node.deviation),
            by_placed + 8 * node.deviation,
            by_white + 8 * node.white,
        )
        pull(node.directions, by_position, by_deviation)
        for j in range(count):
            tug, kept = deviation[j] / ratio[j], 1.0 / (conditional[j] + (1.0 - conditional[j]) * ratio[j])
            doubles(by_deviation)[j] -= tug
            by_rest = doubles(own)[j] = doubles(by_deviation)[j] * math.sqrt(ratio[j] * kept)
            doubles(by_shift)[j] = marginal[j] * doubles(by_deviation)[j] + (1.0 - marginal[j]) * by_rest
            by_ratio[j] += 0.5 * (
                tug * tug + kept * (by_rest * rest[j] * conditional[j] / ratio[j] - 1.0 + conditional[j])
            )
            doubles(first)[j] = kept
            value -= 0.5 * tug * deviation[j]
        for start in range(0, count, 8):
            product = 1.0
            for j in range(start, min(start + 8, count)):
                product *= doubles(first)[j]
            value += 0.5 * math.log(product)
        _project(node.axes, node.rank, count, own, first)
        for r in range(node.rank):
            doubles(second)[r] = -doubles(node.shrink)[r] * doubles(first)[r]
            doubles(first)[r] *= -doubles(node.narrow)[r]
        _combine(node.axes, node.rank, count, first, own)
        _combine(node.axes, node.rank, count, second, by_shift)
        for j in range(count):
            share = 1.0 / (marginal[j] + (1.0 - marginal[j]) * ratio[j])
            by_ratio[j] += doubles(by_shift)[j] * expected[j] * share * share
            doubles(by_deviation)[j] += doubles(by_shift)[j] * (ratio[j] - 1.0) * share
        _project(node.axes, node.rank, count, by_deviation, first)
        _combine(node.reach, node.rank, size, first, by_position)
    for slot in range(node.slots):
        for other in range(node.parent_slots):
            weight = doubles(node.weights)[slot * node.parent_slots + other]
            for k in range(free if weight else 0):
                by_parent[other * free + k] += weight * doubles(by_position)[slot * free + k]
    return value


@linked(types.void(_TREE.type, types.int64, types.int64))
def _lengthen(tree: Any, vector: int, scratch: int) -> None:
    """Along the ridges, in place. The map is symmetric, so it serves gradients too."""
    _project(tree.ridge_axes, tree.ridges, tree.size, vector, scratch)
    for r in range(tree.ridges):
        doubles(scratch)[r] *= doubles(tree.ridge_gains)[r]
    _combine(tree.ridge_axes, tree.ridges, tree.size, scratch, vector)


@linked(types.float64(*[types.int64] * 4))
def _walk(at: int, given: int, placed: int, gradient: int) -> float:
    """Write the placed vector of a white one. Given a gradient to fill, return the log posterior."""
    tree = _tree_at(at)
    values, spreads, top = tree.values, tree.spreads, tree.values + tree.spreads
    by_placed = allocate(8 * (tree.placed + 4 * spreads + values + 3 * tree.size + 3 * tree.room))
    if not by_placed:
        return np.nan
    ratios = by_placed + 8 * tree.placed
    by_ratios, slopes, rises = ratios + 8 * spreads, doubles(ratios + 16 * spreads), doubles(ratios + 24 * spreads)
    squares = ratios + 32 * spreads
    memo = squares + 8 * values
    white, scratch = memo + 16 * tree.size, memo + 24 * tree.size
    for i in range(tree.size):
        doubles(white)[i] = doubles(given)[i]
    _lengthen(tree, white, scratch)
    here, centre, by_top = doubles(placed), doubles(tree.centre), doubles(by_placed)
    fill(placed, top, 0.0)
    _combine(tree.axes, tree.top_white, top, white, placed)
    value = 0.0
    for j in range(spreads):
        # Data bound a small spread only from above, by a wall that is steep in its log. So it rises by a softplus.
        odds = math.exp(KNEE * here[values + j])
        soft = math.log1p(odds)
        log_ratio, rises[j] = math.log(soft / _LOG_2) / KNEE, odds / (1.0 + odds)
        doubles(ratios)[j], here[values + j], slopes[j] = (
            math.exp(2.0 * log_ratio),
            centre[values + j] + log_ratio,
            rises[j] / soft,
        )
        value += math.log(slopes[j])
    push(tree.stretch, ratios, squares)  # The top's values are the less sure, the more the level below them varies.
    for k in range(values):
        here[k] = centre[k] + math.sqrt(doubles(squares)[k]) * here[k]

    if gradient:
        fill(by_placed, tree.placed, 0.0)
        fill(by_ratios, spreads, 0.0)
        push(tree.to_prior, placed, scratch)
        value += _log_density(tree.prior, scratch, scratch + 8 * tree.room)
        pull(tree.to_prior, scratch + 8 * tree.room, by_placed)
    for n in range(tree.nodes):
        node = _node_at(tree.node_at + n * _NODE_SIZE)
        _place(tree, node, white, ratios, placed, memo, scratch)
        if gradient and node.likelihood:  # It turns back at once, while its matrices are in cache.
            value += _log_density(node.likelihood, placed + 8 * node.position, by_placed + 8 * node.position)
            value += _return(tree, node, ratios, placed, memo, scratch, by_placed, by_ratios, gradient)
    if gradient:
        for n in range(tree.nodes - 1, -1, -1):
            node = _node_at(tree.node_at + n * _NODE_SIZE)
            if not node.likelihood:
                value += _return(tree, node, ratios, placed, memo, scratch, by_placed, by_ratios, gradient)
        for k in range(values):
            square = doubles(squares)[k]
            value += 0.5 * math.log(square) if spreads else 0.0
            doubles(scratch)[k] = 0.5 * (1.0 + by_top[k] * (here[k] - centre[k])) / square
            by_top[k] *= math.sqrt(square)
        pull(tree.stretch, scratch, scratch + 8 * tree.room)
        for j in range(spreads):
            by_ratio = doubles(by_ratios)[j] + doubles(scratch + 8 * tree.room)[j]
            by_top[values + j] = slopes[j] * (by_top[values + j] + 2.0 * doubles(ratios)[j] * by_ratio)
            by_top[values + j] += KNEE * (1.0 - rises[j] - slopes[j])
        _project(tree.axes, tree.top_white, top, by_placed, gradient)
        _lengthen(tree, gradient, scratch)
    release(by_placed)
    return value


def _density(size: int, white: int, gradient: int, value: int, data: int) -> Any:
    tree, heat = _chain_at(data).tree, _chain_at(data).heat
    placed = allocate(8 * _tree_at(tree).placed)
    check = (1.0 - heat) * _walk(tree, white, placed, gradient) if placed else np.nan
    release(placed)
    for i in range(size if heat else 0):
        check -= 0.5 * heat * doubles(white)[i] ** 2
        doubles(gradient)[i] = (1.0 - heat) * doubles(gradient)[i] - heat * doubles(white)[i]
    doubles(value)[0] = check
    for i in range(size):
        check += doubles(gradient)[i]
    return 0 if math.isfinite(check) else _RECOVERABLE


def _keep(size: int, expanded_size: int, white: int, out: int, data: int) -> Any:
    """nutpie calls this once a draw. It would hold every run's deviation at every draw, so the chain keeps its own."""
    chain, length = _chain_at(data), _tree_at(_chain_at(data).tree).placed
    doubles(out)[0], chain.seen = 0.0, chain.seen + 1
    draw = (chain.seen - chain.skipped) // chain.thinning - 1
    if 0 <= draw < chain.draws and (chain.seen - chain.skipped) % chain.thinning == 0:
        # Counted from the end, so that the last whole draw is where the chain stopped.
        whole = chain.whole + 8 * length * ((chain.draws - 1) // chain.every - (chain.draws - 1 - draw) // chain.every)
        _walk(chain.tree, white, whole, 0)
        for i in range(chain.width):
            doubles(chain.kept)[draw * chain.width + i] = doubles(whole)[i]
    return 0


@entry
def _walk_each(tree: np.ndarray, white: np.ndarray, placed: np.ndarray, gradients: Any, values: np.ndarray) -> None:
    for i in range(len(white)):
        row = 8 * i * white.shape[1]
        gradient = start_of(gradients) + row if gradients.size else 0
        values[i] = _walk(start_of(tree), start_of(white) + row, start_of(placed) + 8 * i * placed.shape[1], gradient)


@dataclass(frozen=True, eq=False)
class Node:
    """One node's constants. Its posterior variance is `1 - shrink` along each of the orthonormal `axes`, and else one.

    Attributes:
        parent: An earlier node's number, or -1 for the top.
        weights: Of its parent's slots in each of its own.
        directions: From its deviation to its position. `spread` is the number of the first one's spread.
        mean, reach: Its expected deviation is `mean + (reach @ centre) @ axes`.
        conditional: Each direction's variance with the others held.
        likelihood: Of its position, if it has no nodes below it.
    """

    parent: int
    weights: np.ndarray
    directions: SparseMap
    spread: int
    mean: np.ndarray
    reach: np.ndarray
    axes: np.ndarray
    shrink: np.ndarray
    conditional: np.ndarray
    likelihood: Density | None

    @property
    def narrow(self) -> np.ndarray:
        return 1 - np.sqrt(1 - self.shrink)


class WhiteDensity:
    """A *placed* vector is the top, then every node's position, then every node's deviation."""

    def __init__(
        self,
        free: int,
        centre: np.ndarray,
        axes: np.ndarray,
        stretch: SparseMap,
        to_prior: SparseMap,
        prior: Density,
        nodes: Sequence[Node],
        ridges: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """The top is `centre + white @ axes`, with its values' squares stretched by a map of the spreads' ratios.

        First, white vectors are lengthened along `ridges`: orthonormal rows, and a factor for each.
        """
        values, top = stretch.outputs, stretch.outputs + stretch.inputs
        if values % free or (to_prior.inputs, to_prior.outputs) != (top, prior.size):
            raise ValueError("the prior does not fit the top of the hierarchy")
        self._held: list[object] = [stretch, to_prior, prior, nodes]
        slots, counts = np.array([(len(node.weights), node.directions.inputs) for node in nodes]).T
        starts, ends = top + free * (slots.cumsum() - slots), counts.cumsum()
        self.size, self.placed_size = len(axes) + int(ends[-1]), top + int(free * slots.sum() + ends[-1])
        records = np.zeros(len(nodes), _NODE.dtype)
        for n, node in enumerate(nodes):
            positions(np.array([node.parent + 1, n - node.parent - 1]), n + 1)
            positions(np.array([node.spread, node.spread + counts[n]]), stretch.inputs + 1)
            if node.directions.outputs != slots[n] * free or (
                node.likelihood and node.likelihood.size != slots[n] * free
            ):
                raise ValueError("a node's directions or likelihood do not fit its slots")
            above, rank = values // free if node.parent < 0 else slots[node.parent], len(node.shrink)
            marginal = np.maximum(1 - node.shrink @ node.axes**2, node.conditional)
            records[n] = (
                slots[n], above, counts[n], rank, 0 if node.parent < 0 else starts[node.parent], starts[n],
                self.placed_size - ends[-1] + ends[n] - counts[n], len(axes) + ends[n] - counts[n], node.spread,
                node.likelihood.record.ctypes.data if node.likelihood else 0, node.directions.buffer.ctypes.data,
                self._hold(node.weights, (slots[n], above)),
                *(self._hold(each, (counts[n],)) for each in (node.mean, marginal, node.conditional)),
                self._hold(node.axes, (rank, counts[n]), np.float32),
                self._hold(node.reach, (rank, slots[n] * free), np.float32),
                *(self._hold(each, (rank,)) for each in (node.shrink, node.narrow)),
            )  # fmt: skip
        room = max(top, prior.size, free * slots.max(), counts.max(), len(ridges[1]), *records["rank"])
        self._held.append(records)
        self._tree = np.array([
            free, values, stretch.inputs, len(axes), self.size, self.placed_size, room, len(nodes), len(ridges[1]),
            self._hold(centre, (top,)), self._hold(ridges[0], (len(ridges[1]), self.size), np.float32),
            self._hold(ridges[1] - 1, ridges[1].shape), self._hold(axes, (len(axes), top), np.float32),
            stretch.buffer.ctypes.data,
            to_prior.buffer.ctypes.data, prior.record.ctypes.data, records.ctypes.data,
        ], dtype=np.int64)  # fmt: skip

    def place(self, white: np.ndarray) -> np.ndarray:
        """(draw, size) white vectors as placed ones."""
        return self._walk(white, np.empty((0, 0)))[0]

    def gradient(self, white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density, less the constant part of the Jacobian, and its gradient."""
        gradients = np.empty(white.shape)
        return self._walk(white, gradients)[1], gradients

    def _walk(self, white: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        placed, values = np.empty((len(white), self.placed_size)), np.empty(len(white))
        _walk_each(self._tree, checked(white, (len(white), self.size)), placed, gradients, values)
        return placed, values

    def _hold(self, array: np.ndarray, shape: tuple, kind: type = float) -> int:
        self._held.append(held := checked(array, shape, kind))
        return held.ctypes.data


class Recorder:
    """What nutpie needs to run one chain, and where that chain's draws go.

    Attributes:
        kept: The first `width` numbers of each placed draw. `whole` has all of them for one in `every`, and the last.
        functions: The log density, and the function that nutpie calls at each draw. Both are given `data`.
    """

    def __init__(
        self, density: WhiteDensity, skipped: int, thinning: int, draws: int, width: int, every: int, heat: float
    ) -> None:
        positions(np.array([width, min(thinning, draws, every, 1) - 1]), density.placed_size + 1)
        self.size, self._density = density.size, density
        self.kept = np.full((draws, width), np.nan)
        self.whole = np.full(((draws - 1) // every + 1, density.placed_size), np.nan)
        addresses = [each.ctypes.data for each in (density._tree, self.kept, self.whole)]
        fields = (addresses[0], 0, skipped, thinning, draws, width, addresses[1], every, addresses[2], heat)
        self.data = np.array(fields, dtype=_CHAIN.dtype)
        self.functions = compiled(_density, _FIVE_ADDRESSES), compiled(_keep, _FIVE_ADDRESSES)

    @property
    def seen(self) -> int:
        """How many draws the chain has made so far, tuning included."""
        return int(self.data["seen"])
