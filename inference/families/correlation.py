"""Correlations between axes as users read them. The kernel's are partial ones, a row of a triangle to each axis."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from steersman.inference.families.family import Block
from steersman.inference.parameters.parameter import Link, Parameter


def correlation_parameters(blocks: Sequence[Block], naturals: int) -> dict[str, Parameter]:
    """One parameter for all the correlated responses, whatever their families; none if there are none."""
    model = blocks[0].model
    if not (axes := model.correlated):
        return {}
    pairs = _pairs(len(axes))
    coords = {"mode": model.mode_names, "pair": [f"{axes[j]} & {axes[k]}" for j, k in pairs]}
    whole = Parameter.blank(naturals, coords, _correlation_link(len(axes)))
    for block in blocks:
        for j, natural in enumerate(block.extra("correlation")):
            whole.matrix[natural, block.mode, pairs.index((j, axes.index(block.response)))] = 1.0
    return {"correlation": whole}


def _pairs(axes: int) -> list[tuple[int, int]]:
    return list(combinations(range(axes), 2))


def _correlation_link(axes: int) -> Link:
    """From the arctanh of each pair's partial correlation, given the axes before the first of the two."""
    pairs = _pairs(axes)

    def forward(x: Any, floor: Any, xp: Any) -> Any:
        partial, found = {pair: xp.tanh(x[..., n]) for n, pair in enumerate(pairs)}, []
        for j, k in pairs:
            value = partial[j, k]
            for m in reversed(range(j)):
                a, b = partial[m, j], partial[m, k]
                value = value * xp.sqrt((1 - a**2) * (1 - b**2)) + a * b
            found.append(value)
        return xp.stack(found, axis=-1)

    def inverse(value: np.ndarray, floor: Any) -> np.ndarray:
        partial = {pair: value[..., n] for n, pair in enumerate(pairs)}
        for m in range(axes):
            for j, k in (pair for pair in pairs if pair[0] > m):
                a, b = partial[m, j], partial[m, k]
                partial[j, k] = (partial[j, k] - a * b) / np.sqrt((1 - a**2) * (1 - b**2))
        return np.arctanh(np.stack(list(partial.values()), axis=-1))

    return Link(forward, inverse, "correlations that can hold together")
