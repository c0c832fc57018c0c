"""A population model packed for the kernels: one layout, and one problem for each member."""

from dataclasses import dataclass

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.kernels.records import PRIOR_ONLY
from steersman.inference.parameters.labels import Labels
from steersman.inference.population.approximation import Approximation, Parabolas, approximate
from steersman.inference.population.variation import Variation
from steersman.inference.problem import Problem
from steersman.inference.results.members import Members, samples_by_member
from steersman.models.data.runs import Runs

MOST_NUMBERS = 10**8  # in one matrix for each member; several such stacks are held at once


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """`pooled` holds everyone's samples and the prior of the centres; `problems` hold each member's likelihood."""

    pooled: Problem
    problems: list[Problem]
    members: Members
    variation: Variation
    labels: Labels

    @classmethod
    def of(cls, pooled: Problem, design: Design, runs: Runs, by: str | None) -> "Hierarchy":
        layout = pooled.layout
        assert pooled.prior is not None
        if by is not None and (not isinstance(by, str) or by not in runs.frame):
            raise ValueError(f"by must name a column, not {by!r}; the columns are {', '.join(runs.frame.columns)}")
        samples = samples_by_member(runs, design, by)
        members = Members(tuple(samples), by)
        if not 0 < len(samples) * layout.free**2 <= MOST_NUMBERS:
            raise ValueError(
                f"partial pooling needs operators × parameters² from 1 to {MOST_NUMBERS:,}, "
                f"not {len(samples):,} × {layout.free:,}²"
            )
        problems = [Problem(layout, design.take(own), pooled.prior) for own in samples.values()]
        return cls(pooled, problems, members, Variation(layout), Labels(layout, pooled.prior))

    def likelihood(self, member: int, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A member's log-likelihood and its gradient, at coordinates along the last axis."""
        basis = self.variation.basis
        values, gradients = self.problems[member].gradient(coordinates @ basis.T, prior=False)
        return values, gradients @ basis

    def information(self, member: int, coordinates: np.ndarray) -> np.ndarray:
        """The curvature of a member's log-likelihood if the modes were seen."""
        basis = self.variation.basis
        return basis.T @ self.problems[member].information(basis @ coordinates, prior=False) @ basis

    def approximation(self, likelihoods: Parabolas, centres: np.ndarray, log_spreads: np.ndarray) -> Approximation:
        """The normal approximation from these likelihoods, with the centres' prior expanded at `centres`."""
        basis = self.variation.basis
        gradients, curvature = np.empty(centres.shape), np.empty((*centres.shape, len(basis)))
        for centre, gradient, matrix in zip(centres, gradients, curvature, strict=True):
            unused = np.empty(len(basis))
            self.pooled.ask(basis @ centre, PRIOR_ONLY, 1.0, gradient=gradient, information=matrix, target=unused)
        priors = Parabolas.through(centres, gradients @ basis, basis.T @ curvature @ basis)
        return approximate(self.variation, likelihoods, priors, self.members.group_of, log_spreads)
