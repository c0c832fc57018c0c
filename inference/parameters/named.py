"""Parameters as users read them: named, labelled and in their own units.

Each is a simple function of an affine map of the natural parameters. That one description gives fitted values,
posterior draws, PyMC's deterministics, and the way back from written-down values to a point.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from steersman.inference.kernels.records import CATEGORICAL, LEAST_DOF, ORDINAL, STUDENT
from steersman.inference.parameters.layout import Block, Layout


@dataclass(frozen=True, eq=False)
class Parameter:
    """`link(natural @ matrix + offset)`. Entries that do not exist have an offset of NaN."""

    coords: Mapping[str, Sequence]
    matrix: np.ndarray  # (natural, *shape)
    offset: np.ndarray
    link: str = "identity"
    floor: Any = 0.0
    derived: bool = False  # It follows from the others.

    def value(self, natural: Any, xp: Any = np) -> Any:
        """At natural parameters of shape (draw, natural). `xp` is NumPy or `pytensor.tensor`."""
        used = np.flatnonzero(self.matrix.reshape(len(self.matrix), -1).any(axis=1))
        flat = natural[:, used] @ self.matrix[used].reshape(len(used), self.offset.size)
        x = flat.reshape((natural.shape[0], *self.offset.shape)) + self.offset
        if self.link == "noise":
            return xp.sqrt(self.floor**2 + xp.exp(2 * x))
        if self.link == "dof":
            return self.floor + xp.exp(x)
        if self.link == "cutpoints":
            return xp.exp(x) @ self._cuts()
        if self.link == "softmax":
            odds = xp.exp(x - x.max(axis=-1, keepdims=True))
            return odds / odds.sum(axis=-1, keepdims=True)
        return x

    def equations(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The linear equations `natural @ left = right` that give this value."""
        matrix, offset = self.matrix, self.offset
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.link == "noise":
                value = 0.5 * np.log(value**2 - self.floor**2)
            elif self.link in ("dof", "cutpoints"):
                value = np.log(value - self.floor if self.link == "dof" else np.diff(value))
            elif self.link == "softmax":
                value = np.log(np.maximum(value, 1e-30)) + np.where(value < 0, np.nan, 0.0)
        exists = np.isfinite(offset)
        if not np.isfinite(value[exists]).all():
            raise ValueError("is out of range")
        if self.link == "softmax" or "to_mode" in self.coords:  # Only differences between outcomes matter.
            axis = -1 if self.link == "softmax" else 1
            value = value - np.mean(value, axis=axis, keepdims=True, where=exists)
        return matrix[:, exists], (value - offset)[exists]

    def _cuts(self) -> np.ndarray:
        gaps = self.offset.shape[-1]
        return np.triu(np.ones((gaps, gaps + 1)), 1) - 0.5


