"""When chains go on, when they start again, and how."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from steersman.inference.sampling import driver
from steersman.inference.sampling.nuts import Chains, ChainSettings


@dataclass
class Scripted:
    """A target whose chains end as it is told. It records each run's acceptance rate, thinning and draws."""

    outcomes: list
    steps: int = 7
    calls: list = field(default_factory=list)
    uncertain = has_spreads = False

    def run(self, settings, rng, thinning):
        outcome, shape = self.outcomes[len(self.calls)], (settings.chains, settings.draws)
        self.calls.append((round(settings.target_accept, 3), thinning, settings.draws))
        draws, diverging = rng.normal(size=(*shape, 1)), np.zeros(shape, dtype=bool)
        draws[0] += {"apart": 3, "drifting": 0.5}.get(outcome, 0)
        diverging[0, 1] = outcome == "diverged"
        return Chains(draws, draws[:, -1:], {"diverging": diverging, "n_steps": np.full(shape, self.steps * thinning)})

    def labelled(self, chains):
        return ["x"], chains.heads

    def improved(self, chains):
        return self

    def carried(self, chains, other):
        return chains


@pytest.fixture(autouse=True)
def one_basin(monkeypatch):
    monkeypatch.setattr(driver, "heaviest", lambda target, *_: (target, []))


def converged(outcomes, steps=7, **settings):
    return driver.converge(Scripted(outcomes, steps), ChainSettings(**settings), np.random.default_rng(0))


@pytest.mark.parametrize(
    "outcomes, expected",
    [
        (["good"], [(0.8, 1, 1000)]),
        (["diverged", "good"], [(0.8, 1, 1000), (0.933, 1, 1000)]),
        (["apart", "good"], [(0.8, 1, 1000), (0.8, 2, 1000)]),
        (["drifting", "good", "good"], [(0.8, 1, 1000), (0.8, 2, 500), (0.8, 4, 500)]),
        (["apart", "diverged", "good"], [(0.8, 1, 1000), (0.8, 2, 1000), (0.933, 2, 1000)]),
    ],
)
def test_divergences_shorten_steps_and_disagreement_lengthens_chains(outcomes, expected):
    attempt = converged(outcomes)
    assert attempt.target.calls == expected and attempt.diagnostics.ok
    assert attempt.chains.heads.shape == (4, 1000, 1)
    assert (attempt.chains.statistics["n_steps"] == 7 * expected[-1][1]).all()


def test_chains_that_never_agree_are_given_up():
    attempt = converged(["apart"] * 9)
    assert [thinning for _, thinning, _ in attempt.target.calls] == [1, 2, 4, 8, 16, 32]
    assert attempt.diagnostics.failed == {"x"}


@pytest.mark.parametrize("options", [{"target_accept": 0.8}, {"steps": 500}])
def test_the_users_own_rate_and_costly_chains_are_run_once(options):
    attempt = converged(["apart"], **options)
    assert attempt.target.calls == [(0.8, 1, 1000)] and not attempt.diagnostics.ok


def test_thinning_hides_no_divergence():
    draws = np.arange(8.0).reshape(1, 8, 1)
    chains = Chains(draws, draws, {"diverging": draws[..., 0] == 2, "n_steps": np.ones((1, 8))})
    longer = chains.followed_by(chains.take(np.s_[:, 4:]))
    assert longer.heads.ravel().tolist() == [1, 3, 5, 7, 4, 5, 6, 7]
    assert np.flatnonzero(longer.statistics["diverging"]).tolist() == [1]
