"""Let a model act: in closed loop with a plant, or on recorded inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.kernels.simulation import Lanes
from steersman.inference.results.estimate import Estimate, checked_estimate, checked_runs
from steersman.inference.simulation import scenarios
from steersman.inference.simulation.operator_arrays import operator_arrays
from steersman.inference.simulation.scenarios import Scenario
from steersman.inference.simulation.stepping import run_lanes
from steersman.models import checks, limits
from steersman.models.data.runs import Runs, brief_list
from steersman.models.plants.dynamics import Hold
from steersman.models.terms.program import codes_of, numbers_of

_WIDTH = 64  # lanes side by side: enough to hide the term machine's overhead, and few enough to stay in cache
RUNAWAY = 5.0  # times the recorded RMS error, or the generated reference's, beyond which a replicate has diverged


def simulate(
    fit: Estimate,
    plant: Any = None,
    *,
    like: Runs | None = None,
    reference: Any = None,
    seconds: float | None = None,
    replicates: int = 1,
    hold: Hold | None = None,
    keep_range: bool = True,
    seed: int | np.random.Generator | None = 0,
) -> Runs:
    """Simulated runs of a fit, of written-down parameters, or of a posterior, which gives each replicate a draw.

    If a posterior's runs vary, so do the simulated ones, and the labels of `like` have their effects.

    Args:
        fit: The operator.
        plant: What they control: a `FlyingBrick`, a `LinearPlant`, a python-control system, a step function, or a list
            with one for each axis. Without one, the inputs of `like` are kept and its responses are drawn again.
        like: Runs whose reference, `disturbance`, other inputs and first few samples are used.
        reference: Without `like`: `StepsAndRamps()` (the default) or `SumOfSines()`, made anew for each replicate, or
            an array with a value for each sample. The plant starts at rest.
        seconds: The length of a generated reference; 90 by default.
        replicates: How many times to simulate each run.
        hold: What the plant's input does between samples, "constant" or "linear". The default is the one that better
            reproduces the output of `like`, and otherwise "constant".
        keep_range: Keep a plant's control within the range used in training. Known stops always hold.
        seed: For the modes, the noise and the references.

    Returns:
        Runs with `replicate` and the true `mode`, which is empty where the recording was kept. Each replicate is a
        run of its own, and `recorded_run` names the one that it is like. `notes` lists any that diverged.
    """
    fit, replicates = checked_estimate(fit), checks.whole(replicates, "replicates")
    rng = np.random.default_rng(seed)
    if like is None:
        if plant is None:
            raise ValueError("give a plant to control, or like=runs to draw their responses again")
        seconds = 90.0 if seconds is None else seconds
        scenario = scenarios.generated_scenario(fit, plant, reference, seconds, replicates, hold, rng)
    elif reference is not None or seconds is not None:
        raise ValueError("like= supplies the reference and its length, so leave out reference= and seconds=")
    else:
        like = replace(fit.encoding.conform(checked_runs(like)), notes=())
        scenarios.check_size(len(like.frame) * replicates)
        scenario = (
            scenarios.open_scenario(fit, like) if plant is None else scenarios.recorded_scenario(fit, plant, like, hold)
        )

    # A copy is one simulated run: `source` is its run in the scenario.
    count = len(scenario.runs)
    source = np.arange(count) if like is None else np.repeat(np.arange(count), replicates)
    replicate = np.arange(len(source)) % replicates
    points, draw = _operators(fit, like, source, replicate, rng)
    rows, made, path = _fly(fit, scenario, source, draw, points, keep_range and plant is not None, rng)
    frame = _frame(fit, scenario, rows, made, path)
    sizes = np.diff(scenario.runs.bounds)[source] - scenario.hidden
    frame.insert(2, "replicate", np.repeat(replicate, sizes))
    if like is not None:
        frame["recorded_run"] = frame["run"]
        if replicates > 1:
            labels = [
                f"{run}-sim{number}"
                for run, number in zip(scenario.runs.keys["run"].iloc[source], replicate, strict=True)
            ]
            frame["run"] = pd.Categorical(labels, list(dict.fromkeys(labels))).repeat(sizes)
    grids = {name: step for name, step in (like.resolution if like else {}).items() if name not in (*made, "mode")}
    grids |= {name: device.step for name, device in fit.encoding.devices.items() if device.gridded}
    runs = Runs(frame, scenario.runs.dt, grids, scenario.runs.notes)
    lost = _divergence_notes(runs, list(fit.encoding.devices), scenario, source, like is None)
    return replace(runs, notes=(*runs.notes, *lost))


def _operators(
    fit: Estimate, like: Runs | None, source: np.ndarray, replicate: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points, and which of them each copy takes. Each replicate has a draw, and each copy a deviation of its own."""
    chosen = np.sort(rng.permutation(len(fit.points))[: replicate.max() + 1])
    if (variability := fit.variability) is None:
        return fit.points[chosen], replicate % len(chosen)
    limits.check("simulated runs times parameters", len(source) * len(fit.layout.index), limits.NUMBERS)
    draws = chosen[replicate % len(chosen)]
    points = fit.points[draws] + variability.runs.deviations(rng, draws)
    if like is not None and variability.acting.any():
        points += variability.shift(variability.values(like.frame.iloc[like.bounds[:-1]])[source], draws)
    return points, np.arange(len(source))


