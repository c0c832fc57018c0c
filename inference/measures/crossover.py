"""The loop's crossover frequency and phase margin, and McRuer's crossover model as a baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.measures.describing_function import forcing_signals, pool_runs, with_neighbours
from steersman.inference.measures.signals import AxisSignals, quotient
from steersman.inference.measures.tracking_measures import variance_accounted_for
from steersman.models.data.runs import Runs
from steersman.models.plants.dynamics import as_plant

# A prediction from the forcing alone does not know how a stretch began, and needs this many seconds to forget.
_SETTLING = 3.0
# At its crossover, the loop must be known to this share of its size: 18 degrees of phase, or 3 dB.
_ROUGHEST = 0.45
# In degrees. Noise alone looks like a loop with no margin, and runs that did not diverge must have had one.
_LEAST_MARGIN = 3.0
_NO_MARGIN = "the loop would be unstable, which these runs were not; the forcing is too weak, or the plant is wrong"
_UNFORCED = "the forcing shows at too few frequencies; use sines or steps, and longer runs or more of them"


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


def _measured_loop(describing: xr.Dataset, plant: Any) -> tuple[xr.DataArray, xr.DataArray]:
    """Where the forcing shows, and the open loop there and next to it, where it can still bound a crossover."""
    shown = describing["response"].notnull()
    ratio = quotient(describing["control"].to_numpy(), describing["error"].to_numpy())
    response = describing["response"].copy(data=ratio).where(with_neighbours(shown))
    return shown, open_loop(describing.assign(response=response), plant)


def crossover(describing: xr.Dataset, plant: Any) -> xr.Dataset:
    """`crossover_frequency` in Hz and `phase_margin` in degrees, for each run or for pooled runs.

    Crossover is where the open loop's gain falls through 1, interpolated between the measured frequencies. If noise
    makes it do so more than once, the fall that best divides gains above 1 from gains below is taken. Where the data
    cannot place it, both values are NaN and `reason` says why: nothing is extrapolated.
    """
    shown, loop = _measured_loop(describing, plant)
    # The control's noise comes round the loop into the error, and so partly cancels in their ratio.
    roughness = abs(1 + loop) * np.sqrt(describing["control_variance"]) / abs(describing["control"])
    frequency, margin, reason = xr.apply_ufunc(
        _cross,
        loop,
        roughness,
        shown,
        describing["frequency"],
        input_core_dims=[["frequency"]] * 4,
        output_core_dims=[[]] * 3,
        output_dtypes=[float, float, object],
        vectorize=True,
    )
    return xr.Dataset({"crossover_frequency": frequency, "phase_margin": margin, "reason": reason})


def _cross(
    loop: np.ndarray, roughness: np.ndarray, shown: np.ndarray, frequencies: np.ndarray
) -> tuple[float, float, str]:
    if not _enough(shown):
        return np.nan, np.nan, _UNFORCED
    known = np.isfinite(loop) & (loop != 0)
    loop, roughness, shown, frequencies = loop[known], roughness[known], shown[known], frequencies[known]
    gain = np.log(np.abs(loop))
    falls = np.flatnonzero((gain[:-1] >= 0) & (gain[1:] < 0))
    if not len(falls):
        return np.nan, np.nan, f"the loop's gain does not fall through 1 {_band(frequencies)}"
    below = falls[np.cumsum(gain)[falls].argmax()]
    low, high = frequencies[below : below + 2]
    way = gain[below] / (gain[below] - gain[below + 1])
    if not (shown[below + round(way)] and roughness[below] ** (1 - way) * roughness[below + 1] ** way < _ROUGHEST):
        return np.nan, np.nan, "the forcing is lost in the operator's noise where the loop's gain falls through 1"
    frequency = low * (high / low) ** way
    # A delay's phase is linear in frequency, not in its logarithm.
    turn = np.angle(loop[below + 1] / loop[below]) * (frequency - low) / (high - low)
    margin = np.angle(-loop[below] * np.exp(1j * turn), deg=True)
    return (frequency, margin, "") if margin >= _LEAST_MARGIN else (np.nan, np.nan, _NO_MARGIN)


def _enough(shown: np.ndarray) -> bool:
    # Among many frequencies, noise alone passes for a response at one or two now and then.
    return shown.sum() >= np.clip(len(shown), 2, 3)


def _band(frequencies: np.ndarray) -> str:
    return f"between {frequencies[0]:.2g} and {frequencies[-1]:.2g} Hz, where the forcing shows"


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
    where the law is meant to hold, and needs no unwrapping of phase. A model that the data cannot support
    is refused, with the reason.
    """
    from scipy.optimize import least_squares

    shown, loop = _measured_loop(pool_runs(describing) if "run" in describing.dims else describing, plant)
    if not _enough(shown.to_numpy()):
        raise ValueError(_UNFORCED)
    loop = loop.dropna("frequency")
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
    model = CrossoverModel(float(np.exp(log_gain)), float(lag / np.exp(log_gain)))
    if not frequencies[0] <= model.crossover_frequency <= frequencies[-1]:
        raise ValueError(f"its crossover is not {_band(frequencies)}")
    if model.phase_margin < _LEAST_MARGIN:
        raise ValueError(_NO_MARGIN)
    return model
