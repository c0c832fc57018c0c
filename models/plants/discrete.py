"""A plant at one sampling rate, described by arrays, so that a new plant costs no compiling.

With `previous` and `current` the inputs at the two ends of a step:

    state  <- transition @ [state, previous, current]    and each brick and each function moves its own rows
    output <- readout @ [state, current]
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from steersman.models import limits

_STATES = 2500  # of all the axes together, with the inputs that their delays store


@dataclass(frozen=True)
class PythonPart:
    """The rows of a state that a user's function moves: `move(state, previous, current)` changes them in place."""

    move: Callable[[np.ndarray, np.ndarray, np.ndarray], None]
    rows: slice
    inputs: slice
    ramps: bool


@dataclass(frozen=True, eq=False)
class DiscretePlant:
    """What `Plant.discretise` gives, and `inference.simulation.stepping` moves.

    Attributes:
        transition: (states, states + 2 * axes). It leaves the rows of bricks and functions as they are.
        readout: (axes, states + axes).
        remembers: For each state, the axis whose past input it stores for a delay, or -1.
        bricks: A row for each flying brick: first state, input, order, strength, dt, and 1 if its input ramps.
        functions: The parts that are stepped in Python.
    """

    transition: np.ndarray
    readout: np.ndarray
    remembers: np.ndarray
    bricks: np.ndarray = field(default_factory=lambda: np.empty((0, 6)))
    functions: tuple[PythonPart, ...] = ()

    @property
    def axes(self) -> int:
        """The number of inputs, which is also the number of outputs."""
        return len(self.readout)

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.remembers)

    @property
    def immediate(self) -> bool:
        """Whether the output at t depends on the input at t. If so, that input must be chosen from earlier outputs."""
        ramps = self.transition[:, self.states + self.axes :].any() or self.bricks[:, 5].any()
        return bool(ramps or self.readout[:, self.states :].any() or any(part.ramps for part in self.functions))

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All that the compiled step reads: the transition, the readout and the bricks."""
        return np.ascontiguousarray(self.transition), np.ascontiguousarray(self.readout), self.bricks

    def rest(self, replicates: int = 1) -> np.ndarray:
        """The state at rest at zero, (states, replicates)."""
        return np.zeros((self.states, replicates))


def side_by_side(parts: Sequence[DiscretePlant]) -> DiscretePlant:
    """Independent plants as one."""
    states, axes = sum(part.states for part in parts), sum(part.axes for part in parts)
    limits.check("the plant's order and samples of delay, over all axes", states, _STATES)
    transition, readout = np.zeros((states, states + 2 * axes)), np.zeros((axes, states + axes))
    remembers, bricks, functions = np.empty(states, dtype=int), [], list[PythonPart]()
    row = axis = 0
    for part in parts:
        rows, inputs = slice(row, row + part.states), slice(axis, axis + part.axes)
        own = np.arange(axis, axis + part.axes) + states
        transition[rows, np.r_[rows, own, own + axes]] = part.transition
        readout[inputs, np.r_[rows, own]] = part.readout
        remembers[rows] = np.where(part.remembers < 0, -1, part.remembers + axis)
        bricks.append(part.bricks + [row, axis, 0, 0, 0, 0])
        functions += [
            replace(each, rows=_shifted(each.rows, row), inputs=_shifted(each.inputs, axis)) for each in part.functions
        ]
        row, axis = rows.stop, inputs.stop
    return DiscretePlant(transition, readout, remembers, np.vstack(bricks), tuple(functions))


def _shifted(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)
