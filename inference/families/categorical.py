"""Softmax regressions: categorical responses and, with the same blocks, the moves out of a mode and the start."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.inference.encoding.scaling import Basis, softmax_basis
from steersman.inference.families.family import Block, Family, Naming, Start, Starter
from steersman.inference.kernels.families import softmax as kernel
from steersman.inference.kernels.records import RESPONSE
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import SOFTMAX, Parameter, softmax
from steersman.inference.parameters.transform import TransformBuilder
from steersman.models import checks
from steersman.models.terms.program import Columns


class Softmax(Family):
    """Its law is the chance of each outcome."""

    def basis(self, emission: Any, columns: Columns, terms: np.ndarray, rows: np.ndarray, unit: float | None) -> Basis:
        return softmax_basis(columns, terms, rows, unit, (*emission.fixed, *emission.shared))

    def place(self, block: Block, builder: TransformBuilder) -> Block:
        if block.role == RESPONSE:
            block = _with_observation(block)
        held, shared = np.full((len(block.allowed), block.terms), np.nan), np.zeros(block.terms, dtype=bool)
        held[~np.array(block.allowed)] = held[block.reference] = 0.0
        for term in (term for term in block.columns.terms if term in block.fixed or term in block.shared):
            for row in (row for row, each in enumerate(block.columns.terms) if each == term):
                (column,) = np.flatnonzero(block.basis.matrix[row])  # The basis leaves a tied term alone.
                shared[column] = term in block.shared
                for outcome, weight in _fixed_weights(block, term).items():
                    held[outcome, column] = weight / block.basis.matrix[row, column]
        if block.chances is not None:
            if not block.basis.anchors:
                raise ValueError(f'to fix the probabilities of {block.title}, its terms must include "1"')
            held[:] = 0.0
            for outcome in np.flatnonzero(block.allowed).tolist():
                held[outcome, : len(block.basis.anchors)] = math.log(
                    block.chances[outcome] / block.chances[block.reference]
                )

        def position(outcome: int, column: int) -> int:
            if not math.isnan(held[outcome, column]):
                return builder.hold(held[outcome, column])
            return builder.learn(shared_as=(block.subject, outcome, column) if shared[column] else None)

        natural = [[position(outcome, column) for column in range(block.terms)] for outcome in range(len(held))]
        return replace(block, natural=np.array(natural))

    def gain_priors(self, block: Block) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Independent normals on every outcome's slope, seen from the reference: no outcome is special."""
        assert block.model.prior
        others = [m for m, possible in enumerate(block.allowed) if possible and m != block.reference]
        slopes = block.natural[others, len(block.basis.anchors) :]
        if slopes.size:
            each = (np.eye(len(others)) - 1 / (len(others) + 1)) / block.model.prior.slope_sd**2
            yield slopes.ravel(), np.zeros(slopes.size), np.kron(each, np.eye(slopes.shape[1]))

    def named(self, blocks: Sequence[Block], naming: Naming) -> dict[str, Parameter]:
        first, named = blocks[0], {}
        modes, categories = {"mode": first.model.mode_names}, {f"category{naming.alike}": first.outcomes}
        table = len(first.basis.anchors) == first.terms
        if not table:
            coords = {**modes, **categories, f"term{naming.own}": first.columns.labels}
            gains = named[f"gains{naming.own}"] = Parameter.blank(naming.naturals, coords, contrast=(1, "first"))
            against_first = np.eye(len(first.outcomes))
            against_first[0] -= 1.0
            for block in blocks:
                gains.matrix[block.natural, block.mode] = in_users_terms(block, against_first)
                if not all(block.allowed):
                    gains.offset[block.mode] = np.nan
        chances = probabilities(blocks, naming.naturals, modes, categories, f"given{naming.alike}", derived=not table)
        return named | ({f"observation{naming.alike}": chances} if chances else {})

    def starter(self, block: Block) -> Starter:
        def fresh(natural: np.ndarray, start: Start) -> None:
            natural[block.natural] = start.rng.standard_normal(block.natural.shape)
            natural[block.natural[:, len(block.basis.anchors) :]] *= 0.3

        return Starter(fresh)

    def order_key(self, block: Block, natural: np.ndarray) -> float:
        return float(anchored_chances(block, natural) @ np.arange(len(block.outcomes)))

    def kernel(self, block: Block) -> Kernel:
        return kernel.KERNEL

    def fields(self, block: Block) -> dict[str, float]:
        allowed = sum(int(possible) << m for m, possible in enumerate(block.allowed))
        return {"allowed": allowed, "reference": block.reference, "anchors": len(block.basis.anchors)}


