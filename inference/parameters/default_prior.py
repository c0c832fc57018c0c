"""The prior that a model's `VirtualCounts` stand for."""

import numpy as np

from steersman.inference.parameters.layout import Layout
from steersman.inference.parameters.prior import DirichletTerm, NormalTerm, Prior, Term

type _Part = tuple[str, np.ndarray, np.ndarray, np.ndarray]  # a name, entries of a point, their mean and precision


def prior_of(layout: Layout) -> Prior:
    """Fixed parameters are summed out of it, and a shared gain gathers it from every mode."""
    if layout.model.prior is None:
        return Prior(layout.free)
    virtual = layout.virtual
    terms: list[Term] = []
    for each in layout.simplexes:
        *counts, rest = (virtual[cells].sum() for cells in each.cells)
        terms.append(DirichletTerm(each.name, each.index, np.array(counts), rest, each.rest_logit))

    gathered: list[_Part] = []
    seen: set[int] = set()
    for block in layout.blocks:
        for natural, mean, precision in block.family.gain_priors(block):
            index = layout.index[natural]
            if (learnt := index >= 0).any():
                if not learnt.all():
                    precision = np.linalg.inv(np.linalg.inv(precision)[np.ix_(learnt, learnt)])
                gathered.append(
                    (f"gains of {block.title}", index[learnt], (mean - layout.constants[natural])[learnt], precision)
                )
        for extra, natural in (item for item in block.extras.items() if not item[0].joint):
            index = np.array([each for each in layout.index[natural].tolist() if each >= 0 and each not in seen])
            if count := len(index):
                seen.update(index.tolist())
                mean, precision = np.full(count, extra.mean), np.eye(count) / extra.spread**2
                terms.append(NormalTerm(f"{extra.name} of {block.title}", index, mean, precision))
    return Prior(layout.free, (*terms, *map(_summed, _overlapping(gathered))))


def _overlapping(parts: list[_Part]) -> list[list[_Part]]:
    """The parts in groups that have a name, or any parameter, in common."""
    groups: list[list[_Part]] = []
    for part in parts:
        touching = [any(part[0] == each[0] or np.isin(part[1], each[1]).any() for each in group) for group in groups]
        joined = [each for group, touches in zip(groups, touching, strict=True) if touches for each in group]
        groups = [*(group for group, touches in zip(groups, touching, strict=True) if not touches), [*joined, part]]
    return groups


def _summed(parts: list[_Part]) -> NormalTerm:
    if len(parts) == 1:
        return NormalTerm(*parts[0])
    index = np.unique(np.concatenate([own for _, own, _, _ in parts]))
    mean, precision = np.zeros(len(index)), np.zeros((len(index), len(index)))
    for _, own, own_mean, own_precision in parts:
        places = np.searchsorted(index, own)
        mean[places] = own_mean
        precision[places[:, None], places] += own_precision
    return NormalTerm(parts[0][0], index, mean, precision)
