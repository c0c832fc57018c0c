"""The loop's crossover frequency and phase margin, and McRuer's crossover model as a baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.measures.describing_function import forcing_signals, pool_runs
from steersman.inference.measures.tracking_measures import AxisSignals, variance_accounted_for
from steersman.models.data.runs import Runs
from steersman.models.plants.dynamics import as_plant

# A prediction from the forcing alone does not know how a stretch began, and needs this many seconds to forget.
_SETTLING = 3.0


def _plant_response(plant: Any, frequencies: np.ndarray, axis: int, dt: float) -> np.ndarray:
    """One axis's response. A plant with a single axis stands for each of them."""
    response = as_plant(plant).frequency_response(frequencies, dt)
    if len(response) > 1 and axis >= len(response):
        raise ValueError(f"the plant has {len(response)} axes, but the runs have at least {axis + 1}")
    return response[axis if len(response) > 1 else 0]


def open_loop(describing: xr.Dataset, plant: Any) -> xr.DataArray:
    """The operator's response times the plant's, for each run or for pooled runs."""
    frequencies = describing["frequency"].to_numpy()
    response = _plant_response(plant, frequencies, describing.attrs["axis_index"], describing.attrs["dt"])
    return describing["response"] * xr.DataArray(response, dims="frequency")


def crossover(describing: xr.Dataset, plant: Any) -> xr.Dataset:
    """`crossover_frequency` in Hz and `phase_margin` in degrees, for each run or for pooled runs.

    Crossover is where the open loop's gain falls through 1, interpolated between the measured frequencies. If noise
    makes it do so more than once, the fall that best divides gains above 1 from gains below is taken. If it never
    does, both values are NaN: nothing is extrapolated.
    """
    frequency, margin = xr.apply_ufunc(
        _cross,
        open_loop(describing, plant),
        describing["frequency"],
        input_core_dims=[["frequency"], ["frequency"]],
        output_core_dims=[[], []],
        vectorize=True,
    )
    return xr.Dataset({"crossover_frequency": frequency, "phase_margin": margin})


def _cross(loop: np.ndarray, frequencies: np.ndarray) -> tuple[float, float]:
    known = np.isfinite(loop) & (loop != 0)
    loop, frequencies = loop[known], frequencies[known]
    gain = np.log(np.abs(loop))
    falls = np.flatnonzero((gain[:-1] >= 0) & (gain[1:] < 0))
    if not len(falls):
        return np.nan, np.nan
    below = falls[np.cumsum(gain)[falls].argmax()]
    low, high = frequencies[below : below + 2]
    frequency = low * (high / low) ** (gain[below] / (gain[below] - gain[below + 1]))
    # A delay's phase is linear in frequency, not in its logarithm.
    turn = np.angle(loop[below + 1] / loop[below]) * (frequency - low) / (high - low)
    return frequency, np.angle(-loop[below] * np.exp(1j * turn), deg=True)


def _closed_loop(gain: Any, delay: Any, frequencies: np.ndarray) -> np.ndarray:
    """Output over reference when the open loop is gain × exp(-delay × s) / s."""
    s = 2j * np.pi * frequencies
    return gain / (gain + s * np.exp(delay * s))


