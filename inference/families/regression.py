"""Families with one linear predictor. Each lists its extras, and gets their fixing, sharing, priors and names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from steersman.inference.encoding.design import Design
from steersman.inference.encoding.scaling import Baseline, Basis, linear_basis
from steersman.inference.families.family import Block, Extra, Family, Naming, Start, Starter
from steersman.inference.parameters.parameter import Link, Parameter
from steersman.inference.parameters.transform import TransformBuilder
from steersman.models.data.device import Device
from steersman.models.terms.program import Columns


class Regression(Family):
    """By default its predictor is on a log or logit scale, where a gain of one is large."""

    SLOPE_START = 0.3  # the standard deviation of a slope at a fresh start
    MEAN: tuple[str, Link] | None = None  # What a lone intercept stands for: its name, and the link to it.

    def extras(self, block: Block) -> list[Extra]:
        return []

    def centre(self, values: np.ndarray, device: Device) -> float:
        """A typical predictor for these responses, around which the prior lies."""
        raise NotImplementedError

    def basis(self, emission: Any, columns: Columns, terms: np.ndarray, rows: np.ndarray, unit: float | None) -> Basis:
        return linear_basis(columns, terms, rows, unit, (*emission.fixed, *emission.shared))

    def baselines(
        self, emission: Any, columns: Columns, basis: Basis, design: Design, values: Mapping[str, np.ndarray],
        devices: Mapping[str, Device],
    ) -> dict[str, Baseline]:  # fmt: skip
        count, found = len(columns.labels), {}
        for name, own in values.items():
            centre = self.centre(own[own == own], devices[name]) if basis.centred and len(own) else 0.0
            found[name] = Baseline(centre, 1.0, np.zeros(count), 1.0, np.eye(count))
        return found

    def place(self, block: Block, builder: TransformBuilder) -> Block:
        gains = []
        for column, term in enumerate(block.columns.terms):
            if term not in block.fixed:
                gains.append(builder.learn(shared_as=(block.response, column) if term in block.shared else None))
            elif isinstance(gain := block.fixed[term], float):
                gains.append(builder.hold(gain / (block.baseline.unit * block.basis.matrix[column, column])))
            else:
                raise ValueError(f"the fixed gain of {term} must be a number, or one for each mode, not {gain!r}")
        extras = {extra: np.array(self._place_extra(block, extra, builder)) for extra in self.extras(block)}
        return replace(block, natural=np.concatenate([gains, *extras.values()]).astype(int), extras=extras)

    def shares(self, block: Block, extra: Extra) -> bool:
        """Whether all the modes have the same value of an extra."""
        return not extra.by_mode or (extra.name in block.shared and extra.name not in block.emission.terms)

    def _place_extra(self, block: Block, extra: Extra, builder: TransformBuilder) -> list[int]:
        if extra.name in block.fixed and extra.name not in block.emission.terms:
            if isinstance(block.emission.fixed[extra.name], Mapping) and not extra.by_mode:
                raise ValueError(f"the modes share their {extra.name}, so fix them once for all")
            return [builder.hold(each) for each in _natural_value(extra, block.fixed[extra.name])]
        if extra.held is not None:
            return [builder.hold(extra.held) for _ in range(extra.size)]
        key = (extra.shared_as or block.response, extra.name, None if self.shares(block, extra) else block.mode)
        return [builder.learn(extra.step, (*key, entry), extra.shift) for entry in range(extra.size)]

    def gain_priors(self, block: Block) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        assert block.model.prior
        yield block.gains, np.zeros(block.terms), np.eye(block.terms) / (2 * block.model.prior.slope_sd) ** 2

    def named(self, blocks: Sequence[Block], naming: Naming) -> dict[str, Parameter]:
        responses = list(dict.fromkeys(block.response for block in blocks))
        leading = {"mode": blocks[0].model.mode_names} | ({"response": responses} if len(responses) > 1 else {})
        terms = list(dict.fromkeys(label for block in blocks for label in block.columns.labels))
        gains = Parameter.blank(naming.naturals, {**leading, f"term{naming.own}": terms})
        named = {f"gains{naming.own}": gains}
        for block in blocks:
            cell: Any = (block.mode, responses.index(block.response))[: len(leading)]
            columns = np.array([terms.index(label) for label in block.columns.labels])
            gains.matrix[(block.gains[None], *cell, columns[:, None])] = block.baseline.unit * block.basis.matrix
            gains.offset[(*cell, columns[list(block.columns.constant)])] = block.baseline.centre
            for extra, natural in (item for item in block.extras.items() if item[0].named):
                ending = naming.own if extra.by_mode else naming.alike
                found = (label for each in blocks for x in each.extras if x.name == extra.name for label in x.labels)
                labels = list(dict.fromkeys(found))
                if extra.name + ending not in named:
                    coords = (leading if extra.by_mode else {}) | ({extra.dim + ending: labels} if extra.dim else {})
                    named[extra.name + ending] = Parameter.blank(naming.naturals, coords, extra.link)
                    named[extra.name + ending].offset[:] = np.nan
                parameter, entries = named[extra.name + ending], cell * extra.by_mode
                if extra.dim:
                    entries = (*entries, [labels.index(label) for label in extra.labels][: extra.size])
                if extra.by_mode or not block.mode:
                    parameter.matrix[(natural, *entries)] = 1.0
                    parameter.offset[entries], parameter.floor[entries] = extra.offset, extra.floor
        if self.MEAN and terms == ["1"]:
            name, link = self.MEAN
            named[name + naming.own] = Parameter(
                leading, gains.matrix[..., 0], gains.offset[..., 0], gains.floor[..., 0], link, derived=True
            )
        return named

    def starter(self, block: Block) -> Starter:
        sizes = np.where(np.isin(np.arange(block.terms), block.columns.constant), 1.0, self.SLOPE_START)

        def fresh(natural: np.ndarray, start: Start) -> None:
            natural[block.gains] = sizes * start.rng.standard_normal(block.terms)
            for extra, own in block.extras.items():
                natural[own] = extra.start

        return Starter(fresh)

    def order_key(self, block: Block, natural: np.ndarray) -> float:
        return natural[block.gains[list(block.columns.constant or (0,))]].mean()

    def fields(self, block: Block) -> dict[str, float]:
        device, baseline = block.device, block.baseline
        return {
            "centre": baseline.centre, "unit": baseline.unit, "lower": device.lower, "upper": device.upper,
            "step": device.step * device.gridded, "origin": device.lowest if np.isfinite(device.lowest) else 0.0,
        }  # fmt: skip


def _natural_value(extra: Extra, value: Any) -> np.ndarray:
    """What to hold an extra at, for a value in the user's units."""
    count = len(extra.labels) or 1
    if isinstance(value, Mapping) or np.shape(value) not in ((), (count,)):
        raise ValueError(f"the fixed {extra.name} must be {count} number(s), not {value!r}")
    assert extra.link.inverse
    with np.errstate(divide="ignore", invalid="ignore"):
        natural = extra.link.inverse(np.full(count, value), extra.floor) - extra.offset
    if not np.isfinite(natural).all():
        least = f", and no less than the floor of {extra.floor:.3g}" if extra.floor else ""
        raise ValueError(f"the fixed {extra.name} must be {extra.link.expects}{least}, not {value!r}")
    return natural
