"""Does the model fly like the person? Recorded runs against the distribution of their simulated replicates."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.measures.crossover import CrossoverModel, crossover, fit_crossover_model
from steersman.inference.measures.describing_function import describing_function, forcing_frequencies, pool_runs
from steersman.inference.measures.divergence import diverged_runs
from steersman.inference.measures.signals import AxisSignals, axes_of
from steersman.inference.measures.spectra import spectra
from steersman.inference.measures.tracking_measures import (
    step_response,
    tracking_measures,
    variance_accounted_for,
)
from steersman.inference.measures.verdict import Doubt, doubts_of, outside
from steersman.inference.results.estimate import Estimate, checked_estimate, checked_runs
from steersman.inference.simulation.scenarios import loop_columns, recorded_scenario, with_loop_columns
from steersman.inference.simulation.simulate import simulate
from steersman.models import checks
from steersman.models.data.axes import on_axis
from steersman.models.data.runs import KEYS, Runs
from steersman.models.plants.dynamics import Hold, Plant, as_plant
from steersman.models.plants.references import SumOfSines

_TRACKING = ["rms_error", "control_effort", "still_share", "reversal_rate"]
_MARGINS = ["crossover_frequency", "phase_margin"]
_COLUMNS = ["person", "simulated", "lower", "upper", "percentile"]


@dataclass(frozen=True, eq=False, repr=False)
class ClosedLoopCheck:
    """Each measure of the `person`, its `simulated` median, a `lower` and `upper` bound, and the person's `percentile`.

    One replicate flies every run once, and is summarised as the person's runs are.

    Attributes:
        table: A row a measure, with the `mcruer` crossover model's value beside it. Several axes add an index level.
        by_run: The tracking measures of each run, with the share of its replicates that `diverged`.
        curves: Datasets over `frequency` or `lag`: `error_spectrum`, `control_spectrum`, the describing function's
            `gain` and `phase`, `remnant`, and `step_output` and `step_control`. Several axes add `_x` and so on.
        baselines: McRuer's model, fitted to these very runs, by axis; one axis is named "".
        simulated: The replicates.
        probability: The share of replicates between the bounds.
        notes: What a reader should know, in plain words.
    """

    table: pd.DataFrame
    by_run: pd.DataFrame
    curves: Mapping[str, xr.Dataset]
    baselines: Mapping[str, CrossoverModel]
    simulated: Runs
    probability: float
    notes: tuple[str, ...]

    @property
    def diverged(self) -> float:
        """The share of simulated runs with over five times the person's RMS error, on the worst axis."""
        return float(self.by_run.groupby("axis")["diverged"].mean().max())

    @property
    def replicates(self) -> int:
        """How many times each run was flown."""
        return int(self.simulated.frame["replicate"].max()) + 1

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """The reasons to think that the model does not fly like the person, each with a `code` and a `text`."""
        return doubts_of(self.table, self.diverged, self.replicates, self.probability)

    @property
    def ok(self) -> bool:
        """Whether there is no doubt."""
        return not self.doubts

    @property
    def headline(self) -> str:
        """What was checked, and the verdict."""
        replicates = self.replicates
        verdict = " ".join(f"{doubt.text}." for doubt in self.doubts)
        return (
            f"Closed-loop check of {len(self.simulated) // replicates} run(s) against {replicates} replicates; "
            f"the bounds hold {self.probability:.0%} of them. "
        ) + (f"The model is in doubt. {verdict}" if verdict else "The model passes.")

    def __repr__(self) -> str:
        return "\n".join(
            [self.headline, *self.notes, "", self.table.to_string(float_format="{:.3g}".format, na_rep="")]
        )

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{escape(line)}</p>" for line in (self.headline, *self.notes))
        return lines + self.table.to_html(float_format="{:.3g}".format, na_rep="")


