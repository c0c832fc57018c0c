"""Each mode's law as a difference equation, and what a control engineer reads from it."""

from dataclasses import dataclass

import numpy as np

from steersman.inference.parameters.layout import Layout
from steersman.inference.results.estimate import Estimate
from steersman.models.terms.operations import OPERATIONS
from steersman.models.terms.program import Program

_Form = dict[tuple[str, int] | None, float]  # a weight for each (column, lag); None is the constant


@dataclass(frozen=True)
class Law:
    """`response = Σ inputs[column][lag] · column(t − lag) + constant`, with arrays of shape (draw, mode, lag)."""

    response: str
    inputs: dict[str, np.ndarray]  # every column but the response's own past
    denominator: np.ndarray  # 1, then minus the gain on each lag of the response

    @property
    def leak(self) -> np.ndarray:
        """One minus the gains on the response's own past. Zero means that the law integrates."""
        return self.denominator.sum(axis=-1)

    def static_gain(self, column: str) -> np.ndarray:
        """Where the response would settle for one steady unit of an input, if the mode were held."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.inputs[column].sum(axis=-1) / self.leak

    def poles(self) -> np.ndarray:
        """In the z-plane, largest first, of shape (draw, mode, pole)."""
        order = self.denominator.shape[-1] - 1
        companion = np.zeros((*self.leak.shape, order, order)) + np.eye(order, k=-1)
        companion[..., :1, :] = -self.denominator[..., None, 1:]
        poles = np.linalg.eigvals(companion).astype(complex)
        return np.take_along_axis(poles, np.lexsort((-poles.imag, -np.abs(poles).round(12))), axis=-1)


def linear_laws(estimate: Estimate, points: np.ndarray) -> dict[str, Law]:
    """`laws_at`, with NaN for the gains that a filter hides."""
    laws = laws_at(estimate.layout, points)
    for response in laws.keys() & estimate.filtered:
        for gains in (laws[response].denominator, *laws[response].inputs.values()):
            gains[:] = np.nan
    return laws


def laws_at(layout: Layout, points: np.ndarray) -> dict[str, Law]:
    """The law of each continuous response whose terms are all linear in lagged columns."""
    forms, natural, laws = _linear_forms(layout.encoding.designer.program), layout.natural(points), {}
    for response, pooled in layout.encoding.linear.items():
        blocks = layout.blocks_of(response)
        terms = [forms[output] for output in blocks[0].columns.outputs]
        if None in terms:
            continue
        gains = natural[:, [block.gains for block in blocks]] @ (pooled.unit * blocks[0].basis.matrix.T)
        weights = [
            (key, weight, index) for index, form in enumerate(terms) for key, weight in (form or {}).items() if key
        ]
        inputs = {}
        for column in dict.fromkeys([response, *(key[0] for key, _, _ in weights)]):
            own = [(key[1], weight, index) for key, weight, index in weights if key[0] == column]
            inputs[column] = np.zeros((*gains.shape[:2], max((lag for lag, _, _ in own), default=0) + 1))
            for lag, weight, index in own:
                inputs[column][..., lag] += weight * gains[..., index]
        denominator = -inputs.pop(response)
        denominator[..., 0] = 1.0
        laws[response] = Law(response, inputs, denominator)
    return laws


def _linear_forms(program: Program) -> dict[int, _Form | None]:
    """Each output of a program as a linear form, or None if it is not one."""
    lines: list[_Form | None] = []
    outputs = {}
    for code, left, right in program.code.tolist():
        operation = OPERATIONS[code]
        form: _Form | None = None
        if operation in ("number", "column"):
            form = {None: program.numbers[left]} if operation == "number" else {(program.signals[left], right): 1.0}
        elif operation == "store":
            outputs[right] = lines[left]
        elif (a := lines[left]) is not None and (b := lines[right]) is not None:
            form = _combined(operation, a, b)
        lines.append(form)
    return outputs


def _combined(operation: str, a: _Form, b: _Form) -> _Form | None:
    if operation in ("add", "subtract"):
        return {key: a.get(key, 0.0) + b.get(key, 0.0) * (1 if operation == "add" else -1) for key in {**a, **b}}
    if operation == "multiply" and list(a) == [None]:
        a, b = b, a
    if operation == "negate":
        return {key: -weight for key, weight in a.items()}
    if operation in ("multiply", "divide") and list(b) == [None] and b[None]:
        return {key: weight * (b[None] if operation == "multiply" else 1 / b[None]) for key, weight in a.items()}
    return None
