"""From a study to a folder with one self-contained page, its tables and its fits."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from steersman.inference.parallel.resuming import Workers
from steersman.inference.parallel.threads import small_algebra
from steersman.inference.results.estimate import checked_runs
from steersman.inference.selection.folds import checked_folds
from steersman.inference.selection.held_out import METHODS
from steersman.models import checks, limits
from steersman.models.data.runs import Runs
from steersman.models.model import Model
from steersman.models.plants.dynamics import as_plant
from steersman.plots.style import Units, unit_of
from steersman.reporting import findings
from steersman.reporting.analysis import ReportSettings, analyse
from steersman.reporting.findings import Check
from steersman.reporting.plan import make_plan
from steersman.reporting.provenance import provenance
from steersman.reporting.sections import sections
from steersman.reporting.tables import NAMES, tables_of
from steersman.storage.folder import Folder
from steersman.studies import TABLES

_PAGE = "report.html"
_TABLE_FILES = {name: f"tables/{name}.csv" for name in NAMES}
_MOST_DRAWS, _MOST_REPLICATES = 100_000, 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `report` wrote.

    Attributes:
        path: The page.
        findings: Its opening sentences, by topic.
        verdict: Whether the diagnostics let us trust them; `checks` has each one's `name`, `passed` and `text`.
        estimates: `{operator: posterior}`, or fits where none was sampled. A pooled study has one, of "everyone".
        tables: Each CSV file's table, by its stem.
        failures: What could not be done, a sentence each.
        seconds: This process's CPU time in each stage.
    """

    path: Path
    findings: dict[str, str]
    verdict: str
    checks: list[Check]
    estimates: dict[Any, Any]
    tables: dict[str, pd.DataFrame]
    failures: list[str]
    seconds: dict[str, float]

    def __repr__(self) -> str:
        found = [f"{topic}: {text}" for topic, text in self.findings.items()]
        doubts = [f"{check.name}: {check.text}" for check in self.checks if not check.passed]
        return "\n".join([*found, "", self.verdict, *doubts, "", f"The report is {self.path}"])

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(line)}</p>" for line in repr(self).split("\n") if line)


def report(
    runs: Runs,
    out: str | os.PathLike,
    *,
    model: Model | Mapping[str, Model] | None = None,
    plant: Any = None,
    title: str | None = None,
    units: Units = None,
    draws: int = 1000,
    method: str | None = None,
    folds: int | None = None,
    replicates: int = 50,
    seed: int = 0,
    overwrite: bool = False,
    executor: Executor | None = None,
    cores: int | None = None,
    announce: Callable[[str], Any] | None = None,
    command: str | None = None,
) -> Report:
    """Analyse a study, and write `report.html` in the folder `out`, with its tables and fits beside it.

    Finished fits in the folder are reused. An operator who cannot be fitted is named on the page and in `failures`.

    Args:
        model: One model is described, and compared with itself at other numbers of modes. Of `{name: model}`, the
            simplest within noise of the best is described. By default these are `controller` with one to four modes
            and `paper_controller`, and `controller()` itself is described.
        plant: Also check each model in closed loop, with this many `replicates` of each run.
        units: For the figures' axes, as in `{"control": "rad"}`.
        draws: In each chain. With 0 nothing is sampled, and intervals come from the curvature at the optimum.
        method, folds: Those of `cross_validate`. The method is "short", or "point" when `draws` is 0.
        overwrite: Replace a finished report, and fits that were made from anything else.
        announce: Called with each stage's name as it starts, such as `print`.
        command: The command line to show under the settings.
    """
    plan = make_plan(checked_runs(runs), model)
    if plant is not None and runs.dt is None:
        raise ValueError("a plant needs recordings with a time; leave it out for a table of trials")
    method = method or ("short" if draws else "point")
    checks.position(method, METHODS, "method")
    unit_of("control", units)
    settings = ReportSettings(
        plant=None if plant is None else as_plant(plant),
        draws=checked_draws(draws),
        method=method,
        folds=None if folds is None else checked_folds(folds),
        replicates=checks.whole(replicates, "replicates", 2),
        seed=checks.whole(seed, "seed", 0),
        workers=Workers(executor, cores),
        announce=announce,
    )
    limits.check("replicates", settings.replicates, _MOST_REPLICATES)
    with report_folder(out, overwrite=overwrite) as folder, small_algebra():
        analysis = analyse(plan, settings, folder)
        with analysis.stage("Drawing the page"):
            tables = tables_of(analysis)
            found, made = findings.findings(analysis, tables), findings.checks(analysis, tables)
            verdict = findings.verdict(made)
            html = _render(
                title=title or f"Hidden modes of {'trust' if analysis.trust else 'control'}",
                subtitle=runs.describe().split("\n")[0],
                findings=found,
                verdict=verdict,
                checks=made,
                sections=[*sections(analysis, tables, found, units), provenance(analysis, command)],
            )
        for name, table in tables.items():
            folder.write_table(_TABLE_FILES[name], table)
        folder.write_text(_PAGE, html)
    page = folder.path / _PAGE
    return Report(page, found, verdict, made, analysis.estimates, tables, analysis.failures, analysis.seconds)


def report_folder(out: str | os.PathLike, *, overwrite: bool) -> Folder:
    """Where a report goes. Refuses if it holds a finished one, or if any of its files could not be written."""
    names = [*_TABLE_FILES.values(), _PAGE]
    folder = Folder(out, names, overwrite=overwrite)
    folder.check(names, last=_PAGE)
    for place in ("fits", "posteriors"):
        folder.outdate_tables(place, TABLES)
    return folder


def checked_draws(draws: object) -> int:
    """A report samples late, and must not find out only then that it cannot."""
    count = checks.whole(draws, "draws", 0)
    limits.check("draws", count, _MOST_DRAWS)
    return count


def _render(**content: Any) -> str:
    template, style = (
        files("steersman.reporting").joinpath(name).read_text(encoding="utf-8") for name in ("page.html", "page.css")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(template).render(style=style, **content)
