"""The operator as a linear filter plus remnant, measured inside the closed loop.

The operator's own noise goes round the loop into the error, so regressing control on error is biased towards the
inverse of the plant. The forcing signal is independent of that noise, and so serves as the instrument.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from steersman.inference.measures.tracking_measures import AxisSignals, cross_spectra, quotient
from steersman.models.data.runs import Runs

_MOST_SINES = 24
# A signal is a sum of sines when they leave less than this share of its standard deviation.
_UNEXPLAINED = 5e-3
_BANDS = 14


def forcing_signals(signals: AxisSignals) -> dict[str, np.ndarray]:
    """Those of `disturbance` and `reference` that vary within a run."""
    present = {name: signals[name] for name in ("disturbance", "reference") if signals.has(name)}
    varying = {name: values for name, values in present.items() if (np.abs(signals.changes(values)) > 0).any()}
    if not varying and not signals.diverged.all():
        raise ValueError("neither the reference nor a disturbance varies, so nothing shows how the operator responds")
    return varying


def _waves(times: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * np.outer(times, frequencies)
    return np.hstack([np.cos(angles), np.sin(angles), np.ones((len(times), 1))])


def _fit_sines(times: np.ndarray, values: np.ndarray, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Complex amplitudes and residuals by least squares, which needs neither whole periods nor unbroken samples."""
    waves, count = _waves(times, frequencies), len(frequencies)
    weights = np.linalg.lstsq(waves.T @ waves, waves.T @ values)[0]
    return weights[:count] - 1j * weights[count:-1], values - waves @ weights


