from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import steersman as sm
from support.oracle import regression, switching_frame

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format_1"
ORDER = [2, 0, 1]


def reordered(params, order):
    dims = ("mode", "from_mode", "to_mode")
    return params.isel(dict.fromkeys(dims, order)).assign_coords({dim: params[dim] for dim in dims})


@pytest.fixture(scope="module")
def runs():
    return sm.read_runs(switching_frame([200, 200]))


@pytest.fixture(scope="module")
def posterior(runs):
    with pytest.warns(UserWarning):
        return sm.sample(regression(3), runs, chains=2, draws=40, target_accept=0.8)


def test_everything_in_a_fit_follows_its_modes(posterior, runs):
    fit = replace(posterior.fit, rivals=posterior.points[:2], unidentified=("gains[2, x]", "transition[2, 0]"))
    moved = fit.renumbered(ORDER)
    assert fit.interchangeable == [[0, 1, 2]]
    assert moved.unidentified == ("gains[0, x]", "transition[0, 1]")
    fit, moved = replace(fit, unidentified=()), replace(moved, unidentified=())
    xr.testing.assert_allclose(moved.params, reordered(fit.params, ORDER))
    xr.testing.assert_allclose(moved.standard_errors, reordered(fit.standard_errors, ORDER), rtol=1e-4)
    problem = moved.on(runs)[1]
    likelihood, starts, switches = problem.counts(moved.point)
    assert likelihood == pytest.approx(fit.log_likelihood)
    assert moved.starts == pytest.approx(starts) and moved.switches == pytest.approx(switches)
    assert np.allclose(moved.rivals, posterior.renumbered(ORDER).points[:2])


def test_everything_in_a_posterior_follows_its_modes(posterior):
    posterior = replace(posterior, rivals=[posterior.points[None, :10]], rival_weights=np.array([0.1]))
    moved = posterior.renumbered(ORDER)
    for group in ("posterior", "rival_1"):
        xr.testing.assert_allclose(
            moved.idata[group].to_dataset(), reordered(posterior.idata[group].to_dataset(), ORDER)
        )
    before, after = posterior.summary(), moved.summary()
    for old, new in [
        ("noise[2]", "noise[0]"),
        ("transition[2, 1]", "transition[0, 2]"),
        ("dwell_time[0]", "dwell_time[1]"),
    ]:
        pd.testing.assert_series_equal(after.loc[new], before.loc[old], check_names=False)
    pd.testing.assert_frame_equal(moved.renumbered(np.argsort(ORDER)).summary(), before)


def test_a_population_renumbers_everyone():
    population = sm.load(FIXTURES / "population.nc")
    moved, names = population.renumbered([1, 0]), ["gains", "noise", "population_transition_weights", "spread_gains"]
    xr.testing.assert_allclose(moved.params[names], reordered(population.params[names], [1, 0]))
    assert moved.diagnostics.table.loc["noise[bob, 0]"].equals(population.diagnostics.table.loc["noise[bob, 1]"])
    assert population.operators["bob"].interchangeable == [[0], [1]]


@pytest.mark.parametrize("name", ["fit", "fit_of_trust"])
def test_modes_that_the_model_tells_apart_stay(name):
    fit = sm.load(FIXTURES / f"{name}.nc")
    assert fit.interchangeable == [[0], [1]] and fit.renumbered([0, 1]) is fit
    with pytest.raises(ValueError, match="only within"):
        fit.renumbered([1, 0])
    for order in ([0, 0], [0], [1.0, 0.0], "01"):
        with pytest.raises(ValueError, match="each of"):
            fit.renumbered(order)