class Parameters:
    """All of a model's parameters, by name."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.named = layout, dict[str, Parameter]()
        self._modes = layout.model.mode_names
        self._add_continuous()
        discrete = list(layout.encoding.categories)
        for response in discrete:
            blocks = layout.blocks_of(response)
            own = f"_{response}" if len(layout.model.responses) > 1 else ""
            alike = sum(layout.blocks_of(other)[0].family == blocks[0].family for other in discrete)
            (self._add_categorical if blocks[0].family == CATEGORICAL else self._add_ordinal)(
                blocks, own, own * (alike > 1)
            )
        self._add_moves()
        self._add_probabilities("initial", layout.blocks[:1], {}, {"mode": self._modes}, "", derived=False)

    def arrays(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Each parameter at points of shape (draw, free)."""
        natural = self.layout.natural(points)
        return {name: parameter.value(natural) for name, parameter in self.named.items()}

    def flat(self, points: np.ndarray) -> np.ndarray:
        """Every entry of every parameter side by side, in the order of `labels`."""
        return np.hstack([array.reshape(len(points), -1) for array in self.arrays(points).values()])

    @cached_property
    def labels(self) -> list[str]:
        """Such as `gains[0, lag(error, 2)]`."""
        return [label for name, each in self.named.items() for label in labels_of(name, list(each.coords.values()))]

    def dataset(self, points: np.ndarray, leading: Sequence[str] = ()) -> xr.Dataset:
        """The parameters at points of shape (*leading, free)."""
        arrays = self.arrays(points.reshape(math.prod(points.shape[:-1]), self.layout.free))
        return self.label(
            {name: array.reshape(*points.shape[:-1], *array.shape[1:]) for name, array in arrays.items()}, leading
        )

    def label(self, arrays: Mapping[str, np.ndarray], leading: Sequence[str] = ()) -> xr.Dataset:
        coords = {dim: _coordinate(names) for each in self.named.values() for dim, names in each.coords.items()}
        coords |= {dim: np.arange(size) for dim, size in zip(leading, next(iter(arrays.values())).shape, strict=False)}
        return xr.Dataset(
            {name: ((*leading, *self.named[name].coords), array) for name, array in arrays.items()}, coords
        )

    def unflatten(self, values: np.ndarray) -> xr.Dataset:
        """One value for each label, as a dataset."""
        shapes = {name: tuple(map(len, each.coords.values())) for name, each in self.named.items()}
        parts = np.split(values, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
        return self.label(
            {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
        )

    def point(self, values: Mapping[str, Any]) -> np.ndarray:
        """The point with these parameters. Transitions and the initial distribution are uniform if left out."""
        layout, lefts, rights = self.layout, [], []
        for name in values.keys() - self.named.keys():
            raise ValueError(f"this model has no parameter {name!r}; it has {', '.join(self.named)}")
        for name, parameter in self.named.items():
            if name not in values:
                continue
            shape = tuple(map(len, parameter.coords.values()))
            try:
                left, right = parameter.equations(np.broadcast_to(np.asarray(values[name], dtype=float), shape))
            except ValueError:
                raise ValueError(
                    f"{name} must be in range and of shape {shape} ({', '.join(parameter.coords)})"
                ) from None
            lefts.append(left)
            rights.append(right)
        left, right = np.hstack([np.empty((len(layout.index), 0)), *lefts]), np.concatenate([[], *rights])
        free = np.zeros((layout.free, left.shape[1]))
        np.add.at(free, layout.index[layout.index >= 0], left[layout.index >= 0])
        for block in layout.blocks:
            index = layout.index[block.natural]
            if block.response and not free[index[index >= 0]].any(axis=1).all():
                needed = [
                    name for name, each in self.named.items() if each.matrix[block.natural].any() and name not in values
                ]
                raise ValueError(f"{block.response!r} needs values for {', '.join(needed)}")
        point = np.linalg.lstsq(free.T, right - layout.constants @ left, rcond=None)[0]
        if not np.allclose(layout.natural(point) @ left, right, atol=1e-6):
            raise ValueError("the values contradict each other, or the model's fixed or shared gains")
        return point

    def _new(self, name: str, coords: Mapping[str, Sequence], **options: Any) -> Parameter:
        shape = [len(names) for names in coords.values()]
        shape[-1] -= options.get("link") == "cutpoints"
        self.named[name] = Parameter(coords, np.zeros((len(self.layout.index), *shape)), np.zeros(shape), **options)
        return self.named[name]

    def _add_continuous(self) -> None:
        encoding = self.layout.encoding
        responses, blocks = list(encoding.pooled), [block for block in self.layout.blocks if block.continuous]
        if not responses:
            return
        terms = list(dict.fromkeys(label for block in blocks for label in block.columns.labels))
        coords = {"mode": self._modes} | ({"response": responses} if len(responses) > 1 else {})
        shape = tuple(map(len, coords.values()))
        gains = self._new("gains", {**coords, "term": terms})
        noise = self._new("noise", coords, link="noise", floor=np.zeros(shape))
        if any(block.family == STUDENT for block in blocks):
            self._new("dof", coords, link="dof", floor=np.zeros(shape)).offset[:] = np.nan
        for block in blocks:
            pooled = encoding.pooled[block.response]
            cell: Any = (block.mode, responses.index(block.response))[: len(shape)]
            columns = np.array([terms.index(label) for label in block.columns.labels])
            gains.matrix[(block.gains[None], *cell, columns[:, None])] = pooled.unit * block.basis.matrix
            gains.offset[(*cell, columns[list(block.columns.constant)])] = pooled.centre
            noise.matrix[(block.extras[0], *cell)], noise.offset[cell] = 1.0, math.log(pooled.unit)
            noise.floor[cell] = max(encoding.devices[name].floor for name in block.noise_sharers)
            if block.family == STUDENT:
                dof, fixed = self.named["dof"], block.emission.dof
                dof.matrix[(block.extras[1], *cell)] = fixed is None
                dof.floor[cell], dof.offset[cell] = (fixed, -np.inf) if fixed else (LEAST_DOF, 0.0)

    def _add_ordinal(self, blocks: list[Block], own: str, suffix: str) -> None:
        first, categories = blocks[0], self.layout.encoding.categories[blocks[0].response]
        gains = self._new(f"gains{own}", {"mode": self._modes, f"term{own}": first.columns.labels})
        for block in blocks:
            gains.matrix[block.gains, block.mode] = block.basis.matrix.T
        if first.family == ORDINAL and len(categories) > 2:
            cutpoints = self._new(f"cutpoints{suffix}", {f"above{suffix}": categories[:-1]}, link="cutpoints")
            cutpoints.matrix[first.extras] = np.eye(len(first.extras))

    def _add_categorical(self, blocks: list[Block], own: str, suffix: str) -> None:
        first, modes = blocks[0], {"mode": self._modes}
        categories = {f"category{suffix}": self.layout.encoding.categories[first.response]}
        table = len(first.basis.anchors) == first.terms
        if not table:
            gains = self._new(f"gains{own}", {**modes, **categories, f"term{own}": first.columns.labels})
            for block in blocks:
                gains.matrix[block.natural, block.mode] = _sum_to_zero(block)
        self._add_probabilities(f"observation{suffix}", blocks, modes, categories, f"given{suffix}", derived=not table)

    def _add_moves(self) -> None:
        blocks, origins, destinations = self.layout.moves, {"from_mode": self._modes}, {"to_mode": self._modes}
        labels = list(dict.fromkeys(label for block in blocks for label in block.columns.labels))
        weights = self._new("transition_weights", {**origins, **destinations, "context": labels})
        for block in blocks:
            columns = [labels.index(label) for label in block.columns.labels]
            spread = np.zeros((*block.natural.shape, len(blocks), len(labels)))
            spread[..., columns] = _sum_to_zero(block)
            weights.matrix[block.natural, block.mode] = spread
            weights.offset[block.mode, ~np.array(block.allowed)] = np.nan
        self._add_probabilities("transition", blocks, origins, destinations, "input", derived=True)

    def _add_probabilities(
        self, name: str, blocks: list[Block], rows: dict, outcomes: dict, given: str, derived: bool
    ) -> None:
        """Each softmax at each value of its discrete input, with any other terms at their means."""
        anchors = {tuple(block.basis.anchors) for block in blocks} - {(None,)}
        if len(anchors) > 1 or () in anchors:
            return
        values = anchors.pop() if anchors else ()
        parameter = self._new(
            name, ({given: values} if values else {}) | rows | outcomes, link="softmax", derived=derived
        )
        matrix = parameter.matrix.reshape(len(parameter.matrix), max(len(values), 1), len(blocks), -1)
        offset = parameter.offset.reshape(matrix.shape[1:])
        for row, block in enumerate(blocks):
            for value in range(len(offset)):
                anchor = min(value, len(block.basis.anchors) - 1)
                matrix[block.natural[:, anchor], value, row] = _centring(block)
            offset[:, row, ~np.array(block.allowed)] = -np.inf


def _centring(block: Block) -> np.ndarray:
    allowed = np.array(block.allowed, dtype=float)
    return np.diag(allowed) - np.outer(allowed, allowed) / allowed.sum()


def _sum_to_zero(block: Block) -> np.ndarray:
    """From a softmax's natural (outcome, term) to the user's (outcome, term), summing to zero over outcomes."""
    return np.einsum("mn,qp->mpnq", _centring(block), block.basis.matrix)


def _coordinate(names: Sequence) -> np.ndarray:
    return np.array([str(name) for name in names] if any(isinstance(name, str) for name in names) else names)


def labels_of(name: str, coords: Sequence[Sequence]) -> list[str]:
    """A label for each entry of an array, in ArviZ's style."""
    cells = np.ndindex(*map(len, coords))
    return [f"{name}[{', '.join(str(names[i]) for names, i in zip(coords, cell, strict=True))}]" for cell in cells]
