"""One model on one design, as a function of a point: a transform, a likelihood and perhaps a prior."""

import copy
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.kernels import paths
from steersman.inference.kernels.climbing import Ascent
from steersman.inference.kernels.density import Density
from steersman.inference.kernels.likelihood import Likelihood, Smoothed
from steersman.inference.parallel.threads import in_parts
from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.prior import DirichletTerm, Prior


class Problem:
    """Safe to share between threads."""

    def __init__(self, layout: Layout, design: Design, prior: Prior | None = None) -> None:
        self.layout, self.design, self.prior = layout, design, prior or Prior(layout.free)
        self.rows, self.restart, self.samples = design.rows, design.restart, len(design.rows)
        self.likelihood = Likelihood(
            layout.blueprint, design.terms, self.rows, self.restart, design.responses, in_parts
        )

    def under(self, prior: Prior) -> "Problem":
        """The same likelihood with another prior."""
        other = copy.copy(self)
        other.prior = prior
        for cached in ("density", "ascent"):
            vars(other).pop(cached, None)
        return other

    @cached_property
    def scored(self) -> np.ndarray:
        return self.design.scored

    @cached_property
    def density(self) -> Density:
        """The log posterior."""
        return Density(self.likelihood, self.layout.transform.compiled, self.prior.packed)

    @cached_property
    def ascent(self) -> Ascent:
        """Climbs the log posterior. Tables whose prior is flat or made of counts take Baum-Welch's step."""
        terms, tables = {term.index[0]: term for term in self.prior.terms}, []
        for row in (row for row in self.layout.simplexes if row.table):
            term = terms.get(row.index[0]) or DirichletTerm(
                "", row.index, np.zeros(len(row.index)), 0.0, row.rest_logit
            )
            if isinstance(term, DirichletTerm):
                tables.append(SimpleNamespace(cells=row.cells, **vars(term)))
        return Ascent(self.density, self.layout.transform.kinds, tables)

    def log_density(self, points: np.ndarray, *, prior: bool = True) -> np.ndarray:
        """The log posterior, or log-likelihood, of each point."""
        density, points = self._density(prior), np.atleast_2d(points)
        values = np.empty(len(points))
        in_parts(lambda part: np.copyto(values[part], density.values(points[part])), len(points), self.samples)
        return values

    def gradient(self, points: np.ndarray, *, prior: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The same, with its gradient in the shape of `points`."""
        density, rows = self._density(prior), np.atleast_2d(points)
        values, gradients = np.empty(len(rows)), np.empty(rows.shape)

        def answer(part: slice) -> None:
            values[part], gradients[part] = density.gradients(rows[part])

        in_parts(answer, len(rows), self.samples)
        return values, gradients.reshape(points.shape)

    def information(self, point: np.ndarray, *, prior: bool = True) -> np.ndarray:
        """The curvature that the log density would have if the modes were seen. It is never indefinite."""
        return self._density(prior).information(point)

    def evidence(self, points: np.ndarray) -> np.ndarray:
        """Each sample's one-step predictive log density, of shape (point, sample)."""
        return self.likelihood.evidence(self.layout.natural(np.atleast_2d(points)))

    def smooth(self, point: np.ndarray, *wanted: str) -> Smoothed:
        """The named fields of `Smoothed` at one point."""
        return self.likelihood.smooth(self.layout.natural(point), *wanted)

    def counts(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log-likelihood, and the expected numbers of first samples (mode) and of moves (from, to)."""
        return self.likelihood.counts(self.layout.natural(point))

    def viterbi(self, point: np.ndarray) -> np.ndarray:
        """The most probable sequence of modes."""
        return self.likelihood.viterbi(self.layout.natural(point))

    def draw_path(self, passed: Smoothed, rng: np.random.Generator) -> np.ndarray:
        """A sequence of modes from their posterior, given `smoothed` and `switches`."""
        path = np.empty(self.samples, dtype=np.int64)
        paths.draw_path(passed.smoothed, passed.switches, self.restart, rng.random(self.samples), path)
        return path

    def _density(self, prior: bool) -> Density:
        return self.density if prior else self._likelihood_alone

    @cached_property
    def _likelihood_alone(self) -> Density:
        return Density(self.likelihood, self.layout.transform.compiled, None)
