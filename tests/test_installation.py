"""One quick use of each dependency. `.ci/run` also runs these on the wheel, with the oldest versions allowed."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steersman as sm
from support.small_study import MODEL, study_frame, study_runs

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def runs():
    return study_runs(gains={"ann": 1.0})


def test_what_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = project["dependencies"] + [line for extra in project["optional-dependencies"].values() for line in extra]
    declared = {re.split(r"[^\w-]", line)[0] for line in lines}
    imported = set()
    for path in (path for folder in ("models", "inference", "interface") for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    owners = packages_distributions() | {"pygame": ["pygame-ce"]}
    needed = {owners.get(name, [name])[0] for name in imported - {"steersman", *sys.stdlib_module_names}}
    assert "numpy" in needed
    assert {name.lower().replace("_", "-") for name in needed} <= declared


def test_the_types_are_installed():
    assert all((files("steersman") / name).is_file() for name in ("py.typed", "__init__.pyi"))


@pytest.mark.parametrize("writer", ["csv", "parquet", "excel"])
def test_a_table_is_read(writer, runs, tmp_path):
    path = tmp_path / f"study.{writer.replace('excel', 'xlsx')}"
    getattr(study_frame(gains={"ann": 1.0}), f"to_{writer}")(path, index=False)
    np.testing.assert_allclose(sm.read_runs(path).frame["control"], runs.frame["control"])


def test_a_fit_and_a_posterior_are_saved(runs, tmp_path):
    for number, result in enumerate([sm.fit(MODEL, runs), sm.sample(MODEL, runs, chains=2, draws=200)]):
        assert result.summary()["estimate"].filter(regex="^gains").max() == pytest.approx(1.0, abs=0.1)
        sm.save(result, tmp_path / f"{number}.nc")
        pd.testing.assert_frame_equal(sm.score(sm.load(tmp_path / f"{number}.nc"), runs), sm.score(result, runs))


def test_arviz_ranks_a_comparison(runs):
    import arviz as az

    comparison = sm.cross_validate({"one": sm.Model(1, MODEL.emissions), "two": MODEL}, runs, method="point")
    assert list(az.compare(comparison.to_arviz()).index) == ["two", "one"]


def test_pymc_has_the_models_density(runs):
    built = sm.build_model(MODEL, runs)
    assert np.isfinite(built.compile_logp()(built.initial_point()))


def test_a_report_is_drawn(runs, tmp_path):
    sm.report(runs, tmp_path / "report", model=MODEL, draws=0)
    page = (tmp_path / "report/report.html").read_text(encoding="utf-8")
    assert "<img" in page or "<svg" in page
