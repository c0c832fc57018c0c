"""Normal and Student-t noise around a linear law."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.scaling import GAIN_LIMIT, Baseline, Basis, single_laws
from steersman.inference.families.family import Block, Extra, Start, Starter
from steersman.inference.families.regression import Regression
from steersman.inference.kernels.families import normal, student, varying_noise
from steersman.inference.kernels.records import CAUTIOUS, LOG_SCALE, PLAIN
from steersman.inference.kernels.stages import Kernel
from steersman.inference.parameters.parameter import EXP, LOG_OF_ZERO, Link, log_or_zero
from steersman.models.data.device import Device, device_of
from steersman.models.families.normal import StudentT
from steersman.models.priors import VirtualCounts
from steersman.models.terms.program import Columns

_LEAST_DOF = 2.0  # Estimated degrees of freedom stay above it, so the noise has a variance.
_SHARE_SPREAD = 0.8  # of the log of each part of a noise that has terms, around the mode's own level
_NOISE = Link(
    lambda x, floor, xp: xp.sqrt(floor**2 + xp.exp(2 * x)),
    lambda value, floor: np.where(value > 0, 0.5 * log_or_zero(value**2 - floor**2, floor**2), np.nan),
    "positive",
)
_PARTIAL = Link(lambda x, floor, xp: xp.tanh(x), lambda value, floor: np.arctanh(value), "between -1 and 1")


class LinearLaw(Regression):
    """Its law is the mean, the scale and the degrees of freedom, before any rounding."""

    LINEAR = NOISY = True
    GAINS_ARE = "gain"

    def stretch(self, device: Device) -> float:
        """How long one of the response's units is, on the scale of the law."""
        return 1.0

    def to_law_scale(self, values: np.ndarray) -> np.ndarray:
        return values

    def basis(self, emission: Any, columns: Columns, terms: np.ndarray, rows: np.ndarray, unit: float | None) -> Basis:
        return super().basis(emission, columns, terms, rows, None)

    def device(self, emission: Any, values: np.ndarray, grid: float | None) -> Device:
        return device_of(emission, values, grid, emission.censored)

    def baselines(
        self, emission: Any, columns: Columns, basis: Basis, design: Design, values: Mapping[str, np.ndarray],
        devices: Mapping[str, Device],
    ) -> dict[str, Baseline]:  # fmt: skip
        floors = {name: devices[name].floor * self.stretch(devices[name]) for name in values}
        scaled = {name: self.to_law_scale(own) for name, own in values.items()}
        return single_laws(columns, basis, design, scaled, floors, one_unit=emission.shared_noise == "axes")

    def extras(self, block: Block) -> list[Extra]:
        settings, unit, first = block.model.prior or VirtualCounts(), block.baseline.unit, block.sharers[0]
        shift = math.log(first.baseline.unit / unit)
        usual = float(np.mean([each.baseline.unit * each.baseline.noise for each in block.sharers]))
        median = math.log((settings.noise_scale or usual / 2) / unit)
        noise = Extra(
            "noise", _NOISE, median, settings.noise_spread, step=LOG_SCALE, offset=math.log(unit),
            floor=self._floor(block, "floor"), shared_as=first.response, shift=shift,
        )  # fmt: skip
        extras = [noise]
        if block.noise_columns and block.noise_basis:
            labels, offset = block.noise_columns.labels, np.log(unit * block.noise_basis.matrix.diagonal())
            part = replace(noise, mean=median - math.log(1 + len(labels)), step=PLAIN, joint=True)
            extras = [
                # A full set of indicators already gives every sample a noise.
                replace(part, held=LOG_OF_ZERO if block.noise_columns.constant else None),
                Extra(
                    "noise_gains",
                    EXP,
                    part.mean,
                    part.spread,
                    dim="noise_term",
                    labels=labels,
                    offset=offset,
                    joint=True,
                ),
            ]
        if isinstance(block.emission, StudentT):
            fixed = block.emission.dof
            held = None if fixed is None else LOG_OF_ZERO
            extras.append(Extra("dof", EXP, math.log(8.0), 1.25, 1.5, CAUTIOUS, floor=fixed or _LEAST_DOF, held=held))
        axes = block.model.correlated
        if block.response in axes[1:]:
            if "correlation" in block.fixed and len(axes) > 2:
                raise ValueError("a correlation can be fixed only between two axes")
            earlier = axes[: axes.index(block.response)]
            extras.append(Extra("correlation", _PARTIAL, 0.0, 1.0, dim="pair", labels=earlier, named=False))
        return extras

    def shares(self, block: Block, extra: Extra) -> bool:
        return super().shares(block, extra) or (block.emission.shared_noise == "modes" and extra.name != "dof")

    def gain_priors(self, block: Block) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        baseline, settings = block.baseline, block.model.prior
        assert settings
        if joint := [extra for extra in block.extras if extra.joint]:
            # A mode's whole noise may be far from the others', but no part of it is likely to vanish beside the rest.
            mean = np.repeat([extra.mean for extra in joint], [extra.size for extra in joint])
            covariance = settings.noise_spread**2 + _SHARE_SPREAD**2 * np.eye(len(mean))
            yield np.concatenate([block.extras[extra] for extra in joint]), mean, np.linalg.inv(covariance)
        if settings.gain_sd is None:
            # Where smooth signals make the baseline's gains huge, a mode with no gains at all must stay within reach.
            limit = max(GAIN_LIMIT, 3 * np.abs(baseline.gains).max())
            precision = settings.gains * baseline.gram / baseline.noise**2 + np.eye(block.terms) / limit**2
            yield block.gains, baseline.gains, precision
        else:
            to_user = baseline.unit * block.basis.matrix
            offset = baseline.centre * np.isin(np.arange(block.terms), block.columns.constant)
            yield block.gains, np.linalg.solve(to_user, -offset), to_user.T @ to_user / settings.gain_sd**2

    def starter(self, block: Block) -> Starter:
        baseline, holding = block.baseline, self._holding_still(block)
        sizes = np.concatenate([block.extra("noise"), block.extra("noise_gains")])

        def fresh(natural: np.ndarray, start: Start) -> None:
            gains = baseline.gains + start.reach * baseline.root @ start.rng.standard_normal(block.terms)
            natural[block.gains] = holding if start.still and holding is not None else gains
            for extra, own in block.extras.items():
                natural[own] = extra.start
            natural[sizes] = math.log(baseline.noise / len(sizes)) + start.log_noise

        def nudge(natural: np.ndarray, change: np.ndarray) -> None:
            share = np.exp(natural[sizes]).sum() / baseline.noise
            change[block.gains] = 2 * share * baseline.root @ change[block.gains]
            change[block.natural[block.terms :]] *= 0.6

        return Starter(fresh, nudge)

    def order_key(self, block: Block, natural: np.ndarray) -> float:
        return self._excess(block, natural)

    def width(self, block: Block, natural: np.ndarray) -> float:
        return math.hypot(self._floor(block, "floor"), block.baseline.unit * self._excess(block, natural))

    def narrowness(self, block: Block, natural: np.ndarray) -> float:
        excess = self._excess(block, natural)
        held_up = excess * block.baseline.unit <= self._floor(block, "latent_floor") or "noise" in block.fixed
        return 1.0 if held_up else excess / block.baseline.noise

    def kernel(self, block: Block) -> Kernel:
        if block.noise_columns or block.response in block.model.correlated:
            return varying_noise.KERNEL
        return student.KERNEL if len(block.extra("dof")) else normal.KERNEL

    def fields(self, block: Block) -> dict[str, float]:
        device, dof = block.device, [extra for extra in block.extras if extra.name == "dof"]
        axes = block.model.correlated if block.response in block.model.correlated else [block.response]
        return super().fields(block) | {
            "floor": self._floor(block, "latent_floor"), "cell": device.step * device.censored,
            "rounding": device.rounding * self.stretch(device) * (device.gridded and not device.censored),
            "heavy": len(dof), "least_dof": dof[0].floor if dof else 0.0,
            "axis": axes.index(block.response), "axes": len(axes),
        }  # fmt: skip

    def law_size(self, block: Block) -> int:
        return 3

    def split(self, block: Block, law: np.ndarray, values: np.ndarray) -> np.ndarray:
        from scipy import stats

        (mean, scale, dof), device = law.T, block.device
        shape, tails = (stats.t, [dof]) if len(block.extra("dof")) else (stats.norm, [])
        low = high = self.to_law_scale(values)
        if device.censored:
            half = device.step / 2
            low = np.where(np.abs(values - device.lower) < half, -np.inf, self.to_law_scale(values - half))
            high = np.where(np.abs(values - device.upper) < half, np.inf, self.to_law_scale(values + half))
        low, high = (low - mean) / scale, (high - mean) / scale
        below, above = shape.cdf(low, *tails), shape.sf(high, *tails)
        if not device.censored:
            return np.array([below, np.zeros_like(below), above, shape.pdf(low, *tails) / scale])
        within = np.where(low > 0, shape.sf(low, *tails) - above, shape.cdf(high, *tails) - below)
        return np.array([below, within, above, within])

    def mean(self, block: Block, law: np.ndarray) -> np.ndarray:
        return law[..., 0].clip(block.device.lower, block.device.upper)

    def _floor(self, block: Block, which: str) -> float:
        return max(getattr(each.device, which) * self.stretch(each.device) for each in block.sharers)

    def _excess(self, block: Block, natural: np.ndarray) -> float:
        """The standardised noise above the floor, where each noise term has its usual size."""
        return math.exp(natural[block.natural[block.terms]]) + float(np.exp(natural[block.extra("noise_gains")]).sum())

    def _holding_still(self, block: Block) -> np.ndarray | None:
        """The standardised gains of "repeat the last response", if the terms can say it."""
        labels = [label.replace(" ", "") for label in block.columns.labels]
        gains = np.array([label in (f"lag({block.response},1)", f"lag({block.response})") for label in labels], float)
        if gains.sum() != 1 or not self.LINEAR:
            return None
        gains[list(block.columns.constant)] -= block.baseline.centre
        return np.linalg.solve(block.basis.matrix, gains / block.baseline.unit)


FAMILY = LinearLaw()
