"""A likelihood, through a transform, plus a prior: the log density that EM climbs and NUTS samples."""

from typing import Any

import numpy as np
from numba import types

from steersman.inference.kernels.compiling import entry, linked
from steersman.inference.kernels.evaluation import evaluate
from steersman.inference.kernels.likelihood import Likelihood
from steersman.inference.kernels.memory import Record, allocate, checked, fill, release, start_of
from steersman.inference.kernels.prior import PackedPrior, log_prior
from steersman.inference.kernels.records import BLOCK, FILTER, REQUEST, SMOOTH
from steersman.inference.kernels.regression import plan_at
from steersman.inference.kernels.transform import SparseMap, pull, pull_square, push, transform_at

# Addresses. A likelihood or a prior of zero is left out, and so is any result of a query.
DENSITY = Record("likelihood transform prior")
QUERY = Record("point responses gradient information tallies")
density_at, blank_query = DENSITY.at, QUERY.blank
_blank_density, _blank_request, _block_at, _BLOCK_SIZE = DENSITY.blank, REQUEST.blank, BLOCK.at, BLOCK.size


@linked(types.float64(DENSITY.type, QUERY.type))
def log_density(density: Any, query: Any) -> float:
    """`tallies` has a place for each natural parameter, and gets the expected counts of the tables' cells."""
    value, size = 0.0, transform_at(density.transform).inputs
    fill(query.gradient, size if query.gradient else 0, 0.0)
    fill(query.information, size * size if query.information else 0, 0.0)
    if density.likelihood:
        plan, request = plan_at(density.likelihood), _blank_request()
        request.natural = allocate(8 * (2 * plan.naturals + (plan.information if query.information else 0)))
        if not request.natural:
            return np.nan
        request.task = SMOOTH if query.gradient else FILTER
        request.responses, request.tallies = query.responses, query.tallies
        request.gradient = request.natural + 8 * plan.naturals if query.gradient else 0
        request.information = request.natural + 16 * plan.naturals if query.information else 0
        push(density.transform, query.point, request.natural)
        value = evaluate(density.likelihood, request)
        if query.gradient:
            pull(density.transform, request.gradient, query.gradient)
        for index in range(plan.blocks if query.information else 0):
            block = _block_at(density.likelihood + plan.blocks_at + index * _BLOCK_SIZE)
            square = request.information + 8 * block.information
            pull_square(density.transform, block.natural, block.size, square, query.information)
        release(request.natural)
    return value + log_prior(density.prior, query.point, query.gradient, query.information) if density.prior else value


@entry
def _at_each(record: np.ndarray, points: np.ndarray, values: np.ndarray, gradients: Any, information: Any) -> None:
    query, width = blank_query(), 8 * points.shape[1]
    query.information = start_of(information) if information.size else 0
    for i in range(len(points)):
        query.point = start_of(points) + i * width
        query.gradient = start_of(gradients) + i * width if gradients.size else 0
        values[i] = log_density(density_at(start_of(record)), query)


class Density:
    """It keeps its parts alive, and `record` holds their addresses."""

    def __init__(self, likelihood: Likelihood | None, transform: SparseMap, prior: PackedPrior | None) -> None:
        if (likelihood and likelihood.blueprint.naturals != transform.outputs) or (
            prior and prior.size != transform.inputs
        ):
            raise ValueError("the transform does not join this prior to this likelihood")
        self.size, self.likelihood = transform.inputs, likelihood
        none = np.empty(0, dtype=np.int64)
        self.buffers = (likelihood.buffer if likelihood else none, transform.buffer, prior.buffer() if prior else none)
        self.record = np.array([each.ctypes.data if each.size else 0 for each in self.buffers], dtype=np.int64)

    def values(self, points: np.ndarray) -> np.ndarray:
        """At (draw, size) points."""
        return self._ask(points, 0, 0)[0]

    def gradients(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the gradient at each point."""
        return self._ask(points, len(points), 0)[:2]

    def information(self, point: np.ndarray) -> np.ndarray:
        """The curvature that the log density would have if the modes were seen. It is never indefinite."""
        return self._ask(point[None], 1, self.size)[2]

    def _ask(self, points: np.ndarray, gradients: int, informed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        answers = np.empty(len(points)), np.empty((gradients, self.size)), np.empty((informed, informed))
        _at_each(self.record, checked(points, (len(points), self.size)), *answers)
        return answers

    def __reduce__(self) -> Any:
        raise TypeError("a density holds addresses, so it cannot be copied")


@entry
def _at_buffers(point: np.ndarray, likelihood: Any, transform: Any, prior: Any, responses: np.ndarray) -> Any:
    density, query = _blank_density(), blank_query()
    density.transform, density.prior = start_of(transform), start_of(prior) if prior.size else 0
    if likelihood.size:
        density.likelihood, plan = start_of(likelihood), plan_at(start_of(likelihood))
        if responses.shape != (plan.samples, plan.responses):
            raise ValueError("the responses do not have the shape of the model's data")
    if len(point) != transform_at(density.transform).inputs:
        raise ValueError("the point does not have the shape of the model's parameters")
    value, gradient = np.empty(()), np.empty(len(point))
    query.point, query.gradient, query.responses = start_of(point), start_of(gradient), start_of(responses)
    value[()] = log_density(density, query)
    return value, gradient


@entry
def value_and_gradient(point: np.ndarray, likelihood: Any, transform: Any, prior: Any, responses: np.ndarray) -> Any:
    """For PyTensor: from a density's `buffers`, of which the first or the last may be empty."""
    return _at_buffers(np.ascontiguousarray(point), likelihood, transform, prior, np.ascontiguousarray(responses))
