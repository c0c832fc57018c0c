"""A prior's terms are normalised densities, draw from themselves, and never change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import steersman as sm
from steersman.inference.em.fitting import training_problem
from steersman.inference.parameters.prior import DirichletTerm, NormalTerm, Prior, StudentTerm
from support.oracle import numerical_gradient, regression, switching_frame

BOTH = np.arange(2)
TERMS = [
    NormalTerm("normal", BOTH, np.array([0.5, -1.0]), np.array([[2.0, 0.7], [0.7, 1.0]])),
    DirichletTerm("dirichlet", BOTH, np.array([2.0, 1.5]), 3.0, 0.4),
    StudentTerm("student", BOTH, np.array([0.5, -1.0]), np.array([0.5, 0.8]), 9.0),
]


@pytest.mark.parametrize("term", TERMS, ids=lambda term: term.name)
@pytest.mark.parametrize("factor", [1.0, 2.5])
def test_a_term_integrates_to_one_and_draws_from_itself(term, factor):
    prior, grid, rng = Prior(2, (term,)).scaled(factor), np.linspace(-16, 16, 481), np.random.default_rng(0)
    points = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1).reshape(-1, 2)
    density = np.exp(prior.density.values(points)).reshape(len(grid), -1)
    margin = integrate.trapezoid(density, grid)
    assert integrate.trapezoid(margin, grid) == pytest.approx(1, abs=1e-6)
    draws = [prior.draw(rng)[0] for _ in range(2000)]
    cdf = integrate.cumulative_trapezoid(margin, grid, initial=0)
    assert stats.kstest(draws, lambda x: np.interp(x, grid, cdf)).pvalue > 1e-3
    expected = numerical_gradient(lambda point: prior.density.values(point[None]), points[1000] / 9)
    assert_allclose(prior.density.gradients(points[1000:1001] / 9)[1][0], expected, rtol=1e-6)


def scipy_density(term, point):
    if isinstance(term, NormalTerm):
        return stats.multivariate_normal(term.mean, np.linalg.inv(term.precision)).logpdf(point[term.index])
    chances = special.softmax([*point[term.index], term.rest_logit])
    return stats.dirichlet([*term.counts, term.rest_count]).logpdf(chances) + np.log(chances).sum()


def test_a_models_prior_is_the_sum_of_its_terms_by_scipy(case):
    problem = training_problem(sm.Model(3, [case.emission], ["1", "z"]), sm.read_runs(case.simulated(samples=40)))
    point = 0.5 * np.random.default_rng(0).normal(size=problem.layout.free)
    expected = {term.name: scipy_density(term, point) for term in problem.prior.terms}
    assert problem.prior.proper and len(expected) == len(problem.prior.terms)
    assert {name: value.item() for name, value in problem.prior.scores(point[None]).items()} == pytest.approx(expected)
    assert problem.log_density(point) - problem.log_density(point, prior=False) == pytest.approx(sum(expected.values()))


def test_a_prior_cannot_be_changed_in_place():
    prior = training_problem(regression(), sm.read_runs(switching_frame([40]))).prior
    with pytest.raises(ValueError, match="read-only"):
        prior.terms[-1].mean[0] = 1.0
    with pytest.raises(ValueError, match="cover the same"):
        Prior(2, tuple(TERMS[:2]))
