"""One model's filter, a sample at a time: the batch kernels on a one-sample problem that is refilled."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.encoding.design import Design
from steersman.inference.kernels import terms as machine
from steersman.inference.kernels.compiling import entry
from steersman.inference.kernels.density import blank_request, evaluate
from steersman.inference.kernels.records import CATEGORICAL, FILTER, ORDINAL
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import Estimate
from steersman.inference.simulation.operator_arrays import unscaled_weights
from steersman.models.terms.program import codes_of

_ONLY_ROW = np.zeros(1, dtype=np.int64)
_PREDICTING = 40  # draws. Looking ahead with all of them would double the cost of a sample.


@entry
def _filter_each(
    problem: int, points: np.ndarray, responses: np.ndarray, carry: np.ndarray, evidence: np.ndarray
) -> None:
    """Move each point's log probabilities (point, mode) over the problem's one sample."""
    request: Any = blank_request()  # type: ignore[call-arg]
    request.task, request.responses = FILTER, responses.ctypes.data
    for i in range(len(points)):
        request.point, request.carry = points[i].ctypes.data, carry[i].ctypes.data
        evidence[i] = evaluate(problem, request)


class LiveFilter:
    """The recent history and mode probabilities of one fit, or of each of a posterior's draws."""

    def __init__(self, fit: Estimate, draws: int) -> None:
        self.model, self._encoding, self._points = fit.model, fit.encoding, np.ascontiguousarray(fit.draws(draws))
        designer = fit.encoding.designer
        self._program = program = designer.program
        self._code, self._numbers = program.code, np.array(program.numbers, dtype=float)
        self._registers, self._terms = np.empty((len(self._code), 1)), np.zeros((program.outputs, 1))
        self._window = np.full(
            (len(program.signals), program.history + 1), np.nan
        )  # the last column is the sample in hand
        self._contexts = sorted({output for columns in designer.contexts for output in columns.outputs})
        self._emissions = [
            (list(columns.outputs), condition, [fit.model.responses.index(name) for name in emission.responses])
            for emission, columns, condition in zip(
                fit.model.emissions, designer.emissions, designer.conditions, strict=True
            )
        ]
        self._observed, self._unseen = fit.model.observed, np.full(len(fit.model.observed), np.nan)
        self._problem = Problem(fit.layout, Design(self._terms, _ONLY_ROW, np.ones(1, dtype=bool), self._unseen[None]))
        self._stride = math.ceil(len(self._points) / _PREDICTING)
        self._few = self._points[:: self._stride].copy()
        natural, self._laws = fit.layout.natural(self._few), {}
        for name in fit.model.responses:
            blocks = fit.layout.blocks_of(name)
            self._laws[name] = blocks[0], np.stack([unscaled_weights(fit.layout, each, natural) for each in blocks], 1)
        self._code_of = lru_cache(maxsize=1024)(self._look_up)
        self._carry = np.zeros((len(self._points), fit.layout.modes))
        self.interrupt()

    def interrupt(self) -> None:
        """Forget the history, as at a run's start or a gap."""
        self._window[:] = np.nan
        self._running, self._ages = False, np.zeros(1, dtype=np.int16)

    @property
    def probabilities(self) -> np.ndarray:
        """P(mode now | samples so far), or NaN if the latest sample lacked the model's terms."""
        return np.exp(self._carry).mean(axis=0) if self._running else np.full(self._carry.shape[1], np.nan)

    def read(self, sample: Mapping[str, Any], *, complete: bool = True) -> tuple[list[float], np.ndarray]:
        """A sample's signals and responses as numbers. It changes nothing, so a refused sample leaves no trace."""
        signals, levels = [], self._program.vocabulary.levels
        for name in self._program.signals:
            sources = [name.replace("error", part, 1) for part in ("reference", "output")]
            if name in sample:
                value = sample[name]
                signals.append(self._code_of(name, value, False) if name in levels else _number(name, value))
            elif name.startswith("error") and all(source in sample for source in sources):
                signals.append(_number(sources[0], sample[sources[0]]) - _number(sources[1], sample[sources[1]]))
            elif complete:
                raise ValueError(f"the model needs {name!r}, but the sample has {', '.join(map(str, sample.keys()))}")
            else:
                signals.append(math.nan)
        if complete and not any(name in sample for name in self._observed):
            raise ValueError(f"the sample has none of {self._observed}; give None for a response that is missing")
        responses = [
            _number(name, sample.get(name))
            if name in self._encoding.devices
            else self._code_of(name, sample.get(name), True)
            for name in self._observed
        ]
        return signals, np.array(responses)

    def step(self, signals: list[float], responses: np.ndarray) -> float:
        """Take in a sample, by the rules of `Designer.design`. Returns its log predictive density, or NaN."""
        present = self._evaluate(signals)
        self._window[:, :-1] = self._window[:, 1:]
        self._ages[0] = min(self._ages[0] + 1, self._window.shape[1])
        usable = not self._running or present[self._contexts].all()
        for outputs, condition, indices in self._emissions:
            if condition is not None and not abs(self._terms[condition, 0]) > 0:
                responses[indices] = np.nan
            else:
                usable = usable and present[outputs].all()
        if usable:
            evidence = self._filter(self._points, responses, self._carry, not self._running)
            usable = np.isfinite(evidence).all()  # A wild value must not spoil all that follows it.
        self._running = bool(usable)
        if not usable or np.isnan(responses).all():
            return math.nan
        return float(np.logaddexp.reduce(evidence)) - math.log(len(evidence))

    def predict(self, signals: list[float]) -> dict[str, Any]:
        """Each response at the next sample: its mean, or each category's probability."""
        present, ahead = self._evaluate(signals), self._carry[:: self._stride].copy()
        self._filter(self._few, self._unseen, ahead, not self._running)
        shares = np.exp(ahead) / len(ahead) * (1.0 if not self._running or present[self._contexts].all() else np.nan)
        known, predictions = np.where(present, self._terms[:, 0], np.nan), dict[str, Any]()
        for name, (block, weights) in self._laws.items():
            terms = np.concatenate([[1.0], known[list(block.columns.outputs)]])
            if block.family == CATEGORICAL:
                logits = weights.reshape(*shares.shape, -1, len(terms)) @ terms
                chances = np.exp(logits - logits.max(axis=-1, keepdims=True))
                chances /= chances.sum(axis=-1, keepdims=True)
            else:
                means = weights[..., : len(terms)] @ terms
                if block.family != ORDINAL:
                    device = self._encoding.devices[name]
                    predictions[name] = float(np.vdot(shares, means.clip(device.lower, device.upper)))
                    continue
                chances = np.diff(
                    np.tanh((weights[..., len(terms) :] - means[..., None]) / 2) / 2, prepend=-0.5, append=0.5
                )
            mixed = np.einsum("dm,dmc->c", shares, chances).tolist()
            predictions[name] = dict(zip(self._encoding.categories[name], mixed, strict=True))
        return predictions

    def _evaluate(self, signals: list[float]) -> np.ndarray:
        """Fill the terms for a sample that follows the history, and say which are present."""
        window = self._window
        window[:, -1] = signals
        machine.run(self._code, self._numbers, window, self._ages, window.shape[1] - 1, 1, self._registers, self._terms)
        return np.isfinite(self._terms[:, 0])

    def _filter(self, points: np.ndarray, responses: np.ndarray, carry: np.ndarray, restart: bool) -> np.ndarray:
        evidence = np.empty(len(carry))
        if restart:
            carry[:] = -math.log(carry.shape[1])
        self._problem.pack(self._terms, _ONLY_ROW, np.array([restart]))
        _filter_each(self._problem.address, points, responses, carry, evidence)
        return evidence

    def _look_up(self, name: str, value: Any, as_response: bool) -> float:
        if pd.isna(value):
            return math.nan
        if not as_response:
            return float(self._program.signal(name, pd.Series([value], name=name))[0])
        if name == self.model.known:
            return self.model.mode_index(value)
        return float(codes_of(pd.Series([value], name=name), self._encoding.categories[name])[0])


def _number(name: str, value: Any) -> float:
    try:
        number = math.nan if value is None or value is pd.NA else float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name!r} must be a number, not {value!r}") from None
    return number if math.isfinite(number) else math.nan
