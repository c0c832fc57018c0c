"""A column that names the mode: every other mode is impossible there. It has no parameters."""

from typing import Any

import numpy as np

from steersman.inference.kernels.lanes import where
from steersman.inference.kernels.memory import doubles
from steersman.inference.kernels.regression import emit, response_at
from steersman.inference.kernels.stages import Kernel, Needs


def _stage(block: Any, job: Any) -> None:
    for step in range(job.first, job.last):
        other = abs(response_at(block, job, step) - float(block.mode)) > 0.5
        emit(block, job, step, where(other, -np.inf, 0.0))


def _draw(block: Any, sample: Any) -> None:
    doubles(sample.law)[0] = block.mode


KERNEL = Kernel(__name__, lambda _: Needs(), _stage, draw=_draw)