def check_closed_loop(
    fit: Estimate,
    plant: Any,
    runs: Runs,
    *,
    replicates: int = 100,
    probability: float = 0.9,
    hold: Hold | None = None,
    keep_range: bool = True,
    seed: int | None = 0,
) -> ClosedLoopCheck:
    """Fly a fit or posterior on the runs' own forcing, and show where the person falls among the replicates.

    Use runs that the fit has not seen. `hold`, `keep_range` and `seed` are those of `simulate`.
    """
    replicates, plant = checks.whole(replicates, "replicates", 2), as_plant(plant)
    checks.share(probability, "probability")
    runs = checked_estimate(fit).encoding.conform(checked_runs(runs))
    hold = recorded_scenario(fit, plant, runs, hold).hold
    simulated = simulate(fit, plant, like=runs, replicates=replicates, hold=hold, keep_range=keep_range, seed=seed)
    person = _same_samples(fit, runs, simulated)
    axes, sampled = axes_of(person), plant.as_sampled(runs.dt or np.nan, hold)
    tables, curves, baselines, notes = {}, {}, {}, list(simulated.notes)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # Diverged replicates overflow, and leave some measures empty.
        by_run, tracking = _tracking(person, simulated, probability)
        for axis in axes:
            pairs = {
                name: (own[axes.index(axis)], drawn[:, axes.index(axis)]) for name, (own, drawn) in tracking.items()
            }
            shapes, margins, baseline, empty = _frequency_measures(person, simulated, axis, sampled)
            shapes, pairs = _time_and_spectra(person, simulated, axis) | shapes, pairs | margins
            notes += [_left_empty(what, axis, reason) for what, reason in empty.items()]
            if baseline is not None:
                baselines[axis] = baseline
            flown = None if baseline is None else baseline.predict(person, sampled, axis=axis)
            pairs |= _accounted_for(person, simulated, axis, flown)
            table = pd.DataFrame.from_dict({name: _placed(*pair, probability) for name, pair in pairs.items()}, "index")
            tables[axis] = table.astype(float).assign(mcruer=_baseline_measures(baseline, flown, person, axis))
            for name, (own_curve, drawn_curves) in shapes.items():
                placed = _placed(own_curve.to_numpy(), drawn_curves.to_numpy(), probability)
                variables = {column: (own_curve.dims, values) for column, values in placed.items()}
                curves[on_axis(name, axis)] = xr.Dataset(variables, own_curve.coords)
    table = _stacked(tables)
    missed = outside(table)
    names = ", ".join(name if isinstance(name, str) else f"{name[1]} ({name[0]})" for name in missed.index[missed])
    notes.append(f"The person lies outside the bounds on {names}." if names else "The person lies within the bounds.")
    return ClosedLoopCheck(table, by_run, curves, baselines, simulated, probability, tuple(notes))


def loop_margins(
    fit: Estimate,
    plant: Any,
    *,
    like: Runs | None = None,
    reference: Any = None,
    seconds: float | None = None,
    replicates: int = 50,
    probability: float = 0.9,
    hold: Hold | None = None,
    seed: int | None = 0,
) -> pd.DataFrame:
    """The whole switching operator's `crossover_frequency` in Hz and `phase_margin` in degrees, from simulation.

    A switching operator is nonlinear, so both depend on the forcing: give `like`, or a `reference` of the task's size.
    The default is `SumOfSines()`. Other arguments are those of `simulate`.

    Returns:
        The median `estimate` over replicates, a `lower` and `upper` bound, and how many replicates were `measured`.
        The rest `diverged`, or could not show a crossover. If under half were measured, the values are NaN, and a
        warning gives the reason.
    """
    checks.share(probability, "probability")
    fit, plant = checked_estimate(fit), as_plant(plant)
    if like is None:
        reference, hold = SumOfSines() if reference is None else reference, hold or "constant"
    else:
        like = fit.encoding.conform(checked_runs(like))
        hold = recorded_scenario(fit, plant, like, hold).hold
    runs = simulate(
        fit, plant, like=like, reference=reference, seconds=seconds, replicates=replicates, hold=hold, seed=seed
    )
    person, sampled = like and _same_samples(fit, like, runs), plant.as_sampled(runs.dt or np.nan, hold)
    tables, known = {}, reference.frequencies if isinstance(reference, SumOfSines) else None
    for axis in axes_of(runs):
        lost = diverged_runs(runs, person, axis).reshape(-1, replicates).any(axis=0)
        with np.errstate(all="ignore"):
            pooled = pool_runs(_by_replicate(describing_function(runs, axis=axis, frequencies=known), replicates))
            margins, reason = _simulated_margins(pooled, lost, sampled)
        bounds = margins.quantile([0.5, (1 - probability) / 2, (1 + probability) / 2]).T * (np.nan if reason else 1)
        bounds = bounds.set_axis(["estimate", "lower", "upper"], axis=1)
        tables[axis] = bounds.assign(measured=margins.count(), diverged=lost.sum())
        if reason:
            warnings.warn(_left_empty("The crossover", axis, reason), stacklevel=2)
    return _stacked(tables)