def _with_observation(block: Block) -> Block:
    """A response's block, with what its emission says of `observation` as a whole."""
    block = replace(block, allowed=(True,) * len(block.outcomes))
    if "observation" in block.columns.terms:
        return block
    if "observation" in block.shared:
        block = replace(block, shared=block.columns.terms)
    if "observation" not in block.fixed:
        return block
    chances = checks.chances(block.fixed["observation"], block.outcomes, f"the fixed observation of {block.subject}")
    allowed = tuple(chance > 0 for chance in chances)
    return replace(block, chances=chances, allowed=allowed, reference=allowed.index(True))


def _fixed_weights(block: Block, term: str) -> dict[int, float]:
    """The log odds at which a term is held, by outcome."""
    value = block.fixed.get(term, {})
    others = [m for m in range(len(block.outcomes)) if m != block.reference]
    if isinstance(value, Mapping):
        weights = {
            checks.position(name, block.outcomes, f"in the fixed {term}, the outcome"): w for name, w in value.items()
        }
    elif isinstance(value, float):
        weights = {m: value for m in others if block.allowed[m]}
    else:
        weights = dict(zip(others, value, strict=False)) if len(value) == len(others) else {block.reference: value}
    if not all(isinstance(weight, float) and m in others for m, weight in weights.items()):
        names = [block.outcomes[m] for m in others]
        raise ValueError(
            f"the fixed {term} must be log odds for {names} against {block.outcomes[block.reference]!r}, not {value!r}"
        )
    weights = {m: weight for m, weight in weights.items() if block.allowed[m]}
    if term in block.shared and 0 < len(weights) < sum(block.allowed) - 1:
        raise ValueError(f"{term} is shared, so it can be fixed in a mode only for every outcome")
    return weights


def anchored_chances(block: Block, natural: np.ndarray) -> np.ndarray:
    """Each outcome's chance with other terms at their means, averaged over any discrete term, as (..., outcome)."""
    logits = natural[..., block.natural[:, : max(len(block.basis.anchors), 1)].T]
    return softmax(np.where(block.allowed, logits, -np.inf)).mean(axis=-2)


def centring(block: Block) -> np.ndarray:
    """Takes the mean of the allowed outcomes from each of them."""
    allowed = np.array(block.allowed, dtype=float)
    return np.diag(allowed) - np.outer(allowed, allowed) / allowed.sum()


def in_users_terms(block: Block, contrast: np.ndarray) -> np.ndarray:
    """From a softmax's natural (outcome, term) to the user's (outcome, term)."""
    return np.einsum("mn,qp->mpnq", contrast, block.basis.matrix)


def probabilities(
    blocks: Sequence[Block], naturals: int, rows: dict, outcomes: dict, given: str, *, derived: bool
) -> Parameter | None:
    """Each softmax at each value of its discrete input, with other terms at their means. None if values differ."""
    anchors = {tuple(block.basis.anchors) for block in blocks} - {(None,)}
    if len(anchors) > 1 or () in anchors:
        return None
    values = anchors.pop() if anchors else ()
    parameter = Parameter.blank(
        naturals,
        ({given: values} if values else {}) | rows | outcomes,
        SOFTMAX,
        derived=derived,
        contrast=(-1, "mean"),
        at_means=any(block.terms > len(block.basis.anchors) for block in blocks),
    )
    matrix = parameter.matrix.reshape(naturals, max(len(values), 1), len(blocks), -1)
    offset = parameter.offset.reshape(matrix.shape[1:])
    for row, block in enumerate(blocks):
        for value in range(len(offset)):
            matrix[block.natural[:, min(value, len(block.basis.anchors) - 1)], value, row] = centring(block)
        offset[:, row, ~np.array(block.allowed)] = -np.inf
    return parameter


FAMILY = Softmax()
