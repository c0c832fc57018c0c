"""What posteriors and populations share: chains that started from a fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from steersman.inference.results.diagnostics import Diagnostics
from steersman.inference.results.fit import Fit
from steersman.inference.results.inferred import Inferred
from steersman.inference.results.training import Training


@dataclass(frozen=True, eq=False, repr=False)
class Sampled(Inferred):
    """`points` holds the chains end to end.

    Attributes:
        fit: The optimum that the chains started from, and that numbers the modes.
    """

    fit: Fit

    @property
    def optimum(self) -> Fit:
        return self.fit

    @property
    def unidentified(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.fit.unidentified

    @property
    def filtered(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.fit.filtered

    @property
    def training(self) -> Training | None:  # type: ignore[override]
        return self.fit.training


def chains_in_words(statistics: Mapping[str, np.ndarray], diagnostics: Diagnostics) -> str:
    chains, draws = statistics["diverging"].shape
    return f"{chains} chains of {draws:,} draws. {repr(diagnostics) if diagnostics.ok else 'Not every check passed.'}"
