"""Which mode is called what. Only modes that the model treats alike are ever swapped."""

from functools import cached_property

import numpy as np

from steersman.inference.families.categorical import anchored_chances
from steersman.inference.families.family import Block
from steersman.inference.parameters.layout import Layout
from steersman.models import checks


def rank_keys(layout: Layout, points: np.ndarray) -> np.ndarray:
    """Minus each mode's chance of the model's `ranked_by` category, averaged over any discrete term, as (..., mode)."""
    assert layout.model.ranked_by
    response, category = layout.model.ranked_by
    index = checks.position(
        category, layout.encoding.categories[response], f"the trusting or ranking value of {response!r},"
    )
    natural = layout.natural(points)
    return -np.stack([anchored_chances(block, natural)[..., index] for block in layout.blocks_of(response)], axis=-1)


def is_ranked(layout: Layout, points: np.ndarray) -> np.ndarray:
    """Whether each point's modes are in the order that `ranked_by` asks for."""
    return (np.diff(rank_keys(layout, points)) > -1e-4).all(axis=-1)


def _has_intercept(blocks: list[Block]) -> bool:
    return bool(blocks and not blocks[0].softmax and blocks[0].columns.constant)


class Labels:
    """Renumbers the modes of points."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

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
        by_response = [layout.blocks_of(name) for name in layout.model.responses]
        blocks = next((each for each in by_response if each[0].family.NOISY), by_response[0] if by_response else [])
        first = [block.family.order_key(block, natural) for block in blocks] or np.zeros(layout.modes)
        first = rank_keys(layout, point) if layout.model.ranked_by else first
        # Modes that share their noise go by their intercepts, and then by the rest of their laws.
        intercepts = (
            [[natural[each.gains[each.columns.constant[0]]] for each in blocks]] if _has_intercept(blocks) else []
        )
        keys, order = np.array([first, *intercepts, *natural[layout.laws.astype(int)].T]), np.arange(layout.modes)
        for group in self.groups:
            order[group] = np.array(group)[np.lexsort(keys[::-1, group])]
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
        initial, *moves = self.layout.blocks[: 1 + self.layout.modes]
        if initial.softmax:
            source[initial.natural] = initial.natural[order]
        for block in moves:
            source[block.natural] = moves[order[block.mode]].natural[order]
        return source

    def _alike(self, first: int, second: int) -> bool:
        """Swapped, any point's parameters must be those of another point, with the same things possible and counted."""
        layout, order = self.layout, np.arange(self.layout.modes)
        order[[first, second]] = second, first
        if layout.model.known or layout.moves[first].columns != layout.moves[second].columns:
            return False
        source = self._source(order)
        swapped = np.where(self._possible, layout.referred(self._some_natural[source]), 0.0)
        return bool(
            (self._possible[source] == self._possible).all()
            and (layout.virtual[source] == layout.virtual).all()
            and np.abs(layout.natural(layout.transform.point(swapped)) - swapped).max() < 1e-9
        )

    @cached_property
    def _some_natural(self) -> np.ndarray:
        return self.layout.natural(np.sin(np.arange(self.layout.free) ** 2 + 1.0))

    @cached_property
    def _possible(self) -> np.ndarray:
        possible = np.ones(len(self.layout.index), dtype=bool)
        for block in self.layout.blocks:
            if block.softmax:
                possible[block.natural[~np.array(block.allowed)]] = False
        return possible
