"""What a simulation is given: the inputs that it keeps, the history that it starts from, and the samples to draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.kernels.simulation import KEEP, LOOP_SIGNALS, MOVE, START
from steersman.inference.results.estimate import Estimate
from steersman.inference.simulation.stepping import state_after, step
from steersman.models import checks, limits
from steersman.models.data.axes import on_axis, split_axis
from steersman.models.data.runs import MAX_SAMPLES, Runs
from steersman.models.plants.discrete import DiscretePlant
from steersman.models.plants.dynamics import Hold, Plant, SeparateAxes, as_plant
from steersman.models.plants.references import StepsAndRamps
from steersman.models.terms.operations import OPERATIONS
from steersman.models.terms.program import column_in, numbers_of

_REPLICATES = 100_000  # that each have a reference of their own
_WINDOWS, _WINDOW_SAMPLES = 12, 10  # of recorded input, replayed to judge the plant and its hold


@dataclass(frozen=True, eq=False)
class Scenario:
    """Runs to simulate over.

    Attributes:
        runs: Every column that the model and the plant read.
        actions: `KEEP`, `START` or `MOVE` at each row.
        wanted: (response, row); whether it is drawn.
        loop: Each axis's columns for `LOOP_SIGNALS`.
        history: The rows that each stretch keeps before a plant starts.
        starts: (states, stretch); the plant's state at the last of them.
        hidden, unused: The leading rows of each run, and the columns, that were made up and stay out of the result.
    """

    runs: Runs
    actions: np.ndarray
    wanted: np.ndarray
    plant: DiscretePlant | None = None
    loop: Sequence[Sequence[str]] = ()
    history: int = 0
    starts: np.ndarray | None = None
    hold: Hold = "constant"
    hidden: int = 0
    unused: Sequence[str] = ()


def open_scenario(fit: Estimate, like: Runs) -> Scenario:
    """Draw responses where `like` has them, or at every sample if it has none."""
    designer, frame, responses = fit.encoding.designer, like.frame, fit.model.responses
    absent = [name for name in responses if name not in frame or frame[name].isna().all()]
    # A response's own lags need some value to start from.
    frame = frame.assign(**{name: fit.encoding.categories.get(name, [0.0])[0] for name in absent})
    design = designer.design(replace(like, frame=frame))
    actions, wanted = np.full(len(frame), KEEP, dtype=np.int8), np.zeros((len(responses), len(frame)), dtype=bool)
    actions[design.rows] = np.where(design.restart, START, MOVE)
    for emission, condition in zip(fit.model.emissions, designer.conditions, strict=True):
        for name in emission.responses:
            index = responses.index(name)
            replaced = np.zeros(len(frame), dtype=bool)
            replaced[design.rows] = ~np.isnan(design.responses[:, index]) | (name in absent)
            # A `where` may read simulated responses, and so hold in the simulation where it did not in the recording.
            wanted[index] = replaced | (condition is not None and ~(np.abs(design.terms[condition]) > 0))
            frame[name] = frame[name].mask(replaced | (name in absent and name not in designer.program.signals))
    return Scenario(replace(like, frame=frame), actions, wanted)


def loop_columns(fit: Estimate) -> list[list[str]]:
    """Each axis's columns for `LOOP_SIGNALS`."""
    continuous = list(fit.encoding.linear or fit.encoding.devices)
    if fit.dt is None or not continuous:
        raise ValueError("a plant needs a fit with a sample rate and a continuous control; leave it out for trials")
    controls = [name for name in continuous if split_axis(name)[0] == "control"] or continuous
    axes = [split_axis(name)[1] if split_axis(name)[0] == "control" else "" for name in controls]
    if len(controls) > 1 and not all(axes):
        raise ValueError(f"cannot tell which of {controls} drive the plant; name them control, or control_x, control_y")
    return [
        [control, *(on_axis(signal, axis) for signal in LOOP_SIGNALS[1:])]
        for control, axis in zip(controls, axes, strict=True)
    ]


def generated_scenario(
    fit: Estimate, plant: Any, reference: Any, seconds: float, count: int, hold: Hold | None, rng: np.random.Generator
) -> Scenario:
    """`count` runs that start from rest, each with a reference of its own. Their history is at negative times."""
    loop, dt, history = loop_columns(fit), fit.dt or math.nan, _history(fit)
    own = {name for names in loop for name in names} | set(fit.model.responses)
    for name in (name for name in fit.encoding.designer.program.signals if name not in own and name != "time"):
        raise ValueError(f"the model reads {name!r}, which only a recording can supply; give like=runs")
    limits.check("replicates", count, _REPLICATES)
    check_size(history * count)
    references = _references(reference, len(loop), count, seconds, dt, rng)
    samples = history + references.shape[-1]
    columns: dict[str, Any] = {
        "operator": pd.Categorical.from_codes(np.zeros(count * samples, dtype=np.int8), ["simulated"]),
        "run": np.repeat(np.arange(count), samples),
        "time": np.tile((np.arange(-history, samples - history) * dt).round(12), count),
    }
    columns |= {name: fit.encoding.categories.get(name, [0.0])[0] for name in fit.model.responses}
    for (_, disturbance, target, output, error), values in zip(loop, references, strict=True):
        columns |= {target: np.pad(values, [(0, 0), (history, 0)]).ravel(), output: 0.0, error: 0.0, disturbance: 0.0}
    runs = Runs(pd.DataFrame(columns, copy=False), dt)
    hold, discrete = _discretised(fit, _across(plant, len(loop), dt), loop, hold or "constant").popitem()
    scenario = _closed(fit, runs, discrete, hold, loop, discrete.rest(count))
    return replace(scenario, hidden=history, unused=[names[1] for names in loop])


