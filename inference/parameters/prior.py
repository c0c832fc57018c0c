"""A prior over a point: independent, named terms, none of which ever changes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steersman.inference.kernels.density import Density
from steersman.inference.kernels.prior import PackedPrior
from steersman.inference.kernels.transform import SparseMap


@dataclass(frozen=True, eq=False)
class _Term:
    """A distribution over the entries `index` of a point."""

    name: str
    index: np.ndarray

    proper = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, value.copy())
                getattr(self, name).flags.writeable = False


@dataclass(frozen=True, eq=False)
class NormalTerm(_Term):
    mean: np.ndarray
    precision: np.ndarray

    @cached_property
    def _root(self) -> np.ndarray:
        return np.linalg.cholesky(self.precision)

    @property
    def log_normaliser(self) -> float:
        return float(np.log(self._root.diagonal()).sum()) - 0.5 * len(self.index) * math.log(2 * math.pi)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + np.linalg.solve(self._root.T, rng.standard_normal(len(self.index)))

    def scaled(self, factor: float) -> "NormalTerm":
        return replace(self, precision=factor * self.precision)

    def add_to(self, packed: PackedPrior) -> None:
        packed.add_normal(self.index, self.mean, self.precision)


@dataclass(frozen=True, eq=False)
class DirichletTerm(_Term):
    """Virtual counts on a softmax, as a density of its free logits. The other outcomes are merged into the *rest*."""

    counts: np.ndarray
    rest_count: float
    rest_logit: float

    @property
    def proper(self) -> bool:  # type: ignore[override]
        return bool(self.counts.all() and self.rest_count)

    @property
    def log_normaliser(self) -> float:
        counts = [*self.counts, self.rest_count]
        return math.lgamma(sum(counts)) - sum(map(math.lgamma, counts)) if self.proper else 0.0

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        counts = np.append(self.counts, self.rest_count)
        # The log of a gamma draw, in a form that small counts cannot underflow.
        logs = np.log(rng.gamma(counts + 1)) - rng.exponential(size=len(counts)) / counts
        return logs[:-1] - logs[-1] + self.rest_logit

    def scaled(self, factor: float) -> "DirichletTerm":
        return replace(self, counts=factor * self.counts, rest_count=factor * self.rest_count)

    def add_to(self, packed: PackedPrior) -> None:
        packed.add_dirichlet(self.index, self.counts, self.rest_count, self.rest_logit)


@dataclass(frozen=True, eq=False)
class StudentTerm(_Term):
    """Independent Student-t's."""

    mean: np.ndarray
    scale: np.ndarray
    dof: float

    @property
    def log_normaliser(self) -> float:
        each = math.lgamma((self.dof + 1) / 2) - math.lgamma(self.dof / 2) - 0.5 * math.log(self.dof * math.pi)
        return len(self.index) * each - float(np.log(self.scale).sum())

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + self.scale * rng.standard_t(self.dof, len(self.index))

    def scaled(self, factor: float) -> "StudentTerm":
        return replace(self, scale=self.scale / math.sqrt(factor))

    def add_to(self, packed: PackedPrior) -> None:
        packed.add_student(self.index, self.mean, self.scale, self.dof)


Term = NormalTerm | DirichletTerm | StudentTerm


@dataclass(frozen=True, eq=False)
class Prior:
    """Entries of the point that no term covers are flat. `prior=None` has no terms."""

    size: int
    terms: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        covered = np.concatenate([np.empty(0, dtype=int), *(term.index for term in self.terms)])
        if len(np.unique(covered)) < len(covered):
            raise ValueError("two terms of a prior cover the same parameter")

    @property
    def proper(self) -> bool:
        return sum(len(term.index) for term in self.terms if term.proper) == self.size

    def require_proper(self, purpose: str) -> None:
        if not self.proper:
            raise ValueError(f"{purpose} needs a proper prior: not prior=None, and no virtual count of zero")

    @cached_property
    def packed(self) -> PackedPrior:
        packed = PackedPrior(self.size, sum(term.log_normaliser for term in self.terms))
        for term in self.terms:
            term.add_to(packed)
        return packed

    @property
    def density(self) -> Density:
        every = np.arange(self.size)
        return Density(None, SparseMap(every, every, np.ones(self.size), np.zeros(self.size), self.size), self.packed)

    def scores(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Each term's log density at (draw, size) points."""
        return {term.name: Prior(self.size, (term,)).density.values(points) for term in self.terms}

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """One point."""
        self.require_proper("drawing from the prior")
        point = np.empty(self.size)
        for term in self.terms:
            point[term.index] = term.draw(rng)
        return point

    def scaled(self, factor: float) -> "Prior":
        """With every count and precision multiplied."""
        return Prior(self.size, tuple(term.scaled(factor) for term in self.terms))

    def replacing(self, terms: Iterable[Term]) -> "Prior":
        """With these terms in place of those on the same entries."""
        new = {tuple(term.index): term for term in terms}
        return Prior(self.size, (*(term for term in self.terms if tuple(term.index) not in new), *new.values()))