def _find_sines(times: np.ndarray, values: np.ndarray, dt: float) -> np.ndarray | None:
    """The frequencies of a sum of sines, found strongest first, or None if the signal is something else."""
    slots = np.rint((times - times[0]) / dt).astype(int)
    padded, span = 8 * (slots[-1] + 1), times[-1] - times[0]
    times = times - times.mean()
    frequencies, residual = np.empty(0), values - values.mean()
    for _ in range(min(_MOST_SINES, len(times) // 8)):
        power = np.abs(np.fft.rfft(np.bincount(slots, residual), padded))
        frequencies = np.append(frequencies, (1 + power[1:].argmax()) / (padded * dt))
        # Neighbouring sines pull each other's peaks aside, so all the frequencies are refined together.
        for _ in range(3):
            amplitudes, residual = _fit_sines(times, values, frequencies)
            turning = 2j * np.pi * times[:, None]
            design = np.hstack(
                [(turning * amplitudes * np.exp(turning * frequencies)).real, _waves(times, frequencies)]
            )
            shift = np.linalg.lstsq(design.T @ design, design.T @ residual)[0][: len(frequencies)]
            frequencies = np.abs(frequencies + np.clip(shift, -0.25 / span, 0.25 / span))
        residual = _fit_sines(times, values, frequencies)[1]
        if residual.std() < _UNEXPLAINED * values.std():
            # Sines that the run is too short to tell apart are only imitating some other smooth signal.
            apart = np.diff(np.sort(frequencies), prepend=0.0).min() > 0.7 / span
            return np.sort(frequencies) if apart else None
    return None


def _frequencies(signals: AxisSignals, forcing: dict[str, np.ndarray]) -> np.ndarray:
    times, found = signals.runs.frame["time"].to_numpy(), np.empty(0)
    for values in forcing.values():
        parts = zip(*(np.split(column, signals.runs.bounds[1:-1]) for column in (times, values)), strict=True)
        # Replicates share their forcing. The longest run goes first, since it shows the frequencies best.
        distinct = {part.tobytes(): (when[np.isfinite(part)], part[np.isfinite(part)]) for when, part in parts}
        for when, part in sorted(distinct.values(), key=lambda pair: -len(pair[0])):
            if not len(part) or np.ptp(part) == 0:
                continue
            if _fit_sines(when - when[0], part, found)[1].std() < 2 * _UNEXPLAINED * part.std():
                continue
            if (own := _find_sines(when, part, signals.dt)) is None:
                return np.empty(0)
            new = np.abs(own[:, None] - found).min(axis=1, initial=np.inf) > 0.25 / np.ptp(when)
            found = np.sort(np.concatenate([found, own[new]]))
    return found


def forcing_frequencies(runs: Runs, *, axis: str | None = None) -> np.ndarray:
    """The frequencies in Hz of the sines in the reference and disturbance; empty if these are not sums of sines."""
    signals = AxisSignals.of(runs, axis)
    return _frequencies(signals, forcing_signals(signals))


def _at_sines(signals: AxisSignals, forcing: dict[str, np.ndarray], frequencies: np.ndarray) -> np.ndarray:
    """(error, control, remnant) by (run, frequency): amplitudes in phase with the forcing, and a density."""
    times = signals.runs.frame["time"].to_numpy()
    columns = np.column_stack([signals["error"], signals["control"], *forcing.values()])
    result = np.full((3, len(signals.runs), len(frequencies)), np.nan, dtype=complex)
    for run, rows in enumerate(np.split(np.arange(len(times)), signals.runs.bounds[1:-1])):
        rows = rows[np.isfinite(columns[rows]).all(axis=1)]
        if len(rows) < 4 * len(frequencies) + 4 or len(rows) * signals.dt < 0.7 / np.diff(frequencies, prepend=0).min():
            continue
        when, values = times[rows] - times[rows[0]], columns[rows]
        amplitudes, residual = _fit_sines(when, values, frequencies)
        spread = values[:, 2:].std(axis=0)
        strength = np.abs(amplitudes[:, 2:]) / np.where(np.ptp(values[:, 2:], axis=0) > 0, spread, np.inf)
        instrument = amplitudes[np.arange(len(frequencies)), 2 + strength.argmax(axis=1)]
        phase = np.where(strength.max(axis=1) > _UNEXPLAINED, np.exp(-1j * np.angle(instrument)), np.nan)

        # The fit takes the remnant out at the forcing frequencies, so it is read from the nearest free ones.
        gridded = np.bincount(np.rint(when / signals.dt).astype(int), residual[:, 1])
        grid = np.fft.rfftfreq(len(gridded), signals.dt)[1:]
        density = 2 * signals.dt * np.abs(np.fft.rfft(gridded)[1:]) ** 2 / len(rows)
        free = np.abs(grid - frequencies[:, None]).min(axis=0) >= 0.7 * grid[0]
        # Averaging neighbours in pairs before interpolating steadies the estimate and adds no bias on a slope.
        centres, pairs = (np.convolve(column[free], [0.5, 0.5], "valid") for column in (grid, density))
        remnant = np.interp(frequencies, centres, pairs)
        result[:, run] = amplitudes[:, 0] * phase, amplitudes[:, 1] * phase, remnant
    return result


def _in_bands(signals: AxisSignals, forcing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres of logarithmic bands, and what `_at_sines` gives, for a forcing signal with power everywhere."""
    grid, density = cross_spectra(signals, [forcing, signals["error"], signals["control"]], 20.0)
    # The window leaks each segment's mean into the first frequency; people do not track above about 3 Hz.
    top = max(3, int(np.searchsorted(grid, min(3.0, 0.25 / signals.dt))))
    edges = np.unique(np.rint(np.geomspace(2, top, _BANDS + 1)).astype(int))

    def banded(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[..., : edges[-1]], edges[:-1], axis=-1) / np.diff(edges)

    density = banded(density)
    error, control = (quotient(density[:, 0, column], np.sqrt(density[:, 0, 0].real)) for column in (1, 2))
    return banded(grid), np.array([error, control, density[:, 2, 2].real - np.abs(control) ** 2])


def describing_function(runs: Runs, *, axis: str | None = None, frequencies: ArrayLike | None = None) -> xr.Dataset:
    """Each run's response from error to control, and its remnant.

    They are measured at the forcing frequencies when the forcing is a sum of sines, and otherwise from cross-spectra
    in bands up to 3 Hz, with the disturbance as the instrument if there is one. An operator who sees the reference
    can act on more than the error; the result is then the error-only operator who would close the same loop.

    Args:
        runs: Real or simulated runs.
        axis: Which axis, if there are several.
        frequencies: The forcing frequencies in Hz, if they are known; empty if it is not a sum of sines.

    Returns:
        Over (run, frequency): `response`, complex; `remnant`, the density of the control that the forcing does not
        explain, in units² per Hz; and `error` and `control`, their complex parts that follow the forcing. A run that
        diverged, is too short, or was not forced at a frequency is NaN there.
    """
    signals = AxisSignals.of(runs, axis)
    forcing = forcing_signals(signals)
    if frequencies is None:
        frequencies = _frequencies(signals, forcing)
    else:
        frequencies = np.unique(np.asarray(frequencies, dtype=float))
        if len(frequencies) and not (frequencies[0] > 0 and frequencies[-1] < 0.5 / signals.dt):
            raise ValueError(f"frequencies must lie between 0 and {0.5 / signals.dt:g} Hz, not {frequencies}")
    if len(frequencies):
        error, control, remnant = _at_sines(signals, forcing, frequencies)
    else:
        instrument = next(iter(forcing.values()), np.full(len(runs.frame), np.nan))
        frequencies, (error, control, remnant) = _in_bands(signals, instrument)
    values = {"response": quotient(control, error), "remnant": remnant.real, "error": error, "control": control}
    return xr.Dataset(
        {name: (("run", "frequency"), value) for name, value in values.items()},
        {**signals.coordinates(), "frequency": frequencies},
        {"axis_index": signals.index, "dt": signals.dt},
    )


def pool_runs(describing: xr.Dataset) -> xr.Dataset:
    """One describing function for all the runs. `runs_used` counts, at each frequency, the runs that had a value.

    Error and control are averaged before dividing, since a mean of ratios stays biased however many runs there are.
    """
    measured = describing["response"].notnull()
    used = measured.sum("run")
    pooled = describing[["error", "control", "remnant"]].where(measured, 0.0).sum("run") / used.where(used > 0)
    response = (pooled["error"].dims, quotient(pooled["control"].to_numpy(), pooled["error"].to_numpy()))
    return pooled.assign(response=response, runs_used=used).assign_attrs(describing.attrs)
