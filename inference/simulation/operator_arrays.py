"""A model and its parameters as the plain arrays that the simulator's loop reads."""

import numpy as np
import pandas as pd

from steersman.inference.kernels.simulation import Operator
from steersman.inference.kernels.stages import DRAW, LAW
from steersman.inference.parameters.layout import Layout


def operator_arrays(layout: Layout, points: np.ndarray, names: list, keep_range: bool) -> Operator:
    """`names` are the rows of the lanes' signals. A discrete response's codes are in the row `(response,)`."""
    encoding, responses, blueprint = layout.encoding, layout.model.responses, layout.blueprint
    program, rows = encoding.designer.program, []
    ranges = np.tile([-np.inf, np.inf], (len(responses), 1))
    levels = np.full((len(responses), max(map(len, encoding.categories.values()), default=1)), np.nan)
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
                levels[index, : len(values)] = program.signal(name, values) if name in names else np.arange(len(values))
            elif keep_range:  # Known stops are in the family's own draw.
                device = encoding.devices[name]
                ranges[index] = np.where(
                    np.isinf([device.lower, device.upper]), [device.lowest, device.highest], ranges[index]
                )
    blueprint.load((LAW, DRAW))
    outputs, columns = np.nonzero(blueprint.matrix)
    return Operator(
        program.code,
        np.array(program.numbers, dtype=float),
        program.outputs,
        layout.modes,
        blueprint.blocks.view(np.int64),
        blueprint.columns,
        np.column_stack([blueprint.outputs[outputs], columns]),
        blueprint.matrix[outputs, columns],
        np.ascontiguousarray(layout.natural(points)),
        np.array(rows, dtype=np.int64),
        ranges,
        levels,
    )
