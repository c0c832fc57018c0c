"""A population model packed for the kernels: one layout, and one problem for each member."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steersman.inference.kernels.density import Density
from steersman.inference.kernels.transform import SparseMap
from steersman.inference.parameters.labels import Labels
from steersman.inference.parameters.prior import Prior
from steersman.inference.population.approximation import Approximation, Parabolas, approximate
from steersman.inference.population.variation import Variation
from steersman.inference.problem import Problem
from steersman.inference.results.members import Members, samples_by_member
from steersman.models.data.runs import Runs

MOST_NUMBERS = 10**8  # in one matrix for each member; several such stacks are held at once


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """`prior` is that of the centres, and `problems` hold each member's samples."""

    prior: Prior
    problems: list[Problem]
    members: Members
    variation: Variation
    labels: Labels

    @classmethod
    def of(cls, everyone: Problem, runs: Runs, by: str | None) -> "Hierarchy":
        layout, design = everyone.layout, everyone.design
        if by is not None and (not isinstance(by, str) or by not in runs.frame):
            raise ValueError(f"by must name a column, not {by!r}; the columns are {', '.join(runs.frame.columns)}")
        samples = samples_by_member(runs, design, by)
        members = Members(tuple(samples), by)
        if not 0 < len(samples) * layout.free**2 <= MOST_NUMBERS:
            raise ValueError(
                f"partial pooling needs operators × parameters² from 1 to {MOST_NUMBERS:,}, "
                f"not {len(samples):,} × {layout.free:,}²"
            )
        problems = [Problem(layout, design.take(own), everyone.prior) for own in samples.values()]
        return cls(everyone.prior, problems, members, Variation(layout), Labels(layout))

    @property
    def size(self) -> int:
        """The number of parameters: the spreads, each group's centre and each member's own."""
        return (1 + len(self.members.groups) + len(self.problems)) * self.prior.size

    @cached_property
    def transform(self) -> SparseMap:
        """From a member's coordinates to their natural parameters."""
        return self.labels.layout.transform.through(self.variation.basis)

    @cached_property
    def likelihoods(self) -> list[Density]:
        """Each member's log-likelihood, of their coordinates."""
        return [Density(problem.likelihood, self.transform, None) for problem in self.problems]

    def approximation(self, likelihoods: Parabolas, centres: np.ndarray, log_spreads: np.ndarray) -> Approximation:
        """The normal approximation from these likelihoods, with the centres' prior expanded at `centres`."""
        basis, prior = self.variation.basis, self.prior.density
        points = centres @ basis.T
        curvature = np.array([prior.information(point) for point in points])
        priors = Parabolas.through(centres, prior.gradients(points)[1] @ basis, basis.T @ curvature @ basis)
        return approximate(self.variation, likelihoods, priors, self.members.group_of, log_spreads)
