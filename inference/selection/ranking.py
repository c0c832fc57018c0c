"""From held-out scores to differences, their standard errors and stacking weights."""

import math

import numpy as np
import pandas as pd

_FEW_UNITS, _BLOCKS = 10, 20
NEGLIGIBLE = 4.0  # nats; the convention of ArviZ and loo


def blocks_of(units: np.ndarray) -> np.ndarray:
    """Number each sample's block from 0: its run or person, cut into consecutive pieces if those are few."""
    units = pd.factorize(units)[0]
    sizes = np.bincount(units)
    if len(sizes) >= _FEW_UNITS:
        return units
    pieces = np.ceil(_BLOCKS * sizes / sizes.sum()).astype(int)
    place = pd.Series(units).groupby(units).cumcount().to_numpy()
    return pd.factorize((np.cumsum(pieces) - pieces)[units] + place * pieces[units] // sizes[units])[0]


def standard_error(values: np.ndarray, units: np.ndarray) -> tuple[float, int]:
    """Of the sum of the samples' values, with its degrees of freedom.

    Blocks of one run share whatever is peculiar to that run, so whole runs are believed when they vary more.
    """
    whole, blocks = pd.factorize(units)[0], blocks_of(units)
    return max(_clustered(values, each) for each in ([blocks, whole] if whole.max() >= 2 else [blocks]))


def _clustered(values: np.ndarray, clusters: np.ndarray) -> tuple[float, int]:
    # Each cluster is measured from its share of the total, or unequal lengths would pass for noise.
    excess = np.bincount(clusters, values - values.mean())
    count = len(excess)
    return (math.sqrt(count / (count - 1) * (excess @ excess)) if count > 1 else math.nan), count - 1


def stacking_weights(totals: np.ndarray) -> np.ndarray:
    """The mixture of candidates that best predicts the blocks, from log scores of shape (block, candidate).

    EM keeps every weight above zero on the way, so leads of hundreds of nats cannot break it.
    """
    likelihoods = np.exp(totals - totals.max(axis=1, keepdims=True))
    weights = np.full(totals.shape[1], 1 / totals.shape[1])
    for _ in range(10_000):
        growth = (likelihoods / (likelihoods @ weights)[:, None]).mean(axis=0)
        weights = weights * growth
        if growth.max() < 1 + 1e-8:
            break
    return weights


def ranked(scores: pd.DataFrame, units: np.ndarray) -> pd.DataFrame:
    """The statistics of `az.compare`, best first, from scores with a row a sample and a column a candidate."""
    from scipy.special import stdtr

    scores = scores[scores.sum().sort_values(ascending=False, kind="stable").index]
    weights = stacking_weights(scores.groupby(blocks_of(units)).sum().to_numpy())
    rows, columns = [], scores.to_numpy().T
    for rank, own in enumerate(columns):
        behind = own - columns[0]
        difference, (error, freedom) = float(behind.sum()), standard_error(behind, units)
        rows.append(
            {
                "rank": rank,
                "elpd_diff": difference,
                "dse": error,
                "p_worse": stdtr(freedom, -difference / (error + 1e-12)) if difference else math.nan,
                "diag_diff": f"|elpd_diff| < {NEGLIGIBLE:g}" if 0 < -difference < NEGLIGIBLE else "",
                "elpd": own.sum(),
                "se": standard_error(own, units)[0],
                "weight": weights[rank],
            }
        )
    return pd.DataFrame(rows, index=scores.columns)
