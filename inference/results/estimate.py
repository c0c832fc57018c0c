"""What fits and posteriors share: a model with one or more points, ready to apply to any runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from steersman.inference.encoding.encoding import Encoding, plain_encoding
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.named import Parameters
from steersman.inference.problem import Problem
from steersman.models.data.runs import Runs
from steersman.models.model import Model

DRAWS = 200  # from a posterior, when averaging over it


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A model with values for its parameters.

    Attributes:
        points: The free parameters in unconstrained coordinates, of shape (draw, free). A fit has one draw.
    """

    layout: Layout
    points: np.ndarray

    @property
    def encoding(self) -> Encoding:
        return self.layout.encoding

    @property
    def model(self) -> Model:
        """The model as resolved for the training data: lags in samples, axes by name."""
        return self.layout.model

    @property
    def dt(self) -> float | None:
        return self.encoding.dt

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.layout)

    @cached_property
    def params(self) -> xr.Dataset:
        """The parameters in the user's units."""
        return self.parameters.dataset(self.points[0])

    def draws(self, count: int = DRAWS) -> np.ndarray:
        """At most `count` evenly spaced points."""
        return self.points[np.linspace(0, len(self.points) - 1, min(count, len(self.points))).astype(int)]

    def on(self, runs: Runs) -> tuple[Runs, Problem]:
        """The runs at this estimate's rate, and their likelihood."""
        runs = self.encoding.conform(checked_runs(runs))
        return runs, Problem(self.layout, self.encoding.designer.design(runs))

    def parts(self, runs: Runs) -> "tuple[Runs, list[tuple[Estimate, Problem]]]":
        """`on`, with the samples divided by the parameters that apply to them. Only a population has several parts."""
        runs, problem = self.on(runs)
        return runs, [(self, problem)]

    def __repr__(self) -> str:
        return f"A model with {self.layout.modes} mode(s) and given parameters\n{self.params.data_vars}"


def specify(model: Model, *, dt: float | None = None, **params: Any) -> Estimate:
    """A model with parameters written down, such as a simulated operator. It goes wherever a fit goes.

    `params` have the names and shapes of `fit.params`. Transitions and the initial distribution default to uniform.
    """
    layout = Layout(plain_encoding(model, dt))
    return Estimate(layout, Parameters(layout).point(params)[None])


def checked_runs(runs: object) -> Runs:
    if not isinstance(runs, Runs):
        raise ValueError(f"expected runs from read_runs(...), not {type(runs).__name__}")
    return runs


def checked_estimate(estimate: object) -> Estimate:
    if not isinstance(estimate, Estimate):
        raise ValueError(f"expected one fit or posterior, not {type(estimate).__name__}")
    return estimate
