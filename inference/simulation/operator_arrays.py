"""A model and its parameters as the plain arrays that the simulator's loop reads."""

import numpy as np
import pandas as pd

from steersman.inference.kernels.records import KNOWN, ORDINAL
from steersman.inference.kernels.simulation import Operator
from steersman.inference.parameters.layout import Block, Layout
from steersman.inference.simulation.predictive import cutpoints, latent_noise


def operator_arrays(layout: Layout, points: np.ndarray, names: list, keep_range: bool) -> Operator:
    """`names` are the rows of the lanes' signals. A discrete response's codes are in the row `(response,)`."""
    encoding, responses = layout.encoding, layout.model.responses
    program, natural = encoding.designer.program, layout.natural(points)
    blocks, columns, weights = [], list[int](), np.empty((len(points), 0))
    for block in (block for block in layout.blocks if block.family != KNOWN):
        outcomes = len(block.allowed) or len(encoding.categories.get(block.response, [0]))
        blocks.append((block.family, outcomes, block.terms, len(columns), weights.shape[1]))
        columns += block.columns.outputs
        weights = np.hstack([weights, unscaled_weights(layout, block, natural)])

    rows, devices = [], np.zeros((len(responses), 4))
    levels = np.zeros((len(responses), max(map(len, encoding.categories.values()), default=0)))
    for emission, condition in zip(layout.model.emissions, encoding.designer.conditions, strict=True):
        for name in emission.responses:
            index = responses.index(name)
            row = names.index((name,) if name in encoding.categories else name)
            refresh = index > 0 and (responses[index - 1], 0) in program.reads
            rows.append(
                (row, names.index(name) if name in names else row, -1 if condition is None else condition, refresh)
            )
            if name in encoding.categories:
                values = pd.Series(encoding.categories[name], name=name)
                read = program.signal(name, values) if name in names else np.arange(len(values))
                levels[index, : len(values)] = read
                continue
            device = encoding.devices[name]
            least = device.lowest if keep_range and np.isinf(device.lower) else device.lower
            most = device.highest if keep_range and np.isinf(device.upper) else device.upper
            devices[index] = (
                device.step * device.gridded,
                device.lowest if np.isfinite(device.lowest) else 0,
                least,
                most,
            )
    return Operator(
        program.code,
        np.array(program.numbers, dtype=float),
        program.outputs,
        layout.modes,
        np.array(blocks, dtype=np.int64),
        np.array(columns, dtype=np.int64),
        np.ascontiguousarray(weights),
        np.array(rows, dtype=np.int64),
        devices,
        levels,
    )


def unscaled_weights(layout: Layout, block: Block, natural: np.ndarray) -> np.ndarray:
    """A block's part of `Operator.weights`, of shape (draw, weight), for terms in the user's units."""
    count = len(natural)
    if block.softmax:
        bias = np.broadcast_to(np.where(block.allowed, 0.0, -np.inf)[:, None], (count, len(block.allowed), 1))
        return np.concatenate([bias, natural[:, block.natural] @ block.basis.matrix.T], axis=2).reshape(count, -1)
    gains = natural[:, block.gains] @ block.basis.matrix.T
    if block.family == ORDINAL:
        return np.column_stack([np.zeros(count), gains, [cutpoints(block, each) for each in natural]])
    pooled, device = layout.encoding.pooled[block.response], layout.encoding.devices[block.response]
    scale, dof = np.transpose([latent_noise(layout, block, each) for each in natural])
    if device.gridded and not device.censored:  # The fitted noise includes the rounding that is about to be added.
        scale = np.sqrt(np.maximum(scale**2 - device.rounding**2, 0.0))
    return np.column_stack([np.full(count, pooled.centre), pooled.unit * gains, scale, dof])
