"""Whether chains can be trusted, in numbers and in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from steersman.inference.parallel.threads import mapper
from steersman.models.notes import Note

R_HAT_LIMIT = 1.01
ESS_LIMIT = 400
_FAILING = (1.05, 1.2)  # the R-hat above which there is no interval, for long chains and for the shortest


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """`table` has ArviZ's `r_hat`, `ess_bulk` and `ess_tail` for each parameter that varies.

    Attributes:
        limit: The R-hat above which tables give no interval.
    """

    table: pd.DataFrame
    divergences: int
    limit: float = math.inf

    @property
    def r_hat(self) -> float:
        """The largest."""
        return float(self.table["r_hat"].max())

    @property
    def ess_bulk(self) -> float:
        """The smallest."""
        return float(self.table["ess_bulk"].min())

    @property
    def ess_tail(self) -> float:
        """The smallest."""
        return float(self.table["ess_tail"].min())

    @property
    def problems(self) -> list[Note]:
        """One sentence for each check that failed."""
        problems = {}
        if np.isnan(self.r_hat):
            problems["too_few_chains"] = (
                "R-hat needs at least two chains of four draws, so nothing shows that they converged."
            )
        elif self.r_hat > R_HAT_LIMIT:
            worst, count = self.table["r_hat"].idxmax(), int((self.table["r_hat"] > R_HAT_LIMIT).sum())
            problems["chains_disagree"] = (
                f"The chains disagree on {count} parameter(s), most on {worst} (R-hat {self.r_hat:.3f}). "
                + (
                    f"Intervals are left empty for {len(self.failed)}; "
                    if self.failed
                    else "Their intervals are rough; "
                )
                + "take more draws, or use fewer modes."
            )
        if (fewest := min(self.ess_bulk, self.ess_tail)) < ESS_LIMIT:
            problems["few_draws"] = (
                f"Some parameters have only {fewest:.0f} effective draws, so their intervals are rough."
            )
        if self.divergences:
            problems["divergences"] = (
                f"{self.divergences} draw(s) diverged, so part of the posterior may be missed. Raise target_accept."
            )
        return [Note(code, text) for code, text in problems.items()]

    @cached_property
    def failed(self) -> set[str]:
        """The labels on which the chains disagree too much for an interval."""
        return set(self.table.index[self.table["r_hat"] > self.limit])

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        figures = f"R-hat at most {self.r_hat:.3f}, at least {self.ess_bulk:,.0f} effective draws"
        return f"The chains agree ({figures}, no divergences)." if self.ok else " ".join(self.problems)


def chance_r_hat(draws: int) -> float:
    """The R-hat that chains of this length must keep under. Short ones disagree by chance."""
    return 1 + (R_HAT_LIMIT - 1) * max(1, 1000 / draws)


def diagnose(labels: Sequence[str], draws: np.ndarray, divergences: int, cores: int | None = None) -> Diagnostics:
    """Check draws of shape (chain, draw, label)."""
    from arviz_base import rcParams
    from arviz_stats.base import array_stats

    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 1e-12 * np.abs(draws).max(axis=(0, 1)))
    values = np.ascontiguousarray(np.moveaxis(draws[..., varying], -1, 0))
    checks = {
        "r_hat": lambda: array_stats.rhat(values) if len(draws) > 1 else np.nan,
        "ess_bulk": lambda: array_stats.ess(values, method="bulk"),
        "ess_tail": lambda: array_stats.ess(values, method="tail", prob=rcParams["stats.ci_prob"]),
    }
    with mapper(cores) as parallel:
        columns = dict(zip(checks, parallel(lambda check: check(), checks.values()), strict=True))
    limit = float(np.clip(chance_r_hat(draws.shape[1]), *_FAILING))
    return Diagnostics(pd.DataFrame(columns, index=np.array(labels)[varying]), divergences, limit)
