"""The systems that a person controls: the flying brick, linear plants, and a user's own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from operator import length_hint
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from steersman.models import checks, limits
from steersman.models.plants.discrete import DiscretePlant, PythonPart, side_by_side

type Hold = Literal["constant", "linear"]

_ORDER = 200  # a plant's own states
_AXES = 32
_LONGEST_STEP = 100  # seconds, since the brick takes a long step as many short ones
_CHUNK = 2**22  # matrix entries that are solved at once


class Plant(ABC):
    """A system with one input and one output on each axis."""

    def discretise(self, dt: float, hold: Hold = "constant") -> DiscretePlant:
        """The plant at one sampling rate.

        Args:
            dt: Seconds between samples.
            hold: What the input does between samples. "constant" keeps the earlier value, as a program that steps
                at `dt` does. "linear" ramps to the later one, which suits samples of a faster or continuous loop,
                where holding would add a lag of `dt / 2`. A discrete-time system has its own hold and ignores this.
        """
        if dt is None or not 0 < dt < math.inf:
            raise ValueError(f"a plant needs a positive dt in seconds, not {dt!r}")
        if hold not in ("constant", "linear"):
            raise ValueError(f"hold must be 'constant' or 'linear', not {hold!r}")
        return self._discretise(float(dt), hold == "linear")

    def frequency_response(self, frequencies: ArrayLike, dt: float = 0.01) -> np.ndarray:
        """Each axis's output over its own input at frequencies in Hz, (axes, frequencies).

        A nonlinear plant is linearised at rest. Only a step function needs `dt`, the step it is linearised over.
        """
        s = 2j * np.pi * np.atleast_1d(np.asarray(frequencies, dtype=float))
        return np.vstack([part.transfer(s) for part in self._linearised(dt)])

    def signs(self, dt: float = 0.01) -> np.ndarray:
        """For each axis, 1 if a positive input raises the output and -1 if it lowers it: the sign of a correct gain."""
        return np.concatenate([part.direction() for part in self._linearised(dt)])

    def as_sampled(self, dt: float, hold: Hold) -> "Plant":
        """The linearised plant as the samples of its input see it: holding them adds a delay of half a sample."""
        parts = [
            replace(part, delay=part.delay + dt / 2)
            if hold == "constant" and part.period is None and not part.d.any()
            else part
            for part in self._linearised(dt)
        ]
        return SeparateAxes(tuple(parts))

    @abstractmethod
    def _discretise(self, dt: float, ramp: bool) -> DiscretePlant: ...

    @abstractmethod
    def _linearised(self, dt: float) -> list["StateSpace"]:
        """The independent linear systems that make up the plant near rest, in the order of its axes."""


@dataclass(frozen=True, eq=False)
class StateSpace(Plant):
    """`x' = a x + b u`, `y = c x + d u`, with `u` delayed by `delay` seconds.

    With a `period` in seconds, `x'` is the next sample's state. A period of 0 takes whatever rate the data has.
    """

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    delay: float = 0.0
    period: float | None = None

    def __post_init__(self) -> None:
        limits.check("the plant's order", len(self.a), _ORDER)

    def transfer(self, s: np.ndarray) -> np.ndarray:
        """The diagonal of the transfer matrix at each value of the Laplace variable, (axes, values)."""
        variable = s if self.period is None else np.exp(s * self.period)
        chunks = np.array_split(variable[:, None, None], 1 + len(s) * self.a.size // _CHUNK)
        try:
            states = np.vstack([np.linalg.solve(each * np.eye(len(self.a)) - self.a, self.b[None]) for each in chunks])
        except np.linalg.LinAlgError:
            raise ValueError("the plant's response is infinite at one of the frequencies, such as 0 Hz") from None
        return np.einsum("fii->if", self.c @ states + self.d) * np.exp(-s * self.delay)

    def direction(self) -> np.ndarray:
        """The sign of each axis's slow response."""
        poles = np.linalg.eigvals(self.a)
        growth = poles.real if self.period is None else np.log(np.maximum(np.abs(poles), 1.0)) / self.period
        # Just past the fastest unstable pole: the gain at zero has the wrong sign for 1/(s - 1), and the gain at
        # infinity has the wrong sign for a plant that first moves the other way.
        return np.sign(self.transfer(np.array([growth.max(initial=0.0) + 1e-3]))[:, 0].real)

    def _linearised(self, dt: float) -> list["StateSpace"]:
        return [StateSpace(self.a, self.b, self.c, self.d, period=dt) if self.period == 0 else self]

    def _discretise(self, dt: float, ramp: bool) -> DiscretePlant:
        order, axes = self.b.shape
        if self.period is not None:
            if self.period and not math.isclose(self.period, dt, rel_tol=1e-4):
                raise ValueError(f"the plant steps every {self.period:g} s, but the samples are {dt:g} s apart")
            transition = np.hstack([self.a, self.b, np.zeros_like(self.b)])
            return DiscretePlant(transition, np.hstack([self.c, self.d]), np.full(order, -1))

        limits.check(f"samples in the plant's delay of {self.delay:g} s", self.delay // dt * axes, limits.LAG)
        whole, fraction = divmod(round(self.delay / dt, 9), 1.0)
        lag, stored = int(whole), int(whole) + (fraction > 0)
        # taps[j] weighs the input j samples back. A delay that ends between samples splits the step in two pieces,
        # and on each the input runs between two neighbouring samples.
        taps, free = np.zeros((lag + 3, order, axes)), np.eye(order)
        for newer, begin, end in ((lag + 1, 1 - fraction, 1.0), (lag, 0.0, 1 - fraction)):
            motion, held, rising = self._flow((end - begin) * dt)
            towards_newer = ramp * (begin * held + (end - begin) * rising)
            taps, free = motion @ taps, motion @ free
            taps[newer] += towards_newer
            taps[newer + 1] += held - towards_newer
        direct = np.zeros((lag + 2, axes, axes))
        older = fraction if ramp else float(fraction > 0)
        direct[lag], direct[lag + 1] = (1 - older) * self.d, older * self.d

        # After the plant's own states come the inputs 1 to `stored` samples back.
        states = order + stored * axes
        transition = np.zeros((states, states + 2 * axes))
        transition[:order] = np.hstack([free, *taps[2 : stored + 2], taps[1], taps[0]])
        if stored:
            transition[order : order + axes, states : states + axes] = np.eye(axes)
            transition[order + axes :, order : states - axes] = np.eye((stored - 1) * axes)
        readout = np.hstack([self.c, *direct[1 : stored + 1], direct[0]])
        remembers = np.concatenate([np.full(order, -1), np.tile(np.arange(axes), stored)])
        return DiscretePlant(transition, readout, remembers)

    def _flow(self, seconds: float) -> list[np.ndarray]:
        """The exact effect on the state of the earlier state, of a unit input, and of one rising from 0 to 1."""
        from scipy.linalg import expm

        order, axes = self.b.shape
        joint = np.zeros((order + 2 * axes, order + 2 * axes))
        joint[:order, : order + axes] = np.hstack([self.a, self.b]) * seconds
        joint[order : order + axes, order + axes :] = np.eye(axes)
        return np.hsplit(expm(joint)[:order], [order, order + axes])


@dataclass(frozen=True)
class LinearPlant(Plant):
    """A transfer function in continuous time, stepped exactly. `LinearPlant([1], [1, 1, 0])` is 1 / (s² + s).

    Attributes:
        numerator: Coefficients of s, highest power first.
        denominator: The same, of no lower degree. `LinearPlant([1], [1])` is position control: output equals control.
        delay: Seconds before the input takes effect; it need not be a whole number of samples.
    """

    numerator: Sequence[float]
    denominator: Sequence[float]
    _: KW_ONLY
    delay: float = 0.0

    def __post_init__(self) -> None:
        for name in ("numerator", "denominator"):
            given = getattr(self, name)
            limits.check(f"the {name}'s degree", length_hint(given) - 1, _ORDER)
            try:
                values = np.atleast_1d(np.asarray(given, dtype=float))
            except (TypeError, ValueError):
                values = np.array([np.nan])
            if values.ndim != 1 or not np.isfinite(values).all() or not values.any():
                raise ValueError(f"the {name} must be a list of finite numbers, not all zero; got {given!r}")
            object.__setattr__(self, name, tuple(np.trim_zeros(values, "f").tolist()))
        if len(self.numerator) > len(self.denominator):
            raise ValueError("the numerator's degree exceeds the denominator's, so the plant cannot be simulated")
        if not 0 <= self.delay < math.inf:
            raise ValueError(f"the delay must be zero or more seconds, not {self.delay!r}")

    def _discretise(self, dt: float, ramp: bool) -> DiscretePlant:
        return self._linearised(dt)[0]._discretise(dt, ramp)

    def _linearised(self, dt: float) -> list[StateSpace]:
        order = len(self.denominator) - 1
        denominator = np.divide(self.denominator, self.denominator[0])
        numerator = np.pad(self.numerator, (order + 1 - len(self.numerator), 0)) / self.denominator[0]
        a = np.eye(order, k=-1)
        a[:1] = -denominator[1:]
        c = numerator[1:] - numerator[0] * denominator[1:]
        return [StateSpace(a, np.eye(order, 1), c[None], numerator[None, :1], self.delay)]


@dataclass(frozen=True)
class FlyingBrick(Plant):
    """The pitch of Murray-Smith's (1998) helicopter: `θ'' = −arm·mass·gravity·(1 + θ)·sin(u) / inertia`.

    Angles are in radians and the constants in SI units. A positive input lowers the nose, and the input has no effect
    at θ = −1. The paper prints θ' on the left, though the right is an acceleration; `order=1` gives it as printed.
    """

    order: int = 2
    _: KW_ONLY
    arm: float = 1.454
    mass: float = 4313.0
    gravity: float = 9.81
    inertia: float = 2767.0

    def __post_init__(self) -> None:
        if self.order not in (1, 2):
            raise ValueError(f"the brick's order must be 1 or 2, not {self.order!r}")
        for name in ("arm", "mass", "gravity", "inertia"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"the brick's {name} must be positive, not {getattr(self, name)!r}")

    @property
    def strength(self) -> float:
        """The size of the gain at level flight."""
        return self.arm * self.mass * self.gravity / self.inertia

    def _discretise(self, dt: float, ramp: bool) -> DiscretePlant:
        limits.check("seconds in one step of the brick", dt, _LONGEST_STEP)
        order = int(self.order)
        brick = np.array([[0, 0, order, self.strength, dt, ramp]], dtype=float)
        return DiscretePlant(np.eye(order, order + 2), np.eye(1, order + 1), np.full(order, -1), brick)

    def _linearised(self, dt: float) -> list[StateSpace]:
        return LinearPlant([-self.strength], [1] + [0] * int(self.order))._linearised(dt)


@dataclass(frozen=True)
class StepFunction(Plant):
    """A plant of your own: `step(state, control, dt)` returns the state `dt` seconds later.

    Attributes:
        step: Gets the state as an array (states,), and the control as a number, or as an array for several axes.
            Under a linear hold the control is its mean over the step.
        states: The length of the state. Its first `axes` entries are the outputs, and all zeros is rest.
        axes: The number of controls, and of outputs.
    """

    step: Callable[[np.ndarray, Any, float], ArrayLike]
    _: KW_ONLY
    states: int = 1
    axes: int = 1

    def __post_init__(self) -> None:
        limits.check("a step function's states", checks.whole(self.states, "states"), _ORDER)
        if not checks.whole(self.axes, "axes") <= self.states:
            raise ValueError(f"a step function needs 1 <= axes <= states, not axes={self.axes}, states={self.states}")

    def _next(self, state: np.ndarray, control: np.ndarray, dt: float) -> np.ndarray:
        advice = f"the step function was given {self.states} state(s); set another number with StepFunction(states=...)"
        try:
            moved = np.asarray(self.step(state.copy(), control[0] if self.axes == 1 else control.copy(), dt), float)
        except IndexError as error:
            raise ValueError(f"{error}: {advice}") from error
        if moved.size != self.states:
            raise ValueError(f"got back {moved.size} value(s): {advice}")
        return moved.ravel()

    def _discretise(self, dt: float, ramp: bool) -> DiscretePlant:
        def move(state: np.ndarray, previous: np.ndarray, current: np.ndarray) -> None:
            control = (previous + current) / 2 if ramp else previous
            # A diverged replicate stays as it is, since functions such as math.sin raise on infinity.
            alive = np.isfinite(state).all(axis=0)
            driven = np.isfinite(control).all(axis=0)
            state[:, alive & ~driven] = np.nan
            for replicate in np.flatnonzero(alive & driven):
                try:
                    state[:, replicate] = self._next(state[:, replicate], control[:, replicate], dt)
                except OverflowError:
                    state[:, replicate] = np.inf

        states, axes = self.states, self.axes
        part = PythonPart(move, slice(0, states), slice(0, axes), ramp)
        unchanged, readout = np.eye(states, states + 2 * axes), np.eye(axes, states + axes)
        return DiscretePlant(unchanged, readout, np.full(states, -1), functions=(part,))

    def _linearised(self, dt: float) -> list[StateSpace]:
        def moved(point: np.ndarray) -> np.ndarray:
            return self._next(point[: self.states], point[self.states :], dt)

        slopes = np.column_stack([moved(nudge) - moved(-nudge) for nudge in 1e-6 * np.eye(self.states + self.axes)])
        a, b = np.hsplit(slopes / 2e-6, [self.states])
        return [StateSpace(a, b, np.eye(self.axes, self.states), np.zeros((self.axes, self.axes)), period=dt)]


@dataclass(frozen=True)
class SeparateAxes(Plant):
    """Independent plants, in the order of the axes."""

    parts: tuple[Plant, ...]

    def _discretise(self, dt: float, ramp: bool) -> DiscretePlant:
        return side_by_side([part._discretise(dt, ramp) for part in self.parts])

    def _linearised(self, dt: float) -> list[StateSpace]:
        return [system for part in self.parts for system in part._linearised(dt)]


def as_plant(plant: Any) -> Plant:
    """A plant from a plant, its text, a python-control system, a step function, or a list of these, one an axis."""
    if isinstance(plant, Plant):
        return plant
    if isinstance(plant, str):
        return plant_from_text(plant)
    if isinstance(plant, list | tuple) and plant:
        limits.check("the plant's axes", len(plant), _AXES)
        return SeparateAxes(tuple(as_plant(part) for part in plant))
    # Told by its class, so that python-control is imported only by those who use it. Its systems are callable too.
    if any(base.__module__.startswith("control.") for base in type(plant).__mro__):
        return _from_python_control(plant)
    if callable(plant):
        return StepFunction(plant)
    raise ValueError(
        "a plant must be a FlyingBrick, a LinearPlant, a python-control system, a function step(state, control, dt), "
        f"or a list of these; got {plant!r}"
    )


def _from_python_control(system: Any) -> StateSpace:
    import control

    if not isinstance(system, control.StateSpace | control.TransferFunction):
        raise ValueError(f"expected a state-space system or a transfer function, not a {type(system).__name__}")
    if system.ninputs != system.noutputs:
        raise ValueError(f"a plant needs one output for each input, not {system.noutputs} for {system.ninputs}")
    limits.check("the plant's axes", system.ninputs, _AXES)
    period = None if not system.dt else 0.0 if system.dt is True else float(system.dt)
    if isinstance(system, control.StateSpace):
        a, b, c, d = (np.array(matrix, dtype=float) for matrix in (system.A, system.B, system.C, system.D))
        return StateSpace(a, b, c, d, period=period)

    # python-control needs Slycot to convert a matrix of transfer functions, so each entry gets states of its own.
    axes = system.ninputs
    entries = {
        (row, column): LinearPlant(system.num[row][column], system.den[row][column])._linearised(0.0)[0]
        for row, column in np.ndindex(axes, axes)
        if np.any(system.num[row][column])
    }
    order = sum(len(entry.a) for entry in entries.values())
    limits.check("the plant's order", order, _ORDER)
    a, b, c, d = np.zeros((order, order)), np.zeros((order, axes)), np.zeros((axes, order)), np.zeros((axes, axes))
    own = slice(0, 0)
    for (row, column), entry in entries.items():
        own = slice(own.stop, own.stop + len(entry.a))
        a[own, own], b[own, column], c[row, own], d[row, column] = entry.a, entry.b[:, 0], entry.c[0], entry.d[0, 0]
    return StateSpace(a, b, c, d, period=period)


def plant_from_text(text: str) -> Plant:
    """Read `brick`, `brick:1`, or coefficients such as `1/1,1,0`, with `@0.1` for a delay and `;` between axes."""
    if ";" in text:
        return as_plant(text.split(";"))
    name = text.strip().lower()
    if name in ("brick", "brick:1", "brick:2"):
        return FlyingBrick(order=1 if name == "brick:1" else 2)
    ratio, delayed, seconds = name.partition("@")
    try:
        numerator, denominator = ([float(value) for value in side.split(",")] for side in ratio.split("/"))
        delay = float(seconds) if delayed else 0.0
    except ValueError:
        raise ValueError(
            f"cannot read the plant {text!r}; write brick, brick:1, or numerator/denominator such as 1/1,1,0"
        ) from None
    return LinearPlant(numerator, denominator, delay=delay)
