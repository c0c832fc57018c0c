"""Counts with a log link."""

import math
from typing import Any

import numpy as np

from steersman.inference.families.family import Block
from steersman.inference.families.regression import Regression
from steersman.inference.kernels.families import poisson
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import EXP
from steersman.models.data.device import Device


class LogRate(Regression):
    """Its law is the rate."""

    GAINS_ARE = "gain on the log rate"
    MEAN = ("rate", EXP)

    def device(self, emission: Any, values: np.ndarray, grid: float | None) -> Device:
        values = values[np.isfinite(values)]
        return Device(1.0, True, False, 0.0, math.inf, 0.0, float(values.max()) if len(values) else math.inf)

    def centre(self, values: np.ndarray, device: Device) -> float:
        return math.log((values.sum() + 0.5) / len(values))

    def kernel(self, block: Block) -> Kernel:
        return poisson.KERNEL

    def law_size(self, block: Block) -> int:
        return 1

    def split(self, block: Block, law: np.ndarray, values: np.ndarray) -> np.ndarray:
        from scipy import stats

        counts = stats.poisson(law[:, 0])
        mass = counts.pmf(values)
        return np.array([counts.cdf(values - 1), mass, counts.sf(values), mass])

    def mean(self, block: Block, law: np.ndarray) -> np.ndarray:
        return law[..., 0]


FAMILY = LogRate()
