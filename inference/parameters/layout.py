"""Where each parameter lives: a model's blocks, and the transform from a point to their natural parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steersman.inference.encoding.encoding import Encoding
from steersman.inference.families import chain
from steersman.inference.families.family import Block, Scales, family_of
from steersman.inference.kernels.blueprint import FIRST_COLUMN, Blueprint
from steersman.inference.kernels.records import INITIAL, MOVE, RESPONSE, VALID
from steersman.inference.parameters.transform import TransformBuilder
from steersman.models import checks, limits
from steersman.models.model import Model
from steersman.models.priors import VirtualCounts, count_table, transition_counts


@dataclass(frozen=True, eq=False)
class Simplex:
    """One row of probabilities that has free logits: a softmax at one value of its discrete input.

    Attributes:
        index: The free logits' places in a point.
        cells: The natural parameters behind each of them, in every block that shares it; then those of the rest.
        rest_logit: Of the outcomes that are not free, together.
        table: Whether counts of its outcomes say all that the data know of it.
    """

    name: str
    index: np.ndarray
    cells: list[list[int]]
    rest_logit: float
    table: bool


class Layout:
    """The blocks of an encoded model: the start, the moves out of each mode, then each observed column in each mode."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.model = encoding, encoding.model
        self.modes = self.model.mode_count
        _check_axes(self.model)
        builder = TransformBuilder()
        self.blocks = [block.family.place(block, builder) for block in _blocks(encoding)]
        self.transform = builder.build()
        self.index, self.constants, self.free = (
            self.transform.index,
            self.transform.constants,
            len(self.transform.kinds),
        )

    def __reduce__(self) -> tuple:
        return Layout, (self.encoding,)

    def natural(self, points: Any) -> Any:
        """The natural parameters of points along the last axis, for arrays or tensors."""
        return self.transform.natural(points)

    def point(self, natural: np.ndarray) -> np.ndarray:
        """The inverse of `natural`."""
        return self.transform.point(self.referred(natural))

    def referred(self, natural: np.ndarray) -> np.ndarray:
        """With each softmax measured from its reference."""
        return np.where(self._reference_of < 0, natural, natural - natural[..., self._reference_of])

    def blocks_of(self, response: str) -> list[Block]:
        """A response's block in each mode."""
        return [block for block in self.blocks if block.response == response]

    @property
    def moves(self) -> list[Block]:
        return self.blocks[1 : 1 + self.modes]

    @cached_property
    def laws(self) -> np.ndarray:
        """The natural parameters of each mode's emissions, of shape (mode, parameter)."""
        blocks = [block for block in self.blocks if block.response]
        return np.array([np.concatenate([b.natural.ravel() for b in blocks if b.mode == k]) for k in range(self.modes)])

    @cached_property
    def virtual(self) -> np.ndarray:
        """The prior's count on each natural parameter."""
        virtual = np.zeros(len(self.index))
        for block in self.blocks if self.model.prior else ():
            if block.softmax:
                virtual[block.natural[:, : len(block.basis.anchors)]] = _virtual_counts(block)
        return virtual

    @cached_property
    def simplexes(self) -> list[Simplex]:
        found: dict[tuple, Simplex] = {}
        for block in (block for block in self.blocks if block.softmax):
            # A stationary start learns about the moves too.
            table = block.terms == len(block.basis.anchors) and (block.role != MOVE or self.blocks[0].softmax)
            for value, cells in zip(block.basis.anchors, block.natural[np.array(block.allowed)].T, strict=False):
                free = self.index[cells] >= 0
                if key := tuple(self.index[cells[free]].tolist()):
                    name = f"chances of {block.title}" + ("" if value is None else f", given {value}")
                    rest_logit = float(np.logaddexp.reduce(self.constants[cells[~free]]))
                    own = Simplex(name, np.array(key), [[] for _ in range(len(key) + 1)], rest_logit, table)
                    groups = [*cells[free, None].tolist(), cells[~free].tolist()]
                    for gathered, group in zip(found.setdefault(key, own).cells, groups, strict=True):
                        gathered += group
        return list(found.values())

    @cached_property
    def blueprint(self) -> Blueprint:
        """The blocks as the kernels read them. Blocks with the same basis read the same columns."""
        bases = {block.basis: block.columns for block in self.blocks if not _is_constant(block)}
        bases |= {
            block.noise_basis: block.noise_columns for block in self.blocks if block.noise_basis and block.noise_columns
        }
        outputs = sorted({output for columns in bases.values() for output in columns.outputs})
        matrix, starts = np.zeros((len(outputs), 0)), dict[Any, int]()
        for basis, columns in bases.items():
            part = np.zeros((len(outputs), len(basis.matrix)))
            np.add.at(part, np.searchsorted(outputs, columns.outputs), basis.matrix)
            starts[basis], matrix = FIRST_COLUMN + matrix.shape[1], np.hstack([matrix, part])
        observed, described = self.model.observed, []
        for block in self.blocks:
            fields = {
                "role": block.role, "mode": block.mode, "modes": self.modes, "size": block.natural.size,
                "response": observed.index(block.response) if block.response else 0,
                "column": starts.get(block.basis, VALID), "terms": block.terms, "outcomes": len(block.outcomes),
                "noise_column": starts.get(block.noise_basis, VALID),
                "noise_terms": len(block.noise_columns.labels) if block.noise_columns else 0,
            }  # fmt: skip
            described.append((block.family.kernel(block), fields | block.family.fields(block)))
        return Blueprint(described, len(observed), np.array(outputs, dtype=np.int64), matrix)

    @cached_property
    def _reference_of(self) -> np.ndarray:
        references = np.full(len(self.index), -1)
        for block in self.blocks:
            if block.softmax:
                references[block.natural] = block.natural[block.reference]
        return references


