"""Find terms that are nothing but rounding error, such as the second difference of a steady ramp.

Standardised, such a term would look like a signal, and get an enormous gain.
"""

import math

import numpy as np

from steersman.models.data.runs import Runs
from steersman.models.terms.operations import OPERATIONS
from steersman.models.terms.program import Program, numbers_of

_DOUBLE, _SINGLE = 1e-15, 1.2e-7  # a few roundings of each precision
_FINE_GRID = 2e-5  # of a signal's size. A grid this fine is a file's decimals, not a device's step.
_GLANCE = 256  # rows


def flatten_rounding(program: Program, runs: Runs, terms: np.ndarray) -> None:
    """Make each such term of (output, row) `terms` the constant that it stands for."""
    if OPERATIONS.index("subtract") not in program.code[:, 0]:
        return
    for output, error in _errors(program, runs).items():
        values = terms[output]
        head = values[:_GLANCE][np.isfinite(values[:_GLANCE])]
        if not error or (len(head) and np.ptp(head) > 2 * error):
            continue
        present = np.isfinite(values)
        if present.any() and np.ptp(values[present]) <= 2 * error:
            middle = values[present].mean()
            values[present] = middle if abs(middle) > error else 0.0


def _recorded_error(runs: Runs, name: str) -> float:
    values = numbers_of(runs.frame[name])
    size = max(np.fmax.reduce(values, initial=0.0), -np.fmin.reduce(values, initial=0.0))
    head = values[:_GLANCE][np.isfinite(values[:_GLANCE])]
    if not math.isfinite(size) or (head == head.round()).all():
        return 0.0
    step = runs.resolution.get(name, 0.0)
    single = size < 1e38 and (head == head.astype(np.float32)).all()
    return max(size * (_SINGLE if single else _DOUBLE), step / 2 if step < _FINE_GRID * size else 0.0)


def _errors(program: Program, runs: Runs) -> dict[int, float]:
    """A bound on the rounding error of each output, or zero where there is none to give."""
    recorded = [0.0 if program.vocabulary.is_text(name) else _recorded_error(runs, name) for name in program.signals]
    errors: list[float] = []
    numbers: dict[int, float] = {}
    outputs = {}
    for line, (code, left, right) in enumerate(program.code.tolist()):
        error = 0.0
        match OPERATIONS[code]:
            case "number":
                numbers[line] = abs(program.numbers[left])
            case "column":
                error = recorded[left]
            case "store":
                outputs[right] = errors[left]
            case "add" | "subtract":
                error = errors[left] + errors[right]
            case "abs" | "negate" | "min" | "max" | "fill" | "tanh" | "sin":
                error = max(errors[left], errors[right])
            case "sqrt":
                error = math.sqrt(errors[left])
            case "multiply":
                error = errors[left] * numbers.get(right, 0.0) + errors[right] * numbers.get(left, 0.0)
            case "divide" if numbers.get(right):
                error = errors[left] / numbers[right]
        errors.append(error)
    return outputs
