"""How runs stand to the candidates' training runs: in other units, or the very same ones."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.results.estimate import Estimate
from steersman.inference.results.training import Scale, run_digests, scale_of
from steersman.models.data.runs import Runs
from steersman.models.notes import Note
from steersman.models.terms.program import numbers_of

# Strangers lie outside the candidates' range too, and the further the fewer the candidates are. With one candidate this
# limit is doubled, which is still below the least usual change of units, tenfold.
_OTHER_UNITS = 3.75
_OTHER_STEP = 1.5  # A smaller change shows if it changed the device's step alike.
_FEWEST_SAMPLES = 50  # With fewer, a hand may simply not have moved yet.


def refuse_other_units(fits: Mapping[Any, Estimate], runs: Runs) -> None:
    """Such runs would all go to whoever is noisiest or quietest. The runs are at the candidates' rate."""
    known = [_scales(fit) for fit in fits.values()]
    codes, operators = pd.factorize(runs.keys["operator"])
    for name in (name for name in known[0] if name in runs.frame and all(name in each for each in known)):
        scales, values = [each[name] for each in known], numbers_of(runs.frame[name])
        for code, operator in enumerate(operators):
            starts, ends = runs.bounds[:-1][codes == code], runs.bounds[1:][codes == code]
            if (ends - starts).sum() < _FEWEST_SAMPLES or not (own := scale_of(values, starts, ends)):
                continue
            if found := _difference(own, scales, _step_ratio(fits, runs, name)):
                raise ValueError(
                    f"{name!r} seems to be in other units than the fits were trained on: for operator {operator} it "
                    f"{found}; convert it, or if it truly is so, set check_units=False (--no-check-units)"
                )


def _difference(own: Scale, scales: list[Scale], step: float) -> str:
    if not all(each.within for each in scales):  # It labels runs or people, as an age does.
        return ""
    limit = _OTHER_UNITS * (1 + 1 / len(scales))
    larger, smaller = own.within / max(s.within for s in scales), own.spread / min(s.within for s in scales)
    if larger > limit or (step > _OTHER_STEP and larger > math.sqrt(step)):
        return f"varies {larger:.3g} times as much as in any of their training runs"
    if smaller and (smaller < 1 / limit or (step < 1 / _OTHER_STEP and smaller < math.sqrt(step))):
        return f"varies {1 / smaller:.3g} times less than in any of their training runs"
    nearest = min(scales, key=lambda each: abs(own.mean - each.mean))
    if abs(own.mean - nearest.mean) > limit * max(own.spread, *(each.spread for each in scales)):
        return f"lies around {own.mean:.3g}, and in their training runs around {nearest.mean:.3g}"
    return ""


def _step_ratio(fits: Mapping[Any, Estimate], runs: Runs, name: str) -> float:
    """The runs' step over the candidates' nearest, or 1 if either is unknown."""
    devices = [fit.encoding.devices.get(name) for fit in fits.values()]
    steps = [device.step for device in devices if device and device.gridded]
    if len(steps) < len(devices) or not runs.resolution.get(name):
        return 1.0
    return min((runs.resolution[name] / step for step in steps), key=lambda ratio: abs(math.log(ratio)))


def _scales(fit: Estimate) -> Mapping[str, Scale]:
    if fit.training is not None:
        return fit.training.scales
    # A file of format 1 knows the size of its responses alone, and written-down parameters know nothing.
    return {name: Scale(law.centre, law.unit, law.unit) for name, law in fit.encoding.linear.items() if law.gram.any()}


def trained_on(fits: Mapping[Any, Estimate], runs: Runs) -> np.ndarray:
    """For each run, whether any candidate remembers being trained on it. The runs are at the candidates' rate."""
    seen, digests = np.zeros(len(runs), dtype=bool), {}
    for fit in fits.values():
        if fit.training is not None:
            reading = repr([fit.model.responses, fit.encoding.categories])
            if reading not in digests:
                digests[reading] = run_digests(fit.encoding, runs)
            own = set(fit.training.digests)
            seen |= np.array([digest in own for digest in digests[reading]])
    return seen


def training_note(seen: np.ndarray) -> list[Note]:
    """What to say of `trained_on`, if anything."""
    count = "all" if seen.all() else f"{seen.sum():,}"
    text = (
        f"The candidates were trained on {count} of these {len(seen):,} runs, which flatters the answers. "
        "Only runs held out of training show how well they tell."
    )
    return [Note("trained_on", text)] * bool(seen.any())
