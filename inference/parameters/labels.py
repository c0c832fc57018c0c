"""Which mode is called what. Only modes that the model treats alike are ever swapped."""

from functools import cached_property

import numpy as np

from steersman.inference.kernels.records import CATEGORICAL, INITIAL, MOVE
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.prior import Prior
from steersman.models import checks


def rank_keys(layout: Layout, points: np.ndarray) -> np.ndarray:
    """Minus each mode's chance of the model's `ranked_by` category, averaged over any discrete term, as (..., mode)."""
    assert layout.model.ranked_by
    response, category = layout.model.ranked_by
    index = checks.position(
        category, layout.encoding.categories[response], f"the trusting or ranking value of {response!r},"
    )
    cells = np.array([block.natural[:, : max(len(block.basis.anchors), 1)] for block in layout.blocks_of(response)])
    logits = layout.natural(points)[..., cells]
    odds = np.exp(logits - logits.max(axis=-2, keepdims=True))
    return -(odds[..., index, :] / odds.sum(axis=-2)).mean(axis=-1)


def is_ranked(layout: Layout, points: np.ndarray) -> np.ndarray:
    """Whether each point's modes are in the order that `ranked_by` asks for."""
    return (np.diff(rank_keys(layout, points)) > -1e-4).all(axis=-1)


class Labels:
    """Renumbers the modes of points."""

    def __init__(self, layout: Layout, prior: Prior) -> None:
        self.layout, self.prior = layout, prior

    @cached_property
    def groups(self) -> list[list[int]]:
        """Sets of modes that can change places without changing the model or its prior."""
        groups: list[list[int]] = []
        for mode in range(self.layout.modes):
            group = next((group for group in groups if self._alike(group[0], mode)), None)
            if group is None:
                groups.append(group := [])
            group.append(mode)
        return groups

    def permute(self, points: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The points with old mode `order[k]` as mode k."""
        return self.layout.point(self.layout.natural(points)[..., self._source(order)])

    def by_rule(self, point: np.ndarray) -> np.ndarray:
        """Number modes by `ranked_by`, else by rising noise, else by the first response's rising mean."""
        layout, natural = self.layout, self.layout.natural(point)
        responses = [*layout.encoding.pooled, *layout.model.responses]
        keys = np.zeros(layout.modes)
        for block in layout.blocks_of(responses[0]) if responses else ():
            if block.continuous:
                keys[block.mode] = natural[block.extras[0]]
            elif block.family == CATEGORICAL:
                logits = natural[block.natural[:, : max(len(block.basis.anchors), 1)]]
                odds = np.exp(logits - logits.max(axis=0))
                keys[block.mode] = (np.arange(len(odds)) @ odds / odds.sum(axis=0)).mean()
            else:
                keys[block.mode] = natural[block.gains[list(block.columns.constant or (0,))]].mean()
        if layout.model.ranked_by:
            keys = rank_keys(layout, point)
        order = np.arange(layout.modes)
        for group in self.groups:
            order[group] = np.array(group)[np.argsort(keys[group], kind="stable")]
        return self.permute(point, order)

    def against(self, points: np.ndarray, centre: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Renumber each of (draw, free) points so that its laws lie nearest the centre's, in their own errors."""
        points, orders = points.copy(), self.orders(points, centre, covariance)
        for order in np.unique(orders[(orders != np.arange(self.layout.modes)).any(axis=1)], axis=0):
            draws = (orders == order).all(axis=1)
            points[draws] = self.permute(points[draws], order)
        return points

    def orders(self, points: np.ndarray, centre: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The order that `against` gives each point, of shape (draw, mode)."""
        from scipy.optimize import linear_sum_assignment

        layout, modes = self.layout, self.layout.modes
        orders = np.tile(np.arange(modes), (len(points), 1))
        if len(self.groups) == modes:
            return orders
        natural, target = layout.natural(points), layout.natural(centre)
        costs = np.full((len(points), modes, modes), 1e30)
        for group in self.groups:
            for new in group:
                own = layout.index[self.layout.laws[new]] >= 0
                index = layout.index[self.layout.laws[new, own]]
                whiten = np.linalg.pinv(covariance[np.ix_(index, index)], hermitian=True)
                gaps = natural[:, self.layout.laws[group][:, own]] - target[self.layout.laws[new, own]]
                costs[:, new, group] = ((gaps @ whiten) * gaps).sum(axis=-1)
        for draw in np.flatnonzero((costs.argmin(axis=2) != np.arange(modes)).any(axis=1)):
            orders[draw] = linear_sum_assignment(costs[draw])[1]
        return orders

    def _source(self, order: np.ndarray) -> np.ndarray:
        """For each natural parameter, the one that moves into its place."""
        source = np.arange(len(self.layout.index))
        source[self.layout.laws.astype(int)] = self.layout.laws[order]
        for block in self.layout.blocks:
            if block.family in (INITIAL, MOVE):
                origin = self.layout.moves[order[block.mode]] if block.family == MOVE else block
                source[block.natural] = origin.natural[order]
        return source

    def _alike(self, first: int, second: int) -> bool:
        layout, order = self.layout, np.arange(self.layout.modes)
        order[[first, second]] = second, first
        allowed = layout.model.allowed
        if layout.model.known or layout.moves[first].columns != layout.moves[second].columns:
            return False
        if (allowed != allowed[np.ix_(order, order)]).any():
            return False
        source, held = self._source(order), np.where(layout.index < 0, layout.constants, np.inf)[self.layout.laws]
        return bool((self.prior.virtual[source] == self.prior.virtual).all() and (held[first] == held[second]).all())
