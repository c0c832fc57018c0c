"""The sampler's density against the model written out, at every shape of hierarchy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steersman as sm
from steersman.inference.em.fitting import fit_problem, training_problem
from steersman.inference.hierarchy.approximation import Parabolas, approximate
from steersman.inference.hierarchy.geometry import Geometry
from steersman.inference.hierarchy.hierarchy import Hierarchy
from steersman.inference.hierarchy.levels import Levels
from support.oracle import switching_frame

MODEL = sm.Model(2, [sm.Normal("y", ["x"], noise_terms=["z"])])
SHAPES = {
    "plain": Levels(),
    "runs": Levels.of(),
    "operators": Levels.of("partial", runs_vary=False),
    "effects alone": Levels.of(runs_vary=False, effects=["side"]),
    "everything": Levels.of("partial", ["noise"], ["gains", "transition"], {"age": True, "side": ["gains"]}),
}


def frame():
    runs = switching_frame([40] * 6)
    operator = (runs["run"] - 1) // 2
    return runs.assign(operator=operator, age=operator**2, side=np.where(runs["run"] % 2, "left", "right"))


@pytest.fixture(scope="module", params=SHAPES.values(), ids=SHAPES)
def geometry(request):
    problem = training_problem(MODEL, sm.read_runs(frame()))
    hierarchy = Hierarchy(problem, request.param)
    top = np.zeros(hierarchy.moved.shape)
    top[0] = hierarchy.variation.coordinates(fit_problem(problem).point)
    parabolas = Parabolas.around(hierarchy, np.tile(top[0], (1, len(hierarchy.problems), 1)))
    plain = Geometry(hierarchy, approximate(hierarchy, parabolas, top, hierarchy.spreads.mean))
    ridges = np.linalg.qr(np.random.default_rng(0).normal(size=(plain.density.size, 2)))[0].T
    return Geometry(hierarchy, plain.near, ridges=(ridges, np.array([2.0, 1.5])))


def whites(geometry, count):
    return 0.5 * np.random.default_rng(1).normal(size=(count, geometry.density.size))


def test_the_gradient_matches_finite_differences(geometry):
    density, white, steps = geometry.density, whites(geometry, 1), 1e-5 * np.eye(geometry.density.size)
    differences = (density.gradient(white + steps)[0] - density.gradient(white - steps)[0]) / 2e-5
    assert_allclose(density.gradient(white)[1][0], differences, atol=1e-5, rtol=1e-6)


def test_the_density_is_the_stated_model_times_the_jacobian(geometry):
    hierarchy, steps = geometry.hierarchy, 1e-5 * np.eye(geometry.density.size)
    units, basis, within = hierarchy.units, hierarchy.variation.basis, hierarchy.units.effects.within

    def latent(white):
        state = geometry.state(geometry.density.place(white))
        arrays = [state.top[:, hierarchy.moved], state.log_spreads, *state.deviations]
        return np.hstack([each.reshape(len(white), -1) for each in arrays])

    def written_out(white):
        state = geometry.state(geometry.density.place(white[None])[0])
        value = hierarchy.problem.prior.density.values(state.top[:1] @ basis.T).item()
        for slope, moved in zip(state.top[1:], hierarchy.moved[1:], strict=True):
            value -= 0.5 * slope[moved] @ hierarchy.variation.effect_precision(moved) @ slope[moved]
        offset = state.log_spreads - hierarchy.usual_spreads(state.top)
        value -= 0.5 * offset @ hierarchy.spreads.precision @ offset
        for deviations, place in zip(state.deviations, hierarchy.spread_places, strict=True):
            value += stats.norm(0, np.exp(state.log_spreads[place])).logpdf(deviations).sum()
        for unit, problem in enumerate(hierarchy.problems):
            own = (
                state.top[0]
                + units.values[unit] @ state.top[1:]
                + hierarchy.tiers[-1].directions @ state.deviations[-1][unit]
            )
            if hierarchy.people:
                slots = (hierarchy.tiers[0].directions @ state.deviations[0][units.operator_of[unit]]).reshape(
                    -1, len(own)
                )
                own += slots[0] + units.values[unit, within] @ slots[1:]
            value += problem.log_density(basis @ own, prior=False).item()
        return value + np.linalg.slogdet((latent(white + steps) - latent(white - steps)) / 2e-5)[1]

    points = whites(geometry, 3)
    assert np.ptp(geometry.density.gradient(points)[0] - [written_out(white) for white in points]) < 1e-4


def test_white_undoes_place_and_any_whitening_gives_the_same_mass(geometry):
    white, other = whites(geometry, 2), Geometry(geometry.hierarchy, geometry.near, 0.7 * geometry.axes)
    state = geometry.state(geometry.density.place(white))
    assert_allclose(geometry.white(state), white, atol=1e-4)
    # The two differ by a linear map, whose Jacobian is all in the constant.
    assert_allclose(other.density.gradient(other.white(state))[0], geometry.density.gradient(white)[0], atol=1e-3)
    assert other.log_jacobian - geometry.log_jacobian == pytest.approx(
        len(other.axes) * np.log(0.7) - np.log(3), abs=1e-4
    )


def test_swapping_the_modes_changes_no_density(geometry):
    hierarchy, state = geometry.hierarchy, geometry.state(geometry.density.place(whites(geometry, 1)))

    def terms(state):
        top = hierarchy.to_prior @ np.r_[state.top.ravel(), state.log_spreads[0]]
        sizes = [
            np.abs(own / np.exp(state.log_spreads[:, place])).sum()
            for own, place in zip(state.deviations, hierarchy.spread_places, strict=True)
        ]
        positions = hierarchy.state(state.top, state.log_spreads, list(state.deviations)).positions[-1][0]
        assert_allclose(positions, state.positions[-1][0], atol=1e-9)
        likelihoods = [each.values(own).item() for each, own in zip(hierarchy.likelihoods, positions, strict=True)]
        return [hierarchy.prior.density.values(top[None]).item(), *sizes, *likelihoods]

    swapped = hierarchy.renumbered(state, np.array([1, 0]))
    assert np.abs(swapped.top - state.top).max() > 0.1
    assert_allclose(terms(swapped), terms(state), atol=1e-7)
