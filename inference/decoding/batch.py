"""Evaluation and decoding on any runs. With a posterior, every result is averaged over its draws."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.decoding.mixture import AFTER, BEFORE, WHOLE, Mixture
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import DRAWS, Estimate, checked_estimate
from steersman.models import checks, limits
from steersman.models.data.runs import Runs

_DIMENSIONS = {
    "predicted": ("sample", "mode"),
    "filtered": ("sample", "mode"),
    "smoothed": ("sample", "mode"),
    "switches": ("sample", "from_mode", "to_mode"),
    "log_likelihood": ("sample",),
    "path": ("sample",),
}
_KNOWS = {"predicted": BEFORE, "filtered": AFTER, "smoothed": WHOLE, "switches": WHOLE}


def row_scores(estimate: Estimate, runs: Runs, draws: int = DRAWS) -> tuple[Runs, np.ndarray]:
    """The runs at the estimate's rate, and each row's predictive log density: NaN where it is not scored."""
    runs, parts = checked_estimate(estimate).parts(runs)
    return runs, scores_of(parts, len(runs.frame), draws)


def scores_of(parts: list[tuple[Estimate, Problem]], rows: int, draws: int = DRAWS) -> np.ndarray:
    """The same from an estimate's parts, in a frame with this many rows."""
    scores = np.full(rows, np.nan)
    for own, problem in parts:
        scores[problem.rows] = np.where(problem.scored, Mixture(own, problem, draws).log_density(), np.nan)
    return scores


def by_run(runs: Runs, values: np.ndarray) -> np.ndarray:
    """Sum rows' values, along the last axis, within each run."""
    return np.add.reduceat(values, runs.bounds[:-1], axis=-1)


def score(fit: Estimate, runs: Runs, *, draws: int = DRAWS) -> pd.DataFrame:
    """How well a fit or posterior predicts each run, one step ahead.

    Returns `operator`, `run`, the `samples` scored, their `log_likelihood`, and how many were left `unscored`.
    """
    runs, scores = row_scores(fit, runs, checks.whole(draws, "draws"))
    scored = scores == scores
    samples = by_run(runs, scored.astype(np.int64))
    totals = by_run(runs, np.where(scored, scores, 0.0))
    return runs.keys.assign(samples=samples, log_likelihood=totals, unscored=np.diff(runs.bounds) - samples)


def decode(
    fit: Estimate,
    runs: Runs,
    *,
    only: Sequence[str] | str | None = None,
    paths: int = 0,
    draws: int = DRAWS,
    seed: int | None = 0,
) -> xr.Dataset:
    """Which mode the operator was in at each sample that has the model's terms.

    Returns, with `sample` counting the rows of the runs at the fit's rate:
        predicted: P(mode now | samples before).
        filtered: P(mode now | samples so far).
        smoothed: P(mode now | all samples).
        switches: P(from_mode before, to_mode now | all samples); zero where the chain starts.
        log_likelihood: log P(sample | samples before).
        path: The most probable sequence, as positions along `mode`. For a posterior, at its mean.
        sampled_paths: `paths` sequences drawn from their posterior, if any were asked for.

    `only` names the variables wanted, which saves time and memory.
    """
    wanted = list(_DIMENSIONS) if only is None else [only] if isinstance(only, str) else list(only)
    for name in wanted:
        checks.position(name, _DIMENSIONS, "the variable")
    runs, parts = checked_estimate(fit).parts(runs)
    draws, paths = checks.whole(draws, "draws"), checks.whole(paths, "paths", 0, limits.DRAWS)
    samples, moves = sum(problem.samples for _, problem in parts), fit.layout.modes**2
    if paths:
        limits.check("numbers in the sampled paths (paths × samples)", paths * samples, limits.NUMBERS)
    if "switches" in wanted or paths:
        limits.check(
            "numbers in the switches (samples × modes²; `only` can leave them out)", samples * moves, limits.NUMBERS
        )
    rng = np.random.default_rng(seed)
    pieces = [_decoded(own, problem, wanted, paths, draws, rng) for own, problem in parts]
    rows, arrays = parts[0][1].rows, pieces[0]
    if len(parts) > 1:
        rows = np.concatenate([problem.rows for _, problem in parts])
        order = np.argsort(rows)
        rows, arrays = rows[order], {name: np.concatenate([each[name] for each in pieces])[order] for name in arrays}
    variables = {name: (_DIMENSIONS[name], arrays[name]) for name in wanted}
    if paths:
        variables["sampled_paths"] = (("draw", "sample"), arrays["sampled_paths"].T)

    modes = np.array(fit.model.mode_names)
    coords = {name: modes for name in ("mode", "from_mode", "to_mode") if name == "mode" or "switches" in wanted}
    counts = np.diff(np.searchsorted(rows, runs.bounds))
    labels = {name: ("sample", np.repeat(np.array(column.tolist()), counts)) for name, column in runs.keys.items()}
    if "time" in runs.frame:
        labels["time"] = ("sample", runs.frame["time"].to_numpy()[rows])
    return xr.Dataset(variables, {"sample": pd.Index(rows, copy=False), **labels, **coords})


def _decoded(
    fit: Estimate, problem: Problem, wanted: list[str], paths: int, draws: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """`decode`'s arrays, each with the samples first."""
    mixture, arrays = Mixture(fit, problem, draws), dict[str, np.ndarray]()
    fields = [name for name in wanted if name in _KNOWS]
    # One point's evidence comes with the same pass.
    along = ["evidence"] * ("log_likelihood" in wanted and len(mixture.points) == 1)

    def passed(point: np.ndarray) -> dict[str, np.ndarray]:
        found = problem.smooth(point, *fields, *along)
        return {name: getattr(found, name) for name in (*fields, *along)}

    if fields or along:
        arrays = mixture.mean(passed, {name: _KNOWS[name] for name in fields})
    if "log_likelihood" in wanted:
        arrays["log_likelihood"] = arrays.pop("evidence") if along else mixture.log_density()
    if "path" in wanted:
        arrays["path"] = problem.viterbi(fit.points.mean(axis=0))
    if paths:
        arrays["sampled_paths"] = np.stack(list(drawn_paths(problem, fit.draws(paths), paths, rng))).T
    return arrays


def drawn_paths(
    problem: Problem, points: np.ndarray, count: int, seed: int | np.random.Generator | None
) -> Iterator[np.ndarray]:
    """Sequences of modes from their posterior, spread evenly over the points."""
    rng = np.random.default_rng(seed)
    for point, share in zip(points, np.array_split(np.arange(count), len(points)), strict=True):
        passed = problem.smooth(point, "smoothed", "switches")
        for _ in share:
            yield problem.draw_path(passed, rng)
