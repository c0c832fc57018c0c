"""Whether a response was low-pass filtered after it was recorded.

A law that reads the response's own past then learns the filter: it predicts superbly, and its other gains say little of
the person. Two marks tell a filter from a smooth hand. A Butterworth or Gaussian one makes the spectrum fall faster
than an arm can, and a moving average or Savitzky-Golay one cuts notches in it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.encoding import Encoding
from steersman.models.terms import syntax

# In decibels. Recorded hands, on sliders, a mouse and a haptic arm, fall by up to 16 in an octave.
_STEEP, _NOTCH, _NOTCH_LEFT = 17.5, 11.0, 8.0
_UNEVEN = 0.4  # A law that leaves white noise has explained the spectrum, so nothing is hidden from it.
_LENGTHS = (256, 128, 64, 32)
_FEWEST_PIECES, _ENOUGH_PIECES, _MOST_PIECES = 4, 8, 24
_ROUGH = 3.0  # A spectrum from n pieces must pass the limits by this over n, as a share of them.


def filtered_responses(encoding: Encoding, design: Design) -> tuple[str, ...]:
    """The continuous responses whose gains a filter hides."""
    if encoding.dt is None or not encoding.linear or (pieces := _pieces(design.restart)) is None:
        return ()
    found, designer = [], encoding.designer
    for emission, columns, basis in zip(encoding.model.emissions, designer.emissions, encoding.emissions, strict=True):
        for name in (name for name in emission.responses if name in encoding.linear):
            values = design.responses[pieces, encoding.model.responses.index(name)]
            whole = np.isfinite(values).all(axis=1)
            if whole.sum() < _FEWEST_PIECES:
                continue
            own = _spectrum(np.diff(values[whole]))
            margin = 1 + _ROUGH / whole.sum()
            steep, notches = _steepest_fall(own) > margin * _STEEP, _notches(own) > margin * _NOTCH
            if not (steep or notches.any()) or not any(name in syntax.columns_in(term) for term in emission.terms):
                continue
            terms = design.terms[np.array(columns.outputs)[:, None, None], design.rows[pieces[whole, 1:]]]
            law = encoding.linear[name]
            left = _spectrum(
                values[whole, 1:] - law.centre - np.tensordot(law.unit * basis.matrix @ law.gains, terms, 1)
            )
            uneven = 10 * np.log10(np.mean(10 ** (left[2:] / 10))) - left[2:].mean()
            # A gap between the sines of a forcing function is no notch, and the law takes those sines out.
            if (steep and uneven > _UNEVEN) or (notches & (_notches(left) > _NOTCH_LEFT)).any():
                found.append(name)
    return tuple(found)


def _pieces(restart: np.ndarray) -> np.ndarray | None:
    """The samples of half-overlapping unbroken pieces, as (piece, sample), as long as there are enough of."""
    starts = np.flatnonzero(restart)
    sizes = np.diff(starts, append=len(restart))
    for length in _LENGTHS:
        counts = np.maximum((sizes - 1) // (length // 2) - 1, 0)
        if (total := counts.sum()) >= (_FEWEST_PIECES if length == _LENGTHS[-1] else _ENOUGH_PIECES):
            count, ends = min(total, _MOST_PIECES), np.cumsum(counts)
            chosen = np.arange(count) * total // count
            stretch = np.searchsorted(ends, chosen, side="right")
            first = starts[stretch] + (chosen - (ends - counts)[stretch]) * (length // 2)
            return first[:, None] + np.arange(length + 1)
    return None


def _spectrum(pieces: np.ndarray) -> np.ndarray:
    window = np.sin(np.pi * np.arange(pieces.shape[1]) / pieces.shape[1]) ** 2
    return 10 * np.log10((np.abs(np.fft.rfft(pieces * window)) ** 2).mean(axis=0) + 1e-300)


def _steepest_fall(spectrum: np.ndarray) -> float:
    """Over an octave, between the medians of bands a third of an octave wide, which single sines do not move."""
    tops = [round((len(spectrum) - 1) * 2 ** (-third / 3)) for third in range(16)]
    bands = [sorted(spectrum[int(0.8 * top) : top + 1].tolist()) for top in tops if top >= 4]
    levels = [(band[len(band) // 2] + band[(len(band) - 1) // 2]) / 2 for band in bands]
    return max(low - high for high, low in zip(levels, levels[3:], strict=False))


def _notches(spectrum: np.ndarray) -> np.ndarray:
    """How far each frequency lies below the shoulders on both sides of it. Those near either end have no such pair."""
    reach = max(len(spectrum) // 8, 4)
    smooth = np.sort(sliding_window_view(spectrum, 5), axis=1)[:, 2]
    shoulders = sliding_window_view(
        np.concatenate([[-np.inf] * (reach + 2), smooth, [-np.inf] * (reach + 2)]), reach
    ).max(axis=1)
    depths = np.minimum(shoulders[: len(spectrum)], shoulders[reach + 1 :]) - spectrum
    return depths[reach // 2 + 2 : -reach // 2 - 1]
