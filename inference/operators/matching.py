"""Number the modes of separate fits alike, so that a mode means the same thing for every operator.

A fit numbers its modes by rising noise. Where two have much the same noise that order is chance, and they are matched
across operators by what their laws predict instead.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from steersman.inference.results.fit import Fit
from steersman.models.data.runs import Runs

# One noise is clearly above another past this ratio widened by three standard errors, and always past the second.
_CLEAR_RATIOS, _ERRORS = (1.25, 2.0), 3.0
_STARTS, _ROUNDS = 8, 50
_NUDGE = 1e-4  # standard errors
_ROWS = 5000  # of each operator, for the moments of the terms


def matching_orders(
    fits: Mapping[Any, Fit], runs: Mapping[Any, Runs], like: Mapping[Any, Fit] | None = None
) -> dict[Any, np.ndarray]:
    """For each fit, the order in which old mode `order[k]` becomes mode k. It does not depend on the old numbering.

    Args:
        runs: Those that each fit was made from.
        like: Other fits of the same operators, whose numbering each is to take.
    """
    names, own = list(fits), list(fits.values())
    orders = np.tile(np.arange(own[0].model.mode_count), (len(own), 1))
    sets = [np.array(each) for each in own[0].interchangeable if len(each) > 1]
    allowed = [np.array([_allowed_places(fit, modes) for fit in own]) for modes in sets]
    if any((places.sum(axis=-1) > 1).any() for places in allowed):
        laws, keys = _described([*own, *(like[name] for name in names if like)], _moments(fits, runs))
        for modes, places in zip(sets, allowed, strict=True):
            features = _standardised(laws[:, modes])
            if like:
                found = _assigned(features[: len(own)], features[len(own) :], places)
            else:
                found = _agreed(features, keys[:, modes], places)
            orders[:, modes] = modes[found]
    else:
        for modes, places in zip(sets, allowed, strict=True):
            orders[:, modes] = modes[places.argmax(axis=1)]
    return dict(zip(names, orders, strict=True))


def _allowed_places(fit: Fit, modes: np.ndarray) -> np.ndarray:
    """Whether each mode may take each place: after all that are clearly quieter, and before all clearly noisier."""
    noisy = [block for block in fit.layout.blocks if block.family.NOISY]
    if not noisy:
        return np.ones((len(modes), len(modes)), dtype=bool)
    points = fit.point + _NUDGE * np.vstack([np.zeros_like(fit.point), fit.root.T])
    logs = _log_widths(fit, noisy[0].response, points)[:, modes]
    error, (least, most) = np.linalg.norm(logs[1:] - logs[0], axis=0) / _NUDGE, np.log(_CLEAR_RATIOS)
    above = logs[0, :, None] - logs[0] > np.fmin(least + _ERRORS * np.hypot(error[:, None], error), most)
    place = np.arange(len(modes))
    return (place >= above.sum(axis=1)[:, None]) & (place < len(modes) - above.sum(axis=0)[:, None])


def _values(fit: Fit) -> xr.Dataset:
    """`params`, with those too that a filter hides from the reader. The fit's modes are numbered by them."""
    return fit.parameters.dataset(fit.point) if fit.filtered else fit.params


def _log_widths(fit: Fit, response: str, points: np.ndarray) -> np.ndarray:
    """Of a response, as (point, mode)."""
    blocks = fit.layout.blocks_of(response)
    return np.log([[block.family.width(block, natural) for block in blocks] for natural in fit.layout.natural(points)])