def _simulated_margins(pooled: xr.Dataset, diverged: np.ndarray, plant: Plant) -> tuple[pd.DataFrame, str]:
    """Each replicate's margins, and the commonest reason if most have none: the rest would be a biased few."""
    margins = crossover(pooled, plant).to_dataframe()
    reasons = margins["reason"].mask(diverged, "the simulated runs diverge")
    failed = reasons != ""
    return margins[_MARGINS].mask(failed), reasons[failed].mode().iloc[0] if failed.mean() > 0.5 else ""


def _left_empty(what: str, axis: str, reason: str) -> str:
    return f"{what}{f' on axis {axis}' * bool(axis)} is left empty: {reason}."


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return tables[""].rename_axis("measure") if "" in tables else pd.concat(tables, names=["axis", "measure"])


def _same_samples(fit: Estimate, runs: Runs, simulated: Runs) -> Runs:
    """The person at the samples that were simulated, judged by the same device."""
    frame, resolution = with_loop_columns(runs.frame, loop_columns(fit)), simulated.resolution
    flown = simulated.frame.loc[simulated.frame["replicate"] == 0, ["operator", "recorded_run", "time"]]
    kept = pd.MultiIndex.from_frame(frame[[*KEYS, "time"]]).isin(pd.MultiIndex.from_frame(flown))
    return replace(runs, frame=frame.drop(columns="replicate", errors="ignore"), resolution=resolution).rows(kept)


def _placed(person: Any, simulated: np.ndarray, probability: float) -> dict[str, Any]:
    """Where values fall among replicates, which lie along the first axis."""
    # Picking replicates rather than interpolating keeps a diverged one's infinity meaningful.
    levels = [0.5, (1 - probability) / 2, (1 + probability) / 2]
    quantiles = np.nanquantile(simulated, levels, axis=0, method="nearest")
    rank = ((simulated < person) + 0.5 * (simulated == person)).sum(axis=0) / (~np.isnan(simulated)).sum(axis=0)
    return dict(zip(_COLUMNS, [person, *quantiles, np.where(np.isnan(person), np.nan, 100 * rank)], strict=True))


def _tracking(person: Runs, simulated: Runs, probability: float) -> tuple[pd.DataFrame, dict[str, tuple]]:
    """The table by run, and each measure's mean over runs: the person's (axis,), and simulated (replicate, axis)."""
    own, drawn = tracking_measures(person), tracking_measures(simulated)
    tables, means, axes = [], {}, len(own) // len(person)
    lost = [diverged_runs(simulated, person, axis).reshape(len(person), -1) for axis in axes_of(person)]
    diverged = np.mean(lost, axis=2).T.ravel()
    for name in _TRACKING:
        mine = own[name].to_numpy().reshape(len(person), axes)
        theirs = drawn[name].to_numpy().reshape(len(person), -1, axes).swapaxes(0, 1)
        placed = _placed(mine.ravel(), theirs.reshape(len(theirs), -1), probability)
        tables.append(own[[*KEYS, "axis"]].assign(measure=name, **placed, diverged=diverged))
        means[name] = np.nanmean(mine, axis=0), np.nanmean(theirs, axis=1)
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True), means


def _by_replicate(measured: xr.Dataset, replicates: int) -> xr.Dataset:
    """Split a simulation's `run` dimension into `replicate` and the `run` that it is like."""
    variables = {
        name: (("replicate", *values.dims), values.to_numpy().reshape(-1, replicates, values.shape[1]).swapaxes(0, 1))
        for name, values in measured.items()
    }
    return xr.Dataset(variables, measured.drop_dims("run").coords, measured.attrs)


def _time_and_spectra(person: Runs, simulated: Runs, axis: str) -> dict[str, tuple[xr.DataArray, xr.DataArray]]:
    replicates = len(simulated) // len(person)
    own, drawn = spectra(person, axis=axis), _by_replicate(spectra(simulated, axis=axis), replicates)
    pairs = {f"{name}_spectrum": (own[name].mean("run"), drawn[name].mean("run")) for name in ("error", "control")}
    own = step_response(person, axis=axis)
    if own["steps"].any():
        drawn = _by_replicate(step_response(simulated, axis=axis), replicates)
        for name in ("output", "control"):
            mine, theirs = (each[name].weighted(each["steps"]).mean("run") for each in (own, drawn))
            pairs[f"step_{name}"] = mine, theirs
    return pairs


