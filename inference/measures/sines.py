"""Forcing that is a sum of sines: find their frequencies, and measure the loop at each."""

import numpy as np

from steersman.inference.measures.forced import ForcedParts
from steersman.inference.measures.signals import AxisSignals
from steersman.models import limits

_MOST_SINES = 24
_GAPS = 10**6
# A signal is a sum of sines when they leave less than this share of its standard deviation.
_UNEXPLAINED = 5e-3
_NEIGHBOURS = 2.0  # free frequencies, at the least, behind the noise at a sine


def _slots(times: np.ndarray, dt: float) -> np.ndarray:
    """Each sample's place on a clock with no gaps."""
    slots = np.rint((times - times[0]) / dt).astype(int)
    limits.check("samples missing from one run; split it at its long gaps", slots[-1] - len(slots), _GAPS)
    return slots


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
    slots = _slots(times, dt)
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


def sine_frequencies(signals: AxisSignals, forcing: dict[str, np.ndarray]) -> np.ndarray:
    """The frequencies in Hz of the sines in the forcing; empty if it is not made of sines."""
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


def at_sines(signals: AxisSignals, forcing: dict[str, np.ndarray], frequencies: np.ndarray) -> ForcedParts:
    """Each run's amplitudes at the forcing frequencies, and the noise beside them."""
    times = signals.runs.frame["time"].to_numpy()
    columns = np.column_stack([signals["error"], signals["control"], *forcing.values()])
    sizes = np.full((3, len(signals.runs), len(frequencies)), np.nan, dtype=complex)
    densities, seconds = np.full(sizes[1:].shape, np.nan), np.full((len(signals.runs), 1), np.nan)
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
        sizes[:, run], seconds[run] = np.array([instrument, *amplitudes[:, :2].T]) * phase, len(rows) * signals.dt
        densities[:, run] = [_density_near(frequencies, when, each, signals.dt) for each in residual[:, :2].T]
    error_variance, control_variance = 2 * densities / seconds
    spare = np.where(np.isnan(densities[1]), 0.0, _NEIGHBOURS)
    return ForcedParts(sizes[0].real, sizes[1], sizes[2], error_variance, control_variance, densities[1], spare)


def _density_near(frequencies: np.ndarray, times: np.ndarray, residual: np.ndarray, dt: float) -> np.ndarray:
    """The fit takes the noise out at the forcing frequencies, so it is read from the nearest free ones."""
    gridded = np.bincount(_slots(times, dt), residual)
    grid = np.fft.rfftfreq(len(gridded), dt)[1:]
    density = 2 * dt * np.abs(np.fft.rfft(gridded)[1:]) ** 2 / len(times)
    free = np.abs(grid - frequencies[:, None]).min(axis=0) >= 0.7 * grid[0]
    # Averaging neighbours in pairs before interpolating steadies the estimate and adds no bias on a slope.
    centres, pairs = (np.convolve(column[free], [0.5, 0.5], "valid") for column in (grid, density))
    return np.interp(frequencies, centres, pairs)
