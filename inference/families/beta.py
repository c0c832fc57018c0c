"""A beta distribution between a slider's ends, and a chance of each end."""

import math
from typing import Any

import numpy as np

from steersman.inference.families.family import Block, Extra
from steersman.inference.families.regression import Regression
from steersman.inference.kernels.families import beta
from steersman.inference.kernels.records import CAUTIOUS
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import EXP, Link, log_or_zero
from steersman.models.data.device import Device, device_of


def _least_dispersion(device: Device) -> float:
    """One over the precision at which the spread, in the middle of the slider, is that of rounding to its step."""
    return (2 * device.rounding / (device.upper - device.lower)) ** 2


def _precision_link(least: float) -> Link:
    return Link(
        lambda x, floor, xp: 1 / (least + xp.exp(-x)),
        lambda value, floor: -log_or_zero(1 / value - least, least),
        "positive" + (f", and at most {1 / least:.3g} on this slider" if least else ""),
    )


class SliderLaw(Regression):
    """Its law is the beta's two shapes, and then the chances of the lower and the upper end."""

    GAINS_ARE = "gain on the logit"

    def device(self, emission: Any, values: np.ndarray, grid: float | None) -> Device:
        return device_of(emission, values, grid, None)

    def centre(self, values: np.ndarray, device: Device) -> float:
        above = (values - device.lower).sum() / (device.upper - device.lower)
        return math.log((above + 0.5) / (len(values) - above + 0.5))

    def extras(self, block: Block) -> list[Extra]:
        link, ends = _precision_link(_least_dispersion(block.device)), ("lower", "upper")
        return [
            Extra("precision", link, math.log(10.0), 1.5, start=1.5, step=CAUTIOUS),
            Extra("end_odds", EXP, -4.0, 2.5, start=-3.0, step=CAUTIOUS, dim="end", labels=ends),
        ]

    def width(self, block: Block, natural: np.ndarray) -> float:
        return math.sqrt(_least_dispersion(block.device) + math.exp(-natural[block.extra("precision")[0]]))

    def narrowness(self, block: Block, natural: np.ndarray) -> float:
        return 1.0 if block.device.step or "precision" in block.fixed else 10 * self.width(block, natural) ** 2

    def kernel(self, block: Block) -> Kernel:
        return beta.KERNEL

    def fields(self, block: Block) -> dict[str, float]:
        device = block.device
        return super().fields(block) | {"floor": _least_dispersion(device), "cell": device.step, "origin": device.lower}

    def law_size(self, block: Block) -> int:
        return 4

    def split(self, block: Block, law: np.ndarray, values: np.ndarray) -> np.ndarray:
        from scipy import stats

        (first, second, low, high), device = law.T, block.device
        span, shape, inside = device.upper - device.lower, stats.beta(first, second), 1 - low - high
        place, half = (values - device.lower) / span, device.step * device.gridded / 2 / span
        # What would round onto an end belongs to the cell beside it.
        below = low + inside * shape.cdf(np.where(place < 3 * half, 0.0, place - half))
        above = high + inside * shape.sf(np.where(place > 1 - 3 * half, 1.0, place + half))
        none = np.zeros_like(low)
        within = [below, np.maximum(1 - below - above, 0.0) * (half > 0), above, inside * shape.pdf(place)]
        return np.where(
            place <= 0, [none, low, 1 - low, low], np.where(place >= 1, [1 - high, high, none, high], within)
        )

    def mean(self, block: Block, law: np.ndarray) -> np.ndarray:
        (first, second, low, high), device = np.moveaxis(law, -1, 0), block.device
        return device.lower + (device.upper - device.lower) * (high + (1 - low - high) * first / (first + second))


FAMILY = SliderLaw()