def _frequency_measures(
    person: Runs, simulated: Runs, axis: str, plant: Plant
) -> tuple[dict[str, tuple], dict[str, tuple], CrossoverModel | None, dict[str, str]]:
    """The person's and the replicates' curves and margins, McRuer's model, and the reason for each that is empty."""
    replicates = len(simulated) // len(person)
    try:
        found = forcing_frequencies(person, axis=axis)
    except ValueError as error:
        return {}, {}, None, {"Every frequency measure": str(error)}
    own, drawn = (describing_function(each, axis=axis, frequencies=found) for each in (person, simulated))
    own, drawn = pool_runs(own), pool_runs(_by_replicate(drawn, replicates))
    lost = diverged_runs(simulated, person, axis).reshape(-1, replicates).any(axis=0)
    mine, (theirs, reason) = crossover(own, plant), _simulated_margins(drawn, lost, plant)
    margins = {name: (float(mine[name]), theirs[name].to_numpy() * (np.nan if reason else 1)) for name in _MARGINS}
    empty, baseline = {"The person's crossover": mine["reason"].item(), "The simulated crossover": reason}, None
    try:
        baseline = fit_crossover_model(own, plant)
    except ValueError as error:
        empty["McRuer's model"] = str(error)
    curves = {name: pair for name, pair in _describing_curves(own, drawn).items() if pair[0].notnull().any()}
    # One sentence serves all that are empty for one reason.
    if len(reasons := set(empty.values())) == 1 and baseline is None:
        empty = {"Every crossover": reasons.pop()}
    return curves, margins, baseline, {what: reason for what, reason in empty.items() if reason}


def _describing_curves(own: xr.Dataset, drawn: xr.Dataset) -> dict[str, tuple[xr.DataArray, xr.DataArray]]:
    mine, theirs = own["response"], drawn["response"]
    phase = np.angle(mine)
    phase[np.isfinite(phase)] = np.unwrap(phase[np.isfinite(phase)])
    # Measured from the person's phase, so that no replicate lands a whole turn away.
    phases = mine.copy(data=np.degrees(phase)), theirs.copy(data=np.degrees(phase + np.angle(theirs / mine)))
    return {"gain": (abs(mine), abs(theirs)), "phase": phases, "remnant": (own["remnant"], drawn["remnant"])}


def _accounted_for(person: Runs, simulated: Runs, axis: str, baseline: pd.DataFrame | None) -> dict[str, tuple]:
    """The variance that the model's median run accounts for, in the person and in replicates outside that median."""
    order = np.argsort(simulated.frame["replicate"].to_numpy(), kind="stable")
    own, drawn, pairs = AxisSignals.of(person, axis), AxisSignals.of(simulated, axis), {}
    for name in ("output", "control"):
        mine, flown = own[name], drawn[name][order].reshape(-1, len(person.frame))
        shared = np.isfinite(mine if baseline is None else mine + baseline[name].to_numpy())
        mine, flown = mine[shared], flown[:, shared]
        medians = [np.nanmedian(flown[half::2], axis=0) for half in (1, 0)]
        theirs = [variance_accounted_for(each, medians[number % 2]) for number, each in enumerate(flown)]
        pairs[f"{name}_vaf"] = np.mean([variance_accounted_for(mine, median) for median in medians]), np.array(theirs)
    return pairs


def _baseline_measures(
    baseline: CrossoverModel | None, flown: pd.DataFrame | None, person: Runs, axis: str
) -> pd.Series:
    if baseline is None or flown is None:
        return pd.Series(dtype=float)
    signals = AxisSignals.of(person, axis)
    values = {"crossover_frequency": baseline.crossover_frequency, "phase_margin": baseline.phase_margin}
    values["rms_error"] = np.nanmean(np.sqrt(signals.mean((signals["reference"] - flown["output"].to_numpy()) ** 2)))
    for name in ("output", "control"):
        values[f"{name}_vaf"] = variance_accounted_for(np.where(flown[name].isna(), np.nan, signals[name]), flown[name])
    return pd.Series(values)
