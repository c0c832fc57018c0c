"""`sm.*` is typed for editors, and costs nothing until a name is used."""

import subprocess
import sys

import pytest

import steersman as sm


def test_importing_loads_no_numerical_library():
    script = "import sys, steersman; dir(steersman); print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert {name for name in loaded if name.startswith("steersman")} == {"steersman"}
    assert not loaded & {"numpy", "scipy", "pandas", "xarray", "numba", "pymc", "pytensor", "arviz", "matplotlib"}


def test_every_name_loads_and_no_other():
    assert len([getattr(sm, name) for name in sm.__all__]) > 70
    with pytest.raises(AttributeError, match="fitt"):
        sm.fitt  # noqa: B018


def test_a_type_checker_sees_the_real_signatures():
    api = pytest.importorskip("mypy.api")
    mistakes = ["sm.fitt", "sm.simulated_study(count='four')", "sm.simulated_study().fram"]
    program = "\n".join(["import steersman as sm", *mistakes, *(f"reveal_type(sm.{name})" for name in sm.__all__)])
    lines = [line for line in api.run(["-c", program])[0].splitlines() if line.startswith("<string>")]
    errors = [line for line in lines if ": error:" in line]
    assert [line.rpartition(" ")[2] for line in errors] == ["[attr-defined]", "[arg-type]", "[attr-defined]"]
    revealed = [line.partition("Revealed type is ")[2] for line in lines if "Revealed type" in line]
    assert len(revealed) == len(sm.__all__)
    assert '"Any"' not in revealed