def recorded_scenario(fit: Estimate, plant: Any, like: Runs, hold: Hold | None) -> Scenario:
    """The recorded reference and disturbance, from each stretch's recorded start."""
    loop, history = loop_columns(fit), _history(fit)
    runs = _flyable(fit, replace(like, frame=with_loop_columns(like.frame, loop)), loop)
    inputs = np.column_stack([runs.frame[names[0]] + runs.frame[names[1]] for names in loop])
    outputs = np.column_stack([runs.frame[names[3]] for names in loop])
    by_hold = _discretised(fit, _across(plant, len(loop), fit.dt or math.nan), loop, hold)
    errors = {name: _replay_error(discrete, runs, inputs, outputs) for name, discrete in by_hold.items()}
    chosen = min(errors, key=lambda name: errors[name])
    notes = [f"The plant's input has a {chosen} hold between samples."]
    if errors[chosen] < math.inf:
        notes[0] += f" Fed the recorded input, it misses the recorded output's movement by {errors[chosen]:.0%}."
    if 0.5 < errors[chosen] < math.inf:
        notes.append("That is a poor match: check the plant's sign, gain and units.")
    discrete = by_hold[chosen]
    starts = [
        state_after(discrete, outputs[row : row + history], inputs[row : row + history]) for row in runs.stretches[:-1]
    ]
    scenario = _closed(fit, replace(runs, notes=(*runs.notes, *notes)), discrete, chosen, loop, np.column_stack(starts))
    return replace(scenario, unused=[names[1] for names in loop if names[1] not in like.frame])


def ages_of(runs: Runs) -> np.ndarray:
    """How many rows of its own stretch come before each row."""
    return np.arange(len(runs.frame)) - np.repeat(runs.stretches[:-1], np.diff(runs.stretches))


def _history(fit: Estimate) -> int:
    # Three samples show the rate of a second-order plant, however few the model needs.
    return max(fit.encoding.designer.program.history, 3)


def _closed(
    fit: Estimate, runs: Runs, discrete: DiscretePlant, hold: Hold, loop: list[list[str]], starts: np.ndarray
) -> Scenario:
    history = _history(fit)
    actions = np.clip(ages_of(runs) - history + START, KEEP, MOVE).astype(np.int8)
    frame = runs.frame.assign(**{name: runs.frame[name].where(actions == KEEP) for name in fit.model.responses})
    wanted = np.ones((len(fit.model.responses), len(frame)), dtype=bool)
    return Scenario(replace(runs, frame=frame), actions, wanted, discrete, loop, history, starts, hold)


def _across(given: Any, axes: int, dt: float) -> Plant:
    """A plant with one axis stands for each of them."""
    plant = as_plant(given)
    own = plant.discretise(dt).axes
    if own not in (1, axes):
        raise ValueError(f"the plant has {own} axes, but the fit has {axes}")
    return plant if own == axes else SeparateAxes((plant,) * axes)


def _discretised(fit: Estimate, plant: Plant, loop: list[list[str]], hold: Hold | None) -> dict[Hold, DiscretePlant]:
    """The plant under each hold that is asked for and leaves the loop in causal order."""
    holds: list[Hold] = [hold] if hold else ["constant", "linear"]
    by_hold = {name: plant.discretise(fit.dt or math.nan, name) for name in holds}
    seen = [name for names in loop for name in names[3:] if (name, 0) in fit.encoding.designer.program.reads]
    causal = {name: discrete for name, discrete in by_hold.items() if not (seen and discrete.immediate)}
    if not causal:
        raise ValueError(
            f"the model reads the current {seen[0]!r}, but with this plant and hold that depends on the current "
            "control; lag the term, or use hold='constant'"
        )
    return causal


