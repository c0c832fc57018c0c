"""The blocks that are about the modes themselves: the start, the moves, and a column of known modes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.inference.encoding.scaling import Basis
from steersman.inference.families import categorical
from steersman.inference.families.categorical import centring, in_users_terms, probabilities
from steersman.inference.families.family import Block, Family
from steersman.inference.kernels.families import known, stationary
from steersman.inference.kernels.records import INITIAL, MOVE, RESPONSE
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import Link, Parameter, softmax
from steersman.models.model import Model
from steersman.models.terms.program import Columns


class _Stationary(Family):
    def kernel(self, block: Block) -> Kernel:
        return stationary.KERNEL

    def fields(self, block: Block) -> dict[str, float]:
        return {"anchors": 1}


class _Known(Family):
    def kernel(self, block: Block) -> Kernel:
        return known.KERNEL


def initial_block(model: Model) -> Block:
    count = model.mode_count
    if model.initial == "stationary":
        return Block(_Stationary(), INITIAL, 0, model, outcomes=model.mode_names)
    chances = (1 / count,) * count if model.initial == "uniform" else model.initial
    allowed = tuple(chance > 0 for chance in chances or [1] * count)
    choice: dict[str, Any] = {"outcomes": model.mode_names, "allowed": allowed, "reference": allowed.index(True)}
    return Block(categorical.FAMILY, INITIAL, 0, model, chances=chances, **choice)


def move_blocks(model: Model, columns: Sequence[Columns], bases: Sequence[Basis]) -> Iterator[Block]:
    """Each move is measured against staying or, if terms are shared, against one mode that every other can reach."""
    allowed, names = model.allowed, model.mode_names
    rows = [(model.transition or {}).get(name) for name in names]
    free = allowed[[row is None for row in rows]]
    if model.shared and not free.all(axis=0).any():
        raise ValueError("shared context terms need one mode that can be reached from every mode")
    anchored = {
        columns[0].terms[row] for row in np.flatnonzero(bases[0].matrix[:, : len(bases[0].anchors)].any(axis=1))
    }
    if not free.all() and (constant := anchored & set(model.shared)):
        raise ValueError(f"the term {constant.pop()!r} cannot be shared while some moves are forbidden")
    for mode, name in enumerate(names):
        reference = mode if allowed[mode, mode] else int(allowed[mode].argmax())
        fixed = model.in_mode(model.fixed, mode) if len(names) > 1 else {}
        if model.shared and rows[mode] is None:
            reference = int(free.all(axis=0).argmax())
        if reference != mode:
            fixed = {term: _against(model, mode, reference, term, value) for term, value in fixed.items()}
        if missing := [
            term for term in fixed if isinstance(model.fixed[term], dict) and term not in columns[mode].terms
        ]:
            raise ValueError(f"the fixed term {missing[0]!r} is not in the context of mode {name!r}")
        yield Block(
            categorical.FAMILY, MOVE, mode, model, columns[mode], bases[mode], fixed=fixed, shared=model.shared,
            outcomes=names, allowed=tuple(allowed[mode].tolist()), reference=reference, chances=rows[mode],
        )  # fmt: skip


def _against(model: Model, mode: int, reference: int, term: str, value: Any) -> dict[Any, float]:
    """Fixed log odds against staying, as log odds against another mode."""
    names, possible = model.mode_names, np.flatnonzero(model.allowed[mode]).tolist()
    others = [m for m in range(len(names)) if m != mode]
    if isinstance(value, dict):
        weights = {model.mode_index(name): weight for name, weight in value.items()}
    else:
        weights = dict(zip(others, value if isinstance(value, tuple) else [value] * len(others), strict=False))
    weights[mode] = 0.0
    if not all(isinstance(weights.get(m), float) for m in possible):
        raise ValueError(f"in this model the term {term!r} can be fixed only for every move out of {names[mode]!r}")
    return {names[m]: weights[m] - weights[reference] for m in possible if m != reference}


def known_block(model: Model, mode: int) -> Block:
    return Block(_Known(), RESPONSE, mode, model, response=str(model.known))


def _long_run(logits: Any, floor: np.ndarray, xp: Any) -> Any:
    """π solves π (I - A + 1 1ᵀ) = 1."""
    count = len(floor)
    system = xp.swapaxes(np.eye(count) + 1.0 - softmax(logits, None, xp), -1, -2)
    return (xp.linalg.pinv(system) @ np.ones((count, 1)))[..., 0]


def chain_parameters(initial: Block, moves: Sequence[Block], naturals: int) -> dict[str, Parameter]:
    names = initial.model.mode_names
    origins, destinations = {"from_mode": names}, {"to_mode": names}
    labels = list(dict.fromkeys(label for block in moves for label in block.columns.labels))
    weights = Parameter.blank(naturals, {**origins, **destinations, "context": labels}, contrast=(1, "mean"))
    for block in moves:
        spread = np.zeros((*block.natural.shape, len(moves), len(labels)))
        spread[..., [labels.index(label) for label in block.columns.labels]] = in_users_terms(block, centring(block))
        weights.matrix[block.natural, block.mode] = spread
        weights.offset[block.mode, ~np.array(block.allowed)] = np.nan
    transition = probabilities(moves, naturals, origins, destinations, "input", derived=True)
    if initial.softmax:
        start = probabilities([initial], naturals, {}, {"mode": names}, "", derived=False)
    else:
        assert transition
        start = replace(transition, coords={"mode": names}, link=Link(_long_run, None, "the long-run shares"))
    named = {"transition_weights": weights, "transition": transition, "initial": start}
    return {name: parameter for name, parameter in named.items() if parameter}
