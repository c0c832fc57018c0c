"""Forcing that is not sines: measure the loop from cross-spectra, in logarithmic bands of frequency.

A run's *cells* in a band are its segments' transforms at the band's frequencies. The error's and the control's are
regressed on the forcing's. Any regression takes some of the noise with it, and all of it if there is only one cell.
"""

import numpy as np

from steersman.inference.measures.forced import ForcedParts
from steersman.inference.measures.signals import AxisSignals, quotient
from steersman.inference.measures.spectra import Segments

_BANDS = 14
_SECONDS = 20.0
# The response bends within a band, and the window cuts off the answer to what came before it. The forcing's first two
# derivatives explain both, which would otherwise pass for remnant.
_REGRESSORS = 3
# With too few cells for the derivatives, a remnant below this share of the response's power may be only its bending.
_BENDING = 0.3


def in_bands(signals: AxisSignals, forcing: np.ndarray) -> tuple[np.ndarray, ForcedParts]:
    """The centres of the bands in Hz, and each run's measures in them."""
    columns = np.array([forcing, signals["error"], signals["control"]])
    segments = Segments.of(signals, columns, _SECONDS)
    grid = segments.frequencies
    # The window leaks each segment's mean into the first frequency; people do not track above about 3 Hz.
    top = max(3, int(np.searchsorted(grid, min(3.0, 0.25 / signals.dt))))
    edges = np.unique(np.rint(np.geomspace(2, top, _BANDS + 1)).astype(int))
    products, overlaps, rate_power, counts = _sums(segments, columns, edges, len(signals.runs))
    widths = np.diff(edges)
    cells = counts * widths

    # Neighbouring frequencies share about half their noise.
    independent = counts * (widths + 1) / 2
    used = np.arange(_REGRESSORS) < np.maximum(np.floor(independent) - 1, 1)[..., None]
    sizes = np.sqrt(np.einsum("rbii->rbi", products).real)[..., :_REGRESSORS]
    scales = np.nan_to_num(quotient(used, sizes))
    scales = scales[..., :, None] * scales[..., None, :]
    inverse = scales * np.linalg.pinv(scales * products[..., :_REGRESSORS, :_REGRESSORS], rcond=1e-10, hermitian=True)
    cross = products[..., :_REGRESSORS, _REGRESSORS:]
    residual = np.einsum("rbii->irb", products)[_REGRESSORS:] - np.einsum(
        "rbik,rbij,rbjk->krb", cross.conj(), inverse, cross
    )
    # What noise of unit density would leave in the residual.
    left = np.where(cells > 1, cells - np.einsum("rbij,rbji->rb", inverse, overlaps).real, 0.0)
    noise = quotient(np.maximum(residual.real, 0.0), left)

    # Power that has only leaked in, as all of a ramp's has, changes at the rate of the frequency that it came from.
    power, pace = sizes[..., 0] ** 2, quotient(sizes[..., 1] ** 2, rate_power)
    power = np.where((pace > 1 / 4) & (pace < 4), power, np.nan)
    error, control = (quotient(cross[..., 0, column], np.sqrt(power * cells)) for column in (0, 1))
    variances = noise * quotient(overlaps[..., 0, 0].real, power * cells)
    spare = np.nan_to_num(quotient(left * independent, cells))
    # Judged over the runs together: dropping each run's own low values would bias the rest.
    bent = np.nansum(noise[1] - _BENDING * np.abs(control) ** 2, axis=0) < 0
    remnant = np.where(bent & ~used[..., 1], np.nan, noise[1])
    parts = ForcedParts(np.sqrt(quotient(power, cells)), error, control, variances[0], variances[1], remnant, spare)
    return np.add.reduceat(grid[: edges[-1]], edges[:-1]) / widths, parts


def _sums(segments: Segments, columns: np.ndarray, edges: np.ndarray, runs: int) -> tuple[np.ndarray, ...]:
    """Sums over each run's cells in each band, (run, band, ...), and its number of segments, (run, 1).

    They are the products of the regressors, the error and the control with each other; the regressors' products
    weighted by how white noise correlates between cells; and the power that the forcing's rate has if none leaked in.
    """
    bins = np.arange(edges[0], edges[-1])
    band = np.searchsorted(edges, bins, side="right")
    waves = segments.window * np.exp(-2j * np.pi * np.outer(bins, np.arange(segments.length)) / segments.length)
    together = band[:, None] == band
    within = together * (waves @ waves.conj().T)
    to_next = together * (waves[:, segments.hop :] @ waves[:, : -segments.hop].conj().T)

    products = np.zeros((runs, len(bins), _REGRESSORS + 2, _REGRESSORS + 2), dtype=complex)
    overlaps, counts = np.zeros((runs, len(bins), _REGRESSORS, _REGRESSORS), dtype=complex), np.zeros((runs, 1))
    for run, rows in segments.pieces:
        forcing, error, control = columns[:, rows]
        rate = np.gradient(forcing)
        cells = segments.transform(np.array([forcing, rate, np.gradient(rate), error, control]))[..., bins]
        regressors = cells[:_REGRESSORS]
        spread = regressors @ within.T
        spread[:, :-1] += regressors[:, 1:] @ to_next.T
        spread[:, 1:] += regressors[:, :-1] @ to_next.conj()
        products[run] += np.einsum("isf,jsf->fij", cells.conj(), cells)
        overlaps[run] += np.einsum("isf,jsf->fij", regressors.conj(), spread)
        counts[run] += cells.shape[1]
    rate_power = products[..., 0, 0].real * np.sin(2 * np.pi * bins / segments.length) ** 2
    return *(np.add.reduceat(each, edges[:-1] - edges[0], axis=1) for each in (products, overlaps, rate_power)), counts