def _fly(
    fit: Estimate,
    scenario: Scenario,
    source: np.ndarray,
    draw: np.ndarray,
    points: np.ndarray,
    keep_range: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """For the copies end to end: each sample's row in the scenario, the simulated columns, and the mode."""
    runs, program, categories = scenario.runs, fit.encoding.designer.program, fit.encoding.categories
    # The terms' signals come first. A discrete response has a second row, since terms may number its values otherwise.
    names, template = list[Any](program.signals), list(program.read(runs.frame))
    kept = {name: (name,) if name in categories else name for name in fit.model.responses}
    for name in [*kept, *(name for columns in scenario.loop for name in columns)]:
        if kept.get(name, name) not in names:
            names.append(kept.get(name, name))
            values = runs.frame[name]
            template.append(codes_of(values, categories[name]) if name in categories else numbers_of(values))
    signals, ages = np.array(template), np.minimum(scenarios.ages_of(runs), program.history).astype(np.int16)
    operator = operator_arrays(fit.layout, points, names, keep_range)
    loop = [[names.index(name) for name in columns] for columns in scenario.loop]
    kept |= {name: name for columns in scenario.loop for name in columns[3:]}

    first_stretch = np.searchsorted(runs.stretches, runs.bounds)
    stretch = _ranges(first_stretch[source], np.diff(first_stretch)[source])
    draw = np.repeat(draw, np.diff(first_stretch)[source])
    begins, lengths = runs.stretches[stretch], np.diff(runs.stretches)[stretch]
    shown = lengths - scenario.hidden
    places = np.cumsum(shown) - shown
    made, path = {name: np.empty(shown.sum()) for name in kept}, np.empty(shown.sum(), dtype=np.int8)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        # Short lanes idle until the longest ends, so they go with lanes of their own size.
        batch = order[:_WIDTH][2 * lengths[order[:_WIDTH]] >= lengths[order[0]]]
        order, samples = order[len(batch) :], np.arange(lengths[batch[0]])[:, None]
        rows = (begins[batch] + np.minimum(samples, lengths[batch] - 1)).ravel()
        lanes = Lanes(
            signals.take(rows, axis=1),
            ages[rows],
            scenario.actions[rows],
            scenario.wanted.take(rows, axis=1),
            draw[batch],
            np.full(len(rows), -1, dtype=np.int8),
        )
        state = np.empty((0, len(batch))) if scenario.starts is None else scenario.starts.take(stretch[batch], axis=1)
        run_lanes(operator, lanes, scenario.history, scenario.plant, loop, state, rng)
        pairs = [(path, lanes.path), *((made[name], lanes.signals[names.index(key)]) for name, key in kept.items())]
        for lane, (place, length) in enumerate(zip(places[batch].tolist(), shown[batch].tolist(), strict=True)):
            for whole, part in pairs:
                whole[place : place + length] = part[lane :: len(batch)][scenario.hidden :][:length]
    return _ranges(begins + scenario.hidden, shown), made, path


def _ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(first, first + length)` for each pair, end to end."""
    return np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def _frame(
    fit: Estimate, scenario: Scenario, rows: np.ndarray, made: dict[str, np.ndarray], path: np.ndarray
) -> pd.DataFrame:
    recorded, categories = scenario.runs.frame, fit.encoding.categories
    columns = {}
    for name in recorded.columns.drop(["replicate", "recorded_run", *scenario.unused], errors="ignore"):
        if name not in made:
            columns[name] = recorded[name].array.take(rows)
        else:
            columns[name] = _labelled(made[name], categories[name]) if name in categories else made[name]
    modes, known = _labelled(path, fit.model.mode_names), fit.model.known
    if known in columns:
        columns[known] = pd.Series(modes).where(pd.notna(columns[known]))
    taken = "mode" in (*fit.model.observed, *fit.encoding.designer.program.signals)
    return pd.DataFrame(columns | {"true_mode" if taken else "mode": modes}, copy=False)


def _labelled(codes: np.ndarray, labels: Any) -> Any:
    """Labels from their positions, where NaN or -1 is missing."""
    codes = np.nan_to_num(codes, nan=-1).astype(np.int16)
    if any(isinstance(label, str) for label in labels):
        return pd.Categorical.from_codes(codes, list(labels))
    return np.array([*labels, np.nan] if (codes < 0).any() else labels)[codes]


def _divergence_notes(
    runs: Runs, continuous: list[str], scenario: Scenario, source: np.ndarray, generated: bool
) -> list[str]:
    def power(runs: Runs, name: str) -> np.ndarray:
        return np.add.reduceat(runs.frame[name].to_numpy() ** 2, runs.bounds[:-1])

    lost = np.zeros(len(runs), dtype=bool)
    with np.errstate(over="ignore", invalid="ignore"):
        for _, _, reference, _, error in scenario.loop:
            usual, own = power(scenario.runs, reference if generated else error)[source], power(runs, error)
            lost |= ~np.isfinite(own) | ((own > RUNAWAY**2 * usual) & (usual > 0))
        for name in continuous:
            lost |= np.add.reduceat(np.isinf(runs.frame[name].to_numpy()), runs.bounds[:-1]) > 0
    if not lost.any():
        return []
    limit = f", to over {RUNAWAY:g} times the {'reference' if generated else 'recorded error'}" * bool(scenario.loop)
    return [f"{lost.sum()} of {len(runs)} runs diverged{limit}, and are kept: {brief_list(runs.keys['run'][lost])}."]
