"""Move a plant from one sample to the next, alone or in a loop with an operator, for many replicates side by side."""

from collections.abc import Sequence

import numpy as np

from steersman.inference.kernels.plants import advance
from steersman.inference.kernels.simulation import LOOP_SIGNALS, Lanes, Operator, push_inputs, run_samples, show_outputs
from steersman.models.plants.discrete import DiscretePlant

_NO_PLANT = DiscretePlant(np.empty((0, 0)), np.empty((0, 0)), np.empty(0, dtype=int))


def step(plant: DiscretePlant, state: np.ndarray, previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Move `state` (states, replicates) in place from sample t-1 to t, and return the output at t.

    `previous` and `current` are the inputs at t-1 and t. They and the output are (axes, replicates).
    """
    previous, current = (np.ascontiguousarray(values, dtype=float) for values in (previous, current))
    # The kernel checks no bounds.
    expected = (plant.axes, state.shape[-1])
    if state.shape != (plant.states, expected[1]) or previous.shape != expected or current.shape != expected:
        raise ValueError(
            f"expected a state of shape ({plant.states}, replicates) and inputs of shape ({plant.axes}, replicates), "
            f"not {state.shape}, {previous.shape} and {current.shape}"
        )
    for part in plant.functions:
        part.move(state[part.rows], previous[part.inputs], current[part.inputs])
    output = np.empty(expected)
    advance(*plant.arrays, state, previous, current, output, np.empty_like(state))
    return output


def state_after(plant: DiscretePlant, outputs: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The state (states,) at the last sample of a recorded history, each (samples,) or (samples, axes).

    It is a least-squares fit to the last few samples that meets the very last output, so that a simulation starts
    without a jump. What a short history cannot show, such as a rate from one sample, is left at rest.
    """
    outputs, inputs = (np.asarray(values, dtype=float) for values in (outputs, inputs))
    outputs, inputs = (values[:, None] if values.ndim == 1 else values for values in (outputs, inputs))
    if outputs.shape != inputs.shape or outputs.shape[1:] != (plant.axes,) or not len(outputs):
        raise ValueError(
            f"a history needs outputs and inputs of shape (samples, {plant.axes}), "
            f"not {outputs.shape} and {inputs.shape}"
        )
    outputs, inputs = outputs[-plant.states - 2 :], inputs[-plant.states - 2 :]
    if not (np.isfinite(outputs).all() and np.isfinite(inputs).all()):
        raise ValueError("the history that starts the plant has missing or infinite values")

    free = np.flatnonzero(plant.remembers < 0)
    first = np.where(plant.remembers < 0, 0.0, inputs[0, plant.remembers])
    nudge = 1e-4 * (np.abs(outputs).max() or 1.0)
    weights = np.ones_like(outputs)
    # Behind a delay, the earliest outputs answer inputs from before the window.
    weights[: -len(free) - 2] = 0.0
    weights[-1] = 1e4
    # Gauss-Newton, with the finite differences flown as replicates. One pass is exact for a linear plant.
    for _ in range(3):
        state = np.repeat(first[:, None], len(free) + 1, axis=1)
        state[free, np.arange(len(free)) + 1] += nudge
        flown = (_replay(plant, state, inputs) * weights[..., None]).reshape(outputs.size, -1)
        slopes = (flown[:, 1:] - flown[:, :1]) / nudge
        first[free] += np.linalg.lstsq(slopes, (outputs * weights).ravel() - flown[:, 0], rcond=1e-10)[0]
    _replay(plant, first[:, None], inputs)
    return first


def _replay(plant: DiscretePlant, state: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The outputs (samples, axes, replicates) from the state at the first sample, which moves to the last."""
    shared = np.repeat(inputs[..., None], state.shape[1], axis=2)
    first = plant.readout @ np.vstack([state, shared[0]])
    return np.array([first, *(step(plant, state, *ends) for ends in zip(shared[:-1], shared[1:], strict=True))])


def run_lanes(
    operator: Operator,
    lanes: Lanes,
    first: int,
    plant: DiscretePlant | None,
    loop: Sequence[Sequence[int]],
    state: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Simulate in place from sample `first` on.

    `loop` gives each axis's rows of `LOOP_SIGNALS`, and `state` (states, lane) is the plant's at the sample before.
    """
    plant, width = plant or _NO_PLANT, len(lanes.draws)
    samples, rows = len(lanes.path) // width, np.array(loop, dtype=np.int64).reshape(-1, len(LOOP_SIGNALS))
    early = not plant.immediate
    if not plant.functions:
        run_samples(operator, lanes, first, samples, plant.arrays, rows, state, early, rng)
        return
    no_plant = (_NO_PLANT.arrays, rows[:0], state, False, rng)
    previous, current = np.empty((2, len(rows), width))
    for sample in range(first, samples):
        if not early:
            run_samples(operator, lanes, sample, sample + 1, *no_plant)
        push_inputs(lanes.signals, rows, sample - 1, previous)
        push_inputs(lanes.signals, rows, sample - early, current)
        show_outputs(lanes.signals, rows, sample, step(plant, state, previous, current))
        if early:
            run_samples(operator, lanes, sample, sample + 1, *no_plant)
