"""Fixtures that tests of every part share. The oracles and generators behind them are in `support`."""

import matplotlib
import pytest
from matplotlib import pyplot

from support.families import CASES

matplotlib.use("agg")


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    """Each family, with each of its options."""
    return request.param


@pytest.fixture(
    params=dict(reversed([(case.emission.FAMILY, case) for case in CASES.values()])).items(), ids=lambda p: p[0]
)
def family(request):
    """The plainest case of each family."""
    return request.param[1]


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    pyplot.close("all")