def _references(given: Any, axes: int, count: int, seconds: float, dt: float, rng: np.random.Generator) -> np.ndarray:
    """Of shape (axis, run, sample)."""
    given = StepsAndRamps() if given is None else given
    makers = given if isinstance(given, list | tuple) and len(given) else [given] * axes
    if all(hasattr(maker, "generate") for maker in makers):
        check_size(checks.positive(seconds, "seconds") / dt * count, "replicates or seconds")
        samples = round(seconds / dt)
        if len(makers) != axes:
            raise ValueError(f"got {len(makers)} references for {axes} axes")
        return np.array([[maker.generate(samples, dt, rng) for _ in range(count)] for maker in makers])
    try:
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if not values.size or values.shape[1:] not in ((), (axes,)) or not values.ndim or not np.isfinite(values).all():
        raise ValueError(
            f"reference must be StepsAndRamps(), SumOfSines(), or numbers of shape (samples,) or (samples, {axes})"
        )
    check_size(len(values) * count)
    return np.broadcast_to(values.reshape(len(values), -1).T[:, None], (axes, count, len(values)))


def check_size(samples: float, option: str = "replicates") -> None:
    """Refuse a simulation that would not fit in memory."""
    if samples > MAX_SAMPLES:
        raise ValueError(f"that is over the limit of {MAX_SAMPLES:,} simulated samples; ask for fewer {option}")


def with_loop_columns(frame: pd.DataFrame, loop: list[list[str]]) -> pd.DataFrame:
    """The frame with all five signals of each axis. With only an error, the reference is zero."""
    added: dict[str, Any] = {}
    for control, disturbance, reference, output, error in loop:
        known = {name: numbers_of(frame[name]) for name in (disturbance, reference, output, error) if name in frame}
        known[control] = numbers_of(column_in(frame, control))
        known.setdefault(disturbance, np.zeros(len(frame)))
        if output not in known:
            known[output] = known.get(reference, 0.0) - numbers_of(column_in(frame, error))
        known.setdefault(reference, known[output] + known.get(error, -known[output]))
        difference = known[reference] - known[output]
        if np.nanmean(np.abs(known.setdefault(error, difference) - difference)) > 0.05 * np.nanmean(np.abs(difference)):
            raise ValueError(f"{error!r} is not {reference!r} minus {output!r}, so a simulation cannot remake it")
        added |= known
    return frame.assign(**added)


def _flyable(fit: Estimate, runs: Runs, loop: list[list[str]]) -> Runs:
    """Leave out rows that lack an input, and the start of any stretch until it has a complete history."""
    program, history, total = fit.encoding.designer.program, _history(fit), len(runs.frame)
    made = [*fit.model.responses, *(name for names in loop for name in names[3:])]
    fills = OPERATIONS.index("fill") in program.code[:, 0]
    inputs = [name for names in loop for name in names[1:3]] + [name for name in program.signals if not fills]
    started = [name for names in loop for name in names] + [name for name in program.signals if not fills]

    def present(names: list[str]) -> np.ndarray:
        return np.logical_and.reduce([column_in(runs.frame, name).notna().to_numpy() for name in set(names)])

    runs = replace(runs, frame=runs.frame.assign(**{name: np.nan for name in made if name not in runs.frame}))
    keep = present([name for name in inputs if name not in made])
    if keep.any():
        runs = runs if keep.all() else runs.rows(keep)
        complete, keep = np.concatenate([[0], present(started).cumsum()]), np.zeros(len(runs.frame), dtype=bool)
        for first, end in zip(runs.stretches[:-1], runs.stretches[1:], strict=True):
            starts = np.arange(first, end - history)
            starts = starts[complete[starts + history] - complete[starts] == history]
            keep[starts[0] if len(starts) else end : end] = True
    if not keep.any():
        raise ValueError(f"no run has {history} complete samples in a row to start from, and one more to simulate")
    if keep.sum() == total:
        return runs
    note = f"Left out {total - keep.sum():,} sample(s) that lack an input, or a history to start from."
    return replace(runs.rows(keep), notes=(*runs.notes, note))


def _replay_error(discrete: DiscretePlant, runs: Runs, inputs: np.ndarray, outputs: np.ndarray) -> float:
    """How far the plant strays from the recorded output in short replays, as a share of that output's movement."""
    before = discrete.states + 2
    span = before + _WINDOW_SAMPLES
    complete = np.concatenate([[0], np.isfinite(inputs + outputs).all(axis=1).cumsum()])
    ends = np.flatnonzero(ages_of(runs) >= span - 1) + 1
    ends = ends[complete[ends] - complete[ends - span] == span]
    if not len(ends):
        return math.inf
    firsts = ends[np.linspace(0, len(ends) - 1, _WINDOWS).astype(int)] - _WINDOW_SAMPLES
    state = np.column_stack(
        [state_after(discrete, outputs[row - before : row], inputs[row - before : row]) for row in firsts]
    )
    missed = moved = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in firsts + np.arange(_WINDOW_SAMPLES)[:, None]:
            missed += np.sum((step(discrete, state, inputs[rows - 1].T, inputs[rows].T) - outputs[rows].T) ** 2)
            moved += np.sum((outputs[rows] - outputs[firsts - 1]) ** 2)
    # Rounding must not choose between holds that are the same.
    return round(math.sqrt(missed / moved), 6) if moved > 0 and math.isfinite(missed) else math.inf
