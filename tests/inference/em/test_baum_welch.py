"""Expected counts and the lower bound, against every sequence of modes enumerated."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steersman as sm
from support.trials import table

MODEL = sm.trust_model(
    action="object",
    outcome="outcome",
    categories={"intervened": [0, 1], "object": ["can", "glass"], "outcome": [-1, 0, 1]},
    prior=None,
)
CHOICES, OBJECTS, OUTCOMES = [0, 1, 1, 0, 0, 1, 0], [0, 0, 1, 1, 0, 1, 0], [2, 0, 1, 0, 2, 1, 1]
RUNS = table(intervened=CHOICES, object=np.take(["can", "glass"], OBJECTS), outcome=np.subtract(OUTCOMES, 1))
PATHS = np.array(list(product(range(2), repeat=len(CHOICES))))


def guess(seed, model=MODEL):
    rng = np.random.default_rng(seed)
    shapes = {"initial": (), "transition": (3, 2), "observation": (2, 2)}
    return sm.specify(model, **{name: rng.dirichlet([2, 2], shape) for name, shape in shapes.items()})


def joint(estimate):
    initial, moves, seen = (estimate.params[name].to_numpy() for name in ("initial", "transition", "observation"))
    chain = initial[PATHS[:, 0]] * moves[OUTCOMES[:-1], PATHS[:, :-1], PATHS[:, 1:]].prod(axis=1)
    return chain * seen[OBJECTS, PATHS, CHOICES].prod(axis=1)


def test_expected_counts_are_the_enumerated_ones():
    weights = (joint(guess(0)) / joint(guess(0)).sum())[:, None]
    moves, seen = np.zeros((3, 2, 2)), np.zeros((2, 2, 2))
    np.add.at(moves, (OUTCOMES[:-1], PATHS[:, :-1], PATHS[:, 1:]), weights)
    np.add.at(seen, (OBJECTS, PATHS, CHOICES), weights)
    counts = sm.expected_counts(guess(0), RUNS)
    assert_allclose(counts["initial"], np.bincount(PATHS[:, 0], weights[:, 0]))
    assert_allclose(counts["transition"].sel(input=[-1, 0, 1]), moves)
    assert_allclose(counts["observation"].sel(given=["can", "glass"]), seen)


def test_the_m_step_is_a_ratio_of_expected_counts():
    runs, model = sm.simulated_trust_study(30), sm.trust_model(action="object", outcome="outcome", rating="rating")
    fit = sm.fit(model, runs)
    counts = sm.expected_counts(fit, runs)
    for name in ("initial", "transition", "observation"):
        virtual = counts[name] + 1
        assert fit.params[name].dims == virtual.dims
        assert_allclose(fit.params[name], virtual / virtual.sum(virtual.dims[-1]), atol=1e-4)
    assert_allclose(counts["rating"].sum("mode"), runs.frame["rating"].value_counts().sort_index())


def test_the_bound_is_jensens_and_tight_after_the_e_step():
    first, second = guess(0), guess(1)
    beliefs = joint(second) / joint(second).sum()
    bound = sm.lower_bound(first, RUNS, beliefs=second)
    assert bound == pytest.approx(beliefs @ np.log(joint(first) / beliefs))
    assert bound < sm.lower_bound(first, RUNS) == pytest.approx(np.log(joint(first).sum()))


def test_each_half_of_an_iteration_raises_the_bound():
    current, heights = guess(2), []
    for _ in range(6):
        updated = sm.fit(MODEL, RUNS, method="em", start=current, iterations=1)
        heights += [sm.lower_bound(current, RUNS), sm.lower_bound(updated, RUNS, beliefs=current)]
        current = updated
    assert (np.diff(heights) > 0).all()
