"""Draw modes and responses given the recorded terms. `simulate` is the version that closes the loop."""

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.kernels import paths
from steersman.inference.kernels.records import CATEGORICAL, KNOWN, LEAST_DOF, ORDINAL, STUDENT
from steersman.inference.parameters.layout import Block, Layout


def standardised_terms(block: Block, design: Design) -> np.ndarray:
    """A block's terms as the kernels see them, of shape (sample, term)."""
    outputs = list(block.columns.outputs)
    terms = design.terms[np.ix_(outputs, design.rows)].T if outputs != [-1] else np.ones((len(design.rows), 1))
    return np.nan_to_num(terms) @ block.basis.matrix


def linear_predictor(block: Block, natural: np.ndarray, design: Design) -> np.ndarray:
    """A block's logits (sample, outcome), or its standardised mean (sample,)."""
    return standardised_terms(block, design) @ natural[block.natural if block.softmax else block.gains].T


def cutpoints(block: Block, natural: np.ndarray) -> np.ndarray:
    """An ordinal block's, centred on zero."""
    gaps = np.exp(natural[block.extras])
    return np.cumsum([0.0, *gaps]) - gaps.sum() / 2


def latent_noise(layout: Layout, block: Block, natural: np.ndarray) -> tuple[float, float]:
    """A continuous block's scale and degrees of freedom, in the user's units, before rounding."""
    unit, (log_noise, log_dof) = layout.encoding.pooled[block.response].unit, natural[block.extras]
    dof = (block.emission.dof or LEAST_DOF + np.exp(log_dof)) if block.family == STUDENT else np.inf
    return float(np.hypot(layout.latent_floor(block), unit * np.exp(log_noise))), float(dof)


def probabilities(block: Block, natural: np.ndarray, design: Design) -> np.ndarray:
    """Of each outcome of a softmax or ordinal block, as (sample, outcome)."""
    predictor = linear_predictor(block, natural, design)
    if block.family == ORDINAL:
        cuts = np.concatenate([[-np.inf], cutpoints(block, natural), [np.inf]])
        return np.diff(np.tanh((cuts - predictor[:, None]) / 2) / 2)
    logits = np.where(block.allowed, predictor, -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def latent_law(layout: Layout, block: Block, natural: np.ndarray, design: Design) -> tuple[np.ndarray, float, float]:
    """A continuous block's mean at each sample, scale and degrees of freedom, in the user's units, before rounding."""
    pooled = layout.encoding.pooled[block.response]
    return pooled.centre + pooled.unit * linear_predictor(block, natural, design), *latent_noise(layout, block, natural)


def draw_responses(layout: Layout, point: np.ndarray, design: Design, rng: np.random.Generator) -> np.ndarray:
    """A new `design.responses`, missing wherever the recorded one is."""
    natural, count = layout.natural(point), len(design.rows)
    moves = np.stack([probabilities(block, natural, design) for block in layout.moves], axis=1)
    path = np.empty(count, dtype=np.int64)
    paths.draw_path(probabilities(layout.blocks[0], natural, design), moves, design.restart, rng.random(count), path)
    drawn = np.empty_like(design.responses)
    for block in (block for block in layout.blocks if block.response):
        if block.family == KNOWN:
            values = path.astype(float)
        elif block.family in (CATEGORICAL, ORDINAL):
            values = (probabilities(block, natural, design).cumsum(axis=1)[:, :-1] < rng.random((count, 1))).sum(axis=1)
        else:
            mean, scale, dof = latent_law(layout, block, natural, design)
            noise = rng.standard_t(dof, count) if np.isfinite(dof) else rng.standard_normal(count)
            values = layout.encoding.devices[block.response].recorded(mean + scale * noise)
        here = path == block.mode
        drawn[here, layout.model.observed.index(block.response)] = values[here]
    return np.where(np.isnan(design.responses), np.nan, drawn)
