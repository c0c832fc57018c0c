"""The prior that a model's `VirtualCounts` stand for."""

from collections import defaultdict

import numpy as np

from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.prior import DirichletTerm, NormalTerm, Prior, Term


def prior_of(layout: Layout) -> Prior:
    """Fixed parameters are summed out of it, and a shared gain gathers it from every mode."""
    if layout.model.prior is None:
        return Prior(layout.free)
    virtual = layout.virtual
    terms: list[Term] = []
    for each in layout.simplexes:
        *counts, rest = (virtual[cells].sum() for cells in each.cells)
        terms.append(DirichletTerm(each.name, each.index, np.array(counts), rest, each.rest_logit))

    gathered: dict[str, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = defaultdict(list)
    seen: set[int] = set()
    for block in layout.blocks:
        for natural, mean, precision in block.family.gain_priors(block):
            index = layout.index[natural]
            if (learnt := index >= 0).any():
                if not learnt.all():
                    precision = np.linalg.inv(np.linalg.inv(precision)[np.ix_(learnt, learnt)])
                name = f"gains of {block.subject if block.shared else block.title}"
                gathered[name].append((index[learnt], mean[learnt], precision))
        for extra, natural in block.extras.items():
            index = np.array([each for each in layout.index[natural].tolist() if each >= 0 and each not in seen])
            if count := len(index):
                seen.update(index.tolist())
                mean, precision = np.full(count, extra.mean), np.eye(count) / extra.spread**2
                terms.append(NormalTerm(f"{extra.name} of {block.title}", index, mean, precision))
    return Prior(layout.free, (*terms, *(_summed(name, parts) for name, parts in gathered.items())))


def _summed(name: str, parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> NormalTerm:
    if len(parts) == 1:
        return NormalTerm(name, *parts[0])
    index = np.unique(np.concatenate([own for own, _, _ in parts]))
    mean, precision = np.zeros(len(index)), np.zeros((len(index), len(index)))
    for own, own_mean, own_precision in parts:
        places = np.searchsorted(index, own)
        mean[places] = own_mean
        precision[places[:, None], places] += own_precision
    return NormalTerm(name, index, mean, precision)
