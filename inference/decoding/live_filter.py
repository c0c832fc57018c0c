"""One model's filter, a sample at a time: the batch kernels on a one-sample problem that is refilled."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from steersman.inference.decoding.mixture import counted, log_weights
from steersman.inference.encoding.design import Design
from steersman.inference.kernels import terms as machine
from steersman.inference.problem import Problem
from steersman.inference.results.estimate import Estimate
from steersman.inference.simulation.predictive import Predictor
from steersman.models.data.axes import derive_error, error_sources

_ONLY_ROW = np.zeros(1, dtype=np.int64)
_PREDICTING = 40  # draws. Looking ahead with all of them would double the cost of a sample.


class LiveFilter:
    """The recent history and mode probabilities of one fit, or of each of a posterior's draws."""

    def __init__(self, fit: Estimate, draws: int) -> None:
        self.model, self._layout, self._encoding = fit.model, fit.layout, fit.encoding
        self._fit, self._draws = fit, draws
        self._natural = np.ascontiguousarray(fit.layout.natural(fit.run_draws(draws)))
        designer = fit.encoding.designer
        self._program = program = designer.program
        self._code, self._numbers = program.code, np.array(program.numbers, dtype=float)
        self._registers, self._terms = np.empty((len(self._code), 1)), np.zeros((program.outputs, 1))
        self._window = np.full(
            (len(program.signals), program.history + 1), np.nan
        )  # the last column is the sample in hand
        self._contexts = sorted({output for columns in designer.contexts for output in columns.outputs})
        self._emissions = [
            (list(needs), condition, [fit.model.responses.index(name) for name in emission.responses])
            for emission, needs, condition in zip(fit.model.emissions, designer.needs, designer.conditions, strict=True)
        ]
        self._observed, self._unseen = fit.model.observed, np.full(len(fit.model.observed), np.nan)
        design = Design(self._terms, _ONLY_ROW, np.ones(1, dtype=bool), self._unseen[None])
        self._likelihood = Problem(fit.layout, design).likelihood
        self._stride = math.ceil(len(self._natural) / _PREDICTING)
        self._blocks = {name: fit.layout.blocks_of(name) for name in fit.model.responses}
        self._code_of = lru_cache(maxsize=1024)(self._look_up)
        self._carry = np.zeros((len(self._natural), fit.layout.modes))
        self.reset()

    def reset(self) -> None:
        """Start a new run."""
        self._totals, self._weights = np.zeros(len(self._natural)), np.full(len(self._natural), 1 / len(self._natural))
        self.interrupt()

    def label(self, sample: Mapping[str, Any]) -> None:
        """Take a run's labels, such as its condition, from its first sample."""
        if self._fit.variability is not None and self._fit.variability.acting.any():
            points = self._fit.given(pd.DataFrame([dict(sample)])).run_draws(self._draws)
            self._natural = np.ascontiguousarray(self._layout.natural(points))

    def interrupt(self) -> None:
        """Forget the history, as at a run's start or a gap."""
        self._window[:] = np.nan
        self._running, self._ages = False, np.zeros(1, dtype=np.int16)

    @property
    def probabilities(self) -> np.ndarray:
        """P(mode now | samples so far), or NaN if the latest sample lacked the model's terms."""
        return self._weights @ np.exp(self._carry) if self._running else np.full(self._carry.shape[1], np.nan)

    def read(self, sample: Mapping[str, Any], *, complete: bool = True) -> tuple[list[float], np.ndarray]:
        """A sample's signals and responses as numbers. It changes nothing, so a refused sample leaves no trace."""
        signals, levels = [], self._program.vocabulary.levels
        for name in self._program.signals:
            sources = error_sources(name)
            if name in sample:
                value = sample[name]
                signals.append(self._code_of(name, value, False) if name in levels else _number(name, value))
            elif sources and all(source in sample for source in sources):
                signals.append(derive_error(name, {source: _number(source, sample[source]) for source in sources}))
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
        self._encoding.designer.refuse_impossible(np.array(responses)[:, None], lambda _: "")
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
            evidence = self._filter(self._natural, responses, self._carry, not self._running)
            usable = np.isfinite(evidence).all()  # A wild value must not spoil all that follows it.
        self._running = bool(usable)
        if not usable or np.isnan(responses).all():
            return math.nan
        density = float(evidence.max() + math.log(self._weights @ np.exp(evidence - evidence.max())))
        if self._fit.learns:
            self._totals += counted(evidence)
            weights = np.exp(log_weights(self._totals, self._totals.mean(), self._totals.var()))
            self._weights = weights / weights.sum()
        return density

    def predict(self, signals: list[float]) -> dict[str, Any]:
        """Each response at the next sample: its mean, or each category's probability."""
        present, ahead = self._evaluate(signals), self._carry[:: self._stride].copy()
        few, weights = self._natural[:: self._stride], self._weights[:: self._stride, None]
        self._filter(few, self._unseen, ahead, not self._running)
        shares = (
            np.exp(ahead)
            * weights
            / weights.sum()
            * (1.0 if not self._running or present[self._contexts].all() else np.nan)
        )
        predictor = Predictor(self._layout, np.where(present[:, None], self._terms, np.nan), self._unseen[None])
        predictions = dict[str, Any]()
        for name, blocks in self._blocks.items():
            means = blocks[0].family.mean(blocks[0], predictor.laws(blocks, few)[:, 0])
            mixed = (shares.ravel() @ means.reshape(shares.size, -1)).tolist()
            predictions[name] = dict(zip(blocks[0].outcomes, mixed, strict=True)) if blocks[0].outcomes else mixed[0]
        return predictions

    def _evaluate(self, signals: list[float]) -> np.ndarray:
        """Fill the terms for a sample that follows the history, and say which are present."""
        window = self._window
        window[:, -1] = signals
        machine.run(self._code, self._numbers, window, self._ages, window.shape[1] - 1, 1, self._registers, self._terms)
        return np.isfinite(self._terms[:, 0])

    def _filter(self, natural: np.ndarray, responses: np.ndarray, carry: np.ndarray, restart: bool) -> np.ndarray:
        if restart:
            carry[:] = -math.log(carry.shape[1])
        self._likelihood.refill(self._terms, np.array([restart]))
        return self._likelihood.advance(natural, responses[None], carry)

    def _look_up(self, name: str, value: Any, as_response: bool) -> float:
        """A discrete value, read as one row of a table would be."""
        column = pd.Series([value], name=name, dtype=object)
        read = self._encoding.designer.response if as_response else self._program.signal
        return float(read(name, column)[0])


def _number(name: str, value: Any) -> float:
    try:
        number = math.nan if value is None or value is pd.NA else float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name!r} must be a number, not {value!r}") from None
    return number if math.isfinite(number) else math.nan