def _blocks(encoding: Encoding) -> Iterator[Block]:
    model, designer = encoding.model, encoding.designer
    yield chain.initial_block(model)
    yield from chain.move_blocks(model, designer.contexts, encoding.contexts)
    scales = {name: Scales(name, encoding.devices[name], baseline) for name, baseline in encoding.baselines.items()}
    for n, emission in enumerate(model.emissions):
        for name in emission.responses:
            block = Block(
                family_of(emission), RESPONSE, 0, model, designer.emissions[n], encoding.emissions[n], name, emission,
                shared=emission.shared, outcomes=encoding.categories.get(name, ()),
                noise_columns=designer.noises[n], noise_basis=encoding.noises[n],
            )  # fmt: skip
            if name in scales:
                sharers = [scales[each] for each in model.noise_sharers(emission) or [name]]
                block = replace(block, device=scales[name].device, baseline=scales[name].baseline, sharers=sharers)
            for mode in range(model.mode_count):
                yield replace(block, mode=mode, fixed=model.in_mode(emission.fixed, mode))
    for mode in range(model.mode_count if model.known else 0):
        yield chain.known_block(model, mode)


def _check_axes(model: Model) -> None:
    for emission in model.emissions:
        if len(model.noise_sharers(emission)) == 1:
            raise ValueError(
                f"shared_noise=True shares the noise between axes, but {emission.response!r} is one column; "
                'for one noise in every mode, use shared_noise="modes"'
            )
    if axes := model.correlated:
        limits.check("correlated axes", len(axes), limits.CORRELATED_AXES)
        if len(axes) == 1:
            raise ValueError(f"correlated=True needs several axes, but {axes[0]!r} is one column")
        if model.responses[model.responses.index(axes[0]) :][: len(axes)] != axes:
            raise ValueError(f"the correlated responses {axes} must be next to each other among the emissions")


def _is_constant(block: Block) -> bool:
    return block.terms == 1 and block.columns.constant == (0,) and not block.columns.values


def _virtual_counts(block: Block) -> np.ndarray:
    """Of a softmax, as (outcome, value of its discrete input)."""
    model, settings, values = block.model, block.model.prior, block.basis.anchors
    assert settings
    modes = ("mode", model.mode_names)
    if block.role == INITIAL:
        return count_table(settings.initial, modes)[:, None]
    if block.role == MOVE:
        return transition_counts(settings.transitions, model.mode_names, block.mode, np.array(block.allowed), values)
    counts = settings.observations
    if isinstance(counts, dict) and counts.keys() & set(model.responses):
        for name in counts:
            checks.position(name, model.responses, "in the virtual counts, the response")
        counts = counts.get(block.response, VirtualCounts.observations)
    return count_table(counts, modes, ("category", block.outcomes), ("value", values))[block.mode]
