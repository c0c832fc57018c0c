"""What it takes to make the same report again."""

import platform
from importlib.metadata import version
from pprint import pformat

import pandas as pd

from steersman.inference.parallel.digests import SOURCE
from steersman.models.plants.dynamics import FlyingBrick, LinearPlant, Plant, SeparateAxes
from steersman.reporting.analysis import Analysis
from steersman.reporting.blocks import Block, Section, Text, table

_PACKAGES = ("steersman", "numpy", "scipy", "pandas", "numba", "pymc", "pytensor", "nutpie", "arviz", "matplotlib")


def provenance(analysis: Analysis, command: str | None) -> Section:
    settings = analysis.settings
    facts = {
        "seed": str(settings.seed),
        "draws in each chain": str(settings.draws or "none"),
        "comparison": f"method {settings.method}, folds {settings.folds or 'by default'}",
        "candidates": "; ".join(analysis.plan.candidates),
        "plant": "none" if settings.plant is None else f"{_plant(settings.plant)}, {settings.replicates} replicates",
        "digest of the data as read": analysis.plan.runs.digest()[:16],
        "digest of steersman's source": SOURCE[:16],
        "versions": ", ".join([f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in _PACKAGES)]),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    blocks: list[Block] = [
        Text(
            "The same data, settings and versions give the same numbers on the same kind of processor. "
            "Beside this page, tables/ holds the numbers in full, and fits/ and posteriors/ open with sm.load."
        ),
        *([Text(command, "code")] if command else []),
        table(pd.Series(facts, name="value").rename_axis("setting").to_frame(), "Settings and versions."),
        Text(f"The model that is described, “{analysis.chosen}”:"),
        Text(
            f"sm.Model.from_dict(\n{pformat(analysis.model.to_dict(), width=105, compact=True, sort_dicts=False)}\n)",
            "code",
        ),
    ]
    return Section("Reproducing this report", blocks)


def _plant(plant: Plant) -> str:
    """Other plants hold functions or matrices, which would print as addresses or as pages."""
    return repr(plant) if isinstance(plant, FlyingBrick | LinearPlant | SeparateAxes) else type(plant).__name__
