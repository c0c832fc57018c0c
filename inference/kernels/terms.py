"""The one evaluator of compiled terms, for fitting, live filtering and simulation alike."""

import math

import numba
import numpy as np

from steersman.inference.kernels.compiling import entry
from steersman.models.terms.operations import OPERATIONS

(
    _NUMBER, _COLUMN, _STORE, _FILL, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _ABS, _NEGATE, _POWER,
    _SIGN, _SQRT, _EXP, _LOG, _TANH, _SIN, _COS, _NOT, _MIN, _MAX,
    _LESS, _AT_MOST, _GREATER, _AT_LEAST, _EQUAL, _UNEQUAL, _AND, _OR,
) = range(len(OPERATIONS))  # fmt: skip


@numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _rare(code: int, a: float, b: float) -> float:
    if a != a or b != b:
        return np.nan
    if code <= _NOT:
        if code == _SIGN:
            return float(int(a > 0) - int(a < 0))
        if code == _POWER:
            return a**b
        if code == _SQRT:
            return math.sqrt(a)
        if code == _EXP:
            return math.exp(a)
        if code == _LOG:
            return math.log(a)
        if code == _TANH:
            return math.tanh(a)
        if code == _SIN:
            return math.sin(a)
        return math.cos(a) if code == _COS else float(int(a == 0))
    if code <= _MAX:
        return a if (a < b) == (code == _MIN) else b
    if code <= _AT_MOST:
        true = a < b or (code == _AT_MOST and a == b)
    elif code <= _AT_LEAST:
        true = a > b or (code == _AT_LEAST and a == b)
    elif code <= _UNEQUAL:
        true = (a == b) == (code == _EQUAL)
    else:
        true = (a != 0 and b != 0) if code == _AND else (a != 0 or b != 0)
    return 1.0 if true else 0.0


@entry
def run(
    code: np.ndarray,
    numbers: np.ndarray,
    signals: np.ndarray,
    ages: np.ndarray,
    first: int,
    spacing: int,
    registers: np.ndarray,
    out: np.ndarray,
) -> None:
    """Evaluate a program into `out` (output, position), for the positions of `signals` (signal, position) from `first`.

    A lag of one looks `spacing` positions back, so replicates may lie side by side. `ages` has one entry for each
    output position: how many samples of unbroken history it has. Anything older reads as missing.
    """
    for start in range(0, out.shape[1], registers.shape[1]):
        count = min(registers.shape[1], out.shape[1] - start)
        for line in range(len(code)):
            operation, left, right = code[line, 0], code[line, 1], code[line, 2]
            result = registers[line]
            if operation == _NUMBER:
                for i in range(count):
                    result[i] = numbers[left]
                continue
            if operation == _COLUMN:
                offset = first + start - right * spacing
                early = min(max(-offset, 0), count)  # positions whose history lies before the first signal
                source, age, late = signals[left, offset + early :], ages[start + early :], result[early:]
                for i in range(early):
                    result[i] = np.nan
                for i in range(count - early):
                    value = source[i]
                    late[i] = value if age[i] >= right else np.nan
                continue
            a = registers[left]
            if operation == _STORE:
                result = out[right, start:]
                for i in range(count):
                    result[i] = a[i]
                continue
            b = registers[right]
            if operation == _FILL:
                for i in range(count):
                    result[i] = a[i] if a[i] == a[i] else b[i]
            elif operation <= _SUBTRACT:
                sign = 1.0 if operation == _ADD else -1.0
                for i in range(count):
                    result[i] = a[i] + sign * b[i]
            elif operation <= _DIVIDE:
                for i in range(count):
                    result[i] = a[i] * b[i] if operation == _MULTIPLY else a[i] / b[i]
            elif operation <= _NEGATE:
                for i in range(count):
                    result[i] = abs(a[i]) if operation == _ABS else -a[i]
            else:
                for i in range(count):
                    result[i] = _rare(operation, a[i], b[i])
