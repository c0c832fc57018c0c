"""Data and parameters that both sides of a benchmark share, and the one way that both are timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

CATEGORIES, DOF = 4, 5.0


@dataclass(frozen=True)
class Workload:
    """A switching regression with random parameters. Terms and contexts include the intercept."""

    modes: int = 3
    terms: int = 4
    contexts: int = 3
    family: str = "Normal"
    runs: int = 2
    length: int = 900
    ragged: bool = False
    separation: float = 1.0  # of the modes' laws; EM is slow when it is small

    def __str__(self) -> str:
        runs = f"{self.runs:,} {'ragged runs of about' if self.ragged else '×'} {self.length:,}"
        return f"{self.modes} modes, {self.terms} terms, {self.contexts} contexts, {self.family}, {runs}"

    @cached_property
    def lengths(self) -> np.ndarray:
        spread = self.length * 3 // 4 * self.ragged
        return np.random.default_rng(0).integers(self.length - spread, self.length + spread + 1, self.runs)

    @cached_property
    def params(self) -> dict[str, np.ndarray]:
        rng, modes = np.random.default_rng(1), self.modes
        shape = (modes, CATEGORIES, self.terms) if self.family == "Categorical" else (modes, self.terms)
        weights = rng.normal(0, 0.5 / np.sqrt(self.contexts), (modes, modes, self.contexts))
        weights[..., 0] += (2 + np.log(modes)) * np.eye(modes)
        params = {
            "gains": rng.normal(0, self.separation / np.sqrt(self.terms), shape),
            "transition_weights": weights,
            "initial": np.full(modes, 1 / modes),
        }
        if self.family == "Ordinal":
            params["cutpoints"] = np.linspace(-1, 1, CATEGORIES - 1)
        elif self.family != "Categorical":
            params["noise"] = np.linspace(0.3, 0.6, modes)
        return params | ({"dof": np.full(modes, DOF)} if self.family == "StudentT" else {})

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Terms, contexts and the response, a row a sample. Modes last ten samples."""
        rng, count = np.random.default_rng(2), int(self.lengths.sum())
        x, z = rng.normal(size=(count, self.terms)), rng.normal(size=(count, self.contexts))
        x[:, 0] = z[:, 0] = 1.0
        mode = rng.integers(self.modes, size=count // 10 + 1).repeat(10)[:count]
        mean = np.einsum("n...p,np->n...", self.params["gains"][mode], x)
        if self.family == "Categorical":
            return x, z, (mean + rng.gumbel(size=mean.shape)).argmax(axis=1)
        if self.family == "Ordinal":
            return x, z, np.digitize(mean + rng.logistic(size=count), self.params["cutpoints"])
        noise = rng.standard_t(DOF, count) if self.family == "StudentT" else rng.normal(size=count)
        return x, z, mean + self.params["noise"][mode] * noise

    def frame(self) -> pd.DataFrame:
        x, z, y = self.arrays
        columns = {f"{name}{i}": array[:, i] for name, array in (("x", x), ("z", z)) for i in range(1, array.shape[1])}
        return pd.DataFrame({"run": np.repeat(np.arange(self.runs), self.lengths), **columns, "y": y})


@dataclass(frozen=True)
class Measured:
    """Seconds for one unit of work, and a number by which to check that both sides did the same."""

    seconds: float
    check: float


def seconds_per_call(function: Callable[[], object], budget: float = 1.0) -> float:
    """The median of warm calls, repeated for about `budget` seconds and at least three times."""
    function()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
