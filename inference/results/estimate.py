"""What fits and posteriors share: a model with one or more points, ready to apply to any runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from steersman.inference.encoding.encoding import Encoding, plain_encoding
from steersman.inference.parameters.labels import Labels
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.named import Parameters
from steersman.inference.parameters.prior import Prior
from steersman.inference.problem import Problem
from steersman.inference.results.entries import Entry, parameter_entries
from steersman.inference.results.renumbering import Renumbering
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

    @cached_property
    def entries(self) -> list[Entry]:
        """What each column of `parameters.flat` is."""
        return parameter_entries(self.parameters)

    @property
    def interchangeable(self) -> list[list[int]]:
        """The positions of the modes, in sets that the model treats alike. A rank tells modes apart."""
        return [[mode] for mode in range(self.layout.modes)] if self.model.ranked_by else self._labels.groups

    def renumbered(self, order: Sequence[int] | np.ndarray) -> Self:
        """The same result with old mode `order[k]` as mode k. The modes' names stay where they are."""
        order, modes = np.asarray(order), list(range(self.layout.modes))
        if order.ndim != 1 or order.dtype.kind not in "iu" or sorted(order) != modes:
            raise ValueError(f"order must hold each of {modes} once, not {order.tolist()}")
        if order.tolist() == modes:
            return self
        if any(sorted(order[alike]) != sorted(alike) for alike in self.interchangeable):
            raise ValueError(f"modes can change places only within {self.interchangeable}, not as {order.tolist()}")
        return replace(self, **self._renumbered_fields(Renumbering(self._labels, order)))

    def _renumbered_fields(self, change: Renumbering) -> dict[str, Any]:
        return {"points": change.points(self.points)}

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.layout, Prior(self.layout))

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
