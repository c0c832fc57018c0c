"""Move a plant from one sample to the next, for many replicates side by side.

Every built-in plant, and any list of them, is three arrays that one compiled function reads, so a new plant costs no
compiling. With `previous` and `current` the inputs at the two ends of a step:

    state  <- transition @ [state, previous, current]    and then each brick integrates its own rows
    output <- readout @ [state, current]
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from steersman.inference.kernels.plants import advance

# One row a brick: first state, input, order, strength, dt, and 1 if its input ramps.
NO_BRICKS = np.empty((0, 6))


class Stepper(ABC):
    """A plant at one sampling rate. Make one with `Plant.discretise`.

    Attributes:
        readout: (axes, states + axes); the output is `readout @ [state, input]`.
        remembers: For each state, the axis whose past input it stores for a delay, or -1.
    """

    readout: np.ndarray
    remembers: np.ndarray

    @property
    def axes(self) -> int:
        """The number of inputs, which is also the number of outputs."""
        return len(self.readout)

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.remembers)

    @property
    @abstractmethod
    def immediate(self) -> bool:
        """Whether the output at t depends on the input at t. If so, that input must be chosen from earlier outputs."""

    @abstractmethod
    def step(self, state: np.ndarray, previous: np.ndarray, current: np.ndarray) -> np.ndarray:
        """Move `state` (states, replicates) in place from sample t-1 to t, and return the output at t.

        `previous` and `current` are the inputs at t-1 and t. They and the output are (axes, replicates).
        """

    def rest(self, replicates: int = 1) -> np.ndarray:
        """The state at rest at zero, (states, replicates)."""
        return np.zeros((self.states, replicates))

    def start(self, outputs: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The state (states,) at the last sample of a recorded history, each (samples,) or (samples, axes).

        It is a least-squares fit to the last few samples that meets the very last output, so that a simulation starts
        without a jump. What a short history cannot show, such as a rate from one sample, is left at rest.
        """
        outputs, inputs = (np.asarray(values, dtype=float) for values in (outputs, inputs))
        outputs, inputs = (values[:, None] if values.ndim == 1 else values for values in (outputs, inputs))
        if outputs.shape != inputs.shape or outputs.shape[1:] != (self.axes,) or not len(outputs):
            raise ValueError(
                f"a history needs outputs and inputs of shape (samples, {self.axes}), "
                f"not {outputs.shape} and {inputs.shape}"
            )
        outputs, inputs = outputs[-self.states - 2 :], inputs[-self.states - 2 :]
        if not (np.isfinite(outputs).all() and np.isfinite(inputs).all()):
            raise ValueError("the history that starts the plant has missing or infinite values")

        free = np.flatnonzero(self.remembers < 0)
        first = np.where(self.remembers < 0, 0.0, inputs[0, self.remembers])
        nudge = 1e-4 * (np.abs(outputs).max() or 1.0)
        weights = np.ones_like(outputs)
        # Behind a delay, the earliest outputs answer inputs from before the window.
        weights[: -len(free) - 2] = 0.0
        weights[-1] = 1e4
        # Gauss-Newton, with the finite differences flown as replicates. One pass is exact for a linear plant.
        for _ in range(3):
            state = np.repeat(first[:, None], len(free) + 1, axis=1)
            state[free, np.arange(len(free)) + 1] += nudge
            flown = (self._replay(state, inputs) * weights[..., None]).reshape(outputs.size, -1)
            slopes = (flown[:, 1:] - flown[:, :1]) / nudge
            first[free] += np.linalg.lstsq(slopes, (outputs * weights).ravel() - flown[:, 0], rcond=1e-10)[0]
        self._replay(first[:, None], inputs)
        return first

    def _replay(self, state: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The outputs (samples, axes, replicates) from the state at the first sample, which moves to the last."""
        shared = np.repeat(inputs[..., None], state.shape[1], axis=2)
        first = self.readout @ np.vstack([state, shared[0]])
        return np.array([first, *(self.step(state, *ends) for ends in zip(shared[:-1], shared[1:], strict=True))])


@dataclass(frozen=True, eq=False)
class CompiledStepper(Stepper):
    """A built-in plant. Inside a Numba loop, call `advance(*stepper.arrays, ...)`."""

    transition: np.ndarray
    readout: np.ndarray
    bricks: np.ndarray
    remembers: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first three arguments of `advance`."""
        return np.ascontiguousarray(self.transition), np.ascontiguousarray(self.readout), self.bricks

    @property
    def immediate(self) -> bool:
        ramps = self.transition[:, self.states + self.axes :].any() or self.bricks[:, 5].any()
        return bool(ramps or self.readout[:, self.states :].any())

    def step(self, state: np.ndarray, previous: np.ndarray, current: np.ndarray) -> np.ndarray:
        previous, current = (np.ascontiguousarray(values, dtype=float) for values in (previous, current))
        # The kernel checks no bounds.
        expected = (self.axes, state.shape[-1])
        if state.shape != (self.states, expected[1]) or previous.shape != expected or current.shape != expected:
            raise ValueError(
                f"expected a state of shape ({self.states}, replicates) and inputs of shape ({self.axes}, replicates), "
                f"not {state.shape}, {previous.shape} and {current.shape}"
            )
        output = np.empty(expected)
        advance(*self.arrays, state, previous, current, output, np.empty_like(state))
        return output


@dataclass(frozen=True, eq=False)
class FunctionStepper(Stepper):
    """A plant stepped in Python: `move(state, previous, current)` changes the state in place."""

    move: Callable[[np.ndarray, np.ndarray, np.ndarray], None]
    readout: np.ndarray
    remembers: np.ndarray
    ramps: bool

    @property
    def immediate(self) -> bool:
        return self.ramps

    def step(self, state: np.ndarray, previous: np.ndarray, current: np.ndarray) -> np.ndarray:
        self.move(state, previous, current)
        # Skipping zeros keeps one axis's infinity out of the other axes.
        values = np.vstack([state, current])
        return np.array([row[row != 0] @ values[row != 0] for row in self.readout])


def side_by_side(parts: Sequence[Stepper]) -> Stepper:
    """Independent steppers as one, which is compiled if they all are."""
    states, axes = sum(part.states for part in parts), sum(part.axes for part in parts)
    transition, readout = np.zeros((states, states + 2 * axes)), np.zeros((axes, states + axes))
    remembers, bricks, places = np.empty(states, dtype=int), [], []
    row = axis = 0
    for part in parts:
        rows, inputs = slice(row, row + part.states), slice(axis, axis + part.axes)
        own = np.arange(axis, axis + part.axes) + states
        readout[inputs, np.r_[rows, own]] = part.readout
        remembers[rows] = np.where(part.remembers < 0, -1, part.remembers + axis)
        if isinstance(part, CompiledStepper):
            transition[rows, np.r_[rows, own, own + axes]] = part.transition
            bricks.append(part.bricks + [row, axis, 0, 0, 0, 0])
        places.append((part, rows, inputs))
        row, axis = rows.stop, inputs.stop
    if len(bricks) == len(parts):
        return CompiledStepper(transition, readout, np.vstack(bricks), remembers)

    def move(state: np.ndarray, previous: np.ndarray, current: np.ndarray) -> None:
        for part, rows, inputs in places:
            part.step(state[rows], previous[inputs], current[inputs])

    return FunctionStepper(move, readout, remembers, any(part.immediate for part in parts))
