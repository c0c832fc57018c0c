"""A linear law for the log of the response."""

import numpy as np

from steersman.inference.families.family import Block
from steersman.inference.families.normal import LinearLaw
from steersman.inference.kernels.families import varying_noise
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import EXP
from steersman.models.data.device import Device


class LogLaw(LinearLaw):
    """Its law is the mean and the scale of the log."""

    LINEAR = False
    GAINS_ARE = "gain on the log"
    MEAN = ("median", EXP)

    def stretch(self, device: Device) -> float:
        """A step is shortest, in logs, at the longest response. No mode's rounding is finer than that."""
        return 1 / device.highest

    def to_law_scale(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, 1e-300))

    def kernel(self, block: Block) -> Kernel:
        return varying_noise.KERNEL

    def fields(self, block: Block) -> dict[str, float]:
        return super().fields(block) | {"logs": 1}

    def mean(self, block: Block, law: np.ndarray) -> np.ndarray:
        return np.exp(law[..., 0] + law[..., 1] ** 2 / 2).clip(block.device.lower, block.device.upper)


FAMILY = LogLaw()
