"""When chains are run again, and how."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from steersman.inference.sampling import driver
from steersman.inference.sampling.nuts import Chains, ChainSettings


@dataclass(frozen=True)
class Scripted:
    """A target that counts its improvements, and moves at those listed."""

    improvements: int = 0
    moves_at: tuple = ()
    sampled = SimpleNamespace(size=1)

    def placed(self, white):
        return white

    def labelled(self, draws):
        return ["x"], draws

    def improved(self, draws):
        return replace(self, improvements=self.improvements + 1), self.improvements in self.moves_at


def attempts(monkeypatch, outcomes, target=Scripted(), steps=7, **settings):  # noqa: B008
    """The acceptance rate and thinning of each run of the chains, and the attempt that is kept."""
    calls = []

    def run_nuts(_, settings, thinning, rng):
        outcome, shape = outcomes[len(calls)], (settings.chains, settings.draws)
        calls.append((round(settings.target_accept, 3), thinning))
        draws, diverging = rng.normal(size=(*shape, 1)), np.zeros(shape, dtype=bool)
        draws[0] += 2 * (outcome == "apart")
        diverging[0, 0] = outcome == "diverged"
        return Chains(draws, {"diverging": diverging, "n_steps": np.full(shape, steps)})

    monkeypatch.setattr(driver, "run_nuts", run_nuts)
    return calls, driver.converge(target, ChainSettings(**settings), np.random.default_rng(0))


@pytest.mark.parametrize(
    "outcomes, expected",
    [
        (["good"], [(0.8, 1)]),
        (["diverged", "good"], [(0.8, 1), (0.96, 1)]),
        (["apart", "good"], [(0.8, 1), (0.867, 2)]),
        (["apart", "diverged", "good"], [(0.8, 1), (0.867, 2), (0.973, 2)]),
        (["apart"] * 3, [(0.8, 1), (0.867, 2), (0.911, 4)]),
    ],
)
def test_divergences_shorten_steps_and_disagreement_lengthens_chains(monkeypatch, outcomes, expected):
    calls, kept = attempts(monkeypatch, outcomes)
    assert calls == expected
    assert kept.target.improvements == len(expected) - 1
    assert kept.diagnostics.ok == (outcomes[-1] == "good")


def test_a_better_optimum_is_tried_as_it_is(monkeypatch):
    assert attempts(monkeypatch, ["apart", "good"], Scripted(moves_at=(0,)))[0] == [(0.8, 1), (0.8, 1)]


@pytest.mark.parametrize("options", [{"target_accept": 0.8}, {"steps": 500}])
def test_the_users_own_rate_and_costly_chains_are_run_once(monkeypatch, options):
    calls, kept = attempts(monkeypatch, ["apart"], **options)
    assert calls == [(0.8, 1)] and not kept.diagnostics.ok


def test_thinning_hides_no_divergence():
    diverging = np.arange(8).reshape(1, 8) == 3
    chains = Chains(np.arange(8.0).reshape(1, 8, 1), {"diverging": diverging, "n_steps": np.ones((1, 8))}).thinned(2)
    assert chains.draws.ravel().tolist() == [0, 2, 4, 6]
    assert chains.statistics["diverging"].tolist() == [[False, True, False, False]]
    assert chains.statistics["n_steps"].sum() == 8
