"""Ordered logit."""

from typing import Any

import numpy as np

from steersman.inference.families.family import Block, Extra
from steersman.inference.families.regression import Regression
from steersman.inference.kernels.families import ordinal
from steersman.inference.kernels.records import CAUTIOUS
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import Link


def _cutpoints(log_gaps: Any, floor: np.ndarray, xp: Any) -> Any:
    gaps = floor.shape[-1]
    return xp.exp(log_gaps) @ (np.triu(np.ones((gaps, gaps + 1)), 1) - 0.5)


def _log_gaps(cutpoints: np.ndarray, floor: Any) -> np.ndarray:
    centred = abs(cutpoints[0] + cutpoints[-1]) <= 0.01 * abs(cutpoints[-1] - cutpoints[0])
    return np.log(np.diff(cutpoints)) + (0.0 if centred else np.nan)


_CUTPOINTS = Link(_cutpoints, _log_gaps, "rising, with the first and the last equally far from zero", gained=1)


class OrderedLogit(Regression):
    """Its law is the chance of each category."""

    SLOPE_START = 1.0

    def extras(self, block: Block) -> list[Extra]:
        labels = block.outcomes[:-1]
        cutpoints = Extra("cutpoints", _CUTPOINTS, 0.0, 1.0, step=CAUTIOUS, dim="above", labels=labels, by_mode=False)
        return [cutpoints] if cutpoints.size else []

    def kernel(self, block: Block) -> Kernel:
        return ordinal.KERNEL


FAMILY = OrderedLogit()