def _moments(fits: Mapping[Any, Fit], runs: Mapping[Any, Runs]) -> tuple[pd.Series, pd.DataFrame]:
    """The terms' means and mean products in the user's units, with each operator counting once."""
    means, products = [], []
    for name, fit in fits.items():
        designer = fit.encoding.designer
        design = designer.design(runs[name])
        outputs = dict(pair for each in designer.emissions for pair in zip(each.labels, each.outputs, strict=True))
        rows = design.rows[:: 1 + len(design.rows) // _ROWS]
        values = np.nan_to_num(design.terms[np.ix_(list(outputs.values()), rows)])
        means.append(pd.Series(values.mean(axis=1), list(outputs)))
        products.append(pd.DataFrame(values @ values.T / len(rows), list(outputs), list(outputs)))
    mean, product = (pd.concat(each).groupby(level=0).sum() / len(fits) for each in (means, products))
    return mean, product


def _described(fits: Sequence[Fit], moments: tuple[pd.Series, pd.DataFrame]) -> tuple[np.ndarray, np.ndarray]:
    """Each mode as a vector, and the keys that the group's modes are ordered by. Both are (fit, mode, ...).

    The squared distance between two vectors is about twice the divergence of their laws, on everyone's signals.
    """
    first, laws, keys = fits[0], list[np.ndarray](), list[np.ndarray]()
    common = [name for name in first.parameters.named if all(name in fit.params for fit in fits)]
    wanted = [name for name in common if first.parameters.kinds[name] in ("gains", "observation")]
    params = xr.concat([_values(fit)[wanted] for fit in fits], "fit", join="outer", fill_value=0.0)
    responses = [name for name in first.model.responses if all(name in fit.model.responses for fit in fits)]
    widths = {name: np.array([_log_widths(fit, name, fit.points)[0] for fit in fits]) for name in responses}
    noisy = [name for name in responses if first.layout.blocks_of(name)[0].family.NOISY]
    laws += [np.sqrt(2) * each for each in widths.values()]
    keys += [widths[name] for name in noisy[:1]]
    for name in wanted:
        values = params[name].broadcast_like(params["mode"]).transpose("fit", "mode", ...)
        if own := [each for each in first.parameters.responses[name] if each in noisy]:
            usual = xr.DataArray([np.exp(np.median(widths[each])) for each in own], {"response": own})
            values = values / (usual if "response" in values.dims else usual.item())
        law, level = _predictions(values.fillna(0.0), *moments)
        laws.append(law)
        keys.append(level)
    vectors = np.concatenate([each.reshape(*each.shape[:2], -1) for each in laws], axis=-1)
    return np.nan_to_num(vectors), np.stack(keys, axis=-1)


def _predictions(values: xr.DataArray, means: pd.Series, products: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Gains turned so that their distances are those of their predictions; and each mode's mean response."""
    law, level = values.to_numpy(), values
    for dim in map(str, values.dims):
        if dim.startswith("term"):
            terms = values[dim].to_numpy()
            sizes, axes = np.linalg.eigh(products.reindex(index=terms, columns=terms).fillna(0.0))
            law = values.transpose(..., dim).to_numpy() @ (axes * np.sqrt(sizes.clip(0)))
            level = level.dot(xr.DataArray(means.reindex(terms).fillna(0.0).to_numpy(), dims=dim))
        elif dim.startswith("category"):
            level = level.dot(xr.DataArray(np.arange(values.sizes[dim]), dims=dim))
    return law, level.to_numpy().reshape(*law.shape[:2], -1).mean(axis=-1)


def _standardised(laws: np.ndarray) -> np.ndarray:
    """How each operator's modes differ from each other, at one size, so that no operator outweighs the rest."""
    apart = laws - laws.mean(axis=1, keepdims=True)
    return apart / np.maximum(np.linalg.norm(apart, axis=(1, 2), keepdims=True), 1e-12)


def _assigned(features: np.ndarray, targets: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each operator's mode for each place, nearest to the targets among the allowed orders."""
    from scipy.optimize import linear_sum_assignment

    costs = np.where(places.transpose(0, 2, 1), -targets @ features.transpose(0, 2, 1), np.inf)
    return np.array([linear_sum_assignment(each)[1] for each in costs])


def _agreed(features: np.ndarray, keys: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The orders under which operators agree most, by k-means from several operators' own orders."""
    operators = np.arange(len(features))[:, None]
    best, agreement = np.empty(features.shape[:2], dtype=int), -np.inf
    # Those whose noise settles most of their order go first, since the others can follow them.
    for start in np.argsort(places.sum(axis=(1, 2)), kind="stable")[:_STARTS]:
        centre = features[start, _rising(keys[start])]
        for _ in range(_ROUNDS):
            orders, before = _assigned(features, centre, places), centre
            centre = features[operators, orders].mean(axis=0)
            if np.array_equal(centre, before):
                break
        if (reached := np.linalg.norm(centre)) > agreement + 1e-9:
            best, agreement = orders, reached
    rising = best[:, _rising(keys[operators, best].mean(axis=0))]
    return rising if places[operators, rising, np.arange(best.shape[1])].all() else best


def _rising(keys: np.ndarray) -> np.ndarray:
    return np.lexsort(keys.T[::-1])
