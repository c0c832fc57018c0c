"""The model as a `pm.Model`, for people who extend it. Its densities are the kernels that EM and `sample` use."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph.basic import Apply

from steersman.inference.em.fitting import fit_problem, training_problem, translated
from steersman.inference.graph.kernel_op import KernelOp
from steersman.inference.kernels.compiling import entry
from steersman.inference.kernels.density import blank_request, evaluate
from steersman.inference.kernels.records import PRIOR_ONLY, SMOOTH
from steersman.inference.kernels.regression import plan_at
from steersman.inference.parameters.named import Parameters
from steersman.inference.results.estimate import Estimate
from steersman.inference.simulation.predictive import draw_responses
from steersman.models.data.runs import Runs
from steersman.models.model import Model


@entry
def _density(point: np.ndarray, problem: np.ndarray, responses: np.ndarray) -> Any:
    """The log-likelihood of the responses or, given none, the log prior; then its gradient."""
    inputs = np.ascontiguousarray(point), np.ascontiguousarray(problem), np.ascontiguousarray(responses)
    plan, request = plan_at(inputs[1].ctypes.data), blank_request()
    if len(point) != plan.free or (responses.size and responses.shape != (plan.samples, plan.responses)):
        raise ValueError("the point or the responses do not have the shape of the model's data")
    gradient, value = np.empty(len(point)), np.empty(())
    request.task, request.prior = (SMOOTH, 0.0) if responses.size else (PRIOR_ONLY, 1.0)
    request.point, request.gradient, request.responses = (
        inputs[0].ctypes.data,
        gradient.ctypes.data,
        inputs[2].ctypes.data,
    )
    value[()] = evaluate(inputs[1].ctypes.data, request)
    if len(inputs[0]) != len(gradient):  # Numba frees an array after its last use, so this one follows the call.
        raise MemoryError
    return value, gradient


class Density(KernelOp):
    """A packed problem's log density at a point, and its gradient."""

    kernel = _density

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.dscalar(), inputs[0].type()])

    def infer_shape(self, *arguments: Any) -> Any:
        return [(), arguments[-1][0]]

    def connection_pattern(self, node: Any) -> Any:
        return [[True, True], [False, False], [True, False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [
                grad_not_implemented(self, index, each, "use fit.standard_errors") for index, each in enumerate(inputs)
            ]
        return [cotangents[0] * outputs[1], disconnected_type(), grad_not_implemented(self, 2, inputs[2])]


def build_model(model: Model, runs: Runs, *, start: Estimate | None = None) -> pm.Model:
    """The PyMC model behind `fit` and `sample`.

    Its one free variable, `point`, holds the unconstrained coordinates with the prior written in them, so that
    `pm.find_MAP` has the same optimum as EM. `gains`, `noise` and the rest are deterministics in the user's units, and
    `responses` is observed. Predictive draws keep the recorded terms. The initial point is `start`, or else EM's
    optimum.
    """
    problem, design = training_problem(model, runs)
    layout, prior = problem.layout, problem.prior
    assert prior is not None
    initial = fit_problem(problem, design).point if start is None else translated(start, layout)
    named = Parameters(layout).named
    coords = {dim: list(names) for parameter in named.values() for dim, names in parameter.coords.items()}
    coords |= {"free": list(range(layout.free)), "row": design.rows.tolist(), "observed": layout.model.observed}

    def draw_point(*_: Any, rng: np.random.Generator, size: Any = None) -> np.ndarray:
        return _repeated(lambda: prior.draw(rng), size)

    def draw_observed(point: np.ndarray, *_: Any, rng: np.random.Generator, size: Any = None) -> np.ndarray:
        return _repeated(lambda: draw_responses(layout, point.reshape(-1), design, rng), size)

    with pm.Model(coords=coords) as built:
        # Shared variables, not constants, so that PyTensor's cache serves any runs.
        packed = pytensor.shared(problem.buffer, "problem", borrow=True)
        centre = pm.Data("start", initial, dims="free")
        recorded = pm.Data("recorded", np.zeros_like(design.responses), dims=("row", "observed"))
        recorded.set_value(design.responses)  # PyMC would impute a NaN given up front, where we sum it out.
        point = pm.CustomDist(
            "point",
            packed,
            centre,
            logp=lambda value, packed, _: Density().value(value, packed, pt.as_tensor(np.empty((0, 0)))),
            random=draw_point,
            support_point=lambda variable, size, packed, centre: centre,
            signature="(b),(f)->(f)",
            dims="free",
        )
        natural = layout.natural(point[None])
        for name, parameter in named.items():
            pm.Deterministic(name, parameter.value(natural, pt)[0], dims=tuple(parameter.coords))
        pm.CustomDist(
            "responses",
            point,
            packed,
            recorded,
            logp=lambda value, point, packed, _: Density().value(point, packed, value),
            random=draw_observed,
            signature="(f),(b),(s,o)->(s,o)",
            observed=recorded,
            dims=("row", "observed"),
        )
    return built


def _repeated(draw: Callable[[], np.ndarray], size: tuple | None) -> np.ndarray:
    draws = np.array([draw() for _ in np.ndindex(size or ())])
    return draws.reshape(*(size or ()), *draws.shape[1:])
