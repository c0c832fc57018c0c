"""Which parameters a design cannot determine: those that can move without changing any prediction of it."""

from collections.abc import Callable

import numpy as np

from steersman.inference.em.curvature import whitening
from steersman.inference.families.family import Block
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.named import Parameters
from steersman.inference.problem import Problem
from steersman.inference.simulation.predictive import Predictor

_NUDGE = 1e-4
_FLAT = 1e-11  # of the information that seeing the modes would give
_WIDEST_LOGIT = 6.0


def unidentified(problem: Problem, point: np.ndarray, part: Problem) -> tuple[str, ...]:
    """The labels of the parameters that only the prior determines. `part` is a piece of the problem, to screen on."""
    layout, beyond_the_stop = problem.layout, []
    for block in at_a_stop(problem, point):
        own = ~np.isin(layout.index[block.natural], [-1, *np.delete(layout.index, block.natural)])
        beyond_the_stop += Parameters(layout).labels_on(block.natural[own])
    return tuple(dict.fromkeys([*_flat(problem, point, part), *beyond_the_stop]))


def at_a_stop(problem: Problem, point: np.ndarray) -> list[Block]:
    """The blocks whose mode is only ever at a stop. Any law that lands beyond it would do as well."""
    layout, found, smoothed = problem.layout, [], None
    for response, device in layout.encoding.devices.items():
        if not device.censored or not np.isfinite([device.lower, device.upper]).any():
            continue
        values = problem.design.responses[:, layout.model.observed.index(response)]
        distance = np.minimum(np.abs(values - device.lower), np.abs(values - device.upper))
        smoothed = problem.smooth(point, "smoothed").smoothed if smoothed is None else smoothed
        stopped, free = (distance < device.step / 2) @ smoothed, (distance >= device.step / 2) @ smoothed
        found += [block for block in layout.blocks_of(response) if free[block.mode] < 0.5 < 5 <= stopped[block.mode]]
    return found


def _flat(problem: Problem, point: np.ndarray, part: Problem) -> tuple[str, ...]:
    layout = problem.layout
    if not layout.free:
        return ()
    point = _off_the_boundary(layout, point)
    # Columns about one standard error long if the modes were seen, but never so long that a nudge is not small.
    steps = whitening(problem.information(point, prior=False) + 0.1 * np.eye(layout.free))
    unseen = _flat_among(steps, point, lambda at: part.evidence(at)[0])
    if unseen.size:
        predictor = Predictor.of(layout, problem.design)
        unseen = _flat_among(unseen, point, lambda at: _predictions(problem, predictor, at))
    if not unseen.size:
        return ()
    parameters = Parameters(layout)
    loose, whole = (
        np.linalg.norm(_slopes(directions, point, lambda at: parameters.flat(at[None])[0]), axis=0)
        for directions in (unseen, steps)
    )
    return tuple(np.array(parameters.labels)[loose > 0.01 * whole].tolist())


def _off_the_boundary(layout: Layout, point: np.ndarray) -> np.ndarray:
    """Near a probability of zero every logit looks flat, however well the data pin that probability down."""
    natural = layout.natural(point)
    for block in layout.blocks:
        if block.softmax and block.basis.anchors:
            cells = block.natural[np.array(block.allowed), : len(block.basis.anchors)]
            natural[cells] = np.maximum(natural[cells], natural[cells].max(axis=0) - _WIDEST_LOGIT)
    return layout.point(natural)


def _slopes(directions: np.ndarray, point: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return np.array([function(point + step) - function(point - step) for step in _NUDGE * directions.T]) / (2 * _NUDGE)


def _flat_among(directions: np.ndarray, point: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The combinations of the columns along which nothing that the function returns changes."""
    slopes = _slopes(directions, point, function)
    values, vectors = np.linalg.eigh(slopes @ slopes.T)
    return directions @ vectors[:, values < _FLAT]


def _predictions(problem: Problem, predictor: Predictor, point: np.ndarray) -> np.ndarray:
    """Each sample's predictive density, then the chance of every discrete value that it could have shown instead.

    A category that was never seen leaves no trace in the densities, yet its absence is evidence about it.
    """
    layout, natural = problem.layout, problem.layout.natural(point)
    passed = problem.smooth(point, "evidence", "predicted")
    beliefs, found = passed.predicted, [passed.evidence]
    for name, column in reversed(list(zip(layout.model.observed, problem.design.responses.T, strict=True))):
        blocks, seen = layout.blocks_of(name), column == column
        if name == layout.model.known:  # It is the last column, so the responses are then given the known mode.
            found.append(beliefs[seen].ravel())
            beliefs[seen] = np.eye(layout.modes)[column[seen].astype(int)]
        elif blocks[0].outcomes:
            mixed = np.einsum("sm,smc->sc", beliefs, predictor.laws(blocks, natural))
            found.append(mixed[seen].ravel())
    return np.concatenate(found)
