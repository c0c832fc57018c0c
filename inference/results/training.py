"""What a fit remembers of its training runs. The recordings themselves are not kept."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steersman.inference.encoding.encoding import Encoding
from steersman.models.data.runs import Runs
from steersman.models.terms.program import numbers_of

_LOOKED_AT = 200  # runs, which is plenty to tell a column's size


class Scale(NamedTuple):
    """A column's mean, and its standard deviation over all samples and in the median run."""

    mean: float
    spread: float
    within: float


@dataclass(frozen=True)
class Training:
    """Enough to say who was pooled, and to know the same runs, or other units, again.

    Attributes:
        operators: How many.
        by_operator: How far the operator settles the mode, or the mode the operator, from 0 to 1.
        digests: Of each run.
        scales: Of each column that the model reads as a quantity.
    """

    operators: int
    by_operator: float
    digests: tuple[str, ...]
    scales: Mapping[str, Scale]


def run_digests(encoding: Encoding, runs: Runs) -> list[str]:
    """A digest of each run's responses, which renaming the run or passing it through a file does not change."""
    values = np.column_stack(encoding.designer.responses(runs.frame)[: len(encoding.model.responses) or None])
    values = np.where(values == values, values + 0.0, np.inf).astype(np.float32)  # One form of zero and of NaN.
    # Different people often make the same few choices, so only their labels tell such runs apart.
    labels = [""] * len(runs) if encoding.devices else [f"{a}\0{b}" for a, b in runs.keys.to_numpy().tolist()]
    return [
        hashlib.sha256(label.encode(errors="surrogatepass") + values[start:end].tobytes()).hexdigest()[:16]
        for label, start, end in zip(labels, runs.bounds[:-1].tolist(), runs.bounds[1:].tolist(), strict=True)
    ]


def column_scales(encoding: Encoding, runs: Runs) -> dict[str, Scale]:
    """Of the continuous responses, and of the columns that terms read as quantities."""
    discrete = {*encoding.vocabulary.levels, *encoding.categories}
    names = [
        name for name in dict.fromkeys([*encoding.devices, *encoding.designer.program.signals]) if name not in discrete
    ]
    scales = {name: scale_of(numbers_of(runs.frame[name]), runs.bounds[:-1], runs.bounds[1:]) for name in names}
    return {name: scale for name, scale in scales.items() if scale}


def scale_of(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Scale | None:
    """Over the runs between these rows. A column that is empty or holds only zeros and ones has no units."""
    step = 1 + len(starts) // _LOOKED_AT
    lengths = (ends - starts)[::step]
    if lengths.sum() < len(values):
        values = np.concatenate([values[start:end] for start, end in zip(starts[::step], ends[::step], strict=True)])
    known = np.isfinite(values)
    values = np.where(known, values, 0.0)
    if (values * values == values).all():
        return None
    mean = values.sum() / known.sum()
    gaps = (values - mean) * known
    counts, sums, squares = np.add.reduceat(np.array([known, gaps, gaps * gaps]), np.cumsum(lengths) - lengths, axis=1)
    within = np.sort(((squares - sums**2 / np.maximum(counts, 1)) / np.maximum(counts, 1))[counts > 0])
    spread, middle = np.sqrt(squares.sum() / counts.sum()), np.sqrt(max(within[len(within) // 2], 0.0))
    return Scale(float(mean), float(spread), float(middle) if middle > 1e-6 * (spread + 1e-6 * abs(mean)) else 0.0)


def operator_share(operators: np.ndarray, smoothed: np.ndarray) -> float:
    """The information that a sample's operator and mode share, as a part of all that the plainer of the two holds."""
    joint = np.array([np.bincount(operators, chances) for chances in smoothed.T]) / len(operators)
    modes, people, both = (-np.sum(p * np.log(p + 1e-300)) for p in (joint.sum(axis=1), joint.sum(axis=0), joint))
    return float((modes + people - both) / max(min(modes, people), 0.2))
