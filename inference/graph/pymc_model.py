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
from steersman.inference.kernels.density import value_and_gradient
from steersman.inference.parameters.named import Parameters
from steersman.inference.results.estimate import Estimate
from steersman.inference.simulation.predictive import Predictor
from steersman.models.data.runs import Runs
from steersman.models.model import Model


class Density(KernelOp):
    """The log density at a point, from a density's buffers and the responses, and its gradient.

    It holds the families' kernels, so that a process that unpickles it loads them.
    """

    kernel = value_and_gradient

    def __init__(self, kernels: tuple = ()) -> None:
        self.kernels = kernels

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [pt.dscalar(), inputs[0].type()])

    def infer_shape(self, *arguments: Any) -> Any:
        return [(), arguments[-1][0]]

    def connection_pattern(self, node: Any) -> Any:
        return [[True, True], *[[False, False]] * 3, [True, False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [
                grad_not_implemented(self, index, each, "use fit.standard_errors") for index, each in enumerate(inputs)
            ]
        return [
            cotangents[0] * outputs[1],
            *(disconnected_type() for _ in range(3)),
            grad_not_implemented(self, 4, inputs[4]),
        ]


def build_model(model: Model, runs: Runs, *, start: Estimate | None = None) -> pm.Model:
    """The PyMC model behind `fit`, and behind `sample` with `runs_vary=False`.

    Its one free variable, `point`, holds the unconstrained coordinates with the prior written in them, so that
    `pm.find_MAP` has the same optimum as EM. `gains`, `noise` and the rest are deterministics in the user's units, and
    `responses` is observed. Predictive draws keep the recorded terms. The initial point is `start`, or else EM's
    optimum.
    """
    problem = training_problem(model, runs)
    layout, design, prior = problem.layout, problem.design, problem.prior
    density = Density(layout.blueprint.kernels)
    initial = fit_problem(problem).point if start is None else translated(start, layout)
    named = Parameters(layout).named
    coords = {dim: list(names) for parameter in named.values() for dim, names in parameter.coords.items()}
    coords |= {"free": list(range(layout.free)), "row": design.rows.tolist(), "observed": layout.model.observed}

    def draw_point(*_: Any, rng: np.random.Generator, size: Any = None) -> np.ndarray:
        return _repeated(lambda: prior.draw(rng), size)

    def draw_observed(point: np.ndarray, *_: Any, rng: np.random.Generator, size: Any = None) -> np.ndarray:
        predictor = Predictor.of(layout, design)
        return _repeated(lambda: predictor.draw(point.reshape(-1), design.restart, rng), size)

    with pm.Model(coords=coords) as built:
        # Shared variables, not constants, so that PyTensor's cache serves any runs.
        likelihood, transform, packed_prior = (
            pytensor.shared(buffer, name, borrow=True)
            for buffer, name in zip(problem.density.buffers, ("likelihood", "transform", "prior"), strict=True)
        )
        absent, unseen = pt.as_tensor(np.empty(0, dtype=np.int64)), pt.as_tensor(np.empty((0, 0)))
        centre = pm.Data("start", initial, dims="free")
        recorded = pm.Data("recorded", np.zeros_like(design.responses), dims=("row", "observed"))
        recorded.set_value(design.responses)  # PyMC would impute a NaN given up front, where we sum it out.
        point = pm.CustomDist(
            "point",
            transform,
            packed_prior,
            centre,
            logp=lambda value, transform, prior, _: density.value(value, absent, transform, prior, unseen),
            random=draw_point,
            support_point=lambda variable, size, transform, prior, centre: centre,
            signature="(t),(p),(f)->(f)",
            dims="free",
        )
        natural = layout.natural(point[None])
        for name, parameter in named.items():
            pm.Deterministic(name, parameter.value(natural, pt)[0], dims=tuple(parameter.coords))
        pm.CustomDist(
            "responses",
            point,
            likelihood,
            transform,
            recorded,
            logp=lambda value, point, likelihood, transform, _: density.value(
                point, likelihood, transform, absent, value
            ),
            random=draw_observed,
            signature="(f),(b),(t),(s,o)->(s,o)",
            observed=recorded,
            dims=("row", "observed"),
        )
    return built


def _repeated(draw: Callable[[], np.ndarray], size: tuple | None) -> np.ndarray:
    draws = np.array([draw() for _ in np.ndindex(size or ())])
    return draws.reshape(*(size or ()), *draws.shape[1:])