@dataclass(frozen=True)
class CrossoverModel:
    """McRuer's law: operator and plant together are `gain × exp(-delay × s) / s`.

    Attributes:
        gain: The crossover frequency in rad/s.
        delay: The effective delay in seconds.
    """

    gain: float
    delay: float

    @property
    def crossover_frequency(self) -> float:
        """In Hz."""
        return self.gain / (2 * np.pi)

    @property
    def phase_margin(self) -> float:
        """In degrees."""
        return 90.0 - float(np.degrees(self.gain * self.delay))

    def predict(self, runs: Runs, plant: Any, *, axis: str | None = None) -> pd.DataFrame:
        """The model's `output` and `control` for each row, flown in closed loop on the runs' forcing alone.

        The plant is linearised. Rows in the first 3 s of a run or after a gap are NaN, as are runs that diverged.
        """
        signals = AxisSignals.of(runs, axis)
        forcing = forcing_signals(signals)
        absent = signals.spread(np.where(signals.diverged, np.nan, 0.0))
        reference = signals["reference"] if signals.has("reference") else absent
        inputs = np.array([reference, forcing.get("disturbance", absent)])
        predicted = np.full_like(inputs, np.nan)
        for _, rows in signals.pieces(*inputs):
            # Mirrored, so that the transform sees no jump where the signal wraps round.
            transforms = np.fft.rfft(np.hstack([inputs[:, rows], inputs[:, rows][:, ::-1]]))
            # Just above zero, where a plant with an integrator has a response to divide by.
            frequencies = np.maximum(np.fft.rfftfreq(2 * (rows.stop - rows.start), signals.dt), 1e-6)
            closed = _closed_loop(self.gain, self.delay, frequencies)
            response = _plant_response(plant, frequencies, signals.index, signals.dt)
            pushed = (1 - closed) * response * transforms[1]
            pushed[0] = 0
            output = closed * transforms[0] + pushed
            control = closed * (transforms[0] / response - transforms[1])
            settled = round(_SETTLING / signals.dt)
            flown = np.fft.irfft([output, control])
            predicted[:, rows.start + settled : rows.stop] = flown[:, settled : rows.stop - rows.start]
        return pd.DataFrame({"output": predicted[0], "control": predicted[1]})

    def variance_accounted_for(self, runs: Runs, plant: Any, *, axis: str | None = None) -> pd.DataFrame:
        """One row a run: `operator`, `run`, and the shares of `output` and `control` that `predict` accounts for."""
        signals, predicted = AxisSignals.of(runs, axis), self.predict(runs, plant, axis=axis)
        shares = {}
        for name in ("output", "control"):
            flown = predicted[name].to_numpy()
            pairs = np.split(np.array([np.where(np.isnan(flown), np.nan, signals[name]), flown]), runs.bounds[1:-1], 1)
            shares[name] = [variance_accounted_for(*pair) for pair in pairs]
        return runs.keys.assign(**shares)


def fit_crossover_model(describing: xr.Dataset, plant: Any) -> CrossoverModel:
    """The stable crossover model nearest to a describing function, pooled over its runs.

    The distance is taken between closed-loop responses. That weighs the frequencies near crossover most, which is
    where the law is meant to hold, and needs no unwrapping of phase.
    """
    from scipy.optimize import least_squares

    loop = open_loop(pool_runs(describing) if "run" in describing.dims else describing, plant).dropna("frequency")
    if loop.size < 2:
        raise ValueError(f"the crossover model needs a response at two frequencies or more, not {loop.size}")
    frequencies, measured = loop["frequency"].to_numpy(), (loop / (1 + loop)).to_numpy()

    # The loop is stable exactly when its lag at crossover, gain × delay, is under a quarter turn.
    def misfit(point: np.ndarray) -> np.ndarray:
        gain, lag = np.exp(point[0]), point[1]
        difference = _closed_loop(gain, lag / gain, frequencies) - measured
        return np.concatenate([difference.real, difference.imag], axis=-1)

    slowest, fastest = np.log(2 * np.pi * frequencies[[0, -1]] * [0.01, 100])
    grid = np.reshape(np.meshgrid(np.linspace(slowest, fastest, 80)[1:-1], np.linspace(0.05, 1.5, 20)), (2, -1))
    start = grid[:, np.sum(misfit(grid[..., None]) ** 2, axis=-1).argmin()]
    log_gain, lag = least_squares(misfit, start, bounds=([slowest, 0], [fastest, np.pi / 2])).x
    return CrossoverModel(float(np.exp(log_gain)), float(lag / np.exp(log_gain)))
